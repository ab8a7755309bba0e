"""The implementations of `Backend` and `Trainer`. `selection` chooses among them."""
