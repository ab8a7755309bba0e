"""Several classifiers on one text: token alignment, the shared scale, and the highlights."""

import re
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cnnviz as viz
from cnnviz.drawing.comparison.alignment import align_tokens
from cnnviz.drawing.comparison.diagram import ComparisonView, draw_models
from cnnviz.drawing.comparison.maps import draw_top_filters
from cnnviz.drawing.kit import theme
from cnnviz.drawing.kit.svg import Canvas
from cnnviz.drawing.sentence.activations import TokenBounds, draw_sequence_layers
from cnnviz.drawing.sentence.view import SentenceView
from tests.fixtures.conventions import Bag, Encoder, HandwrittenAttention, Packed
from tests.fixtures.legibility import assert_legible as assert_legible
from tests.fixtures.own_modules import Plain, Recurrent, TwoLayers
from tests.fixtures.pictures import list_texts
from tests.fixtures.strategies import quick

TEXT = "the plot is not good at all"
VOCABULARY = viz.Vocabulary.of([TEXT, "bad"])


def make_classifier(module_class):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return viz.Classifier(module_class(len(VOCABULARY), 2), VOCABULARY, ["no", "yes"])


@pytest.fixture(scope="module")
def models():
    classes = {"CNN": Plain, "LSTM": Packed, "Transformer": Encoder}
    return {name: make_classifier(module_class) for name, module_class in classes.items()}


def test_different_tokenizers_share_words():
    subwords = ["cafe", "isn", "'", "t", "[UNK]", "charm", "##ing", "!"]
    alignment = align_tokens(
        "Café isn't 😀 charming!", [["café", "is", "n't", "charming"], subwords]
    )
    assert alignment.words == ["Café", "isn't", "😀", "charming", "!"]
    assert alignment.get_word_indices(0).tolist() == [0, 1, 1, 3]
    assert alignment.get_word_indices(1).tolist() == [0, 1, 1, 1, 2, 3, 3, 4]
    assert alignment.bounds[1][6].tolist() == [3 + 5 / 8, 4]


@quick
@given(st.text("ab Éİß'.你\n", max_size=30), st.lists(st.text("ab#Ġ[", max_size=3), max_size=6))
def test_any_tokens_lie_in_order_inside_one_word_each(text, arbitrary_tokens):
    token_lists = [viz.tokenize(text), viz.tokenize(text, "characters"), arbitrary_tokens]
    alignment = align_tokens(text, token_lists)
    for model, (tokens, bounds) in enumerate(zip(token_lists, alignment.bounds, strict=True)):
        words = alignment.get_word_indices(model)
        assert len(words) == len(tokens) and all(np.diff(words) >= 0)
        assert all((bounds[:, 0] < bounds[:, 1]) & (bounds[:, 1] <= words + 1))
        assert all((words >= 0) & (words < len(alignment.words)))


@pytest.mark.parametrize("module_class", [TwoLayers, Recurrent, Packed, HandwrittenAttention])
def test_the_highlighted_cells_are_those_that_depend_on_the_word(module_class):
    clf = make_classifier(module_class)
    explanation, edited = (viz.explain(clf, text) for text in (TEXT, TEXT.replace("is", "bad")))
    positions = np.arange(len(explanation.tokens))
    bounds = TokenBounds(positions, 10.0 * positions, 10.0 * positions + 10)
    if explanation.maps:
        heat_map = draw_top_filters(Canvas(), SentenceView(explanation, 2, None), bounds)
        pairs = zip(explanation.maps, edited.maps, strict=True)
        expected = sum((abs(old - new) > 1e-6).any(0).sum() for old, new in pairs)
        assert len(heat_map.readers[2]) == expected
        return
    directions = ["forward", "backward"][: 1 + (module_class is Packed)]
    ((_, heat_map),) = draw_sequence_layers(explanation, bounds, 0, None, directions)
    actual = [
        [*range(int(x / 10), int((x + width) / 10))] for x, _, width, _ in heat_map.readers[2]
    ]
    if explanation.attention:
        assert actual == [[2]] and heat_map.readers[2][0][3] == heat_map.height
    else:
        changes = abs(explanation.hidden_states[0] - edited.hidden_states[0]) > 1e-6
        parts = np.split(changes, len(directions), axis=1)
        assert actual == [np.flatnonzero(part.any(1)).tolist() for part in parts]


def list_attribution_colors(picture):
    cells = fromstring(picture.svg).iterfind(".//{*}rect[@height='20']")
    return np.reshape([cell.get("fill") for cell in cells], (-1, len(TEXT.split())))


def test_attributions_share_one_scale_and_colors_follow_class_names(models):
    strong = replace(viz.explain(models["CNN"], TEXT), scores=np.linspace(-2, 2, 7))
    weak = replace(strong, scores=strong.scores / 4)
    reordered = replace(strong, classes=["YES", "NO"], logits=strong.logits[::-1])
    view = ComparisonView(TEXT, {"strong": strong, "weak": weak, "reordered": reordered})
    colors, sign = list_attribution_colors(draw_models(view)), 1 if strong.label == "yes" else -1
    assert colors[0, -1] == theme.get_diverging_color(sign)
    assert colors[1, -1] == theme.get_diverging_color(sign / 4)
    assert colors[2].tolist() == colors[0].tolist()


def test_the_explorer_shows_each_prediction_and_each_kind_of_activation(models, assert_legible):
    panel = viz.explore(models, "bad")
    (box,), (layer, head, start) = (row.children for row in panel.children[:2])
    box.value = TEXT
    for line, (name, clf) in zip(panel.picture.text.splitlines(), models.items(), strict=True):
        assert line.startswith(f"{name}: {clf.predict(TEXT)[0]}, ")
    assert re.search("Feature maps.*backward.*mean of 2 heads", panel.picture.svg)
    assert layer.hidden and start.hidden and not head.hidden
    head.value = "1"
    assert "layer 0, head 1" in panel.picture.svg
    assert_legible(panel.picture)
    box.value = f"{TEXT} " * 10
    start.value = start.max
    assert "41–70 of 70" in list_texts(panel.picture)


@pytest.mark.parametrize("text", ["", " ", "good", "<b>&\x00 好", "x" * 500, f"{TEXT} " * 6])
def test_any_text_fits_a_slide(models, text):
    others = {"<i>": make_classifier(Bag), 5: viz.tiny_classifier()}
    picture = viz.explore(models | others, text, wide=True).picture
    width, height = picture.size
    assert 16 * height == 9 * width and width <= 1920
    assert any(line.startswith("<i>: ") for line in list_texts(picture))


def test_one_explanation_shows_its_attention_or_hidden_states(models):
    explanation = viz.explain(models["Transformer"], TEXT)
    for head, weights in enumerate(explanation.attention[0]):
        picture = viz.draw(explanation, head=head)
        assert f"head {head}" in picture.text and f"maximum {weights.max():.2f}" in picture.text
    assert "(L, hidden size) = (7, 32)" in viz.draw(viz.explain(models["LSTM"], TEXT)).text


def test_invalid_arguments_are_named(models):
    for subject, options, message in [
        ({}, {}, "0 models"),
        ({"raw": models["CNN"].model}, {}, "'raw' is a Plain"),
        (models, {"filters": 3}, "no option 'filters'"),
        (models, {"method": "dot products"}, "^LSTM: .*occlusion"),
        (models, {"text": 3}, "text"),
    ]:
        with pytest.raises(viz.CnnvizError, match=message):
            viz.explore(subject, **options)
