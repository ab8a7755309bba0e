"""A classifier's scores on held-out rows, compared with simple baselines."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..config import Architecture, Recipe
from ..datasets.corpus import Corpus
from ..datasets.labels import Label, match_labels
from ..display import Drawable
from ..errors import CnnvizError
from ..model.classifier import Classifier
from ..text.hashing import hash_texts
from ..text.tokens import Tokenizer, tokenize
from ..training.imbalance import compute_class_weights

MAX_OVERLAP_OUTSIDE_TRAIN = 0.02  # SST's training phrases are not among the rows of `train`

# The name of each baseline's features, and their maximum n-gram size.
WORD_NGRAMS = {"Bag of words": 1, "Words and pairs": 2}
CHARACTER_NGRAMS = {"1 to 5 characters": 5}


class Score(NamedTuple):
    name: str
    accuracy: float
    macro_f1: float  # the mean of the classes' F1, so a rare class counts as much as any


class Mistake(NamedTuple):
    text: str
    label: Label
    predicted: Label
    probability: float  # of the predicted class


class BaselineComparison(NamedTuple):
    outcome: Literal["wins", "ties", "lower accuracy", "lower macro-F1"]  # of the model
    baseline: Score  # the strongest baseline


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Drawable):
    drawn_by = "cnnviz.drawing.reports.evaluation:draw_evaluation"

    accuracy: float
    macro_f1: float
    interval: tuple[float, float]  # Wilson's 95% confidence interval for the accuracy
    baselines: list[Score]
    classes: list[Label]  # the classifier's, then any that only the test rows have
    confusion: np.ndarray  # (true class, predicted class), as row counts
    mistakes: list[Mistake]  # all of them, the most confident first
    notes: list[str]  # warnings about the scores
    suggested_recipe: str | None = None  # a recipe to try if a baseline wins

    def __repr__(self) -> str:
        return f"Evaluation(accuracy {self.accuracy:.1%}, macro-F1 {self.macro_f1:.3f})"

    @property
    def beaten_by(self) -> list[Score]:
        """The baselines with a higher accuracy or macro-F1."""
        return [
            b for b in self.baselines if b.accuracy > self.accuracy or b.macro_f1 > self.macro_f1
        ]

    @property
    def verdict(self) -> BaselineComparison:
        """A tie is a baseline that does not win, but is inside the model's confidence interval."""
        if self.beaten_by:
            baseline = max(self.beaten_by, key=lambda score: (score.macro_f1, score.accuracy))
            has_higher_accuracy = baseline.accuracy > self.accuracy
            return BaselineComparison(
                "lower accuracy" if has_higher_accuracy else "lower macro-F1", baseline
            )
        baseline = max(self.baselines, key=lambda score: score.accuracy)
        is_tie = baseline.accuracy >= min(self.interval[0], self.accuracy)
        return BaselineComparison("ties" if is_tie else "wins", baseline)


def evaluate(clf: Classifier, test: Corpus, train: Corpus | None = None) -> Evaluation:
    """Score a classifier on `test`.

    The baselines are fitted on `train`. Test rows that repeat a text of `train`, or one that
    `clf` was trained on, are left out and counted in the notes.
    """
    from scipy.stats import binomtest
    from sklearn.metrics import confusion_matrix

    are_corpora = isinstance(test, Corpus) and isinstance(train, Corpus | None)
    if not (
        are_corpora and isinstance(clf, Classifier) and len(test) and (train is None or len(train))
    ):
        raise CnnvizError(
            "evaluate takes a classifier, a corpus of test rows and, for the baselines, a corpus "
            "of training rows. Make the two with: train, test = corpus.split()"
        )
    test, notes = _exclude_seen_rows(clf, test, train)
    targets, unknown_labels = match_labels(test.labels, clf.classes)
    classes = [*clf.classes, *unknown_labels]
    notes += _check_unknown_labels(targets, classes, len(clf.classes))

    words = clf.vocabulary.encode(test.texts)
    if truncated_count := (words.lengths > (clf.max_words or np.inf)).sum():
        notes.append(
            f"Texts that were cut to the model's {clf.max_words:,} words: {truncated_count:,}."
        )
    probabilities = clf.predict_proba(clf.frame(words))
    predictions, confidence = probabilities.argmax(1), probabilities.max(1)
    mistake_rows = np.flatnonzero(predictions != targets)
    mistakes = [
        Mistake(
            test.texts[index],
            classes[targets[index]],
            classes[predictions[index]],
            float(confidence[index]),
        )
        for index in mistake_rows[np.argsort(-confidence[mistake_rows], kind="stable")]
    ]
    if never_predicted := [
        classes[index] for index in np.setdiff1d(targets, predictions) if index < len(clf.classes)
    ]:
        notes.append(f"The model never predicts {_format_labels(never_predicted)}.")
    low, high = binomtest(len(test) - len(mistake_rows), len(test)).proportion_ci(method="wilson")
    confusion = confusion_matrix(targets, predictions, labels=range(len(classes)))
    baseline_predictions = _predict_baselines(
        test, train, targets, classes, clf.vocabulary.tokenizer
    )
    baselines = [
        _compute_score(name, targets, predicted) for name, predicted in baseline_predictions.items()
    ]
    _, accuracy, macro_f1 = _compute_score("Model", targets, predictions)
    interval, suggested_recipe = (
        (float(low), float(high)),
        None if _uses_best_recipe(clf) else "best",
    )
    return Evaluation(
        accuracy,
        macro_f1,
        interval,
        baselines,
        classes,
        confusion,
        mistakes,
        notes,
        suggested_recipe,
    )


def _uses_best_recipe(clf: Classifier) -> bool:
    """Whether the recipe or architecture is "best". A loaded model has only its architecture."""
    recipe = clf.history and clf.history.recipe
    if recipe and recipe.but(seed=0, device="auto") == Recipe.named("best"):
        return True
    return clf.arch is not None and clf.arch.regions == Architecture.named("best").regions


def _exclude_seen_rows(
    clf: Classifier, test: Corpus, train: Corpus | None
) -> tuple[Corpus, list[str]]:
    """Drop the test rows that the model or the baselines were trained on, and describe them."""
    test_hashes = hash_texts(test.texts)
    in_train = np.isin(test_hashes, hash_texts([] if train is None else train.texts))
    is_seen, notes = in_train, []
    if clf.training_hashes is not None:
        is_seen = in_train | np.isin(test_hashes, clf.training_hashes)
    if train is None:
        notes.append("No training rows were given, so there is no bag-of-words baseline.")
        if clf.training_hashes is None:
            notes.append("The model has no record of its training texts to check these against.")
    if is_seen.all():
        raise CnnvizError(
            f"All {len(test):,} test rows are also training or validation (dev=) rows, so their "
            "score would be inflated. The order is evaluate(clf, test, train). Hold rows out "
            "before training: train, test = corpus.split()"
        )
    if not is_seen.any():
        return test, notes
    note = f"Test rows that repeat a training row: {is_seen.sum():,} of {len(test):,}."
    # A published corpus has duplicates of its own, which the papers score. More overlap than
    # `train` explains may mean that the model was trained on another split.
    if test.benchmark and (is_seen & ~in_train).mean() <= MAX_OVERLAP_OUTSIDE_TRAIN:
        return test, [f"{note} They are scored, as in the papers, which inflates scores.", *notes]
    unseen = test.take(np.flatnonzero(~is_seen))
    return unseen, [f"{note} They are left out of every figure.", *notes]


def _check_unknown_labels(targets: np.ndarray, classes: list[Label], class_count: int) -> list[str]:
    unknown_count = int((targets >= class_count).sum())
    known, unknown = map(_format_labels, (classes[:class_count], classes[class_count:]))
    if unknown_count == len(targets):
        raise CnnvizError(
            f"The test rows are labeled {unknown}, but the classifier knows "
            f"{known}. Use the labels that it was trained on."
        )
    note = f"Rows with a label that the model lacks ({unknown}): {unknown_count:,}."
    return [f"{note} They count as mistakes."] if unknown_count else []


def _predict_baselines(
    test: Corpus,
    train: Corpus | None,
    targets: np.ndarray,
    classes: list[Label],
    tokenizer: Tokenizer,
) -> dict[str, np.ndarray]:
    """Return each baseline's predictions for the test rows."""
    from sklearn.dummy import DummyClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.svm import LinearSVC

    train_targets = targets if train is None else match_labels(train.labels, classes)[0]
    predictions = {
        "Majority class": DummyClassifier().fit(train_targets, train_targets).predict(targets)
    }
    tokenize_text = partial(tokenize, tokenizer=tokenizer)
    if (
        train is None
        or len(np.unique(train_targets)) < 2
        or not any(map(tokenize_text, train.texts))
    ):
        return predictions
    # The baselines get the same class weights as the model.
    weights = compute_class_weights(train, np.arange(len(train)))
    row_weights = None if weights is None else weights[train.targets]
    models = {"naive Bayes": MultinomialNB(), "linear SVM": LinearSVC(random_state=0)}
    for feature_name, max_ngram in (
        CHARACTER_NGRAMS if tokenizer == "characters" else WORD_NGRAMS
    ).items():
        vectorizer = TfidfVectorizer(
            tokenizer=tokenize_text,
            token_pattern=None,
            lowercase=False,
            ngram_range=(1, max_ngram),
            sublinear_tf=True,
        )
        train_features = vectorizer.fit_transform(train.texts)
        test_features = vectorizer.transform(test.texts)
        for name, model in models.items():
            predictions[f"{feature_name}, {name}"] = model.fit(
                train_features, train_targets, row_weights
            ).predict(test_features)
    return predictions


def _compute_score(name: str, targets: np.ndarray, predictions: np.ndarray) -> Score:
    from sklearn.metrics import f1_score

    macro_f1 = f1_score(targets, predictions, average="macro", zero_division=0)
    return Score(name, float((targets == predictions).mean()), float(macro_f1))


def _format_labels(labels: list[Label]) -> str:
    more = f" and {len(labels) - 4:,} more" if len(labels) > 4 else ""
    return ", ".join(f"{label!r:.40}" for label in labels[:4]) + more
