"""The shipped demo is what its card says, and its script keeps held-out sentences out."""

import csv
import importlib

import numpy as np
import pytest
import torch

import cnnviz as viz
from cnnviz.files import DATA
from cnnviz.text.catalogue import at_hand

CARD = (DATA / "demo.md").read_text("utf-8")
needs_sst = pytest.mark.skipif(not (at_hand("sst1") and at_hand("sst2")), reason="SST is not here")


@pytest.fixture(scope="module")
def demo():
    return viz.load_classifier("demo", device="cpu")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    return importlib.import_module("make_demo")


def test_the_demo_is_a_small_plain_network(demo):
    assert (DATA / "demo.safetensors").stat().st_size <= 4_000_000
    assert type(demo.model) is viz.SentenceCNN and demo.classes == ["negative", "positive"]


@pytest.mark.parametrize("kind", ["plain", "negated", "but"])
def test_the_card_has_the_score_on_everyday_sentences(demo, kind):
    with (DATA / "demo_everyday.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if (row["part"], row["kind"]) == ("test", kind)]
    right = np.equal(demo.predict(row["text"] for row in rows), [row["label"] for row in rows])
    assert right.mean() >= 0.9
    assert f"**{right.mean():.1%}** ({right.sum()} of {len(right)})" in CARD


@needs_sst
def test_the_card_has_the_score_on_sst(demo):
    sst = viz.load_corpus("sst2")
    test = sst.take(row for row, part in enumerate(sst.parts) if part == "test")
    right = np.equal(demo.predict(test.texts), test.labels)
    assert right.mean() >= 0.86
    assert f"**{right.mean():.1%}** ({right.sum():,} of {len(right):,})" in CARD


def test_negation_works_until_no_window_holds_both_words(demo):
    answers = {
        "not good": "negative",
        "not bad at all": "positive",
        "I like this movie": "positive",
        "I did not find the film boring": "positive",
        "I did not find the end of the film boring": "negative",  # the mistake that we teach from
    }
    assert demo.predict(list(answers)) == list(answers.values())


def test_the_network_that_is_trained_is_the_one_that_is_saved(script):
    torch.manual_seed(0)
    vocabulary = viz.Vocabulary(list("abcdefgh"))
    student = script.Student(torch.randn(len(vocabulary), 20)).eval()
    torch.nn.init.normal_(student.cnn.embedding.weight)
    texts = ["a", "b unknown c", "h g f e d c b a a b"]
    logits = [student(torch.from_numpy(vocabulary.encode([text]).padded())) for text in texts]
    clf = viz.Classifier(student.to_sentence_cnn(), vocabulary, ["negative", "positive"])
    assert np.allclose(torch.cat(logits).detach(), clf.logits(texts), atol=0.01)


@needs_sst
def test_a_held_out_sentence_is_recognised_however_it_is_spelt(script):
    sst, is_held_out = viz.load_corpus("sst2"), script.demo_texts.is_held_out
    held = [text for text, part in zip(sst.texts, sst.parts, strict=True) if part != "train"]
    assert all(is_held_out(text.replace(" n't", "n't").upper()) for text in held)
    assert is_held_out(f"as they say, {max(held, key=len)}")
    assert not is_held_out("The soup was cold and the staff were rude.")
