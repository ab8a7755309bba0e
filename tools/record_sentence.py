"""Record docs/images/sentence.png and comparison.png from the explorers in real JupyterLab.

python tools/record_sentence.py
"""

import sys
import tempfile
from pathlib import Path

from cnnviz.files import atomic_write

ROOT = Path(__file__).resolve().parent.parent
SENTENCE_CELL = """import cnnviz as viz
viz.explore(viz.load_classifier("demo"), "The film is long, but it is never boring")"""
TRAINING_CELL = f"""import sys; sys.path.insert(0, {str(ROOT)!r})
from tests.fixtures.three_models import train_models, viz
cnn, lstm, transformer = train_models(2000, epochs=6).values()"""
COMPARISON_CELL = """models = {"CNN": cnn, "LSTM": lstm, "Transformer": transformer}
viz.explore(models, "the acting was not terrible in my opinion")"""


def record_cell(lab, cells, target_index, name):
    """Run `cells`, hover over one target of the last one's picture, and save that cell."""
    area = lab.run(*cells)
    area.locator(".cnnviz-panel .cnnviz-target").all()[target_index].hover()
    lab.wait_until_idle()
    code = lab.page.locator(".jp-InputArea-editor").last.bounding_box()
    output = area.bounding_box()
    height = output["y"] + output["height"] - code["y"] + 4
    clip = {"x": code["x"] - 4, "y": code["y"] - 4, "width": code["width"] + 8, "height": height}
    with atomic_write(ROOT / "docs" / "images" / name) as temporary_path:
        temporary_path.write_bytes(lab.page.screenshot(clip=clip))


def main():
    sys.path.insert(0, str(ROOT))
    from tests.fixtures.lab import open_lab

    viewport = {"width": 1110, "height": 1000}
    with tempfile.TemporaryDirectory() as directory, open_lab(directory, viewport, 1.5) as lab:
        record_cell(lab, [SENTENCE_CELL], -11, "sentence.png")  # a maximum of the middle branch
        record_cell(lab, [TRAINING_CELL, COMPARISON_CELL], 3, "comparison.png")


if __name__ == "__main__":
    main()
