"""Diagrams of a Flow: the tensors of one forward pass."""
