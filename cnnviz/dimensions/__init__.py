"""Shapes computed by formula, and the Flow record that holds them. Does not import torch."""
