"""Refuse a run that would not fit in memory, before it allocates the memory."""

import math
from itertools import zip_longest
from typing import Any

from torch import Tensor

from ...errors import CnnvizError
from .containers import iter_leaves
from .operations import get_shape

MAX_TENSOR_ELEMENTS = 100_000_000  # 400 MB as float32
MAX_RUN_ELEMENTS = 1_000_000_000
MAX_RERUN_ELEMENTS = 50_000_000  # a rerun stores all its tensors
MAX_OPERATIONS = 20_000
TAKES_SHAPE = {
    *("zeros", "ones", "empty", "rand", "randn"),
    *("new_zeros", "new_ones", "new_empty", "expand"),
}


class TraceLimitError(CnnvizError):
    """Raised inside a forward pass, where it must not be reported as the model's own error."""


def check_limit(quantity: str, count: int, limit: int = MAX_TENSOR_ELEMENTS) -> None:
    if count > limit:
        raise TraceLimitError(
            f"The {quantity} is {count:,}, above the limit of {limit:,} for a trace. Trace fewer "
            "or shorter sentences, such as ids[:2, :50], or use shapes(arch), which needs no data."
        )


def estimate_output_size(name: str, arguments: Any) -> int:
    """Estimate the element count of an output that can be far larger than the call's inputs.

    Return 0 for other calls, whose outputs are measured after they run.
    """
    x, y, *_ = [*map(get_shape, iter_leaves(arguments, Tensor)), (), ()]
    if name in TAKES_SHAPE or name in ("repeat", "tile", "one_hot"):
        requested: int = math.prod(map(abs, iter_leaves(arguments, int)))
        return requested * (1 if name in TAKES_SHAPE else math.prod(x))
    if x and y and name in ("embedding", "matmul", "bmm", "linear"):
        return math.prod(x if name == "embedding" else x[:-1]) * y[0 if name == "linear" else -1]
    if x and y and "attention" in name:
        return math.prod(x[:-1]) * max(y[:-1], default=1)
    pairs = list(zip_longest(x[::-1], y[::-1], fillvalue=1))
    broadcasts = all(a == b or 1 in (a, b) for a, b in pairs)
    return math.prod(map(max, pairs)) if broadcasts else 0
