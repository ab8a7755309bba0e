"""`load_vectors` without gensim, compared with gensim where it is installed."""

import pickle
import sys

import numpy as np
import pytest

from cnnviz import CnnvizError, load_vectors
from cnnviz.text.vectors import read_rows
from cnnviz.text.vectors.keyed_vectors import WordVectors

MATRIX = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    rows = (f"w{index} {' '.join(map(str, row))}\n" for index, row in enumerate(MATRIX))
    (tmp_path / "vectors.txt").write_text("".join(rows))
    return tmp_path / "vectors.txt"


@pytest.fixture
def table(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "gensim.models", None)
        return load_vectors(path)


def test_lookups_work_without_gensim(table):
    assert isinstance(table, WordVectors)
    assert (len(table), table.vector_size, "w3" in table, "x" in table) == (40, 6, True, False)
    assert np.array_equal(table["w3"], MATRIX[3]) and np.array_equal(table[3], MATRIX[3])
    assert np.array_equal(table[["w5", "w1"]], MATRIX[[5, 1]])
    assert np.array_equal(read_rows(pickle.loads(pickle.dumps(table)), ["w7"])[1], MATRIX[[7]])
    with pytest.raises(KeyError, match="'x' not present"):
        table.most_similar("x")


@pytest.mark.parametrize(
    "arguments",
    [
        {"positive": "w1"},
        {"positive": ["w1", "w2"], "negative": ["w3"], "topn": 3},
        {"negative": "w4", "topn": 99},
        {"positive": MATRIX[5]},
        {"positive": [3 * MATRIX[5], "w6"]},
        {"positive": "w30", "restrict_vocab": 12},
    ],
)
def test_similarities_match_gensim(table, path, arguments):
    gensim_models = pytest.importorskip("gensim.models")
    reference = load_vectors(path)
    assert isinstance(reference, gensim_models.KeyedVectors)
    actual, expected = (dict(side.most_similar(**arguments)) for side in (table, reference))
    assert list(actual) == list(expected) and actual == pytest.approx(expected, abs=1e-6)
    assert table.similarity("w1", "w2") == pytest.approx(reference.similarity("w1", "w2"), abs=1e-6)


def test_zero_vector_has_zero_similarity(table):
    table.vectors[2] = 0
    assert table.similarity("w1", "w2") == dict(table.most_similar("w1", topn=40))["w2"] == 0


def test_gensim_only_method_says_how_to_install_gensim(table):
    assert not hasattr(table, "doesnt_match")
    with pytest.raises(CnnvizError, match=r"'doesnt_match'.*conda install -c conda-forge gensim"):
        table.doesnt_match(["w1", "w2", "w3"])
