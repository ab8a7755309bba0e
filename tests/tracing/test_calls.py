"""trace() supports each calling convention, and runs every check under each."""

from collections import UserDict
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import cnnviz as viz
from tests.fixtures.zoo import C, D, F, Model, V, make_ids

LENGTHS = torch.tensor([9, 7, 5])
MASK = torch.arange(9) < LENGTHS[:, None]
IDS = make_ids(3, 9) * MASK
STYLES = []


class Base(nn.Module):
    """`softmax_dim` is the axis of the final softmax: 0 makes the sentences leak."""

    def __init__(self, softmax_dim):
        super().__init__()
        self.softmax_dim, self.embed, self.fc = softmax_dim, nn.Embedding(V, D), nn.Linear(F, C)

    def classify(self, features):
        return self.fc(features).log_softmax(self.softmax_dim)


def register_style(make_layer, *inputs, symbols="(N, L)", **keywords):
    def register_forward(forward):
        def build_model(softmax_dim):
            model = type("Net", (Base,), {"forward": forward})(softmax_dim)
            model.layer = make_layer()
            return model

        STYLES.append(pytest.param(build_model, inputs, keywords, symbols, id=forward.__name__))

    return register_forward


def make_conv():
    return nn.Conv1d(D, F, 3, padding=1)


def make_gru():
    return nn.GRU(D, F)


@register_style(make_conv, IDS.T, symbols="(L, N)")
def time_major(m, text):
    return m.classify(m.layer(m.embed(text.permute(1, 0)).mT).amax(2))


@register_style(make_gru, make_ids(6, 12), symbols="(L, N)")
def more_sentences_than_words(m, text):
    return m.classify(m.layer(m.embed(text))[1][0])


@register_style(make_gru, IDS.T, LENGTHS, symbols="(L, N)")
def sorted_lengths(m, text, n):
    return m.classify(m.layer(pack_padded_sequence(m.embed(text), n))[1][0])


@register_style(make_gru, (IDS, LENGTHS.tolist()))
def a_tuple_with_a_list(m, x):
    states = pad_packed_sequence(m.layer(pack_padded_sequence(m.embed(x[0]), x[1], True))[0])[0]
    return m.classify(states.sum(0)), states


@register_style(make_conv, mask=MASK.long(), tokens=IDS)
def keywords(m, tokens, mask=None):
    x = m.layer((m.embed(tokens) * mask[..., None]).mT)
    return {"logits": m.classify(x.masked_fill(mask[:, None] == 0, -1e9).amax(2))}


@register_style(make_conv, UserDict(ids=IDS, pads=~MASK, labels=torch.tensor([1, 0, 1])))
def a_dict_with_labels(m, batch):
    x = m.layer(m.embed(batch["ids"]).masked_fill(batch["pads"][..., None], 0).mT)
    logits = m.classify(x.masked_fill(batch["pads"][:, None], -1e9).amax(2))
    return nn.functional.nll_loss(logits, batch["labels"]), logits


@register_style(
    make_gru, SimpleNamespace(text=IDS.T), torch.zeros(1, 3, F), batch_size=3, symbols="(L, N)"
)
def a_batch_and_a_state(m, batch, state, batch_size):
    return m.classify(m.layer(m.embed(batch.text), state)[1].view(batch_size, F))


@register_style(make_gru, pack_padded_sequence(torch.rand(9, 3, D), LENGTHS), symbols="(N, L, D)")
def packed_already(m, packed):
    return m.classify(m.layer(packed)[1][0])


@register_style(make_conv, torch.rand(3, 9, D), symbols="(N, L, D)")
def embedded(m, x):
    return m.classify(m.layer(x.mT).amax(2))


@register_style(make_conv, nn.functional.one_hot(IDS % D, D).float().mT, symbols="(N, V, L)")
def one_hot(m, x):
    return m.classify(m.layer(x).amax(2))


@register_style(
    lambda: nn.ModuleList([nn.Conv1d(D, D, 3), make_gru()]), (8, 3, 7), symbols="(L, N, 7)"
)
def characters(m, x):
    words = m.layer[0](m.embed(x.flatten(0, 1)).mT).amax(2).view(*x.shape[:2], D)
    return m.classify(m.layer[1](words)[1][0])


@register_style(make_conv, IDS, make_ids(3, 6))
def two_sentences(m, a, b):
    return m.classify(m.layer(m.embed(a).mT).amax(2) * m.layer(m.embed(b).mT).amax(2))


@register_style(make_gru, make_ids(6, 6), torch.tensor([6, 6, 5, 4, 4, 2]), symbols="(L, N)")
def as_many_lengths_as_words(m, text, n):
    return m.classify(m.layer(pack_padded_sequence(m.embed(text), n))[1][0])


@register_style(
    make_gru, make_ids(7, 7), torch.arange(7) < torch.arange(1, 8)[:, None], symbols="(L, N)"
)
def a_transposed_square_mask(m, text, mask):
    return m.classify((m.layer(m.embed(text))[0] * mask.T[..., None]).sum(0))


@register_style(make_conv, make_ids(7, 7), torch.ones(7, 7).tril())
def a_causal_mask(m, ids, causal_mask):
    return m.classify(m.layer((causal_mask @ m.embed(ids)).mT).amax(2))


@pytest.mark.parametrize(("build_model", "inputs", "keywords", "symbols"), STYLES)
def test_each_convention_is_valid_and_its_leak_is_found(build_model, inputs, keywords, symbols):
    flow = viz.trace(build_model(1), *inputs, **keywords)
    assert not flow.problems and flow.steps[0].symbols == symbols
    assert not [note for note in flow.notes if "not checked" in note.message]
    leaky = viz.trace(build_model(0), *inputs, **keywords)
    assert [(p.kind, "log_softmax" in p.source) for p in leaky.problems] == [("leak", True)]


def build_style_case(name):
    build_model, inputs, keywords, _ = next(case for case in STYLES if case.id == name).values
    return build_model(1), inputs, keywords


@pytest.mark.parametrize(
    ("name", "has_note"),
    [
        ("time_major", True),
        ("sorted_lengths", False),
        ("keywords", False),
        ("a_dict_with_labels", False),
    ],
)
def test_lengths_and_masks_follow_the_padding(name, has_note):
    model, inputs, keywords = build_style_case(name)
    assert (
        any(note.kind == "padding" for note in viz.trace(model, *inputs, **keywords).notes)
        == has_note
    )


def test_axes_argument_resolves_an_ambiguous_order():
    model, ids = build_style_case("time_major")[0], make_ids(8, 20)
    inferred, explicit = viz.trace(model, ids), viz.trace(model, ids, axes="N L")
    assert not inferred.problems and any(
        "`permute` is a mistake" in n.message for n in inferred.notes
    )
    assert (
        "Remove it" in explicit.problems[0].message and "axes=" not in explicit.problems[0].message
    )
    with pytest.raises(viz.CnnvizError, match="one N and one L"):
        viz.trace(model, ids, axes="batch words")


def test_a_note_lists_the_checks_that_were_skipped():
    flow = viz.trace(nn.EmbeddingBag(V, D), IDS[MASK], torch.tensor([0, 9, 16]))
    assert not flow.problems and "N = 1, other lengths, padding, leaks" in flow.notes[0].message


@pytest.mark.parametrize("N", [1, 3])
def test_input_that_cannot_be_resized_causes_no_problem(N):
    class Tagger(Base):
        def forward(self, ids, letters):  # (N, L) and (N·L, characters)
            return self.embed(ids) + self.embed(letters).amax(1).view(*ids.shape, D)

    flow = viz.trace(Tagger(1).requires_grad_(False), IDS[:N], make_ids(9 * N, 4))
    assert not flow.problems and "N = 1, other lengths" in flow.notes[0].message


def test_time_major_input_is_recognized_despite_a_bare_squeeze():
    model = Model(lambda m, text: m.fc(m.embed(text).mean(0)).squeeze(), {"fc": nn.Linear(D, 1)})
    flow = viz.trace(model, make_ids(12, 4))
    assert flow.steps[0].symbols == "(L, N)" and [p.kind for p in flow.problems] == ["squeeze"]


@pytest.mark.parametrize("sentences", [1, 2, 8])
def test_hardcoded_batch_size_fix_names_the_batch_axis(sentences):
    def forward(m, text):
        return m.rnn(m.embed(text).view(len(text), sentences, -1))[1][0]

    [problem] = viz.trace(Model(forward, {"rnn": make_gru()}), make_ids(12, sentences)).problems
    assert f"only N = {sentences}. Take N from the input, as `ids.shape[1]`" in problem.message


def test_axis_order_that_could_hide_a_bug_gets_a_note():
    notes = viz.trace(build_style_case("time_major")[0], make_ids(50, 20)).notes
    assert any("`permute` is a mistake" in note.message for note in notes)


def test_a_mask_that_is_expanded_to_the_features_reads_no_words():
    def forward(m, ids):
        maps = m.conv(m.embed(ids).mT)
        padding_mask = torch.arange(ids.shape[1]) >= (ids != 0).sum(1)[:, None]
        return maps + padding_mask[:, None].expand_as(maps) * -1e9

    assert viz.trace(Model(forward, {"conv": make_conv()}), IDS).steps[-1].receptive_field == 3


def test_inputs_that_forward_does_not_take_are_refused():
    with pytest.raises(viz.CnnvizError, match=r"forward\(text, n\).*missing"):
        viz.trace(build_style_case("sorted_lengths")[0], IDS)


def test_sliders_resize_the_secondary_inputs():
    model, inputs, _ = build_style_case("sorted_lengths")
    explorer = viz.explore(model, *inputs)
    explorer.sentences.value, explorer.length.value = 7, 20
    assert explorer.flow.steps[0].shape == (20, 7) and not explorer.flow.problems


def test_inputs_go_to_the_device_of_the_module():
    model, devices = build_style_case("two_sentences")[0].to("meta"), set()
    model.register_forward_pre_hook(lambda _, inputs: devices.update(x.device.type for x in inputs))
    assert not viz.trace(model, IDS, make_ids(3, 6)).problems and devices == {"meta"}


def test_feature_matrix_has_no_receptive_fields():
    flow = viz.trace(nn.Linear(30, C), torch.rand(3, 30))
    assert [step.receptive_field for step in flow.steps] == [None, None]
    assert not flow.problems and "not checked" in flow.notes[0].message
