"""Every backend gives the module's logits and activations, and every trainer its float64 step."""

import copy
from collections import deque
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cnnviz import Architecture, Recipe, SentenceCNN
from cnnviz.backends.base import Cells
from cnnviz.backends.cuda.kernels import TorchKernels
from cnnviz.backends.cuda.trainer import StackedTrainer
from cnnviz.backends.numba import kernels as numba_kernels
from cnnviz.backends.numpy import backend as array_backend
from cnnviz.backends.numpy import kernels as numpy_kernels
from cnnviz.backends.numpy import trainer as array_trainer
from cnnviz.backends.numpy.backend import ArrayBackend
from cnnviz.backends.numpy.network import ArrayNetwork, initialize_state
from cnnviz.backends.numpy.trainer import ArrayTrainer
from cnnviz.backends.pytorch.backend import TorchBackend
from cnnviz.backends.pytorch.trainer import TorchTrainer
from cnnviz.backends.selection import get_array_state
from cnnviz.backends.trainer import EpochOrder, TrainingSet
from cnnviz.config import ACTIVATIONS, OPTIMIZERS
from cnnviz.model.devices import to_array
from cnnviz.model.network import view_by_word
from cnnviz.model.spec import ModelSpec
from cnnviz.text.sentences import Sentences
from tests.fixtures.devices import DEVICE

V = 9  # so few words that they repeat, and windows tie
POOLINGS = ["1-max", "3-max", "9-max", "local-max-2", "local-average-3"]
KERNELS = {"numpy": numpy_kernels, "numba": numba_kernels}
SMALL = Architecture(vocabulary=30, dim=4, regions=(2, 3), filters=5, dropout=0)
sizes = st.integers(1, 4)
architectures = st.builds(
    lambda inputs, **fields: Architecture(vocabulary=V, dropout=0, **inputs, **fields),
    st.sampled_from([{}, {}, {"channels": 2}, {"one_hot": True}]),
    length=st.integers(1, 12),
    dim=sizes,
    filters=sizes,
    regions=st.lists(sizes, min_size=1, max_size=3),
    padding=st.integers(0, 2),
    stride=st.integers(1, 3),
    dilation=st.integers(1, 2),
    activation=st.sampled_from(list(ACTIVATIONS)),
)
batches = st.lists(st.lists(st.integers(1, V - 1), max_size=12), min_size=1, max_size=5)
quick = settings(
    max_examples=25, phases=[Phase.generate], deadline=None, derandomize=True, database=None
)
assert_close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9)


def build_network(arch, seed=0):
    """A float64 model whose weights have few bits, so that equal windows have equal sums."""
    torch.manual_seed(seed)
    model = SentenceCNN(arch).double()
    for layer in model.children():
        if isinstance(layer, torch.nn.Embedding):
            layer.weight.data[3:].normal_()
    for weight in model.parameters():
        weight.data = (weight.data * 64).round() / 256
    for weight in model.filters if arch.one_hot else []:
        view_by_word(weight.data)[:3] = 0
    return model


def create_backend(name, model):
    if name == "pytorch":
        return TorchBackend(
            copy.deepcopy(model).to(DEVICE), ModelSpec.from_architecture(model.arch)
        )
    return ArrayBackend(ArrayNetwork.from_state(model.arch, get_array_state(model), KERNELS[name]))


def create_trainer(name, model, data, recipe):
    arch, model = model.arch, copy.deepcopy(model)
    if name in KERNELS:
        return ArrayTrainer(arch, get_array_state(model), data, recipe, KERNELS[name])
    if name == "stacked":
        return StackedTrainer(arch, [model.to(DEVICE).state_dict()], [data], [recipe], TorchKernels)
    if recipe.static and not arch.one_hot:
        model.embedding.requires_grad_(False)
    model.to(DEVICE if name == "pytorch" else "cpu")
    return TorchTrainer(
        model, ModelSpec.from_architecture(arch), np.arange(3, arch.vocabulary), data, recipe
    )


def create_data(rows):
    return TrainingSet(Sentences.from_rows(rows), np.arange(len(rows)) % 2, np.array([0.5, 2.0]))


def generate_data(count, lowest=1, seed=0, vocabulary=30):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, 7, count)
    return create_data([random.integers(lowest, vocabulary, n).tolist() for n in lengths])


def create_order(data, batch_size):
    count = len(data.targets)
    return EpochOrder(
        np.arange(count)[::-1].copy(), np.append(np.arange(0, count, batch_size), count)
    )


def train_epoch(trainer, *orders):
    metrics = []

    def run():
        metrics.append((yield from trainer.train_epoch(dict(enumerate(orders)))))

    deque(run())
    return metrics[0]


def get_arrays(trainer, index=0):
    state = trainer.get_state(index).items()
    return {name: to_array(values) if torch.is_tensor(values) else values for name, values in state}


def assert_equal_states(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], err_msg=name)


@pytest.mark.parametrize("pooling", POOLINGS)
@quick
@given(architectures, batches)
def test_every_backend_gives_the_modules_logits_features_and_maps(pooling, arch, rows):
    model, sentences = build_network(arch.but(pooling=pooling)), Sentences.from_rows(rows)
    ids, first = (
        torch.from_numpy(sentences.padded(30)),
        Sentences.from_rows([[*rows[0], *range(2, V)]]),
    )
    maps = [to_array(m[0, :, :, 0]) for m in model.feature_maps(torch.from_numpy(first.padded()))]
    results = []
    for name in [*KERNELS, "pytorch"]:
        backend = create_backend(name, model)
        assert_close(backend.compute_logits(sentences), to_array(model(ids)))
        assert_close(backend.compute_features(sentences), to_array(model.features(ids)))
        (batch,) = backend.compute_activations(first)
        pooled = batch.compute_pooled_features()
        assert_close(pooled.values @ pooled.weights + pooled.bias, batch.logits)
        for actual, expected in zip(batch.compute_layer_outputs().maps, maps, strict=True):
            assert_close(actual, expected)
        assert_close(batch.compute_maxima()[0][0], np.concatenate([m.max(1) for m in maps]))
        is_live = pooled.values[0] != 0
        masked = backend.compute_logits(first, np.array([0]))
        results.append([pooled.winners[0, is_live], pooled.filters[is_live], masked])
    for result in results[1:]:
        for actual, expected in zip(result, results[0], strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("change", [{}, {"one_hot": True}, {"channels": 2, "dilation": 2}])
def test_every_backend_gives_the_same_word_inputs(change):
    model, sentences = build_network(SMALL.but(**change)), Sentences.from_rows([range(3, 12)] * 2)
    filters, windows = np.array([0, 7, 9]), np.array([1, 0, 2])
    results = []
    for backend in (create_backend(name, model) for name in [*KERNELS, "pytorch"]):
        positions = backend.get_filter_index(sentences).get_positions(filters // 5, windows)
        cells = Cells(np.array([0, 1, 1]), filters, windows, positions.clip(-1))
        results.append(backend.compute_word_inputs(sentences, cells, 2))
        assert_close(results[-1], results[0])
    assert np.count_nonzero(results[0]) > 5


@pytest.mark.parametrize("pooling", POOLINGS)
@quick
@given(architectures, batches, st.sampled_from(OPTIMIZERS), st.booleans(), st.booleans())
def test_every_trainer_takes_the_same_step(pooling, arch, rows, optimizer, static, is_sparse):
    model, data = build_network(arch.but(pooling=pooling)), create_data(rows)
    recipe, order = Recipe(optimizer=optimizer, static=static, norm=0.2), create_order(data, 5)
    reference = create_trainer("reference", model, data, recipe)
    expected = train_epoch(reference, order)
    for name in [*KERNELS, *["stacked"] * (pooling == "1-max")]:
        trainer = create_trainer(name, model, data, recipe)
        with patch.object(array_trainer, "MAX_SPARSE_WINDOWS", 10**6 * is_sparse):
            assert_close(train_epoch(trainer, order)[0].loss, expected[0].loss)
        assert_equal_states(get_arrays(trainer), get_arrays(reference))
        inputs = {0: data.sentences}
        assert_close(trainer.compute_logits(inputs)[0], reference.compute_logits(inputs)[0])


@pytest.mark.parametrize("name", [*KERNELS, "stacked", "pytorch"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("change", [{}, {"channels": 2}, {"one_hot": True}])
def test_every_trainer_stays_equal_over_epochs_and_restores_its_state(name, optimizer, change):
    model, data = build_network(SMALL.but(activation="tanh", **change)), generate_data(20)
    recipe, order = Recipe(optimizer=optimizer, norm=0.1), create_order(data, 3)
    trainer, reference = (create_trainer(n, model, data, recipe) for n in (name, "reference"))
    initial = trainer.get_state(0)
    for _ in range(2):
        assert_close(train_epoch(trainer, order)[0], train_epoch(reference, order)[0])
    assert_equal_states(get_arrays(trainer), get_arrays(reference))
    assert not np.allclose(get_arrays(trainer)["convs.0.weight"], to_array(model.filters[0]))
    trainer.set_state(0, initial)
    assert_equal_states(get_arrays(trainer), get_array_state(model))


@pytest.mark.parametrize("name", [*KERNELS, "stacked"])
@pytest.mark.parametrize("one_hot", [False, True])
def test_the_steps_are_equal_under_equal_dropout_masks(name, one_hot):
    model = build_network(SMALL.but(dropout=0.5, input_dropout=0.25, one_hot=one_hot))
    data, recipe = create_data([[4, 4, 5, 4], [6, 5, 7, 8]]), Recipe(optimizer="adadelta")
    order, masks = EpochOrder(np.arange(2), np.array([0, 2])), []
    trainer, reference = (create_trainer(n, model, data, recipe) for n in (name, "reference"))
    if name in KERNELS:
        draw = trainer._draw_dropout_mask
        trainer._draw_dropout_mask = lambda *args: masks.append(draw(*args)) or masks[-1]
    train_epoch(trainer, order)
    if name == "stacked":
        masks = [
            to_array(trainer.inputs[-1][0, 0, :8]) / 0.75,
            to_array(trainer.inputs[-2][0, 0]) * 2,
        ]
    input_mask, mask = map(torch.from_numpy, masks)
    reference.model.module.input_dropout.forward = lambda x: x * input_mask.view(2, 1, 4, -1)
    reference.model.module.dropout.forward = lambda x: x * mask
    train_epoch(reference, order)
    assert_equal_states(get_arrays(trainer), get_arrays(reference))
    assert input_mask.max() == 4 / 3 and mask.unique().tolist() == [0, 2]


def test_a_fit_does_not_depend_on_the_rest_of_its_stack():
    arch = SMALL.but(dropout=0.5, input_dropout=0.25)
    models = [build_network(arch.but(vocabulary=30 - seed), seed).to(DEVICE) for seed in range(3)]
    data = [generate_data(20 - seed, seed=seed, vocabulary=30 - seed) for seed in range(3)]
    orders, recipes = [create_order(d, 7) for d in data], [Recipe(seed=seed) for seed in range(3)]
    states = [model.state_dict() for model in models]
    stack = StackedTrainer(arch, states, data, recipes, TorchKernels)
    alone = StackedTrainer(arch, states[2:], data[2:], recipes[2:], TorchKernels)
    train_epoch(stack, *orders)
    deque(stack.train_epoch({1: orders[1], 2: orders[2]}))  # the first has stopped
    train_epoch(alone, orders[2]), train_epoch(alone, orders[2])
    assert_equal_states(get_arrays(stack, 2), get_arrays(alone))


@pytest.mark.parametrize("name", [*KERNELS, "stacked"])
@pytest.mark.parametrize("change", [{}, {"one_hot": True}, {"input_dropout": 0.5}])
def test_a_batch_with_no_words_changes_no_filter(name, change):
    model, data = build_network(SMALL.but(**change)), create_data([[1, 2, 1], []])
    trainer = create_trainer(name, model, data, Recipe())
    assert np.isfinite(train_epoch(trainer, create_order(data, 2))[0].loss)
    assert np.array_equal(get_arrays(trainer)["convs.1.weight"], to_array(model.filters[1]))


@pytest.mark.parametrize(
    ("optimizer", "create_optimizer", "batch_size"),
    [("adadelta", partial(torch.optim.Adadelta, rho=0.95), 3), ("lazy-adam", torch.optim.Adam, 30)],
)
def test_the_lazy_optimizers_equal_pytorchs(optimizer, create_optimizer, batch_size):
    """Adadelta does always, and Adam when every word is in every batch."""
    model, data = build_network(SMALL), generate_data(30, lowest=3)
    trainer = create_trainer("numba", model, data, Recipe(optimizer=optimizer, norm=None))
    dense, order = create_optimizer(model.parameters()), create_order(data, batch_size)
    for _ in range(3):
        train_epoch(trainer, order)
        for sentences, targets, weights in data.iter_batches(order):
            dense.zero_grad()
            logits = model(torch.from_numpy(sentences.padded(1)))
            losses = torch.nn.functional.cross_entropy(
                logits, torch.tensor(targets), reduction="none"
            )
            (losses @ torch.tensor(weights)).backward()
            dense.step()
    assert_equal_states(get_arrays(trainer), get_array_state(model))


def test_lazy_adam_leaves_an_absent_word_alone():
    data = create_data([[5, 6, 7], [8, 9, 10]])
    trainer = create_trainer("numba", build_network(SMALL.but(activation="tanh")), data, Recipe())
    states = []
    for row in (0, 1):
        train_epoch(trainer, EpochOrder(np.array([row]), np.arange(2)))
        states.append(get_arrays(trainer)["embedding.weight"])
    assert np.flatnonzero((states[0] != states[1]).any(1)).tolist() == [8, 9, 10]


def test_prediction_in_small_chunks_changes_nothing(monkeypatch):
    backend = create_backend("numba", build_network(SMALL.but(pooling="2-max")))
    sentences = Sentences.from_rows([[3 + n % 20] * (n % 9) for n in range(40)])
    expected = backend.compute_logits(sentences)
    monkeypatch.setattr(array_backend, "MAX_ARRAY_SIZE", 400)
    monkeypatch.setattr(array_backend, "MAX_BATCH_SIZE", 50)
    assert len(list(backend.compute_activations(sentences))) > 3
    assert_close(backend.compute_logits(sentences), expected)


@pytest.mark.parametrize("name", KERNELS)
def test_an_id_of_another_vocabulary_is_refused(name):
    with pytest.raises(IndexError):
        create_backend(name, build_network(SMALL)).compute_logits(Sentences.from_rows([[3, 30]]))


def test_weights_drawn_without_torch_have_the_modules_shapes_and_ranges():
    arch = Architecture(vocabulary=200, dim=20, classes=40)
    expected = get_array_state(SentenceCNN(arch))
    for name, values in initialize_state(arch, 0).items():
        assert values.shape == expected[name].shape
        assert abs(values).max() == pytest.approx(abs(expected[name]).max(), rel=0.2)
