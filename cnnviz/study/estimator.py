"""The sentence CNN as a scikit-learn estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import make_dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from ..config import DATA_DEPENDENT_FIELDS, DESCRIPTIONS, Architecture, Recipe, normalize_one_hot
from ..datasets.corpus import Corpus
from ..errors import CnnvizError, DownloadError
from ..model.predictor import Texts
from ..text.arguments import to_column, to_texts
from ..text.tokens import DEFAULT_TOKENIZER
from ..training.encoding import COMMON_WORDS, EncodedCorpus
from ..training.fit import Fit, fit_classifier
from ..training.plan import FitPlan

AUTO = "auto"  # use the named recipe's value; None is a valid value of several fields
_FIELDS = [
    n for n in DESCRIPTIONS if n not in (*DATA_DEPENDENT_FIELDS, "standard_split", "phrases")
]
_DEFAULTS = {"recipe": "default", "tokenizer": DEFAULT_TOKENIZER} | dict.fromkeys(_FIELDS, AUTO)
# scikit-learn finds an estimator's parameters in the signature of its __init__.
_Parameters: Any = make_dataclass(
    "_Parameters", [(n, Any, v) for n, v in _DEFAULTS.items()], kw_only=True, eq=False, repr=False
)


class EstimatorError(CnnvizError, ValueError):
    """Invalid data or parameters, for which scikit-learn's convention is a `ValueError`."""


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except DownloadError:
        raise
    except CnnvizError as error:
        raise EstimatorError(*error.args) from error


class SentenceCNNClassifier(ClassifierMixin, BaseEstimator, _Parameters):  # type: ignore[misc]
    """A classifier of raw texts, for Pipeline, cross_val_score and GridSearchCV.

    `recipe` is a name, such as "best". Every other parameter but `tokenizer` is a field of
    `Architecture` or `Recipe`, and replaces that recipe's value unless it is left at "auto".
    After `fit`, `classifier_` is a `Classifier`, to explain or to save.
    """

    @_convert_errors()
    def fit(self, X: Texts, y: Any) -> Self:
        """Train on every row as it is given. Labels are one class only if they are equal."""
        arch, recipe = self._build_config()
        targets, classes = _encode_labels(y)
        texts, labels = to_texts(X), classes[targets].tolist()
        corpus = Corpus(texts, labels, classes=classes.tolist(), tokenizer=self.tokenizer)
        encoded = EncodedCorpus.from_corpus(corpus, recipe.vectors, COMMON_WORDS)
        clf = fit_classifier(Fit(arch, FitPlan(encoded, recipe, np.arange(len(corpus)))))
        self.classifier_, self.classes_ = clf, classes
        return self

    @_convert_errors()
    def predict_proba(self, X: Texts) -> np.ndarray:
        """Return (texts, classes), with columns in the order of `classes_`."""
        check_is_fitted(self)
        return self.classifier_.predict_proba(X)

    def predict(self, X: Texts) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def _build_config(self) -> tuple[Architecture, Recipe]:
        values = ((name, getattr(self, name)) for name in _FIELDS)
        overrides = {n: v for n, v in values if not (isinstance(v, str) and v == AUTO)}
        arch_fields = {
            name: overrides.pop(name) for name in overrides.keys() & vars(Architecture())
        }
        arch = Architecture.named(self.recipe, **arch_fields)
        return normalize_one_hot(arch, Recipe.named(self.recipe, **overrides))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class index, and the sorted classes. NumPy alone would merge 1 and "1"."""
    if y is None:
        raise CnnvizError("fit requires y to be passed, but the target y is None.")
    if hasattr(y, "__array__"):
        y = np.asarray(y)
    if getattr(y, "ndim", 1) == 2:
        y = column_or_1d(y, warn=True)
    labels = pd.Series(to_column(y, "labels"))
    if labels.isna().any() or any(isinstance(label, list) for label in labels):
        raise CnnvizError("y contains NaN, None or a list. Pass one label for each text.")
    if labels.dtype.kind in "fc":
        assert_all_finite(labels.to_numpy(), input_name="y")
        if type_of_target(labels) == "continuous":
            raise CnnvizError(
                "Unknown label type: continuous. y has fractional values, as a regression target "
                "does. Bin them into classes, or pass them as strings if they are class names."
            )
    targets, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2:
        raise CnnvizError(f"y has only one class or none: {classes.tolist()}. Pass two or more.")
    return targets, classes.to_numpy()
