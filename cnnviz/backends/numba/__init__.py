"""Compiled kernels for the network and the trainer of `numpy/`."""
