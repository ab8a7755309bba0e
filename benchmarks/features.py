"""Time every feature through each interface, on a typical input and on ten times as much.

Texts are synthetic: 20 words on average, drawn by Zipf's law. Calls and widgets are the median of
three runs, and include drawing the picture. Commands are whole processes, with their peak memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import click
import numpy as np
import pandas as pd
import peers
import torch
from training import measure_interleaved, measure_seconds

import cnnviz as viz
from cnnviz.widgets.controls import walk_controls

DEMO = viz.load_classifier("demo", device="cpu")
RANDOM = np.random.default_rng(0)


def generate_texts(count, length=20):
    """Common words are the demo model's; the long tail of rarer ones is made up."""
    known = DEMO.vocabulary.words
    ranks = (RANDOM.zipf(1.25, RANDOM.poisson(length) + 1) % 300_000 for _ in range(count))
    return [" ".join(known[r] if r < len(known) else f"w{r}" for r in row) for row in ranks]


def write_table(rows):
    path = Path(f"{rows}.csv")
    if not path.exists():
        texts = generate_texts(rows)
        labels = ["short" if len(text) < 90 else "long" for text in texts]
        pd.DataFrame({"text": texts, "label": labels}).to_csv(path, index=False)
    return path


def bind_drawing(function, *arguments):
    return lambda: viz.draw(function(*arguments))


def bind_control(panel, label, *values):
    """Change a widget's control, which redraws its picture. The browser's part is not included."""
    next_values = cycle(values)
    control = next(c for c in walk_controls(panel.children) if c.description.startswith(label))
    return lambda: setattr(control, "value", next(next_values))


def bind_typing(panel, words):
    return bind_control(panel, "Sentence", *generate_texts(2, words))


def generate_ids(length):
    return torch.randint(3, 1000, (50, length))


def bind_epoch(rows):
    corpus = viz.load_corpus(write_table(rows))
    return lambda: viz.train(corpus, recipe=viz.Recipe(epochs=1), progress=False)


def bind_epoch_with_long_row(words):
    corpus = viz.load_corpus(write_table(2000))
    corpus = viz.load_corpus([*generate_texts(1, words), *corpus.texts[1:]], corpus.labels)
    return lambda: viz.train(corpus, recipe=viz.Recipe(epochs=1, dev=0), progress=False)


def bind_texts(function, count, clf=DEMO):
    texts = generate_texts(count)
    return lambda: function(clf, texts)


def create_classifier(module):
    return viz.Classifier(module, DEMO.vocabulary, DEMO.classes)


def create_local_classifier(length=60):
    return create_classifier(
        viz.SentenceCNN(DEMO.arch.but(pooling="local-average-10", length=length))
    )


def create_custom_classifier():
    return create_classifier(peers.TwoLayers(len(DEMO.vocabulary), len(DEMO.classes)))


# What is timed, the unit and size of its typical input, and a function from a size to the call.
CALLS = [
    ("`shapes`", "words", 56, lambda n: bind_drawing(viz.shapes, viz.Architecture(length=n))),
    (
        "`trace`, batch 50",
        "words",
        56,
        lambda n: bind_drawing(viz.trace, viz.SentenceCNN(), generate_ids(n)),
    ),
    ("`explain`", "words", 20, lambda n: bind_drawing(viz.explain, DEMO, *generate_texts(1, n))),
    (
        "The same, your module",
        "words",
        20,
        lambda n: bind_drawing(viz.explain, create_custom_classifier(), *generate_texts(1, n)),
    ),
    (
        "`counterfactuals`",
        "words",
        20,
        lambda n: bind_drawing(viz.counterfactuals, DEMO, *generate_texts(1, n)),
    ),
    (
        "The same, local pooling",
        "words",
        200,
        lambda n: bind_drawing(
            viz.counterfactuals, create_local_classifier(n), *generate_texts(1, n)
        ),
    ),
    ("`predict`", "texts", 5_000, lambda n: bind_texts(viz.Classifier.predict, n)),
    ("`key_phrases`", "texts", 5_000, lambda n: bind_texts(viz.key_phrases, n)),
    (
        "The same, local pooling",
        "texts",
        1_000,
        lambda n: bind_texts(viz.key_phrases, n, create_local_classifier()),
    ),
    (
        "The same, your module",
        "texts",
        1_000,
        lambda n: bind_texts(viz.key_phrases, n, create_custom_classifier()),
    ),
    (
        "`top_ngrams`",
        "texts",
        5_000,
        lambda n: bind_drawing(viz.top_ngrams, DEMO, generate_texts(n)),
    ),
    (
        "`load_corpus` and its audit",
        "rows",
        5_000,
        lambda n: bind_drawing(viz.load_corpus, write_table(n)),
    ),
    ("`train`, one epoch", "rows", 2_000, bind_epoch),
    ("The same on 2,000 rows, one of them long", "words", 1_000, bind_epoch_with_long_row),
    (
        "Shape explorer, move L",
        "words",
        50,
        lambda n: bind_control(viz.explore(viz.Architecture(length=n)), "L", n - 1, n),
    ),
    (
        "Model explorer, move L",
        "words",
        20,
        lambda n: bind_control(viz.explore(viz.SentenceCNN(), generate_ids(n)[:2]), "L", n - 1, n),
    ),
    ("Live sentence, type", "words", 20, lambda n: bind_typing(viz.explore(DEMO), n)),
]
COMMANDS = [
    ("shapes", "words", 56, lambda n: ["--length", n]),
    ("explain", "words", 20, lambda n: ["demo", *generate_texts(1, n)]),
    ("predict", "rows", 5_000, lambda n: ["demo", write_table(n), "--out", "answers.csv"]),
    ("train", "rows", 2_000, lambda n: [write_table(n), "--epochs", 1, "--out", "m.safetensors"]),
    ("sweep", "rows", 500, lambda n: [write_table(n), "--epochs", 1, "--folds", 2, "--store", n]),
]
# A child inherits its parent's peak memory, so a small process in between does the measuring.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure_process(*arguments):
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - start:.2f} s, {megabytes:,.0f} MB"


def measure_call(function):
    function()
    return (
        f"{1e3 * measure_interleaved({'call': lambda: measure_seconds(function)})['call']:,.0f} ms"
    )


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@click.command(help=__doc__)
@click.option("--huge", is_flag=True, help="Also train on 500,000 rows, which takes minutes.")
def main(huge):
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        print_row("Feature", "Typical input", "Typical", "Ten times that")
        print_row(*["---"] * 4)
        print_row("`import cnnviz`", "", measure_process("-c", "import cnnviz"), "")
        print_row(
            "First explorer", "", measure_process("-c", "import cnnviz; cnnviz.explore()"), ""
        )
        print_row("`cnnviz --help`", "", measure_process("-m", "cnnviz", "--help"), "")
        for name, unit, size, bind in CALLS:
            print_row(
                name, f"{size:,} {unit}", measure_call(bind(size)), measure_call(bind(10 * size))
            )
        for name, unit, size, bind in COMMANDS:
            results = (measure_process("-m", "cnnviz", name, *bind(n)) for n in (size, 10 * size))
            print_row(f"`cnnviz {name}`", f"{size:,} {unit}", *results)
        if huge:
            options = write_table(500_000), "--epochs", 2, "--out", "m.safetensors"
            print_row(
                "`cnnviz train`, two epochs",
                "500,000 rows",
                measure_process("-m", "cnnviz", "train", *options),
                "",
            )


if __name__ == "__main__":
    main()
