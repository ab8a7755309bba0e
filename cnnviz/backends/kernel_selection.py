"""Which kernels the array backend uses. No torch."""

import sys
from types import ModuleType

from ..interrupts import defer_interrupts
from .numpy import kernels as numpy_kernels

MIN_COMPILED_TOKENS = 2**12  # below this, NumPy has finished before numba is imported


def select_kernels(token_count: int = MIN_COMPILED_TOKENS) -> ModuleType:
    """Only NumPy's need no torch, which a browser lacks and `cnnviz explain` never imports."""
    if not sys.modules.get("torch"):
        return numpy_kernels
    if token_count < MIN_COMPILED_TOKENS:
        from .pytorch import kernels as torch_kernels

        return torch_kernels
    with defer_interrupts():  # an interrupted import would leave numba unusable
        from .numba import kernels

    return kernels
