"""The forward functions of `numpy/kernels.py`, with PyTorch's matrix products.

NumPy's own matrix product would start a second set of threads, which compete with PyTorch's.
"""

import numpy as np
import torch
from numpy import ndarray

from ..numpy.kernels import find_maxima as find_maxima
from ..numpy.kernels import find_top_k as find_top_k
from ..numpy.kernels import index_words as index_words
from ..numpy.kernels import update_filters as update_filters


def matmul(left: ndarray, right: ndarray) -> ndarray:
    return torch.from_numpy(left).mm(torch.from_numpy(right)).numpy()


def linear(inputs: ndarray, weights: ndarray) -> ndarray:
    """Return `inputs @ weights.T`. `mm` calls MKL, which runs at half speed on AMD's AVX-512."""
    if not (torch.backends.mkldnn.is_available() and inputs.dtype == np.float32 and len(inputs)):
        return matmul(inputs, weights.T)
    tensors = torch.from_numpy(inputs), torch.from_numpy(weights)
    return np.asarray(torch.ops.mkldnn._linear_pointwise(*tensors, None, "none", [], "").numpy())
