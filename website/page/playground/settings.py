"""The playground's hyperparameters, data sets and limits. The page's template reads them too."""

from typing import NamedTuple

from cnnviz.config import Architecture, Recipe


class IntegerRange(NamedTuple):
    minimum: int
    maximum: int
    default: int


class Dataset(NamedTuple):
    title: str
    files: list[str]  # its table among the site's assets; none for a corpus that cnnviz generates


DIM, FILTERS = IntegerRange(2, 64, 32), IntegerRange(1, 32, 12)
REGION_SIZES, DEFAULT_REGION_SIZES = range(1, 8), (1, 2, 3)
DROPOUTS, DEFAULT_DROPOUT = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), 0.1
RATES, DEFAULT_RATE = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1), 0.01
DATASETS = {
    "planted": Dataset("Film reviews (synthetic)", []),
    "messages": Dataset("Messages to a shop (synthetic)", ["datasets/messages.csv"]),
}

MAX_FILE_BYTES = 30_000_000
MAX_ROW_COUNT = 100_000
MAX_EPOCH_COUNT = 200
MAX_VALIDATION_ROW_COUNT = 600  # the validation set is scored several times a second
BATCH_SIZE, MIN_STEPS_PER_EPOCH = 100, 10


def parse_settings(settings: dict[str, str], row_count: int) -> tuple[Architecture, Recipe]:
    """Convert the values of the page's controls, for a corpus of `row_count` rows."""
    arch = Architecture(
        dim=int(settings["D"]),
        filters=int(settings["F"]),
        regions=tuple(map(int, settings["k"].split(","))),
        dropout=float(settings["dropout"]),
    )
    recipe = Recipe(
        rate=float(settings["rate"]),
        batch=BATCH_SIZE,
        epochs=MAX_EPOCH_COUNT,
        patience=None,  # overfitting is part of the demonstration
        dev=min(0.2, MAX_VALIDATION_ROW_COUNT / row_count),
        min_steps=MIN_STEPS_PER_EPOCH,
    )
    return arch, recipe
