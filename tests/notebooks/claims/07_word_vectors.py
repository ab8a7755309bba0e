# ruff: noqa: F821
assert compute_cosine(w2v, "plot", "script") > 0.9
assert negations == ["hardly", "never"]
assert Word2Vec is None or sorted(dict(gensim_model.wv.most_similar("not", topn=2))) == negations
assert compute_cosine(w2v, "good", "bad") > 0.9
assert scores["static"] < 0.8 and scores["non-static"] > 0.88
assert torch.equal(before["good"], w2v["good"])
assert compute_cosine(after, "good", "bad") < 0.5 < compute_cosine(after, "good", "great")
assert results["ours"].iloc[1:].max() > results["ours"]["rand"]
assert find_neighbors(pretrained_vectors, "bad")[0] == "good"
assert "good" not in find_neighbors(fine_tuned_vectors, "bad", 3)
assert compute_cosine(fine_tuned_vectors, "best", "worst") < compute_cosine(
    pretrained_vectors, "best", "worst"
)
