# ruff: noqa: F821
assert torch.allclose(my_model(ids), model(ids), atol=1e-6)
assert torch.allclose(model(padded), model(ids), atol=1e-6)
assert not torch.allclose(my_model(padded), my_model(ids), atol=1e-6)
assert summary.total_params == 318
assert round(100 * kim_model.embedding.weight.numel() / total_count) == 94
