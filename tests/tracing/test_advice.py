"""Advice is run before it is offered, and bugs are found however they are written."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import cnnviz as viz
from tests.fixtures.zoo import D, F, Model, embed_words, make_fc, make_ids


def trace_model(forward, ids=None, **layers):
    return viz.trace(Model(forward, layers), make_ids(3, 9) if ids is None else ids)


def get_message(forward, ids=None, **layers):
    [problem] = trace_model(forward, ids, **layers).problems
    return problem.message


@pytest.mark.parametrize(
    ("pool", "advice", "fixed_pool"),
    [
        (nn.MaxPool1d(6), "`x.amax(dim=2, keepdim=True)`", lambda x: x.amax(2, keepdim=True)),
        (nn.MaxPool1d(20), "`x.amax(dim=2, keepdim=True)`", lambda x: x.amax(2, keepdim=True)),
        (
            lambda x: functional.max_pool1d(x.mT, D),
            "`x.amax(dim=1).unsqueeze(2)`",
            lambda x: x.mT.amax(1).unsqueeze(2),
        ),
    ],
)
def test_suggested_pool_suits_the_squeeze_after_it(pool, advice, fixed_pool):
    def forward(m, ids):
        return m.fc(m.pool(embed_words(m, ids)).squeeze(2))

    assert advice in get_message(forward, pool=pool, fc=make_fc(D))
    assert not trace_model(forward, pool=fixed_pool, fc=make_fc(D)).problems


def test_fix_that_requires_a_second_change_states_it():
    def forward(m, ids):
        return m.fc(functional.adaptive_avg_pool2d(embed_words(m, ids), 1).flatten(1))

    assert f"nn.Linear({D}, 2)" in get_message(forward, fc=make_fc(1)).split("After that")[1]
    assert "After that" not in get_message(forward, fc=make_fc(D))


def test_unsqueeze_is_suggested_only_if_it_aligns_the_operands():
    assert "`.unsqueeze(2)`" in get_message(lambda m, ids: (m.embed(ids) * (ids != 0)).sum(1))
    assert "unsqueeze" not in get_message(lambda m, ids: (m.embed(ids) + torch.ones(5, D)).sum(1))


@pytest.mark.parametrize(("in_channels", "is_offered"), [(D, True), (D + 1, False)])
def test_input_fix_for_a_function_is_offered_only_if_it_runs(in_channels, is_offered):
    message = get_message(
        lambda m, ids: functional.conv1d(embed_words(m, ids).unsqueeze(3), m.weight).amax(2),
        weight=nn.Parameter(torch.ones(F, in_channels, 3)),
    )
    assert ("`.squeeze(3)`" in message) == is_offered


def trace_rnn(read, is_packed):
    def forward(m, ids):
        x = m.embed(ids)
        if not is_packed:
            return m.fc(read(*m.rnn(x)))
        output, h = m.rnn(pack_padded_sequence(x, (ids != 0).sum(1), True, enforce_sorted=False))
        return m.fc(read(pad_packed_sequence(output, True)[0], h))

    rnn = nn.GRU(D, F, 2, batch_first=True, bidirectional=True)
    return trace_model(forward, rnn=rnn, fc=make_fc(2 * F))


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("read", "phrase"),
    [
        (lambda output, h: functional.layer_norm(output, (2 * F,)).select(1, -1), "last position"),
        (lambda output, h: output[torch.arange(len(output)), -1], "last position"),
        (lambda output, h: torch.cat([h.tanh()[0], h.tanh()[1]], 1), "top layer never learns"),
        (lambda output, h: h[-1], "both directions"),
        (lambda output, h: h.view(-1, F), "both directions"),
        (lambda output, h: torch.cat([h[-2], h[-1]], 1), None),
        (lambda output, h: output.nan_to_num().sort(1).values[:, 0], None),
    ],
)
def test_misread_recurrent_output_is_reported_on_the_line_that_reads_it(read, phrase, is_packed):
    problems = trace_rnn(read, is_packed).problems
    expected = [(read.__code__.co_firstlineno, True)] if phrase else []
    assert [(problem.line, phrase in problem.message) for problem in problems] == expected


@pytest.mark.parametrize(
    ("make_mask", "has_bug"),
    [
        (lambda ids: (ids != 0).float(), True),
        (lambda ids: (ids == 0).float(), True),
        (lambda ids: (ids == 0) * -1e9, False),
    ],
)
def test_float_mask_of_zeros_and_ones_is_reported(make_mask, has_bug):
    def forward(m, ids):
        return m.layer(m.embed(ids), src_key_padding_mask=make_mask(ids))[:, 0]

    flow = trace_model(forward, layer=nn.TransformerEncoderLayer(D, 2, 8, batch_first=True))
    assert ["boolean mask" in problem.message for problem in flow.problems] == [True] * has_bug


@pytest.mark.parametrize(("position", "has_bug"), [(0, True), (-1, False)])
def test_first_position_after_causal_attention_is_reported_for_select(position, has_bug):
    def forward(m, ids):
        x = m.embed(ids)
        x = functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        return m.fc(x.select(1, position))

    fc = make_fc(D)
    nn.init.zeros_(fc.weight)  # a constant output alone must not count as the bug
    assert bool(trace_model(forward, fc=fc).problems) == has_bug


def test_suggested_positions_suit_a_time_major_model():
    flow = trace_model(
        lambda m, ids: m.layer(m.embed(ids.T)).mean(0), layer=nn.TransformerEncoderLayer(D, 2, 8)
    )
    assert [".unsqueeze(1)" in note.message for note in flow.notes if note.kind == "order"] == [
        True
    ]


def test_relu_before_a_sigmoid_is_noted():
    flow = trace_model(
        lambda m, ids: m.fc(m.embed(ids).mean(1)).relu().sigmoid().squeeze(1), fc=nn.Linear(D, 1)
    )
    assert "activation" in [note.kind for note in flow.notes]


def test_missing_batch_first_is_named_for_layers_of_different_classes():
    message = get_message(
        lambda m, ids: m.layer(m.rnn(m.embed(ids))[0]).mean(1),
        make_ids(16, 11),
        rnn=nn.GRU(D, D),
        layer=nn.TransformerEncoderLayer(D, 2, 8),
    )
    assert "`rnn` with `batch_first=True`. Do the same for `layer.self_attn`." in message


def test_missing_batch_first_is_named_although_another_bug_remains():
    rnn = nn.GRU(D, F, bidirectional=True)
    message = get_message(lambda m, ids: m.rnn(m.embed(ids))[0][:, -1], make_ids(16, 11), rnn=rnn)
    assert "`batch_first=True`" in message


@pytest.mark.parametrize(("key", "is_named"), [(slice(5), True), ("text", False)])
def test_mapping_that_is_indexed_like_a_tensor_is_named(key, is_named):
    message = get_message(lambda m, ids: m.embed(ids[key]).mean(1), {"input_ids": make_ids()})
    assert ("batch['input_ids']" in message) == is_named
