"""The formulas, checked against real torch layers, torchinfo and the code that they print."""

import re
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO

import pytest
import torch
import torchinfo
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

import cnnviz as viz
from cnnviz.dimensions.code import generate_pytorch_code
from tests.fixtures.strategies import EXAMPLE, architectures, batches, quick


def test_the_papers_example():
    flow = viz.shapes(EXAMPLE)
    assert [step.shape for step in flow.steps] == [
        *[(1, 7), (1, 7, 5), (1, 1, 7, 5)],
        *[(1, 2, 6, 1), (1, 2, 5, 1), (1, 2, 4, 1)],
        *[(1, 2, 1, 1)] * 3,
        *[(1, 6), (1, 2)],
    ]
    assert flow.steps[4].formula == "W_3 = 1 + 7 + 0 − 3 = 5"
    assert flow.steps[-2].symbols == "(N, 3F)"
    assert not flow.problems and not flow.notes


def test_equal_sizes_keep_their_own_letters():
    flow = viz.shapes()
    d, joined = flow.steps[1].axes[2], flow.steps[-2].axes[1]
    assert d.size == joined.size == 300
    assert (d.letter, joined.letter) == ("D", "F")


@quick
@given(architectures(), batches)
def test_shapes_memory_and_parameters_are_the_real_models(arch, batch):
    flow = viz.shapes(arch, batch)
    assume(not flow.problems)
    model, ids = viz.SentenceCNN(arch).eval(), torch.randint(1, 4, (batch, arch.length))
    maps, lengths = model.feature_maps(ids), torch.full((batch,), arch.length)
    pooled = [model.pool(m, k, lengths) for m, k in zip(maps, arch.regions, strict=True)]
    tensors = [ids, model.image(ids), *maps, *pooled, model.features(ids), model(ids)]
    steps = [flow.steps[0], *flow.steps[1 - len(tensors) :]]
    assert [(s.shape, s.memory) for s in steps] == [(t.shape, t.nbytes) for t in tensors]

    summary = torchinfo.summary(model, input_data=ids, verbose=0)
    assert flow.parameters == summary.total_params
    names = {"Embedding", "Conv2d", "Linear"}
    layers = [layer for layer in summary.summary_list if layer.class_name in names]
    assert [(s.shape, s.parameters) for s in flow.steps if s.parameters] == [
        (tuple(layer.output_size), layer.num_params) for layer in layers
    ]


@quick
@given(architectures())
def test_each_formula_evaluates_to_its_size(arch):
    for step in viz.shapes(arch).steps:
        if step.name == "convolution":
            _, arithmetic, result = step.formula.replace("−", "-").split(" = ")
            assert eval(arithmetic) == int(result) == step.shape[2]


@quick
@given(architectures(st.integers(1, 8)))
def test_a_setting_is_impossible_exactly_when_torch_refuses_it(arch):
    window_arguments = {"padding": (arch.padding, 0), "dilation": (arch.dilation, 1)}
    conv = nn.Conv2d(1, 1, (max(arch.regions), 1), (arch.stride, 1), **window_arguments)
    image = torch.zeros(1, 1, arch.length, 1)
    if viz.shapes(arch).problems:
        with pytest.raises(RuntimeError):
            conv(image)
    else:
        assert conv(image).numel() > 0


@quick
@given(architectures(st.integers(1, 6)))
def test_suggested_settings_are_valid_and_minimal(arch):
    flow = viz.shapes(arch)
    assume(flow.problems)
    suggestion = flow.problems[0].message.splitlines()[1]
    length, padding, k = map(int, re.findall(r"\d+", suggestion))
    for delta, works in ((0, True), (1, False)):
        for changed in (
            arch.but(length=length - delta),
            arch.but(padding=padding - delta),
            arch.but(regions=[min(region, k + delta) for region in arch.regions]),
        ):
            assert (not viz.shapes(changed).problems) == works
    assert all(min(step.shape) > 0 for step in flow.steps)


@quick
@given(architectures(), batches)
def test_the_code_runs_and_computes_what_the_model_does(arch, batch):
    flow, code, namespace = viz.shapes(arch, batch), generate_pytorch_code(arch, batch), {}
    with redirect_stdout(StringIO()) as printed:
        exec(code, namespace)
    assert "cnnviz" not in code
    if flow.problems:
        assert "does not fit" in code
        return
    assert printed.getvalue().splitlines() == [str(step.shape) for step in flow.steps]

    model = viz.SentenceCNN(arch)
    for conv, generated in zip(model.convs, namespace["convs"], strict=True):
        conv.load_state_dict(generated.state_dict())
    lengths = torch.full((batch,), arch.length)
    for conv, k, pooled in zip(model.convs, arch.regions, namespace["pooled"], strict=True):
        expected = model.pool(model.activate(conv(namespace["image"])), k, lengths)
        # Equal values may tie for a k-max slot, which changes their order but not the set.
        torch.testing.assert_close(pooled.sort(2).values, expected.sort(2).values)


def test_k_max_with_too_few_windows_is_a_note():
    flow = viz.shapes(EXAMPLE.but(pooling="5-max"))
    assert not flow.problems
    assert "W_4 is only 4" in flow.notes[0].message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((EXAMPLE, 0), "batch is 0"),
        ((EXAMPLE, 2.5), "Use an integer"),
        ((nn.Linear(1, 1),), "trace"),
        ((EXAMPLE.but(length=10**400),), "above 1,000,000,000"),
    ],
)
def test_bad_arguments_are_explained(arguments, words):
    with pytest.raises(viz.CnnvizError, match=words):
        viz.shapes(*arguments)


def test_shapes_and_their_explorer_need_neither_torch_nor_matplotlib():
    script = (
        "import sys, cnnviz as viz; viz.draw(viz.shapes()); viz.explore();"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
