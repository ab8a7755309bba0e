"""`train`, the classifier that it returns, and the model file."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import cnnviz as viz
from cnnviz.backends.numpy.trainer import ArrayTrainer
from cnnviz.datasets.splits import assign_folds, select_holdout
from cnnviz.datasets.standard_splits import iter_subtrees
from cnnviz.text.hashing import hash_texts
from cnnviz.text.vocabulary import RESERVED, UNKNOWN
from cnnviz.training import encoding
from cnnviz.training import train as training
from cnnviz.training.batches import BatchSampler
from cnnviz.training.imbalance import calibrate_class_bias
from tests.fixtures import FORMATS

ARCH = viz.Architecture(dim=16, filters=16)
RECIPE = viz.Recipe(epochs=4, rate=0.01, device="cpu")
PROBES = ["not good at all", "soup cold", "", "zzz qqq", "good " * 40]


def train(corpus, arch=ARCH, recipe=RECIPE, **options):
    return viz.train(corpus, arch, recipe, progress=False, **options)


def compute_accuracy(clf, corpus):
    return np.mean(clf.logits(corpus.texts).argmax(1) == corpus.targets)


@pytest.fixture(scope="module")
def planted():
    return viz.load_corpus("planted").split(0.25)


@pytest.fixture(scope="module")
def small(planted):
    return planted[0].take(range(600))


@pytest.fixture(scope="module")
def clf(planted):
    return train(planted[0])


@pytest.fixture
def vectors(small):
    words = [*viz.Vocabulary.of(small.texts).words[5:], "unseen"]
    rows = np.random.default_rng(0).normal(0, 0.4, (len(words), 12)).astype(np.float32)
    return dict(zip(words, rows, strict=True))


def test_it_learns_and_fills_in_the_sizes(clf, planted):
    assert compute_accuracy(clf, planted[1]) > 0.88
    assert (clf.arch.vocabulary, clf.arch.classes) == (len(clf.vocabulary), 2)
    assert clf.history.device.startswith("cpu")
    assert clf.model.output.weight.norm(dim=1).max() <= 3 + 1e-5
    assert not clf.model.embedding.weight[:3].any()


def test_a_seed_decides_the_model_and_leaves_the_callers_generator_alone(small):
    state = torch.get_rng_state()
    first, again, other = (
        train(small, recipe=RECIPE.but(seed=s)).logits(PROBES) for s in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_readable_path_trains_the_same_model(small):
    arch, recipe = ARCH.but(dropout=0), viz.Recipe(epochs=2, optimizer="adadelta", device="cpu")
    logits = [
        train(small, arch, recipe.but(fast=fast, dev=0)).logits(PROBES) for fast in (True, False)
    ]
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_it_stops_early_and_keeps_the_best_epoch(small, planted):
    clf = train(small, recipe=RECIPE.but(epochs=60, patience=2), dev=planted[1])
    epochs, best = clf.history.epochs, clf.history.best
    assert best.number + 2 <= len(epochs) < 60
    assert (
        best.dev_score
        == max(epoch.dev_score for epoch in epochs)
        == compute_accuracy(clf, planted[1])
    )
    assert len(train(small, recipe=RECIPE.but(epochs=25, patience=None)).history.epochs) == 25


def test_without_a_validation_set_it_keeps_the_last_epoch(small):
    history = train(small, recipe=RECIPE.but(dev=0)).history
    assert history.best == history.epochs[-1] and history.best.dev_score is None
    assert "Trained 4 epochs" in viz.draw(history).svg


@pytest.mark.parametrize("exception", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("epochs", [0, 2])
def test_whatever_ends_a_run_the_best_epoch_survives(small, monkeypatch, epochs, exception):
    expected = train(small, recipe=RECIPE.but(epochs=2)).logits(PROBES)
    train_step = ArrayTrainer.train_step

    def fail_later(self, batch):
        if self.step_count == 11 * epochs + 5:
            raise exception
        return train_step(self, batch)

    monkeypatch.setattr(ArrayTrainer, "train_step", fail_later)
    message = r"Stopped after 2 epochs.*viz.interrupted_model\(\)" if epochs else "no model yet"
    with pytest.raises(exception, match=message if exception is KeyboardInterrupt else None):
        train(small)
    if epochs:
        assert np.array_equal(viz.interrupted_model().logits(PROBES), expected)
        monkeypatch.undo()
        train(small)
    with pytest.raises(viz.CnnvizError, match="not stopped"):
        viz.interrupted_model()


def test_a_validation_set_of_training_rows_is_refused(small):
    copies = replace(small, texts=[f"{text.upper()}." for text in small.texts])
    with pytest.raises(viz.CnnvizError, match="600 of the 600 rows of dev are training rows"):
        train(small, dev=copies)


def test_a_model_file_knows_its_training_texts_only_by_hash(small, planted, tmp_path):
    train(small).save(tmp_path / "m")
    hashes = viz.load_classifier(tmp_path / "m").training_hashes
    assert np.isin(hash_texts(small.texts), hashes).all()
    assert not np.isin(hash_texts(planted[1].texts), hashes).any()
    assert small.texts[0].encode() not in (tmp_path / "m").read_bytes()


def test_averaging_keeps_the_mean_of_the_epochs(small):
    recipe = RECIPE.but(dev=0, word_dropout=0.2)
    one, two = (train(small, recipe=recipe.but(epochs=n)).model.filters[0] for n in (1, 2))
    mean = train(small, recipe=recipe.but(epochs=2, average=True)).model.filters[0]
    torch.testing.assert_close(mean, (one + two) / 2)


def test_a_tiny_corpus_is_trained_whole_and_for_long_enough(small):
    tiny = small.take(range(40))
    clf = train(tiny, recipe=viz.Recipe())
    assert len(clf.history.epochs) == 400 and "too few rows" in clf.history.notes[0]
    assert compute_accuracy(clf, tiny) > 0.9


def test_a_rare_class_that_is_hard_to_learn_is_still_answered(planted):
    texts, random = planted[0].texts, np.random.default_rng(0)
    labels = np.where(random.random(len(texts)) < 0.05, "rare", "usual").tolist()
    clf = train(viz.load_corpus(texts, labels), recipe=RECIPE.but(epochs=8, patience=None))
    assert np.mean(np.array(clf.predict(planted[1].texts)) == "rare") > 0.02


def test_only_a_rarely_predicted_class_has_its_bias_raised():
    logits = np.random.default_rng(0).normal(size=(200, 3)) - [0, 0, 9]
    shifts = calibrate_class_bias(logits, np.repeat([0, 1, 2], [100, 90, 10]))
    assert not shifts[:2].any() and ((logits + shifts).argmax(1) == 2).sum() == 10


@pytest.mark.parametrize(("by_length", "sizes"), [(False, [4, 1]), (True, [2, 3])])
def test_no_row_is_dropped_from_an_uneven_batch(small, by_length, sizes):
    vocabulary = viz.Vocabulary.of(small.texts)
    sentences = vocabulary.encode(small.texts[:5])
    order = BatchSampler(sentences, vocabulary, viz.Recipe(batch=4), by_length).shuffle()
    assert sorted(order.rows) == [*range(5)] and sorted(np.diff(order.offsets)) == sorted(sizes)


def test_batches_by_length_have_little_padding(planted):
    vocabulary = viz.Vocabulary.of(planted[0].texts)
    sentences = vocabulary.encode(planted[0].texts)
    order = BatchSampler(sentences, vocabulary, RECIPE, by_length=True).shuffle()
    batches = np.split(order.rows, order.offsets[1:-1])
    assert sum(sentences.take(rows).padded().size for rows in batches) < 1.1 * len(sentences.ids)


def test_a_text_scores_the_same_alone_and_in_a_batch(clf):
    alone = np.concatenate([clf.logits(text) for text in PROBES])
    np.testing.assert_allclose(clf.logits(PROBES), alone, atol=1e-5)
    ids = torch.from_numpy(clf.encode(PROBES).padded(90)).to(clf.device)
    np.testing.assert_allclose(clf.model(ids).detach().cpu(), alone, atol=1e-4)
    assert clf.predict([]) == [] and clf.predict_proba([]).shape == (0, 2)


def test_empty_unknown_and_cut_texts_are_flagged(clf, small):
    assert clf.flags(["good", "", "zzz qqq", "good " * 400]) == ["", "empty", "no known words", ""]
    local = train(small, ARCH.but(pooling="local-max-3"))
    assert [flag[:3] for flag in local.flags(["good", "good " * 400])] == ["", "cut"]


def test_a_text_of_mostly_unknown_words_is_flagged_whatever_its_punctuation(clf):
    clf = replace(clf, vocabulary=viz.Vocabulary([",", *clf.vocabulary.words[1:]]))
    texts = ["Это, ужасный фильм", "good zzz qqq", "good zzz", ", ,"]
    assert clf.flags(texts) == ["no known words", "mostly unknown words", "", "no known words"]


def test_a_table_with_one_column_is_a_list_of_texts(clf):
    frame = pd.DataFrame({"text": PROBES, "other": 1})
    assert clf.predict(frame[["text"]]) == clf.predict(frame["text"]) == clf.predict(PROBES)
    with pytest.raises(viz.CnnvizError, match="2 columns"):
        clf.predict(frame)


def test_a_text_that_spells_a_reserved_token_is_ordinary():
    text = " ".join(RESERVED)
    vocabulary = viz.Vocabulary.of([text], "spaces")
    assert vocabulary.tokenize(text) == list(RESERVED)
    assert vocabulary.encode([text]).ids.tolist() == [3, 4, 5]
    assert viz.Vocabulary(["a"], "spaces").encode([text]).ids.tolist() == [UNKNOWN] * 3


@pytest.mark.parametrize(("static", "channels"), [(True, 1), (False, 1), (False, 2)])
def test_kims_variants_tune_only_what_they_should(small, vectors, static, channels):
    clf = train(small, ARCH.but(channels=channels), RECIPE.but(vectors=vectors, static=static))
    first = next(iter(vectors))
    good, unseen = (clf.vocabulary.ids[word] for word in (first, "unseen"))
    table = clf.model.embedding.weight.detach().cpu()
    assert clf.arch.dim == 12 and clf.history.notes[0].startswith("Vectors cover")
    assert np.array_equal(table[good], vectors[first]) == static
    assert np.array_equal(table[unseen], vectors["unseen"])
    if channels == 2:
        assert np.array_equal(clf.model.frozen.weight[good].cpu(), vectors[first])


@pytest.mark.parametrize("covered", [[], ["good"]])
def test_vectors_that_miss_because_of_the_tokenizer_say_so(small, covered):
    vectors = {word: np.ones(4, np.float32) for word in ["东京", *covered]}
    corpus = replace(small, texts=[f"东京 {text}" for text in small.texts])
    try:
        message = train(corpus, recipe=RECIPE.but(vectors=vectors, dev=0)).history.coverage
    except viz.CnnvizError as error:
        message = str(error)
    assert "tokenizer='words' gives tokens such as" in message and "'东'" in message


def test_concatenated_tables_add_their_widths(small, vectors):
    assert train(small, recipe=RECIPE.but(vectors=(vectors, vectors))).arch.dim == 24


def test_rare_words_beyond_the_limit_become_unknown(small, vectors, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_WORDS", 40)
    assert len(train(small).vocabulary.words) == 40
    monkeypatch.setattr(training, "COMMON_WORDS", 0)
    assert len(train(small, recipe=RECIPE.but(vectors=vectors, dev=0)).vocabulary.words) == 40


@pytest.mark.parametrize(
    ("arch", "vectors"),
    [(ARCH, None), (ARCH, "one-hot"), (ARCH.but(channels=2, pooling="local-average-4"), None)],
)
def test_a_saved_model_gives_the_same_answers(small, tmp_path, arch, vectors):
    corpus = viz.load_corpus(small.texts, (2 + 3 * small.targets).tolist())
    clf = train(corpus, arch, RECIPE.but(vectors=vectors))
    clf.save(tmp_path / "model.safetensors")
    loaded = viz.load_classifier(tmp_path / "model.safetensors")
    assert loaded.classes == [2, 5] and loaded.arch == clf.arch
    np.testing.assert_allclose(loaded.predict_proba(PROBES), clf.predict_proba(PROBES), atol=1e-6)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_each_format_opens_with_the_answers_it_was_saved_with(version):
    expected = json.loads((FORMATS / f"model-{version}.json").read_text(encoding="utf-8"))
    clf = viz.load_classifier(FORMATS / f"model-{version}.safetensors")
    assert clf.classes == expected["classes"]
    np.testing.assert_allclose(clf.logits(expected["texts"]), expected["logits"], atol=1e-4)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda weights, header: weights.pop("convs.1.bias"), "do not match"),
        (lambda weights, header: header.pop("classes"), "missing its classes"),
        (lambda weights, header: header.update(format=4), "Upgrade"),
        (lambda weights, header: header["words"].pop(), "ids and 2 classes"),
        (lambda weights, header: header["architecture"].update(dim=3), "do not match"),
        (lambda weights, header: weights["output.bias"].fill_(np.nan), "are nan"),
        (lambda weights, header: weights["output.weight"].zero_(), "checksum"),
        (lambda weights, header: header["classes"].reverse(), "checksum"),
        (lambda weights, header: header["architecture"].update(vocabulary=10**9), "does not match"),
        (lambda weights, header: header["architecture"].update(filters=10**8), "do not match"),
        (lambda weights, header: header["architecture"].update(colour=1), "cannot be read"),
        (lambda weights, header: header.update(words=[[]] * len(header["words"])), "cannot be"),
        (lambda weights, header: header.update(words=7), "missing its words"),
        (lambda weights, header: header.pop("format"), "cannot be read"),
    ],
)
def test_a_corrupt_model_is_refused(clf, tmp_path, corrupt, message):
    clf.save(path := tmp_path / "model.safetensors")
    with safe_open(path, "pt") as file:
        weights, header = load_file(path), json.loads(file.metadata()["cnnviz"])
    corrupt(weights, header)
    save_file(weights, tmp_path / "corrupt", {"cnnviz": json.dumps(header)})
    with pytest.raises(viz.CnnvizError, match=message):
        viz.load_classifier(tmp_path / "corrupt")


@pytest.mark.parametrize("byte_count", [0, 5, 300, -1])
def test_a_truncated_model_is_refused(clf, tmp_path, byte_count):
    clf.save(path := tmp_path / "model.safetensors")
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(viz.CnnvizError, match="truncated"):
        viz.load_classifier(path)


def test_a_failed_save_leaves_the_old_file(clf, tmp_path, monkeypatch):
    (path := tmp_path / "model.safetensors").write_text("old")

    def full_disk(self, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(viz.CnnvizError, match="No space"):
        clf.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: viz.Architecture(regions=()), "at least one"),
        (lambda c: viz.Architecture(filters=2.5), "Use an integer"),
        (lambda c: viz.Architecture(pooling="max"), "1-max"),
        (lambda c: viz.Recipe(dev=1), "dev is 1"),
        (lambda c: viz.Recipe.named("kin"), "kim"),
        (lambda c: train("mr"), "load_corpus"),
        (lambda c: train(c, RECIPE), "The order is"),
        (lambda c: train(c, recipe=viz.Recipe(device="cuda:99")), "cannot compute"),
        (lambda c: train(c, ARCH.but(filters=10**7)), "limit"),
        (lambda c: train(c, ARCH.but(activation="cube"), RECIPE.but(rate=1e9)), "diverged"),
        (lambda c: train(replace(c, texts=["a " * 100_001, *c.texts[1:]])), "Row 1 has"),
        (lambda c: train(c).predict([None]), "must be a string"),
    ],
)
def test_an_invalid_argument_gets_a_message(small, call, message):
    with pytest.raises(viz.CnnvizError, match=message):
        call(small)


def test_training_imports_no_library_that_it_does_not_need():
    code = """import sys, cnnviz as viz
viz.train(viz.load_corpus("planted"), viz.Architecture(dim=4), viz.Recipe(epochs=1), progress=False)
heavy = {"gensim", "ipywidgets", "pooch", "IPython", "matplotlib", "sklearn"}
print(sorted(heavy & {*sys.modules}))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_any_script_gives_useful_tokens():
    result = viz.tokenize("It isn’t Cafe\u0301! Привет 不好 👍🏽")
    assert result == ["it", "is", "n't", "café", "!", "привет", "不", "好", "👍🏽"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=1), st.integers(2, 5))
def test_splits_are_stratified_and_keep_groups_whole(groups, folds):
    groups = np.array(groups)
    targets = groups % 3
    fold_indices, holdout_mask = (
        assign_folds(targets, groups, folds, 0),
        select_holdout(targets, groups, 0.2, 0),
    )
    assert len(set(zip(groups, fold_indices, holdout_mask, strict=True))) == len(set(groups))
    for target in set(targets):
        first = np.unique(groups[targets == target], return_index=True)[1]
        assert np.ptp(np.bincount(fold_indices[targets == target][first], minlength=folds)) <= 1
        assert holdout_mask[targets == target].any() == (len(first) > 1)
        assert not holdout_mask[targets == target].all()


def test_phrases_are_read_from_trees():
    result = dict(iter_subtrees("(3 (2 not) (1 (2 so) (0 bad)))\n(4 fine)"))
    assert result == {"not": 2, "so": 2, "bad": 0, "so bad": 1, "not so bad": 3, "fine": 4}
