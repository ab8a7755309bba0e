# ruff: noqa: F821
assert scores.iloc[1] + 0.15 < scores.iloc[2] < scores.iloc[0] + 0.01
assert any("but" in summary.ngrams[0].text for summary in wide_filters)
assert 0 <= edits.drops.argmax() - review.index("dull but wonderful") < 18
assert typo_scores["clean"].diff().iloc[1] < 0.01
assert typo_scores["all"].diff().iloc[1] > 0.05
assert (augmented_scores["all"] > typo_scores["all"] + 0.03).all()
assert augmented_scores["all"].idxmax() == "words"
assert len(augmented_vocabulary) > 4 * len(word_clf.vocabulary)
assert list(trec_scores[["clean", "all"]].idxmax()) == ["words", "characters"]
