"""Time `train` and `cross_validate` on MR on a CUDA card, beside tuned Conv1d, as a Markdown table.

Our time is that of the whole call, from raw text, with validation. A peer is charged only for its
training steps: its median step, times the number of steps that our fits took.
"""

import math
import statistics
import time

import click
import peers
import torch
from torch.nn.functional import cross_entropy

import cnnviz as viz

RECIPE = viz.Recipe(device="cuda")


def measure_seconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def measure_peer_steps(corpus):
    """Return the seconds of a step of tuned Conv1d: eager, and as a CUDA graph. Neither waits."""
    vocabulary = viz.Vocabulary.of(corpus.texts, corpus.tokenizer)
    ids = torch.from_numpy(vocabulary.encode(corpus.texts).padded()).cuda()
    targets = torch.from_numpy(corpus.targets).cuda()
    model = peers.TunedCNN(viz.Architecture(vocabulary=len(vocabulary))).cuda()
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=True)
    batches = torch.randperm(len(ids), device="cuda").split(RECIPE.batch)[:-1]
    rows = batches[0].clone()

    def run_step():
        optimizer.zero_grad()
        cross_entropy(model.compute_logits(ids[rows]), targets[rows]).backward()
        optimizer.step()

    def measure_step(step):
        def run_epoch():
            for batch in batches:
                rows.copy_(batch)
                step()

        return statistics.median(measure_seconds(run_epoch)[0] for _ in range(3)) / len(batches)

    eager_seconds, graph = measure_step(run_step), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_step()
    return eager_seconds, measure_step(graph.replay)


def train_one(corpus):
    """Return the number of steps, and the validation accuracy."""
    history = viz.train(corpus, recipe=RECIPE, progress=False).history
    step_count = math.ceil(len(corpus) * (1 - RECIPE.dev) / RECIPE.batch)
    return len(history.epochs) * step_count, history.best.dev_score


def cross_validate(corpus, repeats):
    """Return the number of steps, and the test accuracy."""
    fits = viz.cross_validate(corpus, recipe=RECIPE, repeats=repeats, progress=False)
    step_count = math.ceil(0.9 * len(corpus) * (1 - RECIPE.dev) / RECIPE.batch)
    epoch_count = (fits["epoch"] + RECIPE.patience).clip(upper=25).sum()
    return epoch_count * step_count, fits["accuracy"].mean()


@click.command(help=__doc__)
@click.option("--repeats", default=100, show_default=True, help="Of ten folds, in the last row.")
def main(repeats):
    corpus = viz.load_corpus("mr")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    eager_seconds, graph_seconds = measure_peer_steps(corpus)
    print(
        f"Tuned Conv1d: {1e6 * eager_seconds:.0f} µs a step, {1e6 * graph_seconds:.0f} as a graph"
    )
    print(f"The first call of train: {measure_seconds(lambda: train_one(corpus))[0]:.1f} s\n")
    print("| Work | Accuracy | Seconds | × eager | × graph |\n|" + " --- |" * 5)
    rows = [
        ("One model", 3, lambda: train_one(corpus)),
        ("Ten folds", 3, lambda: cross_validate(corpus, 1)),
        (f"{repeats} × ten folds", 1, lambda: cross_validate(corpus, repeats)),
    ]
    for label, round_count, call in rows:
        rounds = sorted(measure_seconds(call) for _ in range(round_count))
        seconds, (step_count, accuracy) = rounds[round_count // 2]
        ratios = (f"{step_count * peer / seconds:.1f}" for peer in (eager_seconds, graph_seconds))
        print(f"| {label} | {accuracy:.1%} | {seconds:.2f} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
