"""The named corpora, their download, and the audit."""

import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from xml.etree.ElementTree import fromstring

import pytest

from cnnviz import CnnvizError, Corpus, Vocabulary, draw, load_corpus
from cnnviz.datasets import planted
from cnnviz.datasets.audit import require_trainable
from cnnviz.text import catalogue

# Rows and classes as published, and distinct tokens where Kim's cleaning gives a train count.
PUBLISHED = {
    "mr": (10_662, 2, 18_765),
    "sst1": (11_855, 5, None),
    "sst2": (9_613, 2, None),
    "subj": (10_000, 2, None),
    "trec": (5_952, 6, 9_592),
    "cr": (3_775, 2, None),
    "mpqa": (10_606, 2, 6_246),
    "opi": (7_086, 51, None),
    "irony": (1_949, 2, None),
}
CONTENT = b"0 dull \x85 and slow\n1 caf\xe9 charm\n1 \n"


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_corpus_has_all_its_rows(name):
    if not catalogue.at_hand(name):
        pytest.skip(f"{name} is not in CNNVIZ_DATA or the cache, and tests never download")
    corpus, (rows, classes, words) = load_corpus(name), PUBLISHED[name]
    assert (len(corpus), len(corpus.classes)) == (rows, classes)
    assert corpus.benchmark and corpus.citation in str(corpus) and corpus.terms in str(corpus)
    assert bool(corpus.parts) == (name in ("sst1", "sst2", "trec"))
    assert (corpus.metric == "auc") == (name == "irony")
    assert words is None or len(Vocabulary.of(corpus.texts, corpus.tokenizer).words) == words


def test_the_catalogue_lists_the_nine():
    assert set(catalogue.read_catalogue()) == set(PUBLISHED)


@pytest.fixture
def corpus_file(tmp_path, monkeypatch):
    """A catalogue of one small corpus, whose file is on a server of this test's own."""
    for directory in ("site", "data"):
        (tmp_path / directory).mkdir()
    file = tmp_path / "site" / "rt-polarity.all"
    file.write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=file.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    entry = catalogue.read_catalogue()["mr"][0] | {
        "url": f"http://127.0.0.1:{server.server_port}/{file.name}",
        "sha256": hashlib.sha256(CONTENT).hexdigest(),
    }
    monkeypatch.setattr(catalogue, "read_catalogue", lambda: {"mr": [entry]})
    monkeypatch.setenv("CNNVIZ_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("CNNVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_corpus_is_downloaded_once_into_the_cache(corpus_file, tmp_path):
    assert not catalogue.at_hand("mr")
    assert load_corpus("mr").texts == ["dull … and slow", "café charm", ""]
    corpus_file.unlink()
    assert catalogue.at_hand("mr")
    assert load_corpus("MR").labels == ["negative", "positive", "positive"]
    assert not list((tmp_path / "data").iterdir())


def test_a_failed_download_says_which_file_to_put_where(corpus_file, tmp_path):
    corpus_file.unlink()
    cache_pattern = re.escape(str(tmp_path / "cache"))
    with pytest.raises(
        CnnvizError, match=f"rt-polarity.all.*http://.*{cache_pattern}.*CNNVIZ_DATA"
    ):
        load_corpus("mr")


def test_a_checksum_mismatch_is_refused_from_any_source(corpus_file, tmp_path):
    corpus_file.write_bytes(b"<html>Please log in</html>")
    with pytest.raises(CnnvizError, match="wrong checksum"):
        load_corpus("mr")
    assert not catalogue.at_hand("mr")
    (tmp_path / "data" / corpus_file.name).write_bytes(CONTENT[:-4])
    with pytest.raises(CnnvizError, match="its checksum differs"):
        load_corpus("mr")


def test_a_fetched_directory_works_offline(corpus_file, tmp_path, monkeypatch):
    catalogue.fetch_corpora(tmp_path / "offline")
    corpus_file.unlink()
    monkeypatch.setenv("CNNVIZ_DATA", str(tmp_path / "offline"))
    monkeypatch.setenv("CNNVIZ_CACHE", str(tmp_path / "unused"))
    assert len(load_corpus("mr")) == 3
    assert not (tmp_path / "unused").exists()


def test_the_planted_phrase_decides_the_label_except_for_noise():
    corpus, match_count = load_corpus("planted"), 0
    assert corpus == load_corpus("planted") != planted.generate_planted_corpus(seed=1)
    assert len(set(corpus.texts)) == len(corpus) == 4_000
    for text, phrase, label in zip(corpus.texts, corpus.phrases, corpus.labels, strict=True):
        assert re.fullmatch("[a-z]+( [a-z]+)+", text) and f" {phrase} " in f"{text} "
        words = phrase.split()
        assert len(words) <= 3
        negated = bool(set(words) & set(planted.NEGATIONS))
        match_count += (words[-1] in planted.ADJECTIVES[label]) != negated
    assert match_count / len(corpus) == pytest.approx(1 - planted.LABEL_NOISE, abs=0.01)


def test_the_audit_counts_repeats_conflicts_and_empty_rows():
    corpus = Corpus(["So good", "so  GOOD", "so good", "bad", "bad", ""], list("aababb"))
    audit = corpus.audit
    assert (audit.repeats, audit.conflicts, audit.empty) == (3, [[0, 2], [3, 4]], 1)
    assert (audit.words, audit.lengths.tolist()) == (3, [2, 2, 2, 1, 1, 0])
    assert "repeat an earlier text: 3" in str(corpus)
    assert "conflicting labels: 2. “So good” is “a” and “b”" in str(corpus)


def test_the_audit_shows_the_first_rows_and_warns_about_the_labels():
    single_class = load_corpus(["so good", "so fine"], ["yes", "yes"])
    assert "Read “so good” as yes" in str(single_class) and "only one class" in str(single_class)
    multi_label = load_corpus(list("abcde"), ["late", "cold", "late+cold", "late", "cold"])
    assert multi_label.audit.compounds == ["late+cold"] and "multi-label" in str(multi_label)
    with pytest.raises(CnnvizError, match="multi-label"):
        require_trainable(multi_label)
    assert not Corpus(list("abc"), ["C", "C++", "Sci/Tech"]).audit.compounds


@pytest.mark.parametrize("classes", [0, 1, 2, 10, 11, 500])
def test_any_corpus_is_drawn_with_its_text_as_text(classes):
    labels = [f"<b>&\x01{index}" for index in range(classes)]
    corpus = Corpus(
        ["word " * (index % 7 or 10_000 * (index == 7)) for index in range(classes)],
        labels,
        "<i>",
    )
    svg_text = "".join(fromstring(draw(corpus).svg).itertext())
    assert "<i>" in svg_text and ("<b>&0" in svg_text or not classes)
    assert ("other classes" in svg_text) == (classes > 10)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("", "no rows"), ("aaaa", "only one class"), ("aabbc", "one row.*'c'"), ("abcdee", "ids")],
)
def test_labels_that_cannot_be_learned_are_refused(labels, cause):
    with pytest.raises(CnnvizError, match=cause):
        require_trainable(Corpus(["some text"] * len(labels), list(labels)))


def test_a_split_keeps_duplicates_together_and_a_tiny_class_trainable():
    texts = [f"text {index // 2}" for index in range(40)] + ["rare", "scarce"]
    train, test = Corpus(texts, list("aabb" * 10 + "cc")).split(0.3)
    require_trainable(train)
    assert test.counts.tolist() == [6, 6, 0]
    assert not set(train.texts) & set(test.texts)


def test_the_tokenizer_may_be_a_function():
    corpus = load_corpus(["So good!", "so good", "so bad"], list("aab"), tokenizer=str.split)
    assert (corpus.audit.words, corpus.groups.tolist()) == (5, [0, 0, 1])
    with pytest.raises(CnnvizError, match="tokenizer is 'letters'"):
        load_corpus("nowhere.csv", tokenizer="letters")
