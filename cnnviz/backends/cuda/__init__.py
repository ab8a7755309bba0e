"""The trainer for a GPU: S models in one step of static shapes, which one CUDA graph replays.

It is the method of `numpy/` with a leading axis of models. A GPU waits for kernel launches and not
for arithmetic, so a step for ten models costs little more than a step for one.

Shapes: S models, N sentences, T tokens, U distinct words, B branches, K = sum(regions), F filters.
"""
