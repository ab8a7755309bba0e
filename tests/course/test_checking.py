"""`check`, on answers that students typically write."""

import re
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
import torch

from cnnviz import CnnvizError, check
from cnnviz.course.comparison import describe_mismatch
from cnnviz.course.exercise import Sizes
from cnnviz.course.registry import get_builtin_exercises


def step_without_zero_grad(model, optimizer, ids, targets):
    loss = torch.nn.functional.cross_entropy(model(ids), targets)
    loss.backward()
    optimizer.step()
    return loss.item()


def omit_last_window(matrix, kernel, bias):
    k = len(kernel)
    return torch.stack([(matrix[i : i + k] * kernel).sum() + bias for i in range(len(matrix) - k)])


@pytest.mark.parametrize(
    ("name", "answer", "expected_text"),
    [
        ("window-count", lambda L, k, p: L - k + 2 * p, "one short"),
        ("window-count", lambda L, k, p: L + p - k + 1, "both ends"),
        ("window-count", lambda L, k, p: (L + 2 * p - k) / 1 + 1, "should give integers"),
        ("window-count", lambda L, k: L - k + 1, "(length, region, padding)"),
        ("window-count", 5, "function itself"),
        ("window-scores", omit_last_window, "last window"),
        ("conv1d-layout", lambda x: x.view(x.size(0), x.size(2), x.size(1)), "mix up"),
        (
            "pad-batch",
            lambda rows: torch.nn.utils.rnn.pad_sequence([*map(torch.Tensor, rows)], True),
            "integers",
        ),
        ("one-max", lambda maps: torch.max(maps, dim=2, keepdim=True), ".values"),
        (
            "masked-max",
            lambda maps, mask: (maps * mask[:, None, :, None]).amax(2, True),
            "negative infinity",
        ),
        ("join-branches", lambda pooled: torch.cat(pooled, dim=1).squeeze(), "one sentence"),
        ("phrase-detector", lambda t, a, b: (torch.stack([t[a], t[b]]), -0.5), "only one"),
        ("phrase-detector", lambda t, a, b: (torch.eye(len(t))[[a, b]].long(), -1.2), "column"),
        ("phrase-detector", lambda t, a, b: ([t[a], t[b]], -1), "torch.stack"),
        ("phrase-detector", lambda t, a, b: (t[[a, b]].tolist(), -1), "kernel as a list"),
        ("phrase-detector", lambda t, a, b: (t[a] + t[b], -1), "a row for each"),
        ("phrase-detector", lambda t, a, b: t[[a, b]], "as a pair"),
        ("train-step", step_without_zero_grad, "zero_grad"),
        ("logit-gradient", lambda logits, targets: targets.softmax(0), "'Long'"),
        ("one-max", lambda maps: maps.max(2), "Take .values. An axis of size 1 is missing"),
        ("attention-weights", lambda q, k: (q @ k.mT / k.shape[1] ** 0.5).softmax(-1), "root of L"),
        ("attention-weights", lambda q, k: (q @ k.mT / k.shape[1] ** 0.5).softmax(1), "batch axis"),
        ("attention-weights", lambda q, k: (q @ k.mT / 32**0.5).softmax(-1), "D = 32"),
        ("masked-softmax", lambda s, m: s.where(~m[:, None], -torch.inf).softmax(1), "columns"),
        ("k-max", lambda maps, keep: maps.topk(keep, dim=2), "sorted by size"),
        ("window-mask", lambda n, k, w: (torch.arange(w) <= n[:, None] - k).float(), ".bool()"),
    ],
)
def test_wrong_answer_gets_a_specific_hint(name, answer, expected_text):
    result = check(name, answer)
    assert not result and expected_text in str(result)


# For each hint: the results that it applies to, and how to change their format.
WRONG_FORMATS = {
    "torch.tensor": (lambda result: result.ndim, lambda result: result.tolist()),
    "torch.stack": (lambda result: result.ndim, list),
    ".bool()": (lambda result: result.dtype == torch.bool, lambda result: result.int()),
    ".long()": (lambda result: result.dtype == torch.long, lambda result: result.float()),
    "keepdim": (lambda result: result.shape[-1] == 1, lambda result: result.squeeze(-1)),
    "extra axis": (lambda result: result.ndim, lambda result: result[None, None, None]),
}


@pytest.mark.parametrize("name", ["pad-batch", "window-scores", "window-mask", "k-max", "embed"])
def test_right_values_in_the_wrong_format_get_a_format_hint(name):
    exercise = get_builtin_exercises()[name]
    expected = exercise.reference(*exercise.arguments(Sizes.from_seed(0)).values())
    for hint, (applies_to, convert) in WRONG_FORMATS.items():
        if applies_to(expected):
            result = check(name, lambda *args, convert=convert: convert(exercise.reference(*args)))
            assert hint in result.hint, result


@pytest.mark.parametrize("order", sorted(set(permutations(range(3))) - {(0, 2, 1)}))
def test_axis_order_hint_names_no_order_to_type(order):
    result = check("conv1d-layout", lambda words: words.permute(order))
    assert "wrong order" in result.hint and not re.search(r"\d", result.hint)


@pytest.mark.parametrize(
    ("source", "hint"),
    [("numpy.mean(confusion)", "defines or imports"), ("confusion.diagnal()", "attribute")],
)
def test_python_error_gets_no_hint_about_the_formula(source, hint):
    result = check("macro-f1", eval(f"lambda confusion: {source}", {}))
    assert hint in result.hint and "F1" not in result.hint


def test_large_integers_must_be_equal():
    assert describe_mismatch(1_000_001, 1_000_000) and not describe_mismatch(1e6 + 1, 1e6)


def test_result_cannot_define_its_own_equality():
    class AlwaysEqual(str):
        __eq__ = lambda self, other: True  # noqa: E731

    def return_equal_strings(text, k):
        return [AlwaysEqual()] * (1 + len(text) - k)

    assert not check("character-windows", return_equal_strings)


def test_plain_exercise_is_checked_without_importing_torch():
    code = "import sys, cnnviz; cnnviz.check('encode', len); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_right_answer_may_change_its_arguments_and_use_numpy():
    assert check("channel-axis", lambda words: words.unsqueeze_(1))
    assert check("window-count", lambda L, k, p: np.int64(L + 2 * p - k + 1))


@pytest.mark.parametrize("device", ["cuda", torch.device("mps"), "meta", "cpu"])
def test_a_training_step_may_move_its_batch_to_any_device(device):
    def step_on_device(model, optimizer, ids, targets):
        optimizer.zero_grad()
        ids, targets = ids.to(device, torch.long), targets.to(device=device, non_blocking=True)
        return step_without_zero_grad(model.to(device), optimizer, ids.cuda(), targets)

    assert check("train-step", step_on_device)


def test_unfinished_answer_is_unsolved():
    def raise_not_implemented(*arguments):
        raise NotImplementedError

    for answer in (None, ..., raise_not_implemented, lambda *arguments: ...):
        assert check("window-count", answer).status == "unsolved"


def test_nothing_is_broadcast():
    for shape in [(), (1,), (3,), (1, 3), (3, 1, 1)]:
        assert describe_mismatch(np.ones(shape), np.ones((3, 1)))
    assert describe_mismatch(np.ones(1), 1.0)


def test_sizes_are_unequal():
    for seed in range(200):
        sizes = Sizes.from_seed(seed)
        assert len({1, sizes.N, sizes.L, sizes.D, sizes.F, sizes.C, sizes.V, sizes.k}) == 8
        assert sizes.k < sizes.L


def test_check_restores_the_random_state():
    before = torch.get_rng_state()
    check("embed", lambda table, ids: table[ids])
    assert torch.equal(torch.get_rng_state(), before)


def test_misspelled_name_gets_a_suggestion():
    with pytest.raises(CnnvizError, match="window-count"):
        check("window_count", len)


def test_result_text_is_escaped_in_html():
    assert "<script>" not in check("window-count", lambda *arguments: "<script>")._repr_html_()
