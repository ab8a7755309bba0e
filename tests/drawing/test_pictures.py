"""The drawing primitives, and the diagram of a Flow."""

import base64
import io
import re
from functools import partial
from itertools import combinations
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
import resvg_py
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import cnnviz as viz
from cnnviz.dimensions.flow import Axis, Flow, Problem, Step
from cnnviz.dimensions.window import Window
from cnnviz.drawing.flow.blocks import layout_axis
from cnnviz.drawing.flow.diagram import MAX_DRAWN_STEPS, draw_flow
from cnnviz.drawing.flow.folding import fold_flow
from cnnviz.drawing.kit import theme
from cnnviz.drawing.kit.charts import convert_figure, create_figure
from cnnviz.drawing.kit.svg import Canvas
from cnnviz.drawing.kit.typography import measure_text_width, wrap_text
from tests.fixtures.deep_models import DEEP_MODELS, Classifier
from tests.fixtures.legibility import assert_legible as assert_legible
from tests.fixtures.strategies import EXAMPLE, architectures, batches, quick

SVG = "{http://www.w3.org/2000/svg}"
SPECIAL_CHARACTERS = '<script>"a" & b</script>\x00\x1b\ud800 你好'


def list_texts(picture):
    return ["".join(text.itertext()) for text in fromstring(picture.svg).iter(f"{SVG}text")]


def walk_elements(element, x=0.0, y=0.0):
    """Yield each element with the absolute origin of its group."""
    if shift := re.fullmatch(r"translate\((\S+) (\S+)\)", element.get("transform", "")):
        x, y = x + float(shift[1]), y + float(shift[2])
    yield element, x, y
    for child in element:
        yield from walk_elements(child, x, y)


def count_cells(picture):
    paths = fromstring(picture.svg).iter(f"{SVG}path")
    return [
        path.get("d").count("z") for path in paths if path.get("fill") in theme.CELL_COLORS.values()
    ]


def iterate_highlighted_words(picture):
    """Yield the example words that each hover layer covers."""
    words = [
        (element.text, x + float(element.get("x")) - 2, y + float(element.get("y")) - 4)
        for element, x, y in walk_elements(fromstring(picture.svg))
        if element.get("font-style") == "italic"
    ]
    for group, _, y0 in walk_elements(fromstring(picture.svg)):
        if group.get("class") != "cnnviz-lit":
            continue
        matches = re.findall(r"M(\S+) (\S+?)h(\S+?)v(\S+?)h", group[0].get("d"))
        boxes = [tuple(map(float, box)) for box in matches]
        yield " ".join(
            word
            for word, x, y in words
            if any(left < x < left + w and top < y - y0 < top + h for left, top, w, h in boxes)
        )


def test_small_tensors_have_exactly_their_cells():
    maps_and_filters = [12, 10, 10, 15, 8, 20]
    expected = [7, 35, 35, *maps_and_filters, 2, 2, 2, 6, 2]
    assert count_cells(viz.draw(viz.shapes(EXAMPLE))) == expected


@quick
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=4), st.integers(5, 16))
def test_axis_layout_covers_every_index_within_max_slots(parts, max_slots):
    slots = layout_axis(0, tuple(parts), max_slots, 10).slots
    assert len(slots) == sum(min(size, max_slots) for size in parts)
    assert [s.indices.start for s in slots[1:]] == [s.indices.stop for s in slots[:-1]]
    assert sum(len(slot.indices) for slot in slots) == sum(parts)


def test_the_picture_has_both_shapes_and_the_formula():
    shown = list_texts(viz.draw(viz.shapes(EXAMPLE)))
    assert {"(N, F, W3, 1)", "(1, 2, 5, 1)", "W3 = 1 + 7 + 0 − 3 = 5"} <= set(shown)


@pytest.mark.parametrize(
    ("changes", "windows"),
    [
        ({}, ["the plot is", "plot is not", "is not good", "not good at", "good at all"]),
        ({"stride": 2}, ["the plot is", "is not good", "good at all"]),
        ({"dilation": 2}, ["the is good", "plot not at", "is good all"]),
        ({"padding": 2, "stride": 4}, ["the", "is not good", "all"]),
    ],
)
def test_hover_on_a_feature_map_highlights_the_window(changes, windows):
    picture = viz.draw(viz.shapes(EXAMPLE.but(regions=(3,), **changes)))
    assert list(iterate_highlighted_words(picture))[: len(windows)] == windows


def test_only_what_changed_is_highlighted():
    def list_highlighted_steps(**changes):
        root = fromstring(draw_flow(viz.shapes(EXAMPLE.but(**changes)), viz.shapes(EXAMPLE)).svg)
        cards = [g for g in root.iter(f"{SVG}g") if g.find(f"{SVG}title") is not None]
        marked = [g for g in cards if g.find(f"{SVG}rect[@fill='{theme.HIGHLIGHT}']") is not None]
        return [card.find(f"{SVG}title").text.partition(":")[0] for card in marked]

    assert list_highlighted_steps() == []
    assert list_highlighted_steps(classes=3) == ["logits"]
    assert list_highlighted_steps(regions=(2, 5, 4)) == ["convolution k=5"]
    assert list_highlighted_steps(regions=(2, 3, 4, 5)) == [
        "convolution k=5",
        "1-max pool",
        "join",
        "logits",
    ]
    assert list_highlighted_steps(regions=(3, 4)) == ["join", "logits"]


@quick
@given(architectures(st.integers(1, 20) | st.just(500)), batches)
def test_no_label_is_clipped_or_overlaps(assert_legible, arch, batch):
    assert_legible(viz.draw(viz.shapes(arch, batch)))


def test_the_largest_lecture_setting_is_hardly_scaled_down(assert_legible):
    picture = viz.draw(viz.shapes(viz.Architecture(length=500, regions=range(2, 8)), 50))
    assert_legible(picture)
    assert int(fromstring(picture.svg).get("width")) < 1.1 * theme.WIDTH


@pytest.mark.parametrize("name", DEEP_MODELS)
def test_a_deep_model_fits_a_slide_and_folding_preserves_totals(assert_legible, name):
    flow = viz.trace(*DEEP_MODELS[name]())
    assert not flow.problems
    assert_legible(viz.draw(flow))
    for depth in (None, 1, 2, 9):
        folded = fold_flow(flow, depth)
        assert (folded.parameters, folded.memory) == (flow.parameters, flow.memory)
    assert any(len(step.inputs) > 1 for step in fold_flow(flow).steps) == (name != "characters")
    slide = viz.draw(flow, wide=True, notes=False)
    width, height = (int(fromstring(slide.svg).get(side)) for side in ("width", "height"))
    assert 16 * height == 9 * width and width <= 1800
    assert ("× 4" in list_texts(slide)) == (name in ("residual", "gated"))
    assert not any("Note" in text for text in list_texts(slide))


def test_a_block_with_another_input_is_not_counted_among_the_repeats():
    class Gates(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(20, 6)
            self.values, self.gates = (
                nn.ModuleList(nn.Conv1d(width, 4, 3, padding=1) for width in (6, 4, 4, 4))
                for _ in range(2)
            )

        def forward(self, ids):
            x = self.embed(ids).mT
            for value, gate in zip(self.values, self.gates, strict=True):
                x = value(x) * gate(x).sigmoid()
            return x.amax(2)

    drawn = list_texts(viz.draw(viz.trace(Gates(), (2, 12))))
    assert [text for text in drawn if text.startswith("× ")] == ["× 3"]


def test_hover_on_a_later_layer_highlights_its_receptive_field():
    layers = nn.Conv1d(8, 8, 2, dilation=4), nn.ReLU(), nn.MaxPool1d(2)
    highlighted = list(iterate_highlighted_words(viz.draw(viz.trace(Classifier(*layers), (1, 12)))))
    assert {"the plot is", "plot is not at all ,", "plot is not good at all , and"} <= set(
        highlighted
    )


@st.composite
def random_flows(draw):
    """A strategy for flows with arbitrary axes, connections and text."""
    names = st.sampled_from([("", ""), ("N", "N"), ("L−2", "L"), ("D", "D"), ("N·L·D", "")])
    axes = st.builds(lambda size, name: Axis(size, *name), st.sampled_from([0, 1, 3, 768]), names)
    steps = []
    for index in range(draw(st.integers(0, 14))):
        step = Step(
            draw(st.sampled_from(["add", "multi_head_attention_forward" * 2, SPECIAL_CHARACTERS])),
            tuple(draw(st.lists(axes, max_size=6))),
            tuple(draw(st.lists(st.integers(0, index - 1), max_size=3))) if index else (),
            parameters=draw(st.sampled_from([0, 6])),
            window=draw(st.none() | st.just(Window(2, padding=1))),
            module=draw(st.sampled_from(["", "encoder.layers.11.attention.output.dense"])),
            line=index + 1,
            source=SPECIAL_CHARACTERS * draw(st.sampled_from([1, 9])),
        )
        steps.append(step)
    problem = Problem(
        SPECIAL_CHARACTERS * 20, 3, len(steps) // 2, draw(st.integers(0, 3)), SPECIAL_CHARACTERS
    )
    return Flow(tuple(steps), (problem,), (Problem("A note."),), error=SPECIAL_CHARACTERS)


@quick
@given(random_flows())
def test_any_flow_is_drawn_completely_and_escaped(assert_legible, flow):
    picture = viz.draw(flow)
    assert_legible(picture)
    root = fromstring(picture.svg.encode())
    assert len(list(root.iter(f"{SVG}title"))) == len(fold_flow(flow).steps)
    assert "<script" not in picture.svg + picture.html
    assert "Problem on line 3" in list_texts(picture) and "PyTorch said" in picture.text


def test_too_many_steps_still_show_the_problem():
    steps = tuple(Step("add", (Axis(2),)) for _ in range(MAX_DRAWN_STEPS + 1))
    shown = list_texts(viz.draw(Flow(steps, (Problem("It broke."),))))
    assert {"It broke.", "401 steps are too many to draw"} <= set(shown)


@quick
@given(st.text("abW 你\n", max_size=200), st.integers(20, 300))
def test_wrapped_lines_fit_and_lose_nothing(text, max_width):
    lines = wrap_text(text, max_width)
    assert all(measure_text_width(line) <= max_width + 0.01 for line in lines)
    assert "".join("".join(lines).split()) == "".join(text.split())


def test_save_selects_the_format_by_suffix(tmp_path):
    picture = viz.draw(viz.shapes(EXAMPLE))
    picture.save(tmp_path / "flow.svg")
    picture.save(tmp_path / "flow.PNG")
    assert (tmp_path / "flow.svg").read_text("utf-8") == picture.svg
    with Image.open(tmp_path / "flow.PNG") as image:
        assert image.width == 2 * theme.WIDTH
    for name, scale, message in (("a.jpg", 1, ".svg, .png or .pdf"), ("a.png", 99, "scale")):
        with pytest.raises(viz.CnnvizError, match=message):
            picture.save(tmp_path / name, scale)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_pdf_is_one_vector_page_of_the_pictures_size(tmp_path):
    with create_figure(300, 200) as figure:
        figure.subplots().set_title('#panic("a title") ' + SPECIAL_CHARACTERS[:20])
        chart = convert_figure(figure, "A chart.")
    for picture in (chart, viz.draw(viz.shapes(EXAMPLE), wide=True)):
        picture.save(tmp_path / "picture.pdf")
        content = (tmp_path / "picture.pdf").read_bytes()
        (size,) = re.findall(rb"/MediaBox ?\[0 0 (\S+) (\S+?)\]", content)
        assert [float(points) * 4 / 3 for points in size] == pytest.approx(picture.size)
        assert b"/FontFile" in content and not re.search(rb"/Subtype ?/Image", content)


def test_distilbert_fits_a_slide():
    transformers = pytest.importorskip("transformers")
    config = transformers.DistilBertConfig(vocab_size=50, dim=96, hidden_dim=128)
    flow = viz.trace(transformers.DistilBertForSequenceClassification(config).eval(), (2, 9))
    width, height = viz.draw(flow, wide=True, notes=False).size
    assert 16 * height == 9 * width and width <= 1920


@pytest.mark.parametrize("mono", [False, True])
def test_a_png_has_its_text_on_a_machine_with_no_fonts(monkeypatch, mono):
    render_without_fonts = partial(resvg_py.svg_to_bytes, skip_system_fonts=True)
    monkeypatch.setattr(resvg_py, "svg_to_bytes", render_without_fonts)
    canvas, text = Canvas(), "W = 1 + 7 − 3 × more words"
    canvas.text(10, 20, text, mono=mono)
    pixels = np.array(Image.open(io.BytesIO(canvas.to_picture(300, 30, "").png(1))).convert("L"))
    dark_columns = np.flatnonzero((pixels[8:24] < 128).any(0))
    assert 0.85 < (dark_columns[-1] - dark_columns[0]) / measure_text_width(text, mono=mono) <= 1


def test_a_notebook_gets_an_image_with_alt_text_and_a_text_form():
    flow = viz.shapes(EXAMPLE)
    bundle = flow._repr_mimebundle_()
    alt, data = re.fullmatch(r'<img alt="(.*)" src=".*base64,(.*)">', bundle["text/html"]).groups()
    assert (
        re.sub("<style>@media.*?</style>", "", base64.b64decode(data).decode())
        == viz.draw(flow).svg
    )
    assert "(1, 2, 5, 1)" in alt and "(1, 2, 5, 1)" in bundle["text/plain"]


def test_charts_are_deterministic():
    def draw_chart():
        with create_figure(300, 200) as figure:
            figure.subplots().set_title("$5 & $6 <b> 你好")
            return convert_figure(figure, "A chart.")

    first = draw_chart()
    assert first == draw_chart()
    assert "$5 & $6 <b> 你好" in list_texts(first)


def convert_to_linear_rgb(color):
    channels = np.frombuffer(bytes.fromhex(color[1:]), np.uint8) / 255
    return np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize("color", [*theme.AXIS_COLORS.values(), theme.MUTED, theme.ERROR])
def test_colored_text_has_enough_contrast(color):
    assert 1.05 / (convert_to_linear_rgb(color) @ [0.2126, 0.7152, 0.0722] + 0.05) >= 4.5


@pytest.mark.parametrize(
    "vision",  # protanopia and deuteranopia, as Machado, Oliveira and Fernandes (2009) model them
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
)
def test_axis_colors_stay_distinct_under_color_blindness(vision):
    def convert_to_lab(color):  # in CIELAB, where a distance of 2 is just noticeable
        to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
        x, y, z = np.cbrt(to_xyz @ np.clip(vision @ convert_to_linear_rgb(color), 0, 1))
        return np.array([116 * y, 500 * (x - y), 200 * (y - z)])

    for first, second in combinations(theme.AXIS_COLORS.values(), 2):
        assert np.linalg.norm(convert_to_lab(first) - convert_to_lab(second)) > 15
