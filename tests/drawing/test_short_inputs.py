"""Every test model can be drawn at every L, from 1 to beyond its widest filter."""

import pytest
from torch import nn

import cnnviz as viz
from cnnviz.drawing.flow.cone import draw_cone
from cnnviz.tracing.trace import trace_shapes
from tests.fixtures import zoo, zoo_buggy, zoo_valid  # noqa: F401 (they register their cases)
from tests.fixtures.deep_models import DEEP_MODELS

MODELS = {case.name: case.model for case in zoo.VALID_CASES + zoo.BUGGY_CASES}
MODELS |= {name: build()[0] for name, build in DEEP_MODELS.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_drawn_at_every_short_length(name):
    layers = [layer for layer in MODELS[name].modules() if isinstance(layer, nn.Conv1d | nn.Conv2d)]
    spans = [layer.dilation[0] * (layer.kernel_size[0] - 1) + 1 for layer in layers]
    for length in range(1, max(spans, default=1) + 2):
        flow = trace_shapes(MODELS[name], zoo.make_ids(2, length))
        assert f"(2, {length})" in viz.draw(flow).text
        assert draw_cone(flow, ["word"] * length).text


def test_the_explorer_recovers_at_the_widest_kernel_size():
    panel = viz.explore(MODELS["stacked_branches"], zoo.make_ids(2, 4))
    assert "Problem" in panel.picture.text
    panel.length.value = 5
    assert "(2, 5)" in panel.picture.text and "Problem" not in panel.picture.text
