"""Are the explanations true? Two tests, each against a baseline that knows nothing.

    python benchmarks/faithfulness.py

Planted: does the top phrase cover the words that are known to decide the label?
SST-2: does removing the top-ranked words hurt the demo model more than removing random ones?
"""

import numpy as np

import cnnviz as viz
from cnnviz.datasets.planted import VERBS

SEEDS = range(5)
REMOVED = (1, 2, 3, 5)


def measure_coverage(seed):
    """Train on the planted corpus, and score the top phrase of each held-out row."""
    train, test = viz.load_corpus("planted").split(test=0.2, seed=seed)
    clf = viz.train(train, viz.Architecture(dim=32), viz.Recipe(seed=seed), progress=False)
    rows = []
    for text, label, phrase in zip(test.texts, test.labels, test.phrases, strict=True):
        explanation = viz.explain(clf, text)
        expected = find_deciding_positions(explanation.tokens, phrase.split())
        top = set(explanation.phrases[0].places) if explanation.phrases else set()
        # Chance: a run of as many words, anywhere in the text.
        starts = range(len(explanation.tokens) - len(top) + 1)
        chance = np.mean([expected <= set(range(start, start + len(top))) for start in starts])
        rows.append((explanation.label == label, expected <= top, chance, bool(expected & top)))
    return np.mean(rows, axis=0)


def find_deciding_positions(tokens, phrase):
    """Where the phrase stands. An aside may hold the same words, but never after the verb."""
    for position in range(1, len(tokens)):
        follows = phrase[0] == "but" or tokens[position - 1] in (*VERBS, "but")
        if follows and tokens[position : position + len(phrase)] == phrase:
            return set(range(position, position + len(phrase)))


def measure_removals():
    """The demo's accuracy on SST-2's test rows, as more and more words are removed."""
    clf = viz.load_classifier("demo")
    sst = viz.load_corpus("sst2")
    test = sst.take(row for row, part in enumerate(sst.parts) if part == "test")
    explanations = [viz.explain(clf, text) for text in test.texts]

    def measure_accuracy(orders, count):
        texts = [
            " ".join(np.delete(explanation.tokens, order[:count]))
            for explanation, order in zip(explanations, orders, strict=True)
        ]
        answers = np.array(clf.predict(texts))
        return np.mean(answers == test.labels), np.mean(
            answers != [explanation.label for explanation in explanations]
        )

    ranked = [np.argsort(-explanation.scores) for explanation in explanations]
    randoms = [np.random.default_rng(seed) for seed in SEEDS]
    shuffles = [
        [random.permutation(len(explanation.tokens)) for explanation in explanations]
        for random in randoms
    ]
    for count in (0, *REMOVED):
        by_chance = np.mean([measure_accuracy(orders, count) for orders in shuffles], axis=0)
        yield count, measure_accuracy(ranked, count), by_chance


def main():
    runs = np.array([measure_coverage(seed) for seed in SEEDS])
    names = "Accuracy", "Top phrase covers all of it", "By chance", "Top phrase covers some of it"
    print(f"| Planted | Mean of {len(runs)} models | Range |\n| --- | ---: | ---: |")
    for name, values in zip(names, runs.T, strict=True):
        print(f"| {name} | {values.mean():.1%} | {values.min():.1%} to {values.max():.1%} |")
    print("\n| Words removed | Accuracy, top-ranked | Accuracy, random | ", end="")
    print("Answers changed, top-ranked | Answers changed, random |\n" + "| ---: " * 5 + "|")
    for count, top, random in measure_removals():
        print(f"| {count} | {top[0]:.1%} | {random[0]:.1%} | {top[1]:.1%} | {random[1]:.1%} |")


if __name__ == "__main__":
    main()
