# ruff: noqa: F821
assert padded_map.flatten().tolist() == [0, 1, 3, 1, 2, 0, 1, 4, 4, 4]
assert changed_count > 0
assert torch.allclose(model(ids), unpadded_logits, atol=1e-4)
assert (
    count_changed_predictions(compute_unmasked_logits(bounded_ids), model(bounded_ids))
    < changed_count / 5
)
