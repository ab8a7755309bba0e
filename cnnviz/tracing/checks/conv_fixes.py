"""List the standard ways to convolve a sentence, as fixes for a convolution that fails."""

from typing import Any

from torch import nn

from ..axes.layouts import FEATURE_LETTERS, Layout, find_dim, get_size
from ..recording.operations import Op
from ..recording.run import Run
from .axis_misuse import CHANNELS_FIRST, CHANNELS_LAST, compute_permutation
from .edits import Fix, TensorMethod, combine_fixes, make_input_fix, rebuild_layer
from .fixes import get_torch_layer


def list_conv_fixes(run: Run, conv: Op) -> list[Fix]:
    """Offer Conv1d on (N, D, L) and Conv2d on (N, 1, L, D), the smaller change first."""
    x, layer = run.get_input_layout(conv), get_torch_layer(run, conv)
    dims = [find_dim(x, *letters) for letters in CHANNELS_FIRST]
    feature_dim = find_dim(x, *FEATURE_LETTERS)
    if layer is None or feature_dim is None or None in dims or len(set(dims)) < 3:
        return []
    extra_dims = [dim for dim in range(len(x)) if dim not in dims]
    if any(get_size(x[dim]) > 1 for dim in extra_dims):
        return []
    fixes = [
        combine_fixes(
            make_input_fix(*_list_input_methods(x, extra_dims, rank)),
            _make_layer_fix(conv, layer, rank, get_size(x[feature_dim])),
        )
        for rank in (1, 2)
    ]
    return sorted(fixes, key=lambda fix: len(fix.input_methods) + bool(fix.edit_layer))


def _list_input_methods(x: Layout, extra_dims: list[int], rank: int) -> list[TensorMethod]:
    """List the calls that turn `x` into the input of a convolution with this spatial `rank`."""
    order = CHANNELS_FIRST if rank == 1 else CHANNELS_LAST
    methods: list[TensorMethod] = []
    if rank == 1 or len(extra_dims) > 1:
        methods += [("squeeze", (dim,)) for dim in reversed(extra_dims)]
        x = tuple(axis for dim, axis in enumerate(x) if dim not in extra_dims)
    if (dims := compute_permutation(x, order)) != tuple(range(len(x))):
        methods.append(("permute", dims))
    if len(x) < rank + 2:
        methods.append(("unsqueeze", (1,)))
    return methods


def _make_layer_fix(conv: Op, layer: Any, rank: int, width: int) -> Fix:
    layer_class = nn.Conv1d if rank == 1 else nn.Conv2d
    arguments = _compute_conv_arguments(layer, rank, width)
    kernel_size = arguments["kernel_size"] if rank == 2 else (arguments["kernel_size"],)
    is_unchanged = (layer.in_channels, layer.kernel_size) == (arguments["in_channels"], kernel_size)
    if is_unchanged and type(layer) is layer_class:
        return Fix("")
    values = [repr(v) if n < 3 else f"{k}={v!r}" for n, (k, v) in enumerate(arguments.items())]
    constructor = f"nn.{layer_class.__name__}({', '.join(values)})"
    original_class, signature = type(layer), (layer.in_channels, layer.kernel_size[1:])
    return Fix(
        f"In `__init__`, build {conv.label} as `{constructor}`.",
        lambda other: rebuild_layer(
            other, layer_class, _compute_conv_arguments(other, rank, width)
        ),
        has_same_bug=lambda _, other: (
            type(other) is original_class
            and (other.in_channels, other.kernel_size[1:]) == signature
        ),
    )


def _compute_conv_arguments(layer: Any, rank: int, width: int) -> dict[str, Any]:
    """Keep `layer`'s filter count and its window along L, for words of `width` features."""
    k = next((size for size in layer.kernel_size if size != width), layer.kernel_size[0])
    arguments = {
        "in_channels": width if rank == 1 else 1,
        "out_channels": layer.out_channels,
        "kernel_size": k if rank == 1 else (k, width),
    }
    for name, default in {"stride": 1, "padding": 0, "dilation": 1}.items():
        value = getattr(layer, name)
        if isinstance(value, str):
            arguments[name] = value
        elif value[0] != default:
            arguments[name] = value[0] if rank == 1 else (value[0], default)
    return arguments
