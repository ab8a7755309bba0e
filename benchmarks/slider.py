"""Time slider to picture in real JupyterLab: the explorer against `interact` with matplotlib.

    python benchmarks/slider.py [--moves 20] [--screenshots DIRECTORY]

The clock runs in the browser, from an arrow key on the L slider to the first frame painted
with the new picture. The candidates take turns in one notebook, so they share any noise.

"Same content" is a fresh figure with a patch for each cell and wire of the explorer's picture,
and a text for each colored run of its labels. "Simplified" has one patch for each tensor and
one color for each label. Both are handed their positions ready made, and draw no hover layer
and no code.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path
from xml.etree.ElementTree import fromstring

import cnnviz as viz
from cnnviz.drawing.flow.diagram import draw_flow
from cnnviz.drawing.kit.typography import measure_text_width

HERE = Path(__file__).resolve().parent
CASES = {
    "7 × 5 example": viz.Architecture(length=7, dim=5, regions=(2, 3, 4), filters=2),
    "papers' baseline": viz.Architecture(),
}
CANDIDATES = {
    "explorer": "viz.explore(arch)",
    "interact, same content": "show_matplotlib_explorer(arch, exact=True)",
    "interact, simplified": "show_matplotlib_explorer(arch, exact=False)",
}
WARMUP_MOVES = 2
PRESS_L = """{
    const named = label => label.textContent.includes("L words");
    const slider = [...area.querySelectorAll(".cnnviz-range, .widget-slider")].find(named);
    const input = slider.querySelector("input"), key = move % 2 ? "ArrowLeft" : "ArrowRight";
    input?.stepUp(move % 2 ? -1 : 1);
    input?.dispatchEvent(new Event("input"));
    slider.querySelector(".noUi-handle")?.dispatchEvent(new KeyboardEvent("keydown", {key}));
}"""


def build_timing_script(action):
    """Return JavaScript that runs `action`, which can use `area` and `move`, and times the redraw.

    The script returns the milliseconds until paint, and stores those until layout in `area`.
    """
    return """async (area, move) => {
        const picture = () => area.querySelector(".cnnviz-panel svg, .jp-RenderedImage img");
        const sleep = milliseconds => new Promise(done => setTimeout(done, milliseconds));
        // The last picture's hover layer must not be taken for the new picture.
        while (area.querySelector("[data-lacks-hover]")) await sleep(300);
        const old = picture(), start = performance.now();
        await new Promise((done, fail) => {
            setTimeout(fail, 60000, "No new picture came.");
            const watcher = new MutationObserver(changes => {
                const redrawn = picture() !== old || changes.some(c => old.contains(c.target));
                if (picture() && redrawn) { watcher.disconnect(); done(); }
            });
            watcher.observe(area, {childList: true, subtree: true});
            ACTION;
        });
        await picture().decode?.();
        picture().getBoundingClientRect();
        area.laidOut = performance.now() - start;
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - start;
    }""".replace("ACTION", action)


def measure_interleaved(lab, scripts, moves):
    """Return each candidate's times in milliseconds. Candidate i is in code cell i + 1."""
    times = {name: [] for name in scripts}
    for move in range(WARMUP_MOVES + moves):
        for number, (name, script) in enumerate(scripts.items(), start=1):
            area = lab.outputs.nth(number)
            area.evaluate("area => area.scrollIntoView()")
            lab.wait_until_idle()
            lab.page.wait_for_timeout(250)  # JupyterLab tidies up after a scroll
            times[name].append(area.evaluate(script, move))
            lab.wait_until_idle()
    return {name: values[WARMUP_MOVES:] for name, values in times.items()}


def parse_path(commands, x0, y0):
    """Convert the subset of SVG path commands that the pictures use to a matplotlib Path."""
    from matplotlib.path import Path as Outline

    points, codes, x, y = [], [], 0.0, 0.0
    for letter, text in re.findall(r"([MmHhVvlCz])([^MmHhVvlCz]*)", commands):
        numbers = [float(number) for number in re.findall(r"-?[\d.]+", text)]
        if letter in "HhVv":
            other = 0 if letter.islower() else y if letter == "H" else x
            numbers = [*numbers, other] if letter in "Hh" else [other, *numbers]
        for dx, dy in zip(numbers[::2], numbers[1::2], strict=True):
            x, y = (x + dx, y + dy) if letter.islower() else (dx, dy)
            points.append((x0 + x, y0 + y))
            codes.append({"M": Outline.MOVETO, "C": Outline.CURVE4}.get(letter.upper(), 2))
        if letter == "z":
            points.append(points[-1])
            codes.append(Outline.CLOSEPOLY)
    return Outline(points, codes)


def iterate_artists(element, exact, x=0.0, y=0.0, inherited=None):
    """Yield the visible content of an SVG element, as (path or text, matplotlib options)."""
    attributes = {**(inherited or {}), **element.attrib}
    tag = element.tag.partition("}")[2]
    if "class" in element.attrib:  # the hover layer
        return
    if shift := re.fullmatch(r"translate\((\S+) (\S+)\)", element.get("transform", "")):
        x, y = x + float(shift[1]), y + float(shift[2])
    if tag in ("svg", "g"):
        for child in element:
            yield from iterate_artists(child, exact, x, y, attributes)
    elif tag == "text":
        yield from iterate_text_runs(element, attributes, x, y, exact)
    elif tag in ("path", "rect", "line"):
        commands = {
            "path": "{d}",
            "rect": "M{x} {y}h{width}v{height}h-{width}z",
            "line": "M{x1} {y1}H{x2}",
        }[tag].format(**attributes)
        style = {
            "facecolor": attributes["fill"],
            "edgecolor": attributes.get("stroke", "none"),
            "linewidth": 0.75 * float(attributes.get("stroke-width", 1)),
            "capstyle": "round",
            "snap": False,
        }
        for part in re.findall(r"[^z]+z?", commands) if exact else [commands]:
            yield parse_path(part, x, y), style


def iterate_text_runs(element, attributes, x, y, exact):
    """A matplotlib text has one style, so an exact copy needs a text for each colored run."""
    is_rotated = "transform" in element.attrib
    groups = [(attributes["x"], [(element.text, attributes)])]
    for span in element:
        if "x" in span.attrib:
            groups.append((span.get("x"), []))
        groups[-1][1].extend([(span.text, {**attributes, **span.attrib}), (span.tail, attributes)])
    for left, runs in groups:
        runs = [(text, style) for text, style in runs if text]
        if runs and (is_rotated or not exact):
            runs = [("".join(text for text, _ in runs), runs[0][1])]
        sizes = [0.88 * float(style["font-size"]) for _, style in runs]
        bolds = ["font-weight" in style for _, style in runs]
        widths = [
            measure_text_width(r[0], s, bold=b) for r, s, b in zip(runs, sizes, bolds, strict=True)
        ]
        advance = -sum(widths) * {"middle": 0.5, "end": 1}.get(attributes.get("text-anchor"), 0)
        baseline_shift = 0
        for (text, style), size, bold, width in zip(runs, sizes, bolds, widths, strict=True):
            baseline_shift += float(style.get("dy", 0))
            options = {
                "x": x + float(left) + (0 if is_rotated else advance),
                "y": y + float(attributes["y"]) + (-advance if is_rotated else baseline_shift),
                "size": 0.75 * size,
                "color": style["fill"],
                "weight": "bold" if bold else "normal",
                "rotation": 90 * is_rotated,
                "rotation_mode": "anchor",
            }
            yield text, options
            advance += width


def show_matplotlib_explorer(arch, exact):
    """Display the same diagram with `interact` and matplotlib, as the baseline."""
    import matplotlib.pyplot as plt
    from ipywidgets import IntSlider, interact
    from matplotlib.patches import PathPatch

    lengths, scenes = (arch.length, arch.length + 1), {}
    for length, other in (lengths, lengths[::-1]):
        flows = [viz.shapes(arch.but(length=size)) for size in (length, other)]
        root = fromstring(draw_flow(*flows).svg)
        size = int(root.get("width")), int(root.get("height"))
        scenes[length] = size, list(iterate_artists(root, exact))

    @interact(length=IntSlider(lengths[0], *lengths, description="L words"))
    def draw_figure(length):
        (width, height), items = scenes[length]
        figure = plt.figure(figsize=(width / 96, height / 96), dpi=96)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        for item, options in items:
            if isinstance(item, str):
                axes.text(s=item, **options)
            else:
                axes.add_patch(PathPatch(item, **options))
        plt.show()


def measure_case(lab, case, moves):
    setup = f"import sys; sys.path.insert(0, {str(HERE)!r})\nfrom slider import *"
    lab.run(f"{setup}\narch = CASES[{case!r}]", *CANDIDATES.values())
    return measure_interleaved(lab, dict.fromkeys(CANDIDATES, build_timing_script(PRESS_L)), moves)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--moves", type=int, default=20)
    parser.add_argument("--screenshots", type=Path, help="a directory for what each candidate drew")
    options = parser.parse_args()
    sys.path.insert(0, str(HERE.parent))
    from tests.fixtures.lab import open_lab

    print("| Picture | Drawn by | Median ms | Range ms | Times the explorer's |")
    print("| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as directory, open_lab(directory) as lab:
        for case in CASES:
            times = measure_case(lab, case, options.moves)
            explorer_median = statistics.median(times["explorer"])
            for number, (name, values) in enumerate(times.items(), start=1):
                median, spread = statistics.median(values), f"{min(values):.0f}–{max(values):.0f}"
                ratio = median / explorer_median
                print(f"| {case} | {name} | {median:.0f} | {spread} | {ratio:.1f} |")
                if options.screenshots:
                    path = options.screenshots / f"L{CASES[case].length}-{number}.png"
                    lab.screenshot(path, lab.outputs.nth(number))


if __name__ == "__main__":
    main()
