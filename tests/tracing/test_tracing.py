"""trace() records every operation, names the axes, and preserves all state."""

import copy
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import cnnviz as viz
from cnnviz.drawing.flow.folding import MAX_FOLDED_STEPS, fold_flow
from cnnviz.widgets.controls import SizeBox, walk_controls
from tests.fixtures.zoo import D, F, Model, V, compute_features, make_convs1d, make_fc, make_ids


def trace_function(function, sentences=2, length=10, **layers):
    return viz.trace(Model(function, layers), make_ids(sentences, length))


@st.composite
def architectures(draw):
    small_integers = st.integers(1, 3)
    return viz.Architecture(
        length=draw(st.integers(9, 14)),
        dim=draw(st.integers(1, 9)),
        regions=draw(st.lists(st.integers(1, 4), min_size=1, max_size=3)),
        filters=draw(small_integers),
        classes=draw(small_integers),
        vocabulary=V,
        padding=draw(small_integers) - 1,
        stride=draw(small_integers),
        dilation=draw(st.integers(1, 2)),
        pooling=draw(st.sampled_from(["1-max", "3-max", "local-max-3", "local-average-2"])),
        input_dropout=0.2,
        **draw(st.sampled_from([{}, {"channels": 2}, {"one_hot": True}])),
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(architectures(), st.integers(1, 3))
def test_the_trace_and_the_formulas_agree(arch, batch):
    flow = viz.trace(viz.SentenceCNN(arch), make_ids(batch, arch.length))
    formulas = viz.shapes(arch, batch)
    assert not flow.problems
    assert not any("Padding changes" in note.message for note in flow.notes)
    assert {step.shape for step in formulas.steps} <= {step.shape for step in flow.steps}
    assert flow.parameters == formulas.parameters
    assert flow.steps[-1].symbols == "(N, C)"
    filters = [[s.formula for s in f.steps if s.name.startswith("conv")] for f in (flow, formulas)]
    assert filters[0] == filters[1]


@pytest.mark.parametrize("sentences", [1, 6])
def test_axis_names_are_correct_when_all_sizes_are_equal(sentences):
    flow = trace_function(
        lambda m, ids: m.fc(compute_features(m, ids)),
        sentences,
        6,
        convs=make_convs1d((1, 3, 4), filters=2),
        fc=nn.Linear(6, 6),
    )
    symbols = list(dict.fromkeys(step.symbols for step in flow.steps))
    assert symbols == [
        *("(N, L)", "(N, L, D)", "(N, D, L)", "(N, F, L)", "(N, F)"),
        *("(N, F, L−2)", "(N, F, L−3)", "(N, 3F)", "(N, C)"),
    ]


@pytest.mark.parametrize(
    ("transform", "symbols"),
    [
        (lambda x: x.view(-1, D), "(N·L, D)"),
        (lambda x: x.view(-1, D).view_as(x), "(N, L, D)"),
        (lambda x: x[:, 1:, None], "(N, L−1, 1, D)"),
        (lambda x: x[:, :4], "(N, 4, D)"),
        (lambda x: nn.functional.pad(x, (0, 0, 1, 1)), "(N, L+2, D)"),
        (lambda x: nn.functional.pad(x, (0, 0, 0, 30 - x.shape[1])), "(N, 30, D)"),
        (lambda x: nn.functional.avg_pool1d(x.mT, 3, 2), "(N, D, (L−1)//2)"),
        (lambda x: nn.functional.max_pool1d(x.mT, 2, ceil_mode=True)[..., 1:], "(N, D, (L−1)//2)"),
        (lambda x: torch.conv1d(torch.conv1d(x.mT, w := torch.ones(D, D, 2)), w), "(N, 6, L−2)"),
        (lambda x: x @ x.mT, "(N, L, L)"),
        (lambda x: torch.einsum("...ld->...dl", x), "(N, D, L)"),
        (lambda x: torch.cat([x, x], -1), "(N, L, 2D)"),
        (lambda x: torch.ones(x.shape), "(N, L, 6)"),
    ],
)
def test_an_axis_has_a_formula_only_if_it_always_holds(transform, symbols):
    flow = trace_function(lambda m, ids: transform(m.embed(ids)), 6, 6)
    assert flow.steps[-1].symbols == symbols


def apply_manual_attention(m, ids):
    x = m.embed(ids).unflatten(2, (-1, 2)).transpose(1, 2)
    return (x @ x.mT).softmax(3) @ x


def apply_sdpa(m, ids):
    x = m.embed(ids).unflatten(2, (3, 2)).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(x, x, x).transpose(1, 2).flatten(2)


@pytest.mark.parametrize(
    ("forward", "layers"),
    [
        (apply_manual_attention, {}),
        (apply_sdpa, {}),
        (
            lambda m, ids: m.layer(m.embed(ids)),
            {"layer": nn.TransformerEncoderLayer(D, 3, 8, batch_first=True)},
        ),
    ],
)
def test_attention_weights_have_named_axes(forward, layers):
    flow = trace_function(forward, 3, 3, **layers)
    assert {step.shape for step in flow.steps if step.symbols == "(N, H, L, L)"} == {(3, 3, 3, 3)}
    assert not flow.problems and "H" not in str(flow.steps[-1].axes[-1])
    assert "(N, H, L, L)" in viz.draw(flow).text


def test_line_numbers_include_the_leading_blank_lines_of_a_cell():
    cell = (
        "\n\nimport cnnviz as viz\nfrom torch import nn\nclass Net(nn.Embedding):\n"
        "    def forward(self, ids):\n        return super().forward(ids).mean(5)\n"
    )
    script = (
        "from IPython import InteractiveShell; from traitlets.config import Config;"
        "config = Config(HistoryManager={'hist_file': ':memory:'});"
        "shell = InteractiveShell.instance(config=config);"
        f"shell.run_cell({cell!r}, store_history=True);"
        "shell.run_cell('print(viz.trace(Net(9, 4), (2, 7)).problems[0].line)', store_history=True)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "7", result.stderr


def test_a_model_with_no_source_file_still_has_lines():
    source = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.fc = nn.Embedding(40, 6), nn.Linear(5, 2)
    def forward(self, ids):
        x = self.embed(ids)
        return self.fc(x.mean(1))
"""
    namespace = {"nn": nn}
    exec(source, namespace)
    flow = viz.trace(namespace["Net"](), make_ids())
    assert [(step.name, step.line) for step in flow.steps[1:]] == [("embedding", 6), ("mean", 7)]
    assert [problem.line for problem in flow.problems] == [7]
    assert "mat1 and mat2" in flow.error


def test_model_without_user_code_is_reported_on_the_calling_line():
    flow = viz.trace(nn.Sequential(nn.Embedding(V, D), nn.Conv1d(D, F, 3)), make_ids())
    [problem] = flow.problems
    assert "viz.trace(nn.Sequential" in problem.source
    assert "layer 1" in problem.message
    assert (flow.steps[problem.step].symbols, problem.axis) == ("(N, L, D)", 1)


class StatefulModel(nn.Module):
    """Mutates every kind of state, and holds objects that cannot be deep-copied."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(V, D, max_norm=0.5)
        self.norm, self.frozen, self.fc = nn.BatchNorm1d(D), nn.Dropout().eval(), make_fc(D)
        self.unregistered = [nn.BatchNorm1d(D)]
        self.normalize = lambda x: self.unregistered[0](self.norm(x))
        self.lock, self.generator, self.history = threading.Lock(), torch.Generator(), []

    def forward(self, ids):
        ids.clamp_(min=9)
        self.last = self.normalize(self.embed(ids).mean(1))
        self.history.append(random.random() + np.random.rand())
        self.fc.weight.data *= 2
        return self.fc(self.last) + torch.rand(1) + torch.rand(1, generator=self.generator)


@pytest.mark.parametrize("max_id", [V - 1, V + 1], ids=["runs", "crashes"])
def test_module_state_and_rng_states_are_preserved(max_id):
    model, ids = (
        StatefulModel(),
        make_ids().clamp(max=max_id).index_fill(1, torch.tensor([0]), max_id),
    )
    model(make_ids()).sum().backward()
    last, weights = model.last, list(model.parameters())

    def snapshot_state():
        return copy.deepcopy(
            [
                [layer.training for layer in model.modules()],
                [tensor.tolist() for tensor in model.state_dict().values()],
                [weight.grad.tolist() for weight in weights],
                model.unregistered[0].running_mean.tolist(),
                [model.history, model.generator.get_state().tolist(), ids.tolist()],
                [torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())],
            ]
        )

    before = snapshot_state()
    assert bool(viz.trace(model, ids).error) == (max_id > V)
    assert snapshot_state() == before
    assert model.last is last
    assert all(a is b for a, b in zip(weights, model.parameters(), strict=True))


def test_a_lazy_layer_stays_lazy():
    model = Model(lambda m, ids: m.fc(m.embed(ids).mean(1)), {"fc": nn.LazyLinear(2)})
    assert viz.trace(model, make_ids()).steps[-1].shape == (2, 2)
    assert model.fc.has_uninitialized_params()
    assert model(make_ids()).shape == (2, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, ids: m.embed(ids.repeat(10**4, 10**4)),
        lambda m, ids: nn.functional.one_hot(ids, 10**10),
        lambda m, ids: torch.zeros(10**6, 10**6),
        lambda m, ids: ids.repeat(1, 10**5)[:, None] * ids.repeat(1, 10**5)[:, :, None],
        lambda m, ids: (x := m.embed(ids.repeat(1, 10**4))) @ x.mT,
    ],
)
def test_oversized_tensor_is_rejected_before_allocation(function):
    with pytest.raises(viz.CnnvizError, match="fewer or shorter"):
        trace_function(function)


@pytest.mark.parametrize(
    ("module", "ids", "phrase"),
    [
        (nn.Embedding, [[1]], "the class Embedding"),
        (len, [[1]], "instance of nn.Module"),
        (nn.Identity(), None, "not a numeric array"),
        (nn.Identity(), [[1], [1, 2]], "not a numeric array"),
        (nn.Identity(), [1, 2], "unsqueeze"),
        (nn.Identity(), torch.ones(0, 3), "shape"),
        (nn.Identity(), torch.ones(1, 1).expand(10**6, 10**6), "fewer or shorter"),
    ],
)
def test_invalid_arguments_are_rejected(module, ids, phrase):
    with pytest.raises(viz.CnnvizError, match=phrase):
        viz.trace(module, ids)


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_long_trace_folds_by_module_and_keeps_its_problem(batch_first):
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(D, 2, 8, batch_first=batch_first), 6, enable_nested_tensor=False
    )
    flow = trace_function(lambda m, ids: m.encoder(m.embed(ids)).mean(1), encoder=encoder)
    folded = fold_flow(flow)
    assert len(folded.steps) <= MAX_FOLDED_STEPS < len(flow.steps)
    assert max(step.repeat.times for step in folded.steps if step.repeat) >= 4
    assert (folded.parameters, folded.memory) == (flow.parameters, flow.memory)
    assert all(source < n for n, step in enumerate(folded.steps) for source in step.inputs)
    marked = [[f.steps[problem.step].name for problem in f.problems] for f in (flow, folded)]
    assert marked[0] == marked[1] and len(marked[0]) == (not batch_first)


def test_sliders_expose_the_sizes_at_which_a_model_fails():
    model = Model(
        lambda m, ids: m.fc(compute_features(m, ids).squeeze()),
        {"convs": make_convs1d(), "fc": make_fc(12)},
    )
    explorer = viz.explore(model, make_ids())
    assert "N = 1" in explorer.picture.text
    for sentences, length in [(1, 1), (16, 4), (1, 5), (16, 40)]:
        explorer.sentences.value, explorer.length.value = sentences, length
        assert explorer.flow.steps[0].shape == (sentences, length)
        assert ("needs L ≥" in explorer.picture.text) == (length < 5)
    with pytest.raises(viz.CnnvizError, match="Give word ids"):
        viz.explore(model)


def test_typed_sizes_extend_the_sliders():
    explorer = viz.explore(Model(lambda m, ids: m.embed(ids).mean(1), {}), make_ids())
    n_box, l_box = (box for box in walk_controls(explorer.children) if isinstance(box, SizeBox))
    n_box.value, l_box.value = 32, 100
    assert explorer.flow.steps[0].shape == (32, 100)
    l_box.value = 10**9
    assert "above the limit" in explorer.picture.text
