"""`explain(...).attention` holds the weights between words, and no other softmax."""

import numpy as np
import pytest
import torch
from torch import nn

import cnnviz as viz
from tests.fixtures.zoo import D, Model, V, make_fc

TOKENS = ["<pad>", "<unk>", *(f"w{n}" for n in range(2, V))]


def compute_attention(module, length):
    vocabulary = viz.Vocabulary.from_tokens(TOKENS, pad_token="<pad>", unk_token="<unk>")
    clf = viz.Classifier(module, vocabulary, ["a", "b"])
    return viz.explain(clf, " ".join(TOKENS[2 : 2 + length])).attention


@pytest.mark.parametrize("length", [1, 4, D])
def test_class_token_is_omitted_from_the_weights(length):
    def compute_weights(m, ids):
        x = torch.cat([m.token.expand(len(ids), 1, D), m.embed(ids)], 1)
        return (m.query(x) @ x.mT).softmax(-1), x

    def forward(m, ids):
        return m.fc(torch.matmul(*compute_weights(m, ids))[:, 0])

    layers = {"token": nn.Parameter(torch.ones(D)), "query": nn.Linear(D, D), "fc": make_fc(D)}
    module = Model(forward, layers)
    [attention] = compute_attention(module, length)
    expected = compute_weights(module, torch.arange(2, 2 + length)[None])[0][:, 1:, 1:]
    np.testing.assert_allclose(attention, expected.detach(), atol=1e-6)


def test_softmax_that_is_square_by_coincidence_is_not_attention():
    def forward(m, ids):
        x = m.embed(ids)
        return m.fc((m.score(x).mT.softmax(2) @ x).mean(1))

    module = Model(forward, {"score": nn.Linear(D, 5), "fc": make_fc(D)})
    assert not compute_attention(module, 5)
