# ruff: noqa: F821
assert round(attention[4, 3].item(), 2) == 0.61 and round(outputs[4, 0].item(), 2) == 1.23
assert torch.allclose(reversed_outputs.flip(0), outputs, atol=1e-6)
assert [weights.shape for weights in explanation.attention] == [(2, 8, 8)]
assert costs["encoder parameters"].max() < 1.03 * costs["encoder parameters"].min()
assert negation_scores.accuracy["one sentence"].min() > 0.85
assert negation_scores.accuracy["two sentences"]["CNN"] == 0.5
assert negation_scores.accuracy["two sentences"].drop("CNN").min() > 0.9
assert (attention @ zeroed_values)[4, 0] == 0
assert planted_scores["95% high"][["CNN", "LSTM"]].min() > planted_scores["95% low"].max()
assert 0.7 < planted_scores.accuracy["Transformer"] < planted_scores.accuracy[["CNN", "LSTM"]].min()
assert agreement < 0.5
assert 0.65 < mr_scores.accuracy.min() <= mr_scores.accuracy.max() < 0.77
