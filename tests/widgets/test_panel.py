"""What a panel sends to the page: its picture, or any exception in place of it."""

import pickle

import pytest

import cnnviz as viz
from cnnviz.drawing.kit.notice import draw_message
from cnnviz.widgets.controls import Button, Row, Slider
from cnnviz.widgets.panel import Panel


def test_an_exception_in_render_replaces_the_picture_until_the_next_change():
    slider = Slider("index", 0, 0, 1)
    panel = Panel([Row(slider)], lambda width: draw_message(["first"][slider.value]))
    with pytest.raises(IndexError):
        panel.act(slider.number, 1, "request 1")
    assert "IndexError: list index out of range" in panel.shown["children"][1]["value"]
    assert panel.shown["request_id"] == "request 1"
    panel.act(slider.number, 0, "request 2")
    assert panel.picture.text == "first"


def test_an_exception_in_a_button_replaces_the_picture():
    button = Button("divide", lambda: 1 / 0)
    panel = Panel([Row(button)], lambda width: draw_message("first"))
    with pytest.raises(ZeroDivisionError):
        panel.act(button.number, None, "request")
    assert panel.picture.text.startswith("ZeroDivisionError")


def test_an_action_sends_the_hover_layer_only_on_request():
    panel = viz.explore()
    panel.act(panel.sliders["length"].number, 12, "request 1")
    assert panel.view.serialize()["lacksHover"] and 'class="cnnviz-target"' not in panel.view.value
    panel.act(panel.view.number, None, "request 2")
    assert not panel.view.serialize()["lacksHover"] and 'class="cnnviz-target"' in panel.view.value
    assert panel.view.value == panel.picture.svg
    assert pickle.loads(pickle.dumps(panel.picture)).svg == panel.picture.svg
