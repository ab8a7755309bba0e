"""Receptive fields, checked against gradients, and the feature maps of any module."""

import pytest
import torch
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as fn

import cnnviz as viz
from cnnviz.tracing.maps import capture_feature_maps
from tests.fixtures.strategies import architectures
from tests.fixtures.zoo import D, F, Model, V, embed_words, make_ids

small_integers = st.integers(1, 3)


def make_conv(k, **options):
    """Positive weights, so that no two paths cancel."""
    return lambda x: fn.conv1d(x, x.new_ones(2, x.shape[1], k) / k, **options)


def make_same_conv(k, dilation):
    return make_conv(k, dilation=dilation, padding="make_same_conv")


def concatenate_branches(dim, *branches):
    return lambda x: torch.cat([branch(x) for branch in branches], dim)


layers = st.one_of(
    st.builds(
        make_conv,
        st.integers(1, 4),
        stride=small_integers,
        padding=st.integers(0, 4),
        dilation=small_integers,
    ),
    st.builds(
        lambda k, d: lambda x: x + make_same_conv(k, d)(x), st.integers(2, 4), small_integers
    ),
    st.builds(
        lambda k, d: (
            lambda x: concatenate_branches(1, make_same_conv(k, d), make_same_conv(2, 1))(x)[:, 1:3]
        ),
        small_integers,
        small_integers,
    ),
    st.builds(
        lambda k: concatenate_branches(2, make_conv(k), make_conv(1, stride=2)), small_integers
    ),
    st.builds(
        lambda k, s, c: nn.AvgPool1d(k, s, k // 2, c), small_integers, small_integers, st.booleans()
    ),
    st.builds(nn.AdaptiveAvgPool1d, st.integers(1, 7)),
    st.builds(lambda d: lambda x: make_conv(2, dilation=d, padding=d)(x)[..., :-d], small_integers),
    st.builds(lambda a, s: lambda x: x[:, :, a::s], small_integers, small_integers),
    st.builds(lambda k, s: lambda x: x.unfold(2, k, s).mean(3), small_integers, small_integers),
    st.builds(
        lambda n, mode: lambda x: fn.pad(x, (n, 1), mode),
        small_integers,
        st.sampled_from(["constant", "reflect", "circular"]),
    ),
    st.just(lambda x: x + x.flip(2)),
    st.just(lambda x: x + x.mean(2, keepdim=True)),
    st.just(lambda x: (x.mT @ x.new_ones(2, 2)).mT),
)


@pytest.mark.filterwarnings(
    "ignore:Using padding='make_same_conv'", "ignore:There is a performance drop"
)
@settings(max_examples=60, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.lists(layers, min_size=1, max_size=5), st.integers(8, 24))
def test_receptive_field_equals_the_gradient_support(stack, length):
    def forward(x):
        for layer in [make_conv(1), *stack, make_conv(1)]:
            x = layer(x)
        return x

    try:
        jacobian = torch.func.jacrev(lambda x: forward(x).sum((0, 1)))(torch.ones(1, D, length))
    except RuntimeError:
        assume(False)
    expected = [tuple(row.nonzero()[:, 0].tolist()) for row in jacobian.sum((1, 2))]
    model = Model(lambda m, ids: forward(embed_words(m, ids)), {})
    field = capture_feature_maps(model, make_ids(2, length))[1][-1].field
    assert [field.words(n) for n in range(len(field))] == expected
    span = max((row[-1] - row[0] + 1 for row in expected if row), default=0)
    assert viz.trace(model, make_ids(2, length)).steps[-1].receptive_field == span


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(architectures(st.integers(20, 30)))
def test_the_formulas_give_the_fields_of_the_real_model(arch):
    maps = capture_feature_maps(
        viz.SentenceCNN(arch), torch.ones(1, arch.length, dtype=torch.long)
    )[1]
    steps = [step for step in viz.shapes(arch).steps if step.name == "convolution"]
    assert [layer.field for layer in maps] == [step.reads for step in steps]


@pytest.mark.parametrize(
    ("forward", "expected_span"),
    [
        (lambda m, x: m.rnn(x.mT)[0][:, :4], 4),
        (lambda m, x: fn.scaled_dot_product_attention(x.mT, x.mT, x.mT), 10),
        (lambda m, x: (x.mT @ x).softmax(2) @ x.mT, 10),
        (lambda m, x: fn.max_pool1d(x, 3, 2, dilation=2), 5),
        (lambda m, x: x.unflatten(2, (5, 2)).amax(3), 2),
        (lambda m, x: fn.conv1d(x.mT.reshape(len(x), 1, -1), torch.ones(1, 1, 3 * D), None, D), 3),
        (lambda m, x: x.topk(3).values, 10),
        (lambda m, x: fn.conv_transpose1d(x, torch.ones(D, 1, 3)), None),
    ],
)
def test_receptive_field_of_other_operations(forward, expected_span):
    rnn = nn.GRU(D, F, batch_first=True)
    model = Model(lambda m, ids: forward(m, embed_words(m, ids)), {"rnn": rnn})
    assert viz.trace(model, make_ids()).steps[-1].receptive_field == expected_span


@pytest.mark.parametrize(
    ("activate", "finish"),
    [
        (lambda m, y, x: y, lambda y, x: y),
        (lambda m, y, x: fn.relu(m.norm(y), inplace=True), lambda y, x: (x + y).relu()),
        (lambda m, y, x: torch.tanh(y**3 + y), lambda y, x: fn.dropout(y, training=False)),
        (lambda m, y, x: y[:, :3] * y[:, 3:].sigmoid(), lambda y, x: y),
        (lambda m, y, x: fn.gelu(fn.layer_norm(y.mT, [D])).mT, lambda y, x: y),
        (lambda m, y, x: (x + y).relu(), lambda y, x: y),
        (lambda m, y, x: y.reshape(-1, 9).relu().view_as(y), lambda y, x: y),
    ],
)
def test_maps_are_taken_after_their_activation_and_take_gradients(activate, finish):
    def forward(m, ids):
        x = embed_words(m, ids)
        m.expected = activate(m, m.conv(x), x)
        return finish(m.expected, x).amax(2)

    model = Model(forward, {"conv": nn.Conv1d(D, D, 3, padding=1), "norm": nn.BatchNorm1d(D)})
    logits, [maps] = capture_feature_maps(model.eval(), torch.randint(1, V, (2, 9)))
    assert maps.layer == "conv" and maps.field.words(4) == (3, 4, 5)
    assert torch.equal(maps.values, model.expected)
    [gradient] = torch.autograd.grad(logits.sum(), maps.tensor)
    assert maps.arranged(gradient).shape == maps.values.shape


@pytest.mark.parametrize(
    "reorder",
    [
        lambda ids, order: ids,
        lambda ids, order: ids[order],
        lambda ids, order: ids.index_select(0, order),
        lambda ids, order: ids.T[:, order].T,
        lambda ids, order: ids[order][order.roll(1)],
    ],
)
def test_maps_and_preactivations_are_in_input_order(reorder):
    class Adapter(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.conv = nn.Embedding(V, D), nn.Conv1d(D, F, 3)

        def forward(self, ids, lengths):
            order = lengths.argsort(descending=True)
            return self.conv(self.embed(reorder(ids, order)).mT).relu_().amax(2)

    model, ids = Adapter(), torch.randint(1, V, (4, 9))
    _, [maps] = capture_feature_maps(model, ids, torch.tensor([5, 9, 3, 7]))
    expected = model.conv(model.embed(ids).mT)
    torch.testing.assert_close(maps.preactivations, expected)
    torch.testing.assert_close(maps.values, expected.relu())
    assert maps.field.words(4) == (4, 5, 6)


def build_stack(
    vocabulary_size, classes, depth=2, k=3, dilation=1, pooling=False, activation=nn.ReLU
):
    parts = []
    for _ in range(depth):
        parts += [nn.Conv1d(D, D, k, dilation=dilation), activation(), *[nn.MaxPool1d(2)] * pooling]
    layers = {"embed": nn.Embedding(vocabulary_size, D), "net": nn.Sequential(*parts)}
    return Model(lambda m, ids: m.net(embed_words(m, ids)).amax(2), layers)


def test_controls_on_a_builder_grow_the_field():
    explorer = viz.explore(
        build_stack, " ".join("abcdefghijklmno"), k=(1, 9), activation=[nn.ReLU, nn.Tanh]
    )
    assert "reads 5 of 15 words: f g h i j" in explorer.picture.text
    explorer.dilation.value, explorer.activation.value = 2, "Tanh"
    assert "reads 5 of 15 words: d f h j l" in explorer.picture.text
    explorer.dilation.value, explorer.pooling.value = 1, "on"
    assert "spans 10 words" in explorer.picture.text
    explorer.k.value = 9
    assert "needs L ≥ 26" in explorer.picture.text
    with pytest.raises(viz.CnnvizError, match="no argument 'deep'"):
        viz.explore(build_stack, deep=3)
