# ruff: noqa: F821
assert np.ptp(scores) > 0.01
assert set(worst_differences.mean(axis=1).nsmallest(3).index) == {"vectors", "pooling", "regions"}
assert (variant_scores.xs("ours", level="side").idxmin() == "rand").all()
assert viz.summarize(fits).query("setting == '(1)'")["verdict"].tolist() == ["worse"]
assert max(search.arch.regions) > 1
assert recipe_scores["mean"].idxmax() == "ours, averaged"
