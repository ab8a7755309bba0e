# ruff: noqa: F821
assert count_duplicates(other_texts, corpus.texts[::4]) > 0.15 * len(corpus.texts[::4])
assert count_duplicates(train_set.texts, test_set.texts) == 0
assert report.accuracy > 0.9 and report.baselines[-1].accuracy > 0.85
assert abs(loaded_clf.predict_proba(new_texts) - clf.predict_proba(new_texts)).max() < 1e-5
saved_bytes = Path("messages.safetensors").read_bytes()
save_new_model(viz.tiny_classifier(), model_name)
assert Path("messages.safetensors").read_bytes() == saved_bytes
