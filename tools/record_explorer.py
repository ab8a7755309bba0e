"""Record docs/images/explorer.gif from the explorer in real JupyterLab.

python tools/record_explorer.py
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from cnnviz.files import atomic_write

ROOT = Path(__file__).resolve().parent.parent
SCALE = 1.5  # sharp on a dense screen, and still a small file
ADD_POINTER_SCRIPT = """() => {
    const pointer = document.body.appendChild(document.createElement("div"));
    pointer.style = "position:fixed;z-index:9999;pointer-events:none;left:-50px";
    pointer.innerHTML = `<svg width="16" height="22"><path fill="#111" stroke="#fff"
        d="M1 1v17l4.5-4 3 7 3-1.5-3-6.5h6z"/></svg>`;
    addEventListener("mousemove", event => {
        pointer.style.left = event.x + "px";
        pointer.style.top = event.y + "px";
    }, true);
}"""  # a screenshot has no pointer of its own
THUMB_POSITION_SCRIPT = """slider => {
    const box = slider.getBoundingClientRect();
    const share = (slider.value - slider.min) / (slider.max - slider.min);
    return [box.x + 9 + share * (box.width - 18), box.y + box.height / 2];
}"""


def run_demo(lab, area):
    """Drive the explorer, and yield the duration in milliseconds of each frame."""

    def move_slider(label, steps):
        for step in range(abs(steps), 0, -1):
            lab.press(label, "ArrowRight" if steps > 0 else "ArrowLeft")
            lab.page.mouse.move(*lab.slider(label).evaluate(THUMB_POSITION_SCRIPT))
            yield 450 if step > 1 else 1100

    yield 1500
    for cell in range(6, 11):  # the five windows of k = 3
        area.locator(".cnnviz-target").nth(cell).hover()
        yield 550
    yield from move_slider("L words", 4)
    yield from move_slider("F filters", 1)
    yield from move_slider("padding", 1)
    yield from move_slider("padding", -1)
    yield from move_slider("L words", -4)
    yield from move_slider("k₃", 4)
    yield 2400  # time to read why k = 8 does not fit


def main():
    sys.path.insert(0, str(ROOT))
    from tests.fixtures.lab import open_lab

    frames, durations = [], []
    viewport = {"width": 1100, "height": 900}
    with tempfile.TemporaryDirectory() as directory, open_lab(directory, viewport, SCALE) as lab:
        area = lab.run("import cnnviz as viz\nviz.explore()")
        lab.page.evaluate(ADD_POINTER_SCRIPT)
        area.locator("pre").evaluate("code => code.parentNode.style.visibility = 'hidden'")
        cell = lab.page.locator(".jp-InputArea-editor").first.bounding_box()
        clip = {"x": cell["x"] - 6, "y": cell["y"] - 6, "width": 920, "height": 660}
        for duration in run_demo(lab, area):
            frames.append(Image.open(io.BytesIO(lab.page.screenshot(clip=clip))).convert("RGB"))
            durations.append(duration)

    # With one palette for all frames, the file holds only what changes between them.
    width, height = frames[0].size
    sample = Image.new("RGB", (width, 3 * height))
    for index, frame in enumerate([frames[2], frames[9], frames[-1]]):
        sample.paste(frame, (0, index * height))
    palette = sample.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1000)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with atomic_write(ROOT / "docs" / "images" / "explorer.gif") as temporary_path:
        first.save(
            temporary_path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0
        )


if __name__ == "__main__":
    main()
