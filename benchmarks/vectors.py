"""Time reading the rows that a corpus needs against gensim's full load of the same text file.

    python benchmarks/vectors.py [--words 100000] [--corpus-words 18000] [--extra-words 30000]

The file is synthetic, with five decimals like GloVe's. It and the cache are temporary.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas  # noqa: F401 (neither side's imports are timed)
from gensim.models import KeyedVectors

from cnnviz.text.vectors import load_vectors, read_rows


def write_table(path, words, dim, rng):
    # Formatting every number takes longer than the benchmark, so rows are drawn from a pool.
    pool = [" ".join(f"{x:.5f}" for x in row) for row in rng.normal(0, 0.4, (1_000, dim))]
    with path.open("w", encoding="utf-8") as file:
        print(len(words), dim, file=file)
        for word, row in zip(words, rng.integers(len(pool), size=len(words)), strict=True):
            print(word, pool[row], file=file)


def measure_call(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--words", type=int, default=100_000, help="rows in the file")
    parser.add_argument("--corpus-words", type=int, default=18_000, help="words in the corpus")
    parser.add_argument(
        "--extra-words", type=int, default=30_000, help="other words, as in training"
    )
    parser.add_argument("--dim", type=int, default=300)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    words = [f"word{index}" for index in range(options.words)]
    corpus_words = rng.choice(words, options.corpus_words, replace=False).tolist()

    with tempfile.TemporaryDirectory() as directory:
        os.environ["CNNVIZ_CACHE"] = directory
        path = Path(directory, "table.vec")
        write_table(path, words, options.dim, rng)
        print(f"{options.words:,} × {options.dim} as text, {path.stat().st_size / 1e6:.0f} MB")
        expected, baseline_seconds = measure_call(lambda: KeyedVectors.load_word2vec_format(path))
        print(f"{'gensim, every row':<32}{baseline_seconds:7.2f} s")
        table, seconds = measure_call(lambda: load_vectors(path))
        assert np.array_equal(table.vectors, expected.vectors)
        print(f"{'load_vectors, every row':<32}{seconds:7.2f} s {baseline_seconds / seconds:6.1f}×")
        for state in ("first", "cached"):
            (covered, matrix), seconds = measure_call(
                lambda: read_rows(path, corpus_words, options.extra_words)
            )
            assert covered[: len(corpus_words)] == corpus_words
            assert np.array_equal(matrix, expected[covered])
            label = f"read_rows, {len(covered):,} rows, {state}"
            print(f"{label:<32}{seconds:7.2f} s {baseline_seconds / seconds:6.1f}×")


if __name__ == "__main__":
    main()
