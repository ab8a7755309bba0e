"""Selecting rows, caching them, and downloading the named tables."""

import gzip
import hashlib
import os
import subprocess
import sys
import tracemalloc
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cnnviz as viz
from cnnviz import CnnvizError, load_vectors
from cnnviz.drawing.similarity import draw_similarities
from cnnviz.errors import DownloadError
from cnnviz.fileio.downloads import Download
from cnnviz.text import vectors
from cnnviz.text.vectors import at_hand, fingerprint_vectors, read_rows
from cnnviz.text.vectors import cache as vector_cache
from cnnviz.text.vectors import sources as vector_sources
from cnnviz.text.vectors.keyed_vectors import create_keyed_vectors

WORDS = ["</s>", "The", "the", "New_York", "Paris", "PARIS", "what", "e-mail", "cat", "dog"]
TABLE = "".join(f"{word} {row}.5 -1\n" for row, word in enumerate(WORDS))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GENSIM_DATA_DIR", str(tmp_path / "gensim-data"))
    monkeypatch.delenv("CNNVIZ_DATA", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "table.txt").write_text(TABLE)
    return tmp_path / "table.txt"


def make_vectors(words, dim=1):
    """Return a dict in which each word's vector is filled with its 1-based row number."""
    return {word: np.full(dim, row, np.float32) for row, word in enumerate(words, 1)}


def get_source_words(rows):
    """Pair each returned word with the word in WORDS whose vector it received."""
    return [(word, WORDS[int(vector[0])]) for word, vector in zip(*rows, strict=True)]


@pytest.mark.parametrize("convert_path", [str, load_vectors])
def test_exact_spelling_wins_and_case_falls_back_both_ways(path, convert_path):
    rows = read_rows(convert_path(path), ["What", "zebra", "paris", "the", "The", "the"])
    assert get_source_words(rows) == [
        ("What", "what"),
        ("paris", "Paris"),
        ("the", "the"),
        ("The", "The"),
    ]
    assert rows[1].dtype == np.float32


def test_extra_words_are_the_first_valid_tokens(path):
    rows = read_rows(path, ["what"], extra_count=3)
    assert get_source_words(rows) == [
        ("what", "what"),
        ("the", "the"),
        ("paris", "Paris"),
        ("cat", "cat"),
    ]


def test_no_match_gives_an_empty_matrix_with_the_source_dimension(path):
    assert read_rows(path, ["zebra"])[1].shape == (0, 2)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    table_words=st.lists(st.text("aAbB", min_size=1, max_size=2), min_size=1, unique=True),
    requested=st.lists(st.text("aAbBc", min_size=1, max_size=2), unique=True),
    extra_count=st.integers(0, 4),
)
def test_single_pass_selection_matches_brute_force(table_words, requested, extra_count):
    lowered = [word.lower() for word in table_words]
    extra_words = [word for word in dict.fromkeys(lowered) if word not in requested][:extra_count]
    expected = [word for word in requested if word.lower() in lowered] + extra_words
    indices = [
        table_words.index(w) if w in table_words else lowered.index(w.lower()) for w in expected
    ]
    words, matrix = read_rows(make_vectors(table_words), requested, extra_count)
    assert (words, (matrix[:, 0] - 1).tolist()) == (expected, indices)


def test_concatenated_tables_have_zeros_for_missing_words():
    tables = make_vectors(["a", "b", "x"]), make_vectors(["c", "b", "y", "x", "z"], dim=2)
    words, matrix = read_rows(tables, ["c", "missing", "b", "a"], extra_count=2)
    assert words == ["c", "b", "a", "x", "y"]
    assert matrix.tolist() == [[0, 1, 1], [2, 2, 2], [1, 0, 0], [3, 4, 4], [0, 3, 3]]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("glov", "no vector file.*minilm.*glove-840b"),
        (3, "has type int"),
        ({"a": [1], "b": [1, 2]}, "one length"),
        ((), "empty tuple"),
    ],
)
def test_invalid_source_error_lists_valid_sources(source, expected_message):
    with pytest.raises(CnnvizError, match=expected_message):
        read_rows(source, ["a"])


def test_nan_in_keyed_vectors_is_refused():
    table = make_vectors(["a", "b"])
    table["b"][:] = np.nan
    with pytest.raises(CnnvizError, match="'b' contains NaN"):
        read_rows(table, ["a", "b"])


def test_rows_are_cached(path, monkeypatch):
    first = read_rows(path, ["cat"], 2)
    monkeypatch.setattr(
        vectors, "read_vector_file", lambda *_: pytest.fail("the file was read reloaded")
    )
    assert get_source_words(read_rows(path, ["cat"], 2)) == get_source_words(first)


@pytest.mark.parametrize("resolution", [2.0, -1.0], ids=["recently modified", "cached digest"])
def test_a_changed_file_is_never_stale(path, monkeypatch, resolution):
    monkeypatch.setattr(vector_cache, "TIMESTAMP_RESOLUTION", resolution)
    assert read_rows(path, ["cat"])[1].tolist() == [[8.5, -1]]
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # same size, inode and modification time
        path.write_text(TABLE.replace("8.5", "7.5"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_rows(path, ["cat"])[1].tolist() == [[7.5, -1]]


def test_corrupt_or_unwritable_cache_is_bypassed(path, cache_directory, monkeypatch):
    read_rows(path, ["cat"])
    (entry,) = cache_directory.rglob("*.npz")
    for corrupt in (entry.read_bytes()[:-40], b"", b"junk"):
        entry.write_bytes(corrupt)
        assert get_source_words(read_rows(path, ["cat"])) == [("cat", "cat")]
    monkeypatch.setenv("CNNVIZ_CACHE", str(path))  # a file, not a directory
    assert get_source_words(read_rows(path, ["dog"])) == [("dog", "dog")]


def test_the_cache_is_bounded(path, cache_directory, monkeypatch):
    monkeypatch.setattr(vector_cache, "MAX_ENTRIES", 3)
    for word in WORDS:
        read_rows(path, [word])
    assert len(list(cache_directory.rglob("*.npz"))) == 3


def test_fingerprint_depends_on_content_and_not_path(path, tmp_path):
    copy = tmp_path / "elsewhere.vec"
    copy.write_text(TABLE)
    assert fingerprint_vectors(copy) == fingerprint_vectors(str(path))
    copy.write_text(TABLE.replace("8.5", "7.5"))
    sources = [
        path,
        copy,
        (path, copy),
        (copy, path),
        make_vectors(["a"]),
        make_vectors(["b"]),
        make_vectors(["a"], 2),
    ]
    sources += ["minilm", "glove", "word2vec", "one-hot", None]
    assert len({fingerprint_vectors(source) for source in sources}) == len(sources)


def test_large_file_is_streamed_in_bounded_memory(tmp_path):
    with gzip.open(tmp_path / "large.gz", "wb", 1) as file:
        file.writelines(b"w%d%s\n" % (row, b" 0.12345" * 300) for row in range(25_000))  # 60 MB
    tracemalloc.start()
    words, _ = read_rows(tmp_path / "large.gz", ["w24999"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert words == ["w24999"] and peak < 12e6


def test_reading_rows_imports_no_gensim_or_pooch(path):
    code = (
        "import sys; from cnnviz.text.vectors import read_rows; read_rows(sys.argv[1], ['cat']); "
        "assert not {'gensim', 'pooch', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


@pytest.fixture
def glove_server(mock_server, monkeypatch):
    """A mock server that the name "glove" points to."""
    mock_server.content = gzip.compress(TABLE.encode())
    checksum = f"md5:{hashlib.md5(mock_server.content).hexdigest()}"
    download = Download("table.gz", f"{mock_server.url}/table.gz", checksum, 394_362_229)
    monkeypatch.setitem(vector_sources.read_catalog(), "glove-wiki-gigaword-300", download)
    return mock_server


def test_download_reports_its_size_and_happens_once(glove_server, capsys):
    assert not at_hand("glove")
    assert read_rows("glove", WORDS)[0] == WORDS
    stderr = capsys.readouterr().err
    assert "394 MB" in stderr and "%" not in stderr  # no progress bar outside a terminal
    assert at_hand("glove") and read_rows("glove", ["cat"])[0] == ["cat"]
    assert capsys.readouterr().err == "" and len(glove_server.requests) == 1


@pytest.mark.usefixtures("sleep_durations")
@pytest.mark.parametrize("failure", ["truncate", "login", 404])
def test_failed_download_is_not_cached(glove_server, cache_directory, failure):
    glove_server.failures += [failure] * 10
    with pytest.raises(DownloadError, match="Could not download"):
        read_rows("glove", WORDS)
    assert not at_hand("glove") and not any(path.is_file() for path in cache_directory.rglob("*"))
    glove_server.failures.clear()
    assert read_rows("glove", WORDS)[0] == WORDS


def test_a_copy_that_gensim_fetched_is_used(tmp_path, monkeypatch):
    copy = tmp_path / "gensim-data" / "tiny" / "tiny.gz"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(gzip.compress(TABLE.encode()))
    download = Download("tiny.gz", "", "md5:0", copy.stat().st_size)
    monkeypatch.setitem(vector_sources.read_catalog(), "tiny", download)
    assert read_rows("tiny", WORDS)[0] == WORDS


def test_every_name_has_an_https_url_a_checksum_and_a_size():
    for name in [*vector_sources.ALIASES, *vector_sources.read_catalog(), "glove-840B"]:
        download = vector_sources.find_download(name)
        algorithm, digest = download.checksum.split(":")
        assert len(bytes.fromhex(digest)) == hashlib.new(algorithm).digest_size
        assert download.url.startswith("https://") and download.size > 1e7


@pytest.fixture(scope="module")
def minilm_vectors():
    try:
        return load_vectors("minilm")
    except DownloadError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


def test_minilm_is_the_real_token_table(minilm_vectors):
    assert minilm_vectors.vectors.shape == (30_522, 384) and at_hand("minilm")
    assert minilm_vectors.vectors.std() == pytest.approx(0.3, abs=1e-3)
    assert "kitten" in dict(minilm_vectors.most_similar("cat", topn=15))


def test_minilm_composes_any_word_from_its_pieces(minilm_vectors):
    words, matrix = read_rows("minilm", ["Good", "😀", "unfunny", "\u200b"], extra_count=100)
    assert words[:2] == ["Good", "unfunny"] and len(words) == 102 and {"the", "!"} <= set(words)
    assert np.array_equal(matrix[0], minilm_vectors["good"])
    assert np.allclose(
        matrix[1], minilm_vectors[["un", "##fu", "##nn", "##y"]].sum(0) / 2, atol=1e-6
    )


def test_best_recipe_handles_words_absent_from_training(minilm_vectors, tmp_path):
    words_by_label = {
        "pet": "dog cat rabbit hamster puppy",
        "fruit": "apple pear plum cherry orange",
    }
    rows = [
        (f"i like this {word}", label)
        for label in words_by_label
        for word in words_by_label[label].split()
    ]
    clf = viz.train(viz.load_corpus(*zip(*rows, strict=True)), recipe="best", progress=False)
    clf.save(tmp_path / "best.safetensors")
    reloaded = viz.load_classifier(tmp_path / "best.safetensors")
    assert reloaded.predict(["i like this kitten", "i like this peach"]) == ["pet", "fruit"]
    assert "kitten" in str(viz.explain(reloaded, "i like this kitten"))


def test_the_similarity_grid_shows_each_cosine_and_keeps_markup_as_text():
    table = create_keyed_vectors(["<b>&", "up", "down"], np.float32([[1, 0], [0, 2], [-3, -4]]))
    picture = draw_similarities({"One": table}, table.index_to_key)
    labels = [element.text for element in fromstring(picture.svg).iterfind(".//{*}text")]
    assert labels.count("<b>&") == labels.count("−0.60") == labels.count("−0.80") == 2
    assert "up–down -0.80" in picture.text
    with pytest.raises(CnnvizError, match="no vector for 'left'"):
        draw_similarities({"One": table}, ["up", "left"])
