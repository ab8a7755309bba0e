"""Compare the recipe "best" with a linear SVM, and add the missing scores to data/best.csv.

    python data/score_best.py

Its hyperparameters were selected on SELECTION_CORPORA, starting from "averaged", without
HELD_OUT_CORPORA. SST is in neither group, because it shares its sentences with MR. Each corpus is
read as a user's table would be, without duplicate texts.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import cnnviz as viz
from cnnviz.files import atomic_write

OUTPUT_PATH = Path(__file__).with_name("best.csv")
SELECTION_CORPORA, HELD_OUT_CORPORA = ("mr", "trec", "opi"), ("cr", "mpqa", "subj", "irony")
MAX_TRAIN_SIZES = {"200": 200, "1000": 1000, "skewed": 1000, "whole": None}
IMBALANCE_RATIO = 9


def split_subset(corpus: viz.Corpus, subset: str, seed: int) -> tuple[viz.Corpus, viz.Corpus]:
    """Split off at most 80% for training. The subset "skewed" undersamples the rarer classes."""
    rng = np.random.default_rng(seed)
    indices = rng.permutation(np.unique(corpus.groups, return_index=True)[1])
    if subset == "skewed":
        rare_classes = np.argsort(-corpus.counts, kind="stable")[(len(corpus.classes) + 1) // 2 :]
        keep_probabilities = np.ones(len(corpus.classes))
        keep_probabilities[rare_classes] = (
            corpus.counts.max() / IMBALANCE_RATIO / corpus.counts[rare_classes]
        )
        indices = indices[rng.random(len(indices)) < keep_probabilities[corpus.targets[indices]]]
    train_size = min(MAX_TRAIN_SIZES[subset] or len(indices), len(indices) * 4 // 5)
    return corpus.take(indices[:train_size]), corpus.take(indices[train_size:])


def build_estimators(seed: int, with_averaged: bool) -> Iterator[tuple[str, Any]]:
    for name, class_weight in (("svm", None), ("weighted svm", "balanced")):
        vectorizer = TfidfVectorizer(
            tokenizer=viz.tokenize, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True
        )
        yield (
            name,
            make_pipeline(vectorizer, LinearSVC(class_weight=class_weight, random_state=seed)),
        )
    yield "best", viz.SentenceCNNClassifier(recipe="best", seed=seed)
    if with_averaged:
        yield "averaged", viz.SentenceCNNClassifier(recipe="averaged", vectors="minilm", seed=seed)


def score_estimators(corpus_name: str, subset: str, seed: int) -> Iterator[dict[str, Any]]:
    published = viz.load_corpus(corpus_name)
    train, test = split_subset(viz.Corpus(published.texts, published.labels), subset, seed)
    for model, estimator in build_estimators(
        seed, corpus_name in SELECTION_CORPORA and subset != "whole"
    ):
        predictions = estimator.fit(train.texts, train.targets).predict(test.texts)
        yield {
            **{"corpus": corpus_name, "cut": subset, "seed": seed, "model": model},
            **{"train_rows": len(train), "test_rows": len(test)},
            "accuracy": accuracy_score(test.targets, predictions),
            "macro_f1": f1_score(test.targets, predictions, average="macro"),
        }


def compute_differences(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the mean `metric` of "best" minus that of the better SVM, in percentage points."""
    means = 100 * table.pivot_table(metric, ["corpus", "cut"], "model")
    differences = means["best"] - means[["svm", "weighted svm"]].max(axis=1)
    return differences.unstack().reindex(
        index=[*HELD_OUT_CORPORA, *SELECTION_CORPORA], columns=MAX_TRAIN_SIZES
    )


def main() -> None:
    records = (
        pd.read_csv(OUTPUT_PATH, dtype={"cut": str}).to_dict("records")
        if OUTPUT_PATH.exists()
        else []
    )
    for job in [
        *product(HELD_OUT_CORPORA, MAX_TRAIN_SIZES, range(3)),
        *product(SELECTION_CORPORA, MAX_TRAIN_SIZES, [0]),
    ]:
        if job not in {(row["corpus"], row["cut"], row["seed"]) for row in records}:
            records += score_estimators(*job)
            with atomic_write(OUTPUT_PATH) as temporary_path:
                table = pd.DataFrame(records)
                table.to_csv(temporary_path, index=False, float_format="%.4f", lineterminator="\n")
    for metric in ("accuracy", "macro_f1"):
        print(metric, compute_differences(pd.DataFrame(records), metric).round(1), sep="\n")


if __name__ == "__main__":
    main()
