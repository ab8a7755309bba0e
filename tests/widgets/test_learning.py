"""The widgets of notebook 14: the gradient against autograd, and the slider over the epochs."""

import numpy as np
import pytest
import torch

import cnnviz as viz
from cnnviz.text.example import MATRIX
from cnnviz.widgets.learning import compute_gradients, explore_epochs, explore_gradient
from tests.fixtures.pictures import get_controls, list_texts


def make_random_layers(seed):
    random, filters, k = np.random.default_rng(seed), 1 + seed % 4, 1 + seed % 7
    return [random.standard_normal(shape) for shape in ((filters, k, 5), filters, (2, filters))]


@pytest.mark.parametrize("seed", range(14))
def test_gradients_match_autograd(seed):
    kernels, biases, weights = map(torch.tensor, layers := make_random_layers(seed))
    matrix = torch.tensor(MATRIX, dtype=torch.float64, requires_grad=True)
    sums = torch.conv1d(matrix.T, kernels.mT, biases)
    maxima = sums.relu().amax(1)
    logits = weights @ maxima
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(seed % 2))
    expected_gradients = torch.autograd.grad(loss, [logits, maxima, sums, matrix])

    _, gradients, actual_loss = compute_gradients(seed % 2, *layers)
    assert actual_loss == pytest.approx(loss.item())
    for actual, expected in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_each_step_shows_more_gradients_and_the_target_sets_the_loss():
    panel = explore_gradient(*(torch.tensor(x, requires_grad=True) for x in make_random_layers(3)))
    (steps, answer), counts = get_controls(panel), []
    for value in range(steps.max + 1):
        steps.value = value
        counts.append(sum(map(bool, list_texts(panel.picture))))
    assert np.diff(counts).tolist() == [2, 4, 4 * 4, 7 * 5]
    before, answer.value = panel.picture.text, "positive"
    assert before.splitlines()[0] != panel.picture.text.splitlines()[0]


@pytest.mark.parametrize("shape", [(2, 5), (2, 2, 4), (2, 8, 5), (3, 2, 5)])
def test_layers_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(viz.CnnvizError, match=r"\(F, k, 5\)"):
        explore_gradient(np.ones(shape), np.ones(2), np.ones((2, 2)))


def test_the_epochs_slider_shows_each_result():
    results = [viz.explain(viz.tiny_classifier(), text) for text in ("good", "bad", "not good")]
    panel = explore_epochs(iter(results))
    (epoch,) = get_controls(panel)
    assert epoch.value == epoch.max == 2
    for epoch.value, result in enumerate(results):
        assert panel.picture == viz.draw(result)
    for invalid_results in ([], [viz.tiny_classifier()]):
        with pytest.raises(viz.CnnvizError):
            explore_epochs(invalid_results)
