"""The lessons' widgets at the bounds of their controls, compared with torch."""

from itertools import product
from xml.etree.ElementTree import fromstring

import pytest
import torch
from ipywidgets import ValueWidget

from cnnviz import Architecture, CnnvizError
from cnnviz.dimensions.formulas import count_slots
from cnnviz.drawing.lessons.grid import format_cell_value
from cnnviz.model.pooling import pool
from cnnviz.text.example import MATRIX
from cnnviz.widgets.lessons import POOLINGS, WEIGHTS, explore_pooling, explore_window, explore_words

KERNEL = [[0, 0, 0, -1, -1], [0, -1, -1, -1, 0]]


def get_controls(panel):
    children = panel.children[0].children
    assert all(isinstance(control, ValueWidget) for control in children)
    return children


def test_typed_sentences_are_padded_to_the_longer():
    panel = explore_words()
    first, second, dim = get_controls(panel)
    first.value, second.value, dim.value = "so so", "it isn't so", dim.max
    assert "so:3 so:3 <pad>:0 <pad>:0" in panel.picture.text
    assert "(N, 1, L, D) = (2, 1, 4, 7)" in panel.picture.text
    second.value, dim.value = " ", dim.min
    assert "(N, 1, L, D) = (1, 1, 2, 1)" in panel.picture.text


@pytest.mark.parametrize(("text", "count"), [("", 0), ("a " * 21, 21)])
def test_too_few_or_too_many_words_are_explained_and_can_be_undone(text, count):
    panel = explore_words(text, "")
    assert f"has {count} tokens" in panel.picture.text
    get_controls(panel)[0].value = "fine"
    assert "fine:3" in panel.picture.text


def test_markup_is_escaped():
    root = fromstring(explore_words("<b>&\x01 好", '"</svg>').picture.svg)
    assert {"<", "&", "好"} <= set(root.itertext())


@pytest.mark.parametrize(("k", "pad"), list(product(range(1, 8), (0, 2))))
def test_the_window_shows_what_conv2d_computes(k, pad):
    panel = explore_window(position=4)
    position_slider, kernel_size, padding = get_controls(panel)
    kernel_size.value, padding.value = k, pad
    image, kernel = torch.tensor(MATRIX)[None, None], torch.tensor(WEIGHTS[:k]).float()[None, None]
    sums = (torch.conv2d(image, kernel, padding=(pad, 0)) - 1).flatten().int().tolist()
    assert position_slider.max == len(sums) - 1
    for position in (0, position_slider.max):
        position_slider.value = position
        arithmetic, formula, feature_map = panel.picture.text.replace("−", "-").splitlines()
        assert arithmetic.endswith(f"give {sums[position]}")
        assert formula.endswith(f"= {len(sums)} window" + "s" * (len(sums) > 1))
        assert feature_map.endswith(", ".join(str(max(value, 0)) for value in sums))


@pytest.mark.parametrize("kind", POOLINGS)
def test_only_the_unmasked_result_depends_on_padding(kind):
    panel = explore_pooling(KERNEL, 4, padding=0)
    pads, pooling = get_controls(panel)
    pooling.value = kind
    _, alone, unmasked = panel.picture.text.splitlines()
    assert "the same" in unmasked
    pads.value = pads.max
    _, masked, unmasked = panel.picture.text.splitlines()
    assert masked == alone
    assert "changed by the padding" in unmasked


@pytest.mark.parametrize("kind", POOLINGS)
def test_pooled_values_match_the_network(kind):
    image = torch.nn.functional.pad(torch.tensor(MATRIX), (0, 0, 0, 4))[None, None]
    maps = torch.relu(torch.conv2d(image, torch.tensor(KERNEL).float()[None, None]) + 4)
    _, *lines = explore_pooling(KERNEL, 4, 4, kind).picture.text.splitlines()
    for line, length in zip(lines, (7, 11), strict=True):
        arch = Architecture(length, regions=(2,), pooling=kind)
        pooled = pool(maps, torch.tensor([length - 1]), arch.pool, count_slots(arch, 2))
        assert f"1): {', '.join(map(format_cell_value, pooled.flatten()))}, " in line


def test_k_max_is_shown_in_sentence_order():
    assert "(N, F, 3, 1): 1, 3, 2," in explore_pooling(KERNEL, 4, 0, "3-max").picture.text


@pytest.mark.parametrize("shape", [(5,), (2, 4), (8, 5), (0, 5)])
def test_a_kernel_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(CnnvizError, match=r"\(k, 5\)"):
        explore_window(torch.ones(shape))
