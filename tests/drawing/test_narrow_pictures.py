"""The layouts for a phone."""

from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

import cnnviz as viz
from cnnviz.drawing.kit import theme
from cnnviz.widgets import learning, lessons
from cnnviz.widgets.controls import Slider, walk_controls
from tests.fixtures.legibility import assert_legible  # noqa: F401

REVIEW = "The plot is dull and far too long, but the zzyzx is wonderful and I loved the song"
KERNELS = np.random.default_rng(0).integers(-1, 2, (3, 2, 5))
PANELS = {
    "shapes": viz.explore,
    "baseline": lambda: viz.explore(viz.Architecture()),
    "demo": lambda: viz.explore(viz.load_classifier("demo"), REVIEW),
    "tiny": lambda: viz.explore(viz.tiny_classifier()),
    "words": lessons.explore_words,
    "window": lessons.explore_window,
    "pooling": lambda: lessons.explore_pooling(KERNELS[0], 1),
    "gradient": lambda: learning.explore_gradient(KERNELS, [0, 1, 0], KERNELS[:, :, 0].T),
    "quiz": viz.quiz,
}


@pytest.mark.parametrize("width", [theme.MIN_WIDTH, 700])
@pytest.mark.parametrize("name", PANELS)
def test_a_picture_fits_at_the_ends_of_each_slider(assert_legible, name, width):  # noqa: F811
    panel = PANELS[name]()
    panel.resize(width)
    assert_legible(panel.picture)
    for slider in [c for c in walk_controls(panel.children) if isinstance(c, Slider)]:
        for value in (slider.min, slider.max, slider.value):
            slider.value = value
            assert panel.picture.size[0] == width
            assert_legible(panel.picture)


@pytest.mark.parametrize("width", theme.PRESET_WIDTHS[1:])
def test_each_epoch_fits(assert_legible, width):  # noqa: F811
    classifier = viz.load_classifier("demo")
    gallery = viz.top_ngrams(classifier, [REVIEW, "not a bad film"])
    panel = learning.explore_epochs([gallery, viz.explain(classifier, REVIEW)])
    panel.resize(width + 20)
    for epoch in "01":
        panel.restore({"epoch": epoch})
        assert panel.picture.size[0] == width
        assert_legible(panel.picture)


def test_the_study_fits():
    panel = viz.browse_study()
    panel.resize(theme.MIN_WIDTH)
    assert panel.picture.size[0] == theme.MIN_WIDTH


def list_labels(picture):
    return ["".join(text.itertext()) for text in fromstring(picture.svg).iterfind(".//{*}text")]


def test_all_shapes_fit_on_one_screen():
    panel = viz.explore(length=12)
    panel.resize(theme.MIN_WIDTH)
    assert {str(step.shape) for step in panel.flow.steps} <= set(list_labels(panel.picture))
    assert panel.picture.size[1] < 700


@pytest.mark.parametrize("branch_count", [3, 4, 7])
def test_every_branch_has_incoming_arrows(branch_count):
    panel = viz.explore(length=12, regions=range(1, branch_count + 1))
    panel.resize(theme.MIN_WIDTH)
    assert panel.picture.svg.count("l3 4l3 -4") == 2 * branch_count + 1  # and the join's


def test_a_wider_container_restores_the_default_picture():
    panel = viz.explore(viz.load_classifier("demo"), "not a bad film")
    expected = panel.picture
    panel.resize(320)
    assert {"not", "a", "bad", "film"} <= set(list_labels(panel.picture))
    panel.resize(800)
    assert panel.picture == expected
