"""Cross-validated experiments on which choices matter."""
