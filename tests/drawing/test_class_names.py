"""Long class names stay distinct when they are truncated."""

from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cnnviz as viz
from cnnviz.datasets.planted import generate_planted_corpus
from cnnviz.drawing.kit.class_names import truncate_class_names
from cnnviz.drawing.kit.typography import measure_text_width

PREFIX = "Customer complaint about the delivery of an order, "
NAMES = [f"{PREFIX}arrived late", f"{PREFIX}arrived cold", "praise"]


def test_truncation_keeps_the_distinguishing_suffix():
    late, cold, praise = truncate_class_names(NAMES, 130)
    assert late.startswith("Cust") and late.endswith("…late") and cold.endswith("…cold")
    assert praise == "praise"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sets(st.lists(st.sampled_from(["a", "b", "_", "shared start"]), max_size=6).map("".join)),
    st.integers(60, 300),
)
def test_truncated_names_fit_and_are_unique(names, max_width):
    truncated = truncate_class_names(names, max_width)
    assert len(set(truncated)) == len(names)
    assert all(measure_text_width(name) <= max_width + 1e-6 for name in truncated)


@pytest.fixture(scope="module")
def records():
    corpus = generate_planted_corpus(300)
    corpus = viz.load_corpus(corpus.texts, [NAMES[target] for target in corpus.targets])
    arch = viz.Architecture(dim=8, filters=4, regions=3)
    train, test = corpus.take(range(200)), corpus.take(range(200, 300))
    clf = viz.train(train, arch, viz.Recipe(epochs=8, rate=0.05), progress=False)
    return {
        "audit": corpus,
        "evaluation": viz.evaluate(clf, test),
        "explanation": viz.explain(clf, "the film is good"),
        "gallery": viz.top_ngrams(clf, corpus),
    }


@pytest.mark.parametrize("kind", ["audit", "evaluation", "explanation", "gallery"])
def test_pictures_show_the_distinguishing_suffix(records, kind):
    texts = fromstring(viz.draw(records[kind]).svg).iterfind(".//{*}text")
    labels = [line for text in texts if "Cus" in (line := "".join(text.itertext()))]
    assert labels and all("late" in line or "cold" in line for line in labels), labels
