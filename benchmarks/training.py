"""Time training and prediction against the peers, in float32, and print Markdown tables.

Each side of a row is timed in turn, several times over, and the median is kept. Ours is a whole
epoch of `train` with its validation, divided by its steps. A peer's is a median training step on
the same rows and tokens; peers are not charged for validation.
"""

import math
import statistics
import time
from dataclasses import replace

import click
import peers
import torch

import cnnviz as viz
from cnnviz.text.catalogue import read_catalogue

BATCH, ROUNDS = 50, 3
SIZES = [
    {"regions": (1,), "filters": 300, "dim": 100},
    {"regions": (2, 3), "filters": 10, "dim": 50},
    {"regions": (7,), "filters": 2000, "dim": 50},
    {"regions": (7, 8, 9), "filters": 64, "dim": 200},
    {"regions": (1, 2, 3, 4, 5, 6), "filters": 50, "dim": 600},
    {"regions": (15,), "filters": 400, "dim": 128},
    {"regions": (30,), "filters": 100, "dim": 300},
    {"regions": (3, 4, 5), "filters": 600, "dim": 300},
]


def measure_seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def measure_interleaved(timers):
    """The median of each timer. Taking turns spreads a machine's noise over all of them."""
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in timers}


def create_train_timer(corpus, arch, recipe):
    """A timer of the seconds per step in the first two epochs of `train`."""
    train, validation = replace(corpus, metric="accuracy").split()

    def timer():
        clf = viz.train(train, arch, recipe.but(epochs=2), dev=validation, progress=False)
        epoch = statistics.mean(epoch.seconds for epoch in clf.history.epochs)
        return epoch / math.ceil(len(train) / BATCH)

    return timer


def create_peer_timer(peer, corpus, arch, static=False):
    """A timer of the median of a third of a second's steps, and at least three."""
    train, _ = corpus.split()
    vocabulary = viz.Vocabulary.of(train.texts, corpus.tokenizer)
    ids = torch.from_numpy(vocabulary.encode(train.texts).padded(max(arch.regions)))
    labels = torch.from_numpy(train.targets)
    sized = arch.but(vocabulary=len(vocabulary), classes=len(corpus.classes))
    step = peers.create_training_step(peers.build_peer(peer, sized), static)

    def measure_step():
        rows = torch.randperm(len(ids))[:BATCH]
        return measure_seconds(step, ids[rows], labels[rows])

    def timer():
        times = []
        while len(times) < 3 or sum(times) < 1 / 3:
            times.append(measure_step())
        return statistics.median(times)

    for _ in range(100 if peer == "compiled" else 2):  # meet each length before the clock starts
        measure_step()
    return timer


def print_header(first, unit, peer_names):
    columns = [first, *(f"{name} ({unit})" for name in ("ours", *peer_names)), "× blog", "× tuned"]
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")


def print_row(label, times):
    """Print a row. The tuned peer counts with the better of its eager and compiled times."""
    tuned = min(times["tuned"], times.get("compiled", math.inf))
    ratios = times["blog"] / times["ours"], tuned / times["ours"]
    cells = [f"{1e3 * value:.1f}" for value in times.values()] + [f"{r:.1f}" for r in ratios]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return ratios


def measure_training(label, corpus, arch, peer_names, static=False):
    timers = {"ours": create_train_timer(corpus, arch, viz.Recipe(static=static, device="cpu"))}
    timers |= {peer: create_peer_timer(peer, corpus, arch, static) for peer in peer_names}
    return print_row(label, measure_interleaved(timers))


def report_mr(peer_names):
    print_header("Corpus", "ms/step", peer_names)
    measure_training("mr", viz.load_corpus("mr"), viz.Architecture(), peer_names)


def report_corpora(peer_names):
    print_header("Corpus", "ms/step", peer_names)
    for name in read_catalogue():
        corpus = viz.load_corpus(name)
        static = name == "mr"  # MR with vectors that learn has a table of its own
        measure_training(name + ", static" * static, corpus, viz.Architecture(), peer_names, static)


def report_sizes(peer_names):
    print_header("Regions, F, D on MR", "ms/step", peer_names)
    corpus = viz.load_corpus("mr")
    ratios = [
        measure_training(
            ", ".join(map(str, size.values())), corpus, viz.Architecture(**size), peer_names
        )
        for size in SIZES
    ]
    blog, tuned = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| geometric mean |{' |' * (len(peer_names) + 1)} {blog:.1f} | {tuned:.1f} |")


def report_prediction(peer_names):
    corpus = viz.load_corpus("mr")
    clf = viz.train(corpus, recipe=viz.Recipe(epochs=1, dev=0, device="cpu"), progress=False)
    models = {peer: peers.build_peer(peer, clf.arch).eval() for peer in peer_names}

    @torch.no_grad()
    def predict(model, texts):
        ids = torch.from_numpy(clf.vocabulary.encode(texts).padded(max(clf.arch.regions)))
        return torch.cat([model(batch) for batch in ids.split(BATCH)]).argmax(1)

    timers = {"ours": lambda: measure_seconds(clf.predict, corpus.texts)}
    for peer, model in models.items():
        predict(model, corpus.texts if peer == "compiled" else corpus.texts[:BATCH])  # warm up
        timers[peer] = lambda model=model: measure_seconds(predict, model, corpus.texts)
    print_header("Prediction", "ms", peer_names)
    print_row(f"mr, {len(corpus):,} raw texts", measure_interleaved(timers))


def report_poolings(peer_names):
    print("\n| Pooling on MR | fast (ms/step) | reference (ms/step) | × |\n|" + " --- |" * 4)
    corpus, recipe = viz.load_corpus("mr").split(0.05)[1], viz.Recipe(device="cpu")
    for pooling in ("1-max", "5-max", "20-max", "local-max-3", "local-average-10"):
        arch = viz.Architecture(pooling=pooling)
        timers = {
            fast: create_train_timer(corpus, arch, recipe.but(fast=fast)) for fast in (True, False)
        }
        ours, reference = (1e3 * value for value in measure_interleaved(timers).values())
        print(f"| {pooling} | {ours:.1f} | {reference:.1f} | {reference / ours:.1f} |", flush=True)


def report_own_modules(peer_names):
    """`train` on a learner's module, against the loop that they would write for it."""
    print(
        "\n| Your own module on MR | `train` (ms/step) | by hand (ms/step) | × |\n|" + " --- |" * 4
    )
    corpus = viz.load_corpus("mr")
    for build in (peers.Tutorial, peers.TwoLayers, peers.Recurrent):
        ours = create_train_timer(corpus, build, viz.Recipe(device="cpu"))
        timers = {"ours": ours, "theirs": create_peer_timer(build, corpus, viz.Architecture())}
        ours, theirs = (1e3 * value for value in measure_interleaved(timers).values())
        print(f"| {build.__doc__} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |", flush=True)


TABLES = {
    t.__name__.removeprefix("report_"): t
    for t in (
        report_mr,
        report_corpora,
        report_sizes,
        report_prediction,
        report_poolings,
        report_own_modules,
    )
}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--compile/--no-compile", "compiled", default=True, help="Needs a C++ compiler.")
@click.option("--rounds", default=ROUNDS, show_default=True, help="Turns for each side.")
def main(tables, compiled, rounds):
    global ROUNDS
    ROUNDS = rounds
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    viz.train(viz.load_corpus("planted"), recipe=viz.Recipe(epochs=2), progress=False)  # warm up
    for name in tables or TABLES:
        # Compiling takes most of a minute for each row, so only these two tables include it.
        TABLES[name](["blog", "tuned"] + ["compiled"] * (compiled and name in ("mr", "prediction")))


if __name__ == "__main__":
    main()
