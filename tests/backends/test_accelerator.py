"""Training, sweeps and probes on a device that is not the CPU."""

import json

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch import nn

import cnnviz as viz
from cnnviz.backends.cuda import verification
from cnnviz.backends.cuda.trainer import StackedTrainer
from cnnviz.training import stacking
from tests.fixtures import ROOT, conventions, own_modules
from tests.fixtures.classifiers import random_classifier, random_texts
from tests.fixtures.devices import DEVICE
from tests.fixtures.probes import assert_equal_probes, run_every_probe

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU, or the simulated device")
TRAIN, TEST = viz.load_corpus("planted").take(range(1500)).split(0.2)
SMALL = TRAIN.take(range(300))
ARCH = viz.Architecture(dim=16, filters=16)
RECIPE = viz.Recipe(epochs=4, rate=0.02, device=DEVICE)
VECTORS = {word: np.random.default_rng(len(word)).normal(size=8) for word in ("good", "not", "bad")}


def train(corpus=SMALL, arch=ARCH, **changes):
    return viz.train(corpus, arch, RECIPE.but(**changes), progress=False)


def cross_validate(**options):
    return viz.cross_validate(SMALL, ARCH, RECIPE.but(epochs=2), 3, 2, progress=False, **options)


@pytest.fixture
def stack_sizes(monkeypatch):
    """The number of models of each stacked trainer that is made."""
    verification.verify_stacked_step(torch.device(DEVICE))
    sizes, initialize = [], StackedTrainer.__init__

    def record(self, arch, states, *arguments):
        sizes.append(len(states))
        initialize(self, arch, states, *arguments)

    train(epochs=1)  # the first use has checked the device
    monkeypatch.setattr(StackedTrainer, "__init__", record)
    return sizes


def test_it_learns_and_gives_the_same_logits_alone_in_a_batch_and_on_a_cpu(stack_sizes, tmp_path):
    clf = train(TRAIN)
    assert stack_sizes == [1] and clf.device.type == DEVICE
    assert np.equal(clf.predict(TEST.texts), TEST.labels).mean() > 0.85
    clf.save(tmp_path / "m")
    alone = np.concatenate([clf.logits(text) for text in TEST.texts[:20]])
    for model in (clf, viz.load_classifier(tmp_path / "m")):
        np.testing.assert_allclose(model.logits(TEST.texts)[:20], alone, atol=1e-4)
    assert torch.equal(*(train(epochs=1).model.filters[0] for _ in range(2)))


@pytest.mark.parametrize(
    ("arch_changes", "changes"),
    [
        ({"channels": 2}, {"vectors": VECTORS}),
        ({}, {"vectors": VECTORS, "static": True}),
        ({"one_hot": True}, {"word_dropout": 0.1, "average": True}),
        ({"stride": 2, "padding": 1, "input_dropout": 0.1}, {"optimizer": "adadelta", "rate": 1}),
    ],
)
def test_every_1_max_variant_uses_the_stacked_step(stack_sizes, arch_changes, changes):
    imbalanced = TRAIN.take([r for r in range(600) if TRAIN.targets[r] or r % 4 == 0])
    clf = train(imbalanced, ARCH.but(**arch_changes), dev=0, **changes)
    first, *_, last = clf.history.epochs
    assert stack_sizes == [1] and last.train_loss < first.train_loss
    if "vectors" in changes:
        vector = clf.model.embedding.weight[clf.vocabulary.ids["good"]].detach().cpu()
        assert np.allclose(vector, VECTORS["good"]) == ("static" in changes)


@pytest.mark.parametrize(
    "arch",
    [ARCH.but(pooling="2-max"), own_modules.TwoLayers, conventions.MaskedMean, conventions.Encoder]
    + [conventions.Packed, conventions.Bag] * (DEVICE == "cuda"),  # which cannot be simulated
)
def test_other_models_use_the_ordinary_step(arch, stack_sizes):
    clf = train(arch=arch, epochs=2, dev=0)
    explanation, logits = viz.explain(clf, TEST.texts[0]), clf.logits(TEST.texts[:9])
    assert not stack_sizes and clf.device.type == DEVICE
    clf.model.cpu()
    np.testing.assert_allclose(clf.logits(TEST.texts[:9]), logits, atol=1e-4)
    np.testing.assert_allclose(
        viz.explain(clf, TEST.texts[0]).scores, explanation.scores, atol=1e-4
    )


def test_a_tensor_that_a_module_leaves_on_the_cpu_is_diagnosed():
    class Forgetful(own_modules.Plain):
        def forward(self, ids):
            return super().forward(ids) + torch.zeros(len(ids), 2)

    with pytest.raises(viz.CnnvizError, match=r"torch.zeros\(len.*\n.*device=ids.device"):
        train(arch=Forgetful)


def test_a_module_that_names_its_device_is_inspected_on_the_cpu():
    class Tutorial(own_modules.Plain):
        def forward(self, ids):
            return super().forward(ids) + torch.zeros(len(ids), 2).to(DEVICE)

    assert train(arch=Tutorial, epochs=1, dev=0).device.type == DEVICE
    too_small = nn.Sequential(nn.EmbeddingBag(5, 2)).to(DEVICE)
    with pytest.raises(viz.CnnvizError, match="from_tokens"):  # and no device-side assert
        viz.Classifier(too_small, viz.Vocabulary.of(SMALL.texts), SMALL.classes)
    assert too_small[0].weight.sum().isfinite().item()


def test_folds_are_stacked_and_do_not_depend_on_their_stack(stack_sizes, monkeypatch):
    expected = cross_validate()
    monkeypatch.setattr(stacking, "MAX_STACK_SIZE", 2)
    assert_frame_equal(cross_validate(), expected)
    assert stack_sizes == [6, 2, 2, 2]


def test_a_stack_that_runs_out_of_memory_is_halved(stack_sizes, monkeypatch):
    expected, load_inputs = cross_validate(), StackedTrainer._load_inputs

    def limit_memory(self, inputs):
        if len(self.data) > 3:
            raise torch.OutOfMemoryError
        load_inputs(self, inputs)

    monkeypatch.setattr(StackedTrainer, "_load_inputs", limit_memory)
    assert_frame_equal(cross_validate(), expected)
    assert stack_sizes == [6, 6, 3, 3]


def test_a_stopped_stack_keeps_its_finished_fits_and_resumes(stack_sizes, monkeypatch, tmp_path):
    expected, set_state = cross_validate(), StackedTrainer.set_state

    def interrupt_third(self, index, state):
        if index == 2:
            raise KeyboardInterrupt
        set_state(self, index, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StackedTrainer, "set_state", interrupt_third)
        cross_validate(store=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert_frame_equal(cross_validate(store=tmp_path), expected)
    assert stack_sizes == [6, 6, 4]


def test_a_device_that_computes_wrongly_is_reported_once_and_gets_the_ordinary_step(monkeypatch):
    monkeypatch.setattr(StackedTrainer, "run_step", lambda self: self.cursor.add_(1))
    verification.verify_stacked_step.cache_clear()
    try:
        with pytest.warns(UserWarning, match="differs from the CPU's.*ordinary step"):
            train(epochs=1, dev=0)
        first, *_, last = train(dev=0).history.epochs
    finally:
        verification.verify_stacked_step.cache_clear()
    assert last.train_loss < first.train_loss


@pytest.mark.parametrize("seed", range(4))
def test_the_probes_give_the_cpus_results(seed):
    clf, texts = random_classifier(seed), random_texts(seed, [14, 9, 11])
    expected = run_every_probe(clf, texts)
    clf.model.to(DEVICE)
    if seed % 2:
        clf.model.register_forward_hook(lambda *_: None)
    assert_equal_probes(run_every_probe(clf, texts), expected)


@pytest.mark.skipif(DEVICE != "sim", reason="only the simulated device counts")
def test_no_step_waits_and_a_stack_launches_no_more_than_one_model():
    from tests.fixtures.simulated_device import COUNTS

    def count_per_step(call, **changes):
        """Epochs of 4 and of 8 steps differ by 4 steps, and by nothing else."""
        totals = []
        for batch_size in (200, 50, 25):  # the first call warms up
            COUNTS.clear()
            call(SMALL.take(range(200)), RECIPE.but(epochs=1, dev=0, batch=batch_size, **changes))
            totals.append(COUNTS.copy())
        return {name: (totals[2][name] - totals[1][name]) / 4 for name in totals[2]}

    def train_one(corpus, recipe):
        viz.train(corpus, ARCH.but(dropout=0.5), recipe, progress=False)

    def train_ten(corpus, recipe):
        doubled = viz.Corpus(corpus.texts * 2, corpus.labels * 2, benchmark=True)
        viz.cross_validate(doubled, ARCH, recipe, folds=2, repeats=5, progress=False)

    stacked, ordinary = count_per_step(train_one), count_per_step(train_one, fast=False)
    assert stacked["waits"] == stacked["copies"] == ordinary["waits"] == 0
    assert ordinary["copies"] == 4 and count_per_step(train_ten) == stacked


@pytest.mark.filterwarnings("ignore:The model predicts one class")
@pytest.mark.parametrize("lesson", ["06", "12", "13"])
def test_the_lessons_training_cells_run(lesson, monkeypatch):
    """With one epoch each, so that their asserts are left out."""
    initialize, train_anywhere, classifiers = viz.Recipe.__post_init__, viz.train, []

    def train_briefly(corpus, *arguments, **options):
        classifiers.append(train_anywhere(corpus.take(range(200)), *arguments, **options))
        return classifiers[-1]

    def shorten(recipe):
        initialize(recipe)
        vars(recipe).update(device=DEVICE, epochs=1, batch=200)

    monkeypatch.setattr(viz.Recipe, "__post_init__", shorten)
    monkeypatch.setattr(viz, "train", train_briefly)
    (path,), namespace = (ROOT / "notebooks").glob(f"{lesson}_*.ipynb"), {"__name__": "__main__"}
    for cell in json.loads(path.read_bytes())["cells"]:
        tags = " ".join(cell["metadata"].get("tags", []))
        if cell["cell_type"] == "code" and "needs-" not in tags:
            exec(compile("".join(cell["source"]), path.name, "exec", optimize=1), namespace)
    assert {clf.device.type for clf in classifiers} == {DEVICE}
