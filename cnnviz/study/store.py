"""A directory of finished fits: one small JSON file each, named by all that decided it."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..config import Architecture, Recipe
from ..datasets.corpus import Corpus
from ..errors import CnnvizError
from ..files import FilePath, atomic_write
from ..model.devices import select_device
from ..text.tokens import tokenize
from ..text.vectors import fingerprint_vectors

FORMAT = 1
ALGORITHM = 1  # raise it whenever the same settings would train a different model, rounding aside
DEVICE_ALGORITHM = 2  # the same, for a change that leaves the fits of a CPU alone

_FORMAT_1 = (
    "length", "dim", "regions", "filters", "classes", "vocabulary", "padding", "stride", "dilation",
    "activation", "pooling", "dropout", "input_dropout", "channels", "one_hot",
    "vectors", "static", "epochs", "patience", "seed", "batch", "optimizer", "rate", "norm", "dev",
    "word_dropout", "average", "device", "standard_split", "phrases", "fast",
)  # fmt: skip
_RESULT = {"metric": str, "score": float, "accuracy": float, "epoch": int, "test_rows": int}

Record = dict[str, Any]


class Store:
    """With no directory, nothing is kept."""

    def __init__(self, directory: FilePath | None) -> None:
        self.directory = None if directory is None else Path(directory).expanduser()
        try:
            if self.directory:
                self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CnnvizError(f"Cannot use {directory} as a store: {error.strerror}.") from error

    def get(self, trial: Record) -> Record | None:
        if (
            self.directory is None
            or not (path := self.directory / f"{compute_digest(trial)}.json").exists()
        ):
            return None
        try:
            record = json.loads(path.read_bytes())
            version, result = record["format"], record["result"]
        except (ValueError, KeyError, TypeError):
            return None  # a corrupt file costs one fit, which then replaces it
        if version != FORMAT:
            raise CnnvizError(
                f"{path} has format {version}, and this cnnviz reads format {FORMAT}. "
                "Upgrade cnnviz, or use another store."
            )
        is_complete = isinstance(result, dict) and all(
            isinstance(result.get(name), kind) for name, kind in _RESULT.items()
        )
        return result if is_complete else None

    def put(self, trial: Record, result: Record) -> None:
        if self.directory is not None:
            with atomic_write(self.directory / f"{compute_digest(trial)}.json") as temporary_path:
                temporary_path.write_text(
                    json.dumps({"format": FORMAT, "trial": trial, "result": result})
                )


def describe_settings(*records: Architecture | Recipe) -> Record:
    """The settings of a fit as plain values, with a fingerprint for the vectors.

    A field that is newer than the format counts only when it is not at its default. So adding
    one leaves every stored fit where it is, provided that its default trains as before.
    """
    settings = {
        field.name: getattr(record, field.name)
        for record in records
        for field in fields(record)
        if field.name in _FORMAT_1 or getattr(record, field.name) != field.default
    }
    settings["vectors"] = fingerprint_vectors(settings["vectors"])
    if (device := select_device(settings["device"]).type) != "cpu":
        settings["device_algorithm"] = DEVICE_ALGORITHM
        if settings["device"] == "auto":  # which stands for a CPU's fits, and a GPU's differ
            settings["device"] = device
    return settings | {"algorithm": ALGORITHM}


def fingerprint_corpus(corpus: Corpus) -> str:
    tokenizer: Any = corpus.tokenizer
    if callable(tokenizer):  # a function is known by what it does
        tokenizer = compute_digest([tokenize(text, tokenizer) for text in corpus.texts])
    elif tokenizer == "words" and not any("<br" in text.lower() for text in corpus.texts):
        tokenizer = "unicode"  # the two differ only where a text has a <br />
    options = tokenizer, corpus.benchmark, corpus.metric, corpus.parts
    values = [corpus.texts, corpus.targets.tolist(), len(corpus.classes), options]
    if not corpus.benchmark:
        # The groups decide the folds. Format 1 takes them to be the texts with equal tokens.
        ids: dict[str, int] = {}
        keys = (" ".join(tokenize(text, corpus.tokenizer)) for text in corpus.texts)
        if (groups := corpus.groups.tolist()) != [ids.setdefault(key, len(ids)) for key in keys]:
            values.append(groups)
    return compute_digest(values)


def compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
