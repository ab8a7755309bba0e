# ruff: noqa: F821
assert sums_grad.count_nonzero() == 3
assert cross_entropy(new_logits, target) < 0.55 * cross_entropy(logits, target)
assert new_sums[2].argmax() != argmax_indices[2]
assert (progress.iloc[-1] > progress.iloc[0] + 0.15).all()
assert positive["not good"].iloc[-1] < 0.5 < positive["good"].iloc[-1]
assert positive["good"].mean() > 1 - positive["not good"].mean()
