"""The unmodified `SentenceCNN` on NumPy arrays, with no torch. Notebook 11 derives the method.

The inner loops come from a module of kernels: `kernels` here, or the compiled ones of `numba/`.
Shapes: U distinct words, B branches, K = sum(regions) kernel rows, P pools.
"""
