# ruff: noqa: F821
assert explanation.window(4) == "like this movie very"
top_words = [
    {mixed.tokens[i] for i in scores.argsort()[-2:]}
    for scores in [*attributions.values(), edits.drops]
]
assert top_words == [{"but", "wonderful"}] * 3
assert attributions["occlusion"].argmax() != attributions["dot products"].argmax()
assert demo.predict(four_texts) == ["positive", "negative", "negative", "positive"]
assert len(negation_filters) == 26
assert ablated_demo.predict(four_texts) == ["positive"] + 3 * ["negative"]
assert mistake.label == "negative" and span > max(demo.arch.regions)
assert np.mean(hits) > 0.7
assert ablation.curves["weakest first"][20] > 0.8
assert predictions.count("negative") > 0.6 * len(predictions)
