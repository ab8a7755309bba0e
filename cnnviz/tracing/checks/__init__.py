"""Checks that find bugs in a traced model, and explain them."""
