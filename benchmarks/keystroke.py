"""Time keystroke to picture in real JupyterLab, against a move of the shape explorer's slider.

    python benchmarks/keystroke.py [--moves 20] [--only TEXT]

The clock is slider.py's. Each move types or deletes the last letter of the text. The tiny model
is set beside the explorer of the 7 × 5 example, and the demo beside that of the papers' baseline.
The three-layer module has the demo's words, D = 64, 100 filters a layer, and random weights.
The three models are the demo, a bidirectional LSTM with H = 64, and a Transformer of two layers and
four heads; the last two have the demo's words, D = 64, and random weights.
"""

import argparse
import statistics
import sys
import tempfile

from slider import CASES, HERE, PRESS_L, build_timing_script, measure_interleaved

TYPE_CHARACTER = """{
    const box = area.querySelector("input[type=text]");
    box.value = move % 2 ? box.value.slice(0, -1) : box.value + "s";
    box.dispatchEvent(new Event("input", {bubbles: true}));
}"""
IMPORTS = f"import sys; sys.path.insert(0, {str(HERE.parent)!r})\nimport cnnviz as viz"
DEMO = "viz.load_classifier('demo')"
MODEL_DEFINITIONS = """
from torch import nn
from tests.fixtures.three_models import BiLSTM, Transformer

class Deep(nn.Module):
    def __init__(self, vocabulary_size):
        super().__init__()
        self.embedding, self.output = nn.Embedding(vocabulary_size, 64), nn.Linear(100, 2)
        sizes = (64, 1), (100, 2), (100, 4)
        self.layers = nn.ModuleList(nn.Conv1d(n, 100, 3, padding=d, dilation=d) for n, d in sizes)

    def forward(self, ids):
        maps = self.embedding(ids).transpose(1, 2)
        for conv in self.layers:
            maps = conv(maps).relu()
        return self.output(maps.amax(2))

def build_deep(demo):
    return viz.Classifier(Deep(len(demo.vocabulary)), demo.vocabulary, demo.classes)

def build_three(demo):
    modules = {"LSTM": BiLSTM, "Transformer": Transformer}
    return {"CNN": demo} | {
        name: viz.Classifier(build(len(demo.vocabulary), 2), demo.vocabulary, demo.classes)
        for name, build in modules.items()
    }
"""
REVIEW = "The plot is dull and far too long, but the acting is wonderful and I loved the song"
SENTENCES = {
    "7 × 5 example": {
        "tiny model, 7 words": "viz.tiny_classifier(), 'I like this movie very much!'"
    },
    "papers' baseline": {
        "demo, 4 words": f"{DEMO}, 'not a bad film'",
        "demo, 19 words": f"{DEMO}, {REVIEW!r}",
        "three layers, 19 words": f"build_deep({DEMO}), {REVIEW!r}",
        "three models, 4 words": f"build_three({DEMO}), 'not a bad film'",
        "three models, 19 words": f"build_three({DEMO}), {REVIEW!r}",
        "demo, 2,000 words": f"{DEMO}, {REVIEW!r} + ' and on it goes' * 495 + ' again'",
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--moves", type=int, default=20)
    parser.add_argument("--only", default="", help="time only the pictures with this in their name")
    options = parser.parse_args()
    sys.path.insert(0, str(HERE.parent))
    from tests.fixtures.lab import open_lab

    print("| Picture | Median ms | Range ms | Times the shape explorer's |")
    print("| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as directory, open_lab(directory) as lab:
        for case, subjects in SENTENCES.items():
            sentences = {name: code for name, code in subjects.items() if options.only in name}
            if not sentences:
                continue
            cells = [f"viz.explore({subject})" for subject in ("arch", *sentences.values())]
            lab.run(f"{IMPORTS}\narch = viz.{CASES[case]!r}{MODEL_DEFINITIONS}", *cells)
            shapes = f"shapes, {case}"
            scripts = {
                shapes: build_timing_script(PRESS_L),
                **dict.fromkeys(sentences, build_timing_script(TYPE_CHARACTER)),
            }
            times = measure_interleaved(lab, scripts, options.moves)
            for name, values in times.items():
                median, spread = statistics.median(values), f"{min(values):.0f}–{max(values):.0f}"
                ratio = median / statistics.median(times[shapes])
                print(f"| {name} | {median:.0f} | {spread} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
