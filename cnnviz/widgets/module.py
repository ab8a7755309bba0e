"""Sliders for N and L on a user's model, to find the sizes at which it fails."""

from typing import Any

from torch import nn

from ..config import require_integer
from ..dimensions.flow import Flow
from ..errors import CnnvizError
from ..tracing.arguments import build_call
from ..tracing.axis_order import list_axis_orders
from ..tracing.recording.limits import check_limit
from ..tracing.trace import trace_call
from .flows import FlowExplorer, explore_flows

MAX_WORDS = 1_000_000


def explore_module(
    module: nn.Module,
    *inputs: Any,
    axes: str | None = None,
    longest: int | None = None,
    **keywords: Any,
) -> FlowExplorer:
    """Trace `module` again whenever N or L changes.

    The slider for L ends at `longest`. Typing a larger N or L extends its slider.
    """
    call = build_call(module, inputs, keywords)
    initial_flow, call = trace_call(module, call, list_axis_orders(call, axes))
    N, L = call.sizes.values()
    if not N:
        raise CnnvizError("These inputs have no axes N and L to slide. Use trace for a picture.")
    longest = max(40, 2 * L) if longest is None else require_integer("longest", longest)

    def compute_flow(sentences: int, length: int) -> Flow:
        if (sentences, length) == (N, L):
            return initial_flow
        check_limit("word count N × L", sentences * length, MAX_WORDS)
        # Repeat the input's ids: other ids might be outside the model's vocabulary.
        rows, columns = [n % N for n in range(sentences)], [n % L for n in range(length)]
        return trace_call(module, call.select(rows, columns), [call.primary.axes])[0]

    sliders = {
        "sentences": ("N sentences", N, 1, 16, "N"),
        "length": ("L words", L, 1, longest, "L"),
    }
    return explore_flows(compute_flow, sliders, extendable=True)
