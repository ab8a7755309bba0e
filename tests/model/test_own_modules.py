"""The module is the truth: a learner's own is the one that trains, predicts and is stored."""

import copy
import importlib
import sys

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch import nn

import cnnviz as viz
from cnnviz.backends import selection
from cnnviz.study.fingerprint import Fingerprint
from tests.fixtures import own_modules as own
from tests.fixtures.trained_modules import RECIPE, TEST, TEXTS, TRAIN, every_module, get_trained

SMALL = TRAIN.take(range(200))
BRIEF = RECIPE.but(epochs=1, dev=0)


def run_module(clf, texts):
    with torch.no_grad():
        return torch.cat([clf.model(torch.from_numpy(clf.encode(t).padded())) for t in texts])


@every_module
def test_a_module_learns_and_scores_a_text_the_same_alone_and_in_a_batch(build):
    clf = get_trained(build)
    assert type(clf.model) is build and not any(m.training for m in clf.model.modules())
    epochs = clf.history.epochs
    assert epochs[-1].train_loss < 0.9 * epochs[0].train_loss
    np.testing.assert_allclose(clf.logits(TEXTS), run_module(clf, TEXTS), atol=1e-4)
    assert clf.predict([]) == [] and np.isfinite(clf.logits(TEXTS)).all()
    assert not any(getattr(layer, "sparse", False) for layer in clf.model.modules())


def test_two_layers_are_evaluated_and_drawn():
    clf = viz.train(TRAIN, own.TwoLayers, RECIPE.but(epochs=12, patience=None), progress=False)
    assert viz.evaluate(clf, TEST, TRAIN).accuracy > 0.7
    assert "Trained 12 epochs" in viz.draw(clf.history).svg
    assert clf.features(TEXTS).shape == (len(TEXTS), own.FILTERS)
    assert clf.model.fc.weight.norm(dim=1).max() <= 3 + 1e-5


@pytest.mark.parametrize(
    ("build", "lengths"),
    [
        (own.Plain, (4, None, None)),
        (own.FixedLength, (17, 17, None)),
        (own.Flattening, (23, 23, None)),
        (own.Positions, (4, 50, None)),
        (own.Recurrent, (1, None, 2)),
    ],
)
def test_the_lengths_that_a_module_takes_are_found(build, lengths):
    clf = get_trained(build)
    for spec in (clf.spec, viz.Classifier(clf.model, clf.vocabulary, ["no", "yes"]).spec):
        assert (spec.min_length, spec.max_length, spec.fill_id) == lengths
    assert clf.flags(TEXTS)[4] == (f"cut: longer than {lengths[1]} words" if lengths[1] else "")


@every_module
def test_a_saved_module_gives_the_same_answers(build, tmp_path):
    clf = get_trained(build)
    for half, tolerance in ((False, 1e-6), (True, 5e-2)):
        clf.save(tmp_path / "m", half=half)
        loaded = viz.load_classifier(tmp_path / "m", "cpu", build=build)
        np.testing.assert_allclose(loaded.logits(TEXTS), clf.logits(TEXTS), atol=tolerance)
    with pytest.raises(viz.CnnvizError, match=f"{build.__name__}.*build=build"):
        viz.load_classifier(tmp_path / "m")


@pytest.mark.parametrize("other", [own.Mean, own.TwoLayers])
def test_a_file_knows_when_it_is_given_other_code(other, tmp_path):
    get_trained(own.Plain).save(tmp_path / "m")
    with pytest.raises(viz.CnnvizError, match="not the one that was saved"):
        viz.load_classifier(tmp_path / "m", build=other)


def negate(layer, given, result):
    return -result


CHANGES = {
    "hook": lambda model, _: model.convs[0].register_forward_hook(negate),
    "pre-hook": lambda model, _: model.register_forward_pre_hook(lambda _, ids: ids[0].flip(1)),
    "layer": lambda model, _: setattr(model, "dropout", nn.Tanh()),
    "setting": lambda model, _: setattr(model.convs[1], "stride", (4, 1)),
    "method": lambda model, _: setattr(model, "activate", torch.sin),
    "class": lambda _, patch: patch.setattr(viz.SentenceCNN, "activate", lambda _, x: x.sin()),
    "subclass": lambda model, _: setattr(model, "__class__", own.Flipped),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_our_network_is_honoured_everywhere(change, monkeypatch, tmp_path):
    clf, text = viz.tiny_classifier(), "the plot is not very good , but i like this movie very much"
    before = clf.logits(text)
    CHANGES[change](clf.model, monkeypatch)
    expected = run_module(clf, [text])
    assert not np.allclose(expected, before, atol=1e-2)
    np.testing.assert_allclose(clf.logits(text), expected, atol=1e-5)
    np.testing.assert_allclose(viz.explain(clf, text).logits, expected[0], atol=1e-5)
    np.testing.assert_allclose(
        viz.counterfactuals(clf, f"a {text}").without[0], expected[0].softmax(0), atol=1e-5
    )


def test_a_hook_that_only_watches_is_called_in_training_and_is_not_needed_to_load(tmp_path):
    modes = []

    def build(vocabulary, classes):
        model = viz.SentenceCNN(viz.Architecture(dim=4, vocabulary=vocabulary, classes=classes))
        model.output.register_forward_hook(lambda layer, *_: modes.append(layer.training))
        return model

    clf = viz.train(SMALL, build, BRIEF, progress=False)
    assert sum(modes) >= 4
    clf.save(tmp_path / "m")
    np.testing.assert_allclose(
        viz.load_classifier(tmp_path / "m").logits(TEXTS), clf.logits(TEXTS), atol=1e-5
    )


def test_an_edit_of_the_networks_source_is_noticed(monkeypatch):
    model = viz.tiny_classifier().model
    assert selection.is_unmodified(model) and selection.is_unmodified(copy.deepcopy(model))
    monkeypatch.setattr("cnnviz.model.network.pool", lambda maps, *_: maps.mean(2))
    monkeypatch.setattr(selection, "_source_agrees", selection._source_agrees.__wrapped__)
    assert not selection.is_unmodified(model)


class NoTranspose(own.Plain):
    def maps(self, ids):
        return [conv(self.embedding(ids)) for conv in self.convs]


class Scrambled(own.Plain):
    def maps(self, ids):
        return [conv(self.embedding(ids).view(len(ids), own.D, -1)) for conv in self.convs]


class Leaking(own.Plain):
    def forward(self, ids):
        return super().forward(ids).softmax(0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (NoTranspose, r"NoTranspose cannot work.*\nLine \d+: return \[conv"),
        (Leaking, r"Line \d+: .*softmax"),
        (lambda v, c: own.Plain(v, c + 1), r"\(3, 2\)"),
        (lambda v, c: own.Plain(v - 1, c), "cannot work"),
        (lambda v, c: own.Plain(v, c).requires_grad_(False), "no weight|never train"),
        (lambda v, c: None, "must return an nn.Module"),
        (lambda: own.Plain(9, 2), "lambda V, C"),
        (own.Plain(9, 2), "lambda V, C"),
    ],
)
def test_a_module_that_cannot_work_is_refused_with_the_reason(build, message):
    with pytest.raises(viz.CnnvizError, match=message):
        viz.train(SMALL, build, BRIEF, progress=False)


def test_a_module_built_for_one_length_is_refused_for_its_real_fault():
    def build(size, classes):
        return nn.Sequential(nn.Embedding(size, 4), nn.Flatten(), nn.Linear(4 * 57, classes + 1))

    with pytest.raises(viz.CnnvizError, match=r"\(3, 57\) it must return .* \(3, 2\)"):
        viz.train(SMALL, build, BRIEF, progress=False)


def test_a_reshape_that_scrambles_words_is_trained_with_a_warning():
    with pytest.warns(UserWarning, match=r"Line \d+: .*view"):
        viz.train(SMALL, Scrambled, BRIEF, progress=False)


def test_training_leaves_the_callers_pretrained_tensor_alone():
    pretrained = torch.randn(1000, own.D)
    original = pretrained.clone()

    def build(vocabulary, classes):
        model = own.Plain(vocabulary, classes)
        model.embedding = nn.Embedding.from_pretrained(pretrained, freeze=False)
        return model

    weight = viz.train(SMALL, build, BRIEF, progress=False).model.embedding.weight
    assert torch.equal(pretrained, original) and torch.equal(weight[:3], original[:3])
    assert not torch.equal(weight, original)


@pytest.mark.parametrize("static", [True, False])
def test_pretrained_vectors_fill_the_table_of_words_and_not_that_of_positions(static):
    words = viz.Vocabulary.of(SMALL.texts).words
    rows = np.random.default_rng(0).normal(size=(len(words), own.D)).astype(np.float32)
    vectors = dict(zip(words, rows, strict=True))
    recipe = BRIEF.but(vectors=vectors, static=static, rate=1e-3)
    clf = viz.train(SMALL, own.Positions, recipe, progress=False)
    table = clf.model.embedding.weight.detach()
    assert np.allclose(table[3:], rows, atol=0.01) and not table[:3].any()
    assert np.array_equal(table[3:], rows) == static
    assert clf.model.places.weight[:3].all() and clf.model.places.weight.requires_grad
    with pytest.raises(viz.CnnvizError, match=r"nn.Embedding\(vocabulary_size, 24\)"):
        viz.train(SMALL, own.Plain, recipe.but(vectors=(vectors, vectors)))


@pytest.mark.parametrize("options", [{"average": True}, {"optimizer": "adadelta", "rate": None}])
def test_a_seed_decides_a_module_with_batch_norm(options):
    recipe = RECIPE.but(epochs=2, batch=199, dev=0, **options)  # 200 rows leave one over
    first, again = (viz.train(SMALL, own.TwoLayers, recipe, progress=False) for _ in range(2))
    assert np.array_equal(first.logits(TEXTS), again.logits(TEXTS))


CELL = """
import torch
SCALE = 2
def squash(x):
    return x.relu() * SCALE
class Net(torch.nn.Module):
    def __init__(self, vocabulary, classes, dim=4):
        super().__init__()
        self.table, self.fc = torch.nn.Embedding(vocabulary, dim), torch.nn.Linear(dim, classes)
        self.drop = torch.nn.Dropout(0.1)
        self.fc.register_forward_hook(lambda layer, given, result: result * 3)
    def forward(self, ids):
        return self.fc(self.drop(squash(self.table(ids)).mean(1)))
"""
EDITS = [
    ("relu", "tanh"),
    ("= 2", "= 5"),
    ("mean", "amax"),
    ("0.1", "0.2"),
    ("* 3", "* 4"),
    ("=4", "=6"),
]


def define_class(source):
    exec(compile(source, f"<cell {np.random.random()}>", "exec"), names := {"__name__": "__main__"})
    return names["Net"]


def compute_fingerprint(source):
    torch.manual_seed(0)
    return Fingerprint(define_class(source)(9, 2)).parts


@pytest.mark.parametrize("edit", EDITS)
def test_any_change_of_a_modules_code_changes_its_fingerprint(edit):
    assert (
        compute_fingerprint(CELL)
        == compute_fingerprint(f"# run again\n\n{CELL}")
        != compute_fingerprint(CELL.replace(*edit))
    )


def test_a_store_reuses_a_modules_fits_until_its_code_changes(tmp_path):
    def count_stored(source, **vary):
        options = {"folds": 2, "store": tmp_path, "jobs": 1, "progress": False}
        viz.sweep(SMALL, define_class(source), BRIEF, vary=vary or {"seed": [0]}, **options)
        return len(list(tmp_path.iterdir()))

    assert [count_stored(CELL), count_stored(CELL), count_stored(CELL.replace(*EDITS[0]))] == [
        2,
        2,
        4,
    ]
    assert count_stored(CELL, dim=[4, 8]) == 6
    with pytest.raises(viz.CnnvizError, match="Use one of: dim, vectors"):
        count_stored(CELL, filters=[4])


def test_workers_run_the_code_that_the_caller_has(tmp_path, monkeypatch):
    (tmp_path / "my_net.py").write_text(CELL)
    monkeypatch.syspath_prepend(tmp_path)
    build = importlib.import_module("my_net").Net
    (tmp_path / "my_net.py").write_text("raise SystemExit")
    try:
        tables = [
            viz.cross_validate(SMALL, build, BRIEF, 2, jobs=n, progress=False) for n in (1, 2)
        ]
    finally:
        del sys.modules["my_net"]
    assert_frame_equal(*tables)


def test_reading_annotations_does_not_change_a_fingerprint():
    build = define_class(CELL.replace("    def __init__", "    size: int = 3\n    def __init__"))
    model = build(9, 2)
    before = Fingerprint(model).parts
    assert build.__annotations__ == {"size": int} and Fingerprint(model).parts == before


@pytest.mark.parametrize(
    ("header", "call"),
    [
        ("import parts.inner", "parts.inner.pool"),
        ("", "__import_inner__.pool"),
        ("from parts import inner", "self.ops.pool"),
    ],
)
def test_an_edit_of_a_function_in_another_file_gives_new_fits(header, call, tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = header + CELL.replace("squash(self.table(ids)).mean(1)", f"{call}(self.table(ids))")
    if not header:
        source = source.replace(
            "        return self.fc", "        from parts import inner\n        return self.fc"
        )
    elif "ops" in call:
        source = source.replace("self.drop = ", "self.ops, self.drop = inner, ")
    tables = []
    for pooling in ("mean(1)", "mean(1) * 0"):
        (tmp_path / "parts" / "inner.py").write_text(f"def pool(x):\n    return x.{pooling}\n")
        build = define_class(source.replace("__import_inner__", "inner"))
        options = {"store": tmp_path / "store", "jobs": 1 if header else 2, "progress": False}
        tables.append(viz.cross_validate(SMALL, build, BRIEF.but(epochs=3), 2, **options))
        del sys.modules["parts"], sys.modules["parts.inner"]
    assert len(list((tmp_path / "store").iterdir())) == 4 and not tables[0].equals(tables[1])
