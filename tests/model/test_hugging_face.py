"""A Hugging Face sequence classifier gives its own answers. It is tiny, random and offline."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

import cnnviz as viz

TOKENS = "[PAD] [UNK] [CLS] [SEP] [MASK] the film is ##n ' t bad good not plot".split()  # noqa: SIM905
POSITION_COUNT = 48
TEXTS = ["The film isn't bad", "", "zzz good", "not good " * 40 + "bad"]


def build_model(vocabulary_size, class_count):
    config = BertConfig(
        vocab_size=vocabulary_size, hidden_size=8, num_hidden_layers=2, num_attention_heads=2,
        intermediate_size=16, max_position_embeddings=POSITION_COUNT, initializer_range=0.5,
        id2label=dict(enumerate(["negative", "positive"][:class_count])),
    )  # fmt: skip
    return BertForSequenceClassification(config).eval()


def build_tokenizer(max_length=POSITION_COUNT):
    return BertTokenizer({token: n for n, token in enumerate(TOKENS)}, model_max_length=max_length)


def encode_own_batch(texts):
    return build_tokenizer()(texts, padding=True, truncation=True, return_tensors="pt")


@pytest.fixture
def model():
    torch.manual_seed(0)
    return build_model(len(TOKENS), 2)


@pytest.mark.parametrize("max_length", [POSITION_COUNT, 512, None])
def test_logits_equal_the_models_own_whatever_limit_the_tokenizer_states(model, max_length):
    clf = viz.Classifier(model, build_tokenizer(max_length))
    assert clf.classes == ["negative", "positive"]
    expected = model(**encode_own_batch(TEXTS)).logits.detach()
    np.testing.assert_allclose(clf.logits(TEXTS), expected, atol=1e-5)
    assert clf.flags(TEXTS)[-1] == f"cut: longer than {POSITION_COUNT - 2} words"


def test_model_is_evaluated(model):
    clf = viz.Classifier(model, build_tokenizer())
    corpus = viz.load_corpus(
        ["the film is bad", "not good", "the plot is good", "not bad"],
        ["negative", "negative", "positive", "positive"],
    )
    predicted = model(**encode_own_batch(list(corpus.texts))).logits.argmax(1).numpy()
    assert viz.evaluate(clf, corpus).accuracy == np.mean(predicted == [0, 0, 1, 1])


@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
def test_attention_equals_the_models_own(model, implementation):
    model.set_attn_implementation(implementation)
    explanation = viz.explain(viz.Classifier(model, build_tokenizer()), TEXTS[0])
    assert explanation.tokens == ["the", "film", "is", "##n", "'", "t", "bad"]
    model.set_attn_implementation("eager")
    expected = model(**encode_own_batch(TEXTS[:1]), output_attentions=True).attentions
    np.testing.assert_allclose(explanation.attention, torch.cat(expected).detach(), atol=1e-5)


def test_model_reloads_and_exports(model, tmp_path):
    clf = viz.Classifier(model, build_tokenizer())
    clf.save(path := tmp_path / "model.safetensors")
    loaded = viz.load_classifier(path, build=build_model, tokenizer=build_tokenizer())
    np.testing.assert_array_equal(loaded.logits(TEXTS), clf.logits(TEXTS))

    onnxruntime = pytest.importorskip("onnxruntime")
    clf.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [logits] = session.run(None, {"ids": encode_own_batch(TEXTS)["input_ids"].numpy()})
    np.testing.assert_allclose(logits, clf.logits(TEXTS), atol=1e-4)


def test_cnnviz_imports_neither_transformers_nor_onnx():
    program = """import sys, cnnviz
cnnviz.Classifier, cnnviz.train, cnnviz.evaluate, cnnviz.explain
assert not {"transformers", "onnx", "onnxruntime"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)
