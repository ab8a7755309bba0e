# ruff: noqa: F821
assert (window * kernel).sum() + bias == -1
assert [score_phrase(phrase) for phrase in ("not good", "is good", "not the")] == [4, 2, 2]
assert score_phrase("good not") == -1
