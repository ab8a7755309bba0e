# ruff: noqa: F821
assert len(distinct) == 4
assert taps_grad.any() and words_grad.any()
assert set(rows.tolist()) < set(distinct.tolist()) and 12 not in rows
