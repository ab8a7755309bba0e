"""`ablate`: switch filters off, to see what the accuracy depends on."""

from dataclasses import dataclass

import numpy as np

from ..config import require_integer
from ..datasets.corpus import Corpus
from ..datasets.labels import match_labels
from ..display import Drawable
from ..errors import CnnvizError
from ..model.predictor import Predictor
from .margins import compute_margins, require_classifier
from .masking import FilterMasker

MAX_RERUN_POINTS = 32  # on a curve for which the module must be run again


@dataclass(frozen=True, eq=False, repr=False)
class Ablation(Drawable):
    drawn_by = "cnnviz.drawing.reports.ablation:draw_ablation"

    accuracy: float  # with every filter on
    ranking: np.ndarray  # the filters, by how much their contributions vary, the classes in turn
    counts: np.ndarray  # how many filters are off at each point of a curve
    curves: dict[str, np.ndarray]  # for each order, the accuracy at those points
    without: np.ndarray  # (filters,), the accuracy with that one filter off
    without_region: dict[int, float]  # the accuracy without the filters that read so many words


def ablate(clf: Predictor, corpus: Corpus, seed: int = 0) -> Ablation:
    """Measure accuracy as filters go off: strongest first, weakest first, and at random.

    Give rows that the model was not trained on. The ranking does not read their labels.
    """
    require_classifier(clf)
    targets, sentences = _get_targets(clf, corpus), clf.encode(corpus.texts)
    backend = clf.select_backend(len(sentences.ids), is_probe=True)
    masker, logits = FilterMasker(backend, sentences), backend.compute_logits(sentences)
    total, sizes = len(masker.index), masker.index.sizes

    moments, without = np.zeros((2, total, len(clf.classes))), np.zeros(total)
    for rows, filters, effects in masker.iter_effects(sentences):
        margins = compute_margins(effects)
        moments[:, filters] += [margins.sum(0), (margins**2).sum(0)]
        without[filters] += ((logits[rows, None] - effects).argmax(2) == targets[rows, None]).sum(0)
    means, squares = moments / len(targets)
    ranking = np.argsort(-(squares - means**2).sum(1).round(9), kind="stable")
    shuffled = np.random.default_rng(require_integer("seed", seed, 0)).permutation(total)
    ranking, shuffled = (
        _interleave(order, means.round(6).argmax(1)) for order in (ranking, shuffled)
    )

    point_count = total if masker.is_additive else min(total, MAX_RERUN_POINTS)
    counts, regions = np.linspace(0, total, point_count + 1).round().astype(int), np.unique(sizes)
    orders = {"strongest first": ranking, "at random": shuffled, "weakest first": ranking[::-1]}
    masks = [order.argsort() < counts[:, None] for order in orders.values()]
    correct = masker.count_correct(
        sentences, logits, targets, np.vstack([*masks, sizes == regions[:, None]])
    )
    *curves, by_region = np.split(correct / len(targets), len(counts) * np.arange(1, 4))
    return Ablation(
        float(curves[0][0]), ranking, counts, dict(zip(orders, curves, strict=True)),
        without / len(targets), dict(zip(regions.tolist(), by_region.tolist(), strict=True)),
    )  # fmt: skip


def _interleave(order: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Alternate the classes' filters, so that each class loses the same fraction of its own.

    Otherwise one class runs out of filters first, and the curve shows only that imbalance.
    """
    progress = np.zeros(len(order))
    for target in np.unique(classes):
        mask = classes[order] == target
        progress[mask] = (np.arange(mask.sum()) + 0.5) / mask.sum()
    return order[progress.argsort(kind="stable")]


def _get_targets(clf: Predictor, corpus: Corpus) -> np.ndarray:
    if not isinstance(corpus, Corpus) or not len(corpus):
        raise CnnvizError("Accuracy needs labeled texts. Give a corpus with at least one row.")
    targets, unknown_labels = match_labels(corpus.labels, clf.classes)
    if unknown_labels:
        raise CnnvizError(
            f"The corpus has the label {unknown_labels[0]!r}, but the model knows only "
            f"{clf.classes}. Use the labels that it was trained with."
        )
    return targets
