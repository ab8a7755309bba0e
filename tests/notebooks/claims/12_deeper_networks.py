# ruff: noqa: F821
assert changed_counts[3] == changed_counts[7] == 0 < changed_counts[15]
assert shallow_scores.max() < 0.62
assert trace_receptive_fields(depth=5) == [3, 5, 7, 9, 11]
assert trace_receptive_fields(dilation=2) == [3, 7, 15]
assert results["test accuracy"].min() > 0.9
assert wide_models["dilated"].predict([diary, flipped]) == ["positive", "negative"]
assert compute_gradient_ratio(Plain) < 1e-4
assert deep_results.iloc[0, 1] < 0.65 < 0.85 < deep_results.iloc[1:, 1].min()
assert [sum(row) for row in has_gradient.values()] == [3, 15, 23]
assert (flops["L = 400"] / flops["L = 40"])[["CNN", "RNN"]].tolist() == [10, 10]
assert (flops["L = 400"] / flops["L = 40"])["attention"] > 50
