"""The dimension explorer, driven from Python."""

import pytest

import cnnviz as viz
from cnnviz.widgets.controls import SizeBox, walk_controls
from cnnviz.widgets.shapes import MAX_REGIONS, POOLINGS, SLIDERS
from tests.fixtures.legibility import assert_legible as assert_legible
from tests.fixtures.strategies import EXAMPLE


def find_size_box(explorer, name):
    boxes = (box for box in walk_controls(explorer.children) if isinstance(box, SizeBox))
    return next(box for box in boxes if box.slider is explorer.sliders[name])


def test_it_starts_at_the_papers_example():
    explorer = viz.explore()
    assert explorer.arch == EXAMPLE
    assert explorer.picture == viz.draw(viz.shapes(EXAMPLE))


@pytest.mark.parametrize("name", SLIDERS)
def test_each_slider_at_both_ends(name, assert_legible):
    explorer = viz.explore()
    control = explorer.sliders[name]
    for value in (control.max, control.min):
        control.value = value
        expected = (EXAMPLE, value) if name == "batch" else (EXAMPLE.but(**{name: value}), 1)
        assert explorer.flow == viz.shapes(*expected)
        assert explorer.view.value == explorer.picture.svg
        assert find_size_box(explorer, name).value == value
        assert_legible(explorer.picture)
        exec(explorer.code, {})


def test_all_sliders_at_their_bounds_with_each_pooling(assert_legible):
    explorer = viz.explore()
    for end in ("max", "min"):
        for control in [*explorer.sliders.values(), *explorer.regions]:
            control.value = getattr(control, end)
        for pooling in POOLINGS:
            explorer.pooling.value = pooling
            assert explorer.flow == viz.shapes(explorer.arch, explorer.sliders["batch"].value)
            assert not explorer.flow.problems
            assert_legible(explorer.picture)


def test_regions_are_added_moved_and_removed():
    explorer = viz.explore(length=30)
    explorer.add.click()
    list(explorer.regions)[-1].value = 9
    assert "(1, 2, 22, 1)" in explorer.picture.text
    for box in list(explorer.regions.values()):
        box.children[-1].click()
    assert explorer.arch.regions == (9,)  # the last one stays
    for _ in range(MAX_REGIONS + 2):
        explorer.add.click()
    assert len(explorer.arch.regions) == MAX_REGIONS
    assert explorer.flow == viz.shapes(explorer.arch)


def test_an_invalid_size_is_reported_and_recoverable():
    explorer = viz.explore()
    explorer.sliders["length"].value = 3
    assert "L = 4, or padding = 1, or no region size above k = 3" in explorer.picture.text
    assert "does not fit" in explorer.listing.value
    explorer.sliders["length"].value = 7
    assert explorer.flow == viz.shapes(EXAMPLE)


@pytest.mark.parametrize("table", [{}, {"channels": 2}, {"one_hot": True}])
def test_nothing_is_clamped(table):
    sizes = {"length": 5000, "dim": 768, "regions": (30, 30), "filters": 2000, "padding": 40}
    arch = viz.Architecture(**sizes, pooling="local-max-30", activation="tanh", **table)
    explorer = viz.explore(arch, batch=512)
    assert explorer.flow == viz.shapes(arch, 512)
    explorer.sliders["dim"].value += 1
    assert explorer.flow.steps[1].shape[2] == arch.dim + 1


def test_a_typed_size_extends_the_slider():
    explorer = viz.explore()
    box = find_size_box(explorer, "length")
    box.value = 500
    assert explorer.flow.steps[0].shape == (1, 500)
    box.value = 7
    assert explorer.sliders["length"].max == 30
    box.value = -3
    assert box.value == explorer.arch.length == 1
    box.value = 10**12
    assert "is above 1,000,000,000" in explorer.picture.text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"colour": 1}, "no option 'colour'"), ({"batch": 0}, "batch"), ({"regions": [1] * 17}, "16")],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(viz.CnnvizError, match=message):
        viz.explore(**options)


def test_outside_jupyterlab_it_is_shown_once(monkeypatch):
    outputs = []
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    monkeypatch.setattr("cnnviz.widgets.panel.display", lambda data, **_: outputs.append(data))
    viz.explore()._ipython_display_()
    (output,) = outputs
    assert set(output) == {"application/vnd.jupyter.widget-view+json", "text/html", "text/plain"}


def test_restoring_settings_reproduces_the_picture():
    explorer = viz.explore(length=500, regions=(1, 40), pooling="3-max", batch=2)
    other = viz.explore()
    other.restore(explorer.settings)
    assert other.picture == explorer.picture
    other.restore({"L": "<b>", "k": "2,,3", "pooling": "best", "D": "1e3", "colour": "red"})
    assert other.picture == explorer.picture
