"""SentenceCNNClassifier among scikit-learn's tools."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import validate_data

import cnnviz as viz

TEXTS = ["a warm film", "a dull film", "so warm", "so dull", "warm", "dull"]
LABELS = ["good", "bad"] * 3


def build_estimator(**changes):
    settings = {"dim": 16, "filters": 16, "epochs": 30, "rate": 0.02, "device": "cpu"}
    return viz.SentenceCNNClassifier(**settings | changes)


def test_a_search_in_two_processes_finds_that_word_order_matters():
    corpus = viz.load_corpus("planted")
    search = GridSearchCV(build_estimator(epochs=5), {"regions": [(1,), (3,)]}, cv=2, n_jobs=2)
    scores = search.fit(corpus.texts, corpus.labels).cv_results_["mean_test_score"]
    assert scores[0] < 0.75 and scores[1] > 0.85
    assert search.best_estimator_.classifier_.arch.regions == (3,)


def test_in_a_pipeline_over_a_table():
    frame = pd.DataFrame({"id": range(12), "text": TEXTS * 2})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["text"])), build_estimator())
    assert cross_val_score(pipeline, frame, LABELS * 2, cv=2, scoring="roc_auc").tolist() == [1, 1]


def test_it_trains_the_model_that_train_does():
    corpus = viz.load_corpus("planted").take(range(300))
    arch = viz.Architecture.named("averaged", dim=16, filters=16)
    recipe = viz.Recipe.named("averaged", epochs=2, rate=0.02, norm=None, device="cpu")
    cnn = build_estimator(recipe="averaged", epochs=2, norm=None).fit(corpus.texts, corpus.labels)
    expected = viz.train(corpus, arch, recipe, progress=False).predict_proba(TEXTS)
    assert np.array_equal(cnn.predict_proba(TEXTS), expected)


def test_a_value_replaces_the_recipes_even_if_it_is_the_default():
    cnn = build_estimator(recipe="averaged", regions=(3, 4, 5), epochs=1).fit(TEXTS, LABELS)
    assert cnn.classifier_.arch.regions == (3, 4, 5)


def test_clone_and_pickle():
    cnn = build_estimator().fit(TEXTS, LABELS)
    assert is_classifier(cnn) and "dim=16" in repr(cnn) and "auto" not in repr(cnn)
    for copy in (pickle.loads(pickle.dumps(cnn)), clone(cnn).fit(TEXTS, LABELS)):
        assert np.array_equal(copy.predict_proba(TEXTS), cnn.predict_proba(TEXTS))
    with pytest.raises(NotFittedError):
        clone(cnn).predict(TEXTS)


@pytest.mark.parametrize(
    "container",
    [tuple, np.array, pd.DataFrame, lambda rows: pd.Series(rows, index=range(9, 3, -1))],
)
def test_any_container(container):
    assert (
        build_estimator().fit(container(TEXTS), list(LABELS)).predict(container(TEXTS)).tolist()
        == LABELS
    )


@pytest.mark.parametrize(
    "pair",
    [("M", "m"), ("a", "a "), (10, 2), (True, False), (1.0, 2.0), (1, "1"), ((1, 2), (2, 1))],
)
def test_labels_come_back_as_they_were_given(pair):
    predictions = (
        build_estimator().fit(["warm", "dull"], list(pair)).predict(["warm", "dull"]).tolist()
    )
    assert predictions == list(pair) and list(map(type, predictions)) == list(map(type, pair))


def test_classes_are_sorted_as_the_scorers_expect():
    labels = pd.Categorical(LABELS, categories=["unused", "good", "bad"])
    assert build_estimator(epochs=1).fit(TEXTS, labels).classes_.tolist() == ["bad", "good"]


def test_empty_texts_repeats_and_a_class_of_one_row_are_all_trained_on():
    texts, labels = [*TEXTS, *["warm"] * 5, "", "odd"], [*LABELS, *["good"] * 5, "none", "rare"]
    assert build_estimator(epochs=60).fit(texts, labels).predict(texts).tolist() == labels


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (TEXTS, LABELS[:4], "6 texts but 4 labels"),
        (TEXTS, ["good"] * 6, "only one class"),
        (TEXTS, [None, *LABELS[1:]], "one label for each"),
        (TEXTS, np.eye(6).tolist(), "one label for each"),
        (TEXTS * 4, np.linspace(0, 1, 24), "Unknown label type: continuous"),
        (TEXTS, pd.Series([0.5, 1.5] * 3, dtype=object), "continuous"),
        ([np.nan, *TEXTS[1:]], LABELS, "must be a string"),
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), LABELS, "2 columns"),
    ],
)
def test_bad_input_is_named(texts, labels, message):
    with pytest.raises(ValueError, match=message) as caught:
        build_estimator().fit(texts, labels)
    assert isinstance(caught.value, viz.CnnvizError)


def test_an_invalid_parameter_or_text_is_a_value_error():
    with pytest.raises(ValueError, match="filters"):
        build_estimator(filters=0).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="must be a string"):
        build_estimator(epochs=1).fit(TEXTS, LABELS).predict([None])


class NumericInputClassifier(viz.SentenceCNNClassifier):
    """Spells each row of numbers as a text, since scikit-learn's checks generate only numbers."""

    def fit(self, X, y):
        return super().fit(self.spell_rows(validate_data(self, X)), y)

    def predict_proba(self, X):
        return super().predict_proba(self.spell_rows(validate_data(self, X, reset=False)))

    def spell_rows(self, X):
        rows = np.round(2 * np.asarray(X, dtype=float)).astype(int) + 100
        return [" ".join(f"x{index}is{value}" for index, value in enumerate(row)) for row in rows]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


# These check the validation of a numeric matrix, which a text classifier does not take.
NUMERIC_CHECKS = (
    "sparse|complex|nan_inf|n_features|dtype_object|fit1d|predict1d|empty_data|array_api"
)
CHECKED = NumericInputClassifier(dim=8, filters=8, regions=(1,), epochs=4, rate=0.05, device="cpu")
CHECKS = {
    getattr(check, "func", check).__name__: check
    for _, check in estimator_checks_generator(CHECKED)
}


@pytest.mark.filterwarnings("ignore:The model predicts one class")  # some checks have random labels
@pytest.mark.parametrize("name", [name for name in CHECKS if not re.search(NUMERIC_CHECKS, name)])
def test_scikit_learns_check(name):
    CHECKS[name](clone(CHECKED))
