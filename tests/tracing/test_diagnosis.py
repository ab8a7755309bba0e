"""Each bug in the zoo is reported on its line, and no valid model has a problem."""

from collections import UserDict

import pytest
import torch
from torch import nn

import cnnviz as viz
from tests.fixtures import (
    zoo_buggy,  # noqa: F401
    zoo_valid,  # noqa: F401
)
from tests.fixtures.zoo import (
    BUGGY_CASES,
    VALID_CASES,
    F,
    Model,
    compute_features,
    embed_words,
    make_convs1d,
    make_fc,
    make_ids,
)
from tests.fixtures.zoo_fixes import build_fixed_case


def get_name(case):
    return case.name


@pytest.mark.parametrize("case", VALID_CASES, ids=get_name)
def test_valid_model_has_no_problems(case):
    flow = viz.trace(case.model, case.ids)
    assert not flow.problems and not flow.error


@pytest.mark.parametrize("case", BUGGY_CASES, ids=get_name)
def test_bug_is_reported_on_the_line_of_its_cause(case):
    flow = viz.trace(case.model, case.ids)
    assert {problem.line for problem in flow.problems} == set(case.cause_lines)
    problem = flow.problems[0]
    assert [phrase for phrase in case.expected_phrases if phrase not in problem.message] == []
    assert "# cause" in problem.source
    assert problem.axis is None or problem.axis < len(flow.steps[problem.step].axes)
    assert f"line {problem.line}" in viz.draw(flow).text


@pytest.mark.parametrize("case", BUGGY_CASES, ids=get_name)
def test_applying_the_suggested_fix_gives_a_valid_model(case):
    fixed = build_fixed_case(case.name)
    assert not viz.trace(fixed.model, fixed.ids).problems


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("tutorial", "Padding changes the output"),
        ("pools_fixed_for_this_length", "not at every L"),
        ("local_pool_then_flatten", "never seen"),
        ("probabilities", "applied twice"),
        ("topk_into_a_convolution", "out of word order"),
        ("relu_on_the_logits", "ReLU to the logits"),
        ("attention", "positional embedding"),
        ("manual_attention_heads", "positional embedding"),
        ("masked_mean", None),
        ("packed", None),
    ],
)
def test_valid_model_gets_the_expected_note(name, phrase):
    [case] = [case for case in VALID_CASES if case.name == name]
    notes = viz.trace(case.model, case.ids).notes
    assert any(phrase in note.message for note in notes) if phrase else not notes


@pytest.mark.parametrize(
    "name",
    [
        "transformer",
        "positions_that_are_still_zero",
        "einsum_attention",
        "positions_and_segments_from_the_mask",
    ],
)
def test_model_with_positions_or_without_self_attention_has_no_order_note(name):
    [case] = [case for case in VALID_CASES if case.name == name]
    assert "order" not in [note.kind for note in viz.trace(case.model, case.ids).notes]


def test_fix_that_fails_when_it_is_run_is_not_offered():
    def forward(m, ids):
        return m.fc(m.hidden(m.hidden(m.embed(ids).mean(1))))

    model = Model(forward, {"hidden": nn.Linear(24, 6), "fc": make_fc(6)})
    weight = model.hidden.weight
    [problem] = viz.trace(model, make_ids()).problems
    assert "swapped" not in problem.message and "nn.Linear(6, 6)" in problem.message
    assert model.hidden.weight is weight and model.hidden.in_features == 24


@pytest.mark.parametrize("mapping_type", [dict, UserDict])
def test_mapping_passed_as_ids_is_named(mapping_type):
    model = Model(lambda m, ids: m.embed(ids).mean(1), {})
    [problem] = viz.trace(model, mapping_type(input_ids=make_ids())).problems
    assert f"gets a {mapping_type.__name__}" in problem.message
    assert "batch['input_ids']" in problem.message


def test_valid_time_major_model_gets_a_note_that_names_batch_first():
    model = Model(lambda m, ids: m.rnn(m.embed(ids))[1][-1], {"rnn": nn.GRU(6, F)})
    flow = viz.trace(model, make_ids(16, 11))
    assert not flow.problems and any("`batch_first`" in note.message for note in flow.notes)


def test_missing_batch_first_is_reported_before_an_unrelated_bug():
    def forward(m, ids):
        return m.fc(m.layer(m.embed(ids), src_key_padding_mask=ids == 0)[:, 0])

    model = Model(forward, {"layer": nn.TransformerEncoderLayer(6, 2, 8), "fc": make_fc(9)})
    assert "`batch_first=True`" in viz.trace(model, make_ids(16, 11)).problems[0].message


def test_uncalled_layer_is_reported_and_its_parameters_counted():
    model = Model(lambda m, ids: m.embed(ids).mean(1), {"unused": nn.Linear(3, 3)})
    flow = viz.trace(model, make_ids())
    assert [(p.kind, "`unused`" in p.message) for p in flow.problems] == [("unused", True)]
    assert flow.parameters == sum(weight.numel() for weight in model.parameters())


def test_unregistered_parameters_are_not_counted():
    [case] = [case for case in BUGGY_CASES if case.name == "layers_in_a_plain_tuple"]
    total = sum(weight.numel() for weight in case.model.parameters())
    assert viz.trace(case.model, case.ids).parameters == total


def test_pool_may_skip_trailing_padding():
    def forward(m, ids):
        return nn.functional.max_pool1d(nn.functional.pad(m.embed(ids).mT, (0, 1)), 3, 2).amax(2)

    notes = viz.trace(Model(forward, {}), make_ids(2, 11)).notes
    assert not any("never seen" in note.message for note in notes)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_stack_is_reported_for_any_dim(dim):
    def forward(m, ids):
        return m.fc(torch.stack([conv(embed_words(m, ids)).amax(2) for conv in m.convs], dim))

    model = Model(forward, {"convs": make_convs1d(), "fc": make_fc(3 * F)})
    assert viz.trace(model, make_ids()).problems[0].message.startswith("`stack` puts 3")


def test_suggested_head_split_is_valid():
    def apply_attention(m, ids, split):
        x = split(m.embed(ids), *ids.shape)
        return nn.functional.scaled_dot_product_attention(x, x, x).mean(-2).reshape(len(ids), 6)

    def find_problems(split):
        return viz.trace(
            Model(lambda m, ids: apply_attention(m, ids, split), {}), make_ids()
        ).problems

    advice = "view(N, L, heads, -1).transpose(1, 2)"
    assert advice in find_problems(lambda x, N, L: x.view(N, 2, L, -1))[0].message
    assert not find_problems(lambda x, N, L: x.view(N, L, 2, -1).transpose(1, 2))


def test_fix_for_swapped_channels_names_both_arguments():
    layers = {"convs": make_convs1d(dim=F, filters=6), "fc": make_fc(3 * F)}
    [problem] = viz.trace(Model(compute_features, layers), make_ids()).problems
    assert f"`in_channels=6, out_channels={F}`" in problem.message


def test_advice_does_not_depend_on_the_name_of_self():
    class Net(nn.Embedding):
        def forward(net, ids):
            return nn.functional.dropout(super().forward(ids).mean(1))

    assert "training=self.training" in viz.trace(Net(40, 6), make_ids()).problems[0].message


def test_two_independent_bugs_are_both_reported():
    def forward(m, ids):
        x = nn.functional.max_pool1d(m.conv(m.embed(ids).mT), 6)
        return x.flatten(1).softmax(0)

    flow = viz.trace(Model(forward, {"conv": nn.Conv1d(6, F, 3)}), make_ids())
    first_line = forward.__code__.co_firstlineno
    assert [problem.line - first_line for problem in flow.problems] == [1, 2]


@pytest.mark.parametrize("token_id", [0, 1])
def test_leak_is_found_when_all_input_ids_are_equal(token_id):
    model = Model(lambda m, ids: m.embed(ids).amax(1).softmax(0), {})
    [problem] = viz.trace(model, torch.full((2, 10), token_id)).problems
    assert "across N" in problem.message
