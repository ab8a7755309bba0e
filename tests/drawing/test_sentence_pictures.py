"""The pictures of explanations, and the sentence explorer."""

from dataclasses import replace

import numpy as np
import pytest

import cnnviz as viz
from cnnviz.drawing.sentence.view import select_span
from tests.fixtures.classifiers import random_classifier, random_texts
from tests.fixtures.deep_models import V, build_residual_network
from tests.fixtures.pictures import get_controls, list_texts

MARKUP = '<script>alert("x")</script> & <b onload=1> \x00\x1b \u202e'
TEXTS = ["", "good", "zzz qqq", "Это очень хороший фильм", "这部电影很好看 🎉", MARKUP, "x" * 5000]
LONG_TEXT = "and then it goes on " * 200 + "a stunning masterpiece " + "and on and on it " * 199


@pytest.fixture(scope="module")
def demo():
    return viz.load_classifier("demo")


@pytest.mark.parametrize("text", [*TEXTS, LONG_TEXT], ids=range(8))
def test_any_text_draws_within_bounds(demo, text):
    for record in (viz.explain(demo, text), viz.counterfactuals(demo, text)):
        picture = viz.draw(record)
        assert any(record.label in line for line in list_texts(picture))
        assert len(picture.svg) < 250_000 and len(picture.text) < 2_000


@pytest.mark.parametrize("seed", range(20))
def test_any_architecture_draws(seed):
    clf, texts = random_classifier(seed), random_texts(seed, [0, 1, 7, 64])
    for text in texts:
        explanation = viz.explain(clf, text)
        assert f"(1, {len(explanation.features)})" in list_texts(viz.draw(explanation))
    assert list_texts(viz.draw(viz.counterfactuals(clf, texts[2])))
    assert "Filter 0" in " ".join(list_texts(viz.draw(viz.top_ngrams(clf, texts))))


def test_markup_in_a_label_is_escaped():
    clf = replace(viz.tiny_classifier(), classes=["<i>&", "<b>$a$"])
    corpus = viz.Corpus(["good <u>", "bad", "not good"], ["<b>$a$", "<i>&", "<i>&"])
    for record in (
        viz.explain(clf, "good"),
        viz.counterfactuals(clf, "good"),
        viz.top_ngrams(clf, corpus),
    ):
        assert any("<b>$a$" in line for line in list_texts(viz.draw(record)))
    assert "strongest first" in list_texts(viz.draw(viz.ablate(clf, corpus)))


def test_every_stage_has_its_shape_and_the_other_filters_are_summed(demo):
    lines = list_texts(viz.draw(viz.explain(demo, "a zorbly good film")))
    shapes = {"(1, 16)", "(1, 16, 64)", "(1, 100, 14, 1)", "(1, 100, 1, 1)", "(1, 300)"}
    assert shapes | {"288 more", "out-of-vocabulary", "zorbly"} <= set(lines)


def test_the_span_of_a_long_text_contains_the_deciding_token():
    scores = np.r_[np.full(40, -0.5), np.zeros(100), 1.0, np.zeros(100)]
    for shift in range(0, len(scores), 7):
        span = select_span(np.roll(scores, shift), 30)
        assert len(span) == 30 and np.roll(scores, shift).argmax() in span


def test_a_wide_explanation_fits_a_slide(demo):
    vocabulary = viz.Vocabulary.of([f"w{n}" for n in range(V - 3)])
    deep = viz.Classifier(build_residual_network(), vocabulary, ["no", "yes"])
    for clf, text in ((demo, "a good film"), (demo, LONG_TEXT), (deep, "w0 w1 w2")):
        picture = viz.draw(viz.explain(clf, text), wide=True)
        width, height = picture.size
        assert 16 * height == 9 * width and width <= 1400
    assert "6 of 32 layers are drawn" in picture.svg


def test_the_tiny_model_shows_every_number():
    lines = list_texts(viz.draw(viz.explain(viz.tiny_classifier(), "I like this movie very much!")))
    numbers = [line for line in lines if line.lstrip("+−").replace(".", "").isdigit()]
    matrix, maps, per_filter, sums, logits = 7 * 5, 2 * (6 + 5 + 4), 6 * 4, 3, 2
    assert len(numbers) == matrix + maps + per_filter + sums + logits


def test_the_widget_follows_its_controls_to_their_extremes(demo):
    panel = viz.explore(demo)
    (box, filters), start = get_controls(panel), panel.children[1].children[-1]
    assert "wonderful" in list_texts(panel.picture) and start.hidden
    for value, others in ((filters.min, 297), (filters.max, 240)):
        filters.value = value
        assert f"{others} more" in list_texts(panel.picture)
    for text in TEXTS:
        box.value = text
        assert panel.picture.text.startswith(demo.predict(box.value)[0])
    box.value = LONG_TEXT
    assert "masterpiece" in list_texts(panel.picture) and not start.hidden
    for value, words in ((1, "1 to 30"), (start.max, "1,969 to 1,998")):
        start.value = value
        assert f"Words {words} of 1,998 are drawn below." in list_texts(panel.picture)
    box.value = "a " * 20_001
    assert "limit" in panel.picture.text
    box.value = "awful"
    assert "awful" in list_texts(panel.picture) and panel.view.value == panel.picture.svg


def test_the_default_sentence_is_in_the_vocabulary():
    assert (
        get_controls(viz.explore(viz.tiny_classifier()))[0].value == "the plot is not good at all"
    )
    assert get_controls(viz.explore(random_classifier(0)))[0].value.startswith("w0 w1")


@pytest.mark.parametrize("options", [{"example": 3}, {"filters": 0}, {"colour": "red"}])
def test_wrong_arguments_are_named(demo, options):
    with pytest.raises(viz.CnnvizError):
        viz.explore(demo, **options)


def test_a_text_of_100_characters_is_written_whole_and_in_order():
    text = ("the plot is dull but the acting is wonderful, " * 3)[:100]
    vocabulary = viz.Vocabulary.of([text], "characters")
    arch = viz.Architecture(dim=4, regions=(24,), filters=2, vocabulary=len(vocabulary))
    clf = viz.Classifier(viz.SentenceCNN(arch), vocabulary, ["no", "yes"])
    for record in (viz.explain(clf, text), viz.counterfactuals(clf, text)):
        lines = list_texts(viz.draw(record))
        assert text in "".join(lines)
        assert any("character" in line for line in lines)


def test_a_deep_filters_long_phrase_is_drawn_whole():
    texts = [" ".join(f"w{n + row}" for n in range(15)) for row in range(4)]
    vocabulary = viz.Vocabulary.of(texts)
    arch = viz.Architecture(dim=4, regions=(15,), filters=1, vocabulary=len(vocabulary))
    model = viz.SentenceCNN(arch.but(activation="tanh"))
    gallery = viz.top_ngrams(
        viz.Classifier(model, vocabulary, ["no", "yes"], edges=False), texts, 1
    )
    assert gallery.filters[0].ngrams[0].text in " ".join(list_texts(viz.draw(gallery)))
