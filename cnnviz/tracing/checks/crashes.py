"""Explain a failed call from its arguments: what it received, what it expected, and the fix."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import torch

from ...dimensions.flow import Problem
from ..axes.attention import MULTI_HEAD
from ..axes.layouts import find_dim, format_axis, format_shape, get_factors, get_size, has_letter
from ..axes.propagation import CONCATS, PERMUTES
from ..axes.reshaping import RESHAPES
from ..recording.calls import ModuleCall
from ..recording.operations import Op, TensorInfo
from ..recording.recorder import record_run
from ..recording.run import Run
from .axis_misuse import (
    ARITHMETIC,
    check_2d_pool_on_1d_maps,
    check_pooled_features,
    find_ops_along_batch,
)
from .edits import Fix, attach_fixes, call_methods, format_methods, make_call_fix
from .shape_mismatches import (
    explain_chained_branches,
    explain_kernel_rank_mismatch,
    explain_linear_mismatch,
    explain_oversized_kernel,
    explain_rank_mismatch,
    explain_size_mismatch,
)
from .trainability import STAY_IN_TORCH_FIX, explain_integer_output


def explain_crash(run: Run, op: Op) -> Problem:
    """Explain the failed `op` itself. root_causes.py looks for causes on earlier lines."""
    step, x = run.get_primary_input(op)
    problem = None
    first_argument = op.get_argument(0, "input")
    if not op.tensors and len(run.ops) == len(run.call.tensor_inputs):
        first_argument = _find_unexpected_mapping(run) or first_argument
    if isinstance(first_argument, Mapping) and first_argument:
        problem = _explain_mapping_argument(run, op, first_argument)
    elif run.error.startswith("TypeError"):
        pass  # the arguments have the wrong types, so their shapes and values are not the cause
    elif op.name in ("embedding", "embedding_bag", "one_hot"):
        problem = _explain_invalid_ids(run, op) if isinstance(first_argument, TensorInfo) else None
    elif op.name in (*CONCATS, "stack", *ARITHMETIC) and op.inputs:
        problem = _explain_incompatible_operands(run, op)
    elif op.name in ("numpy", "array") and op.inputs and op.tensors[0].requires_grad:
        message = "NumPy has no gradients, so the layers before this could not learn."
        problem = op.make_problem(f"{message} {STAY_IN_TORCH_FIX}", step, kind="untrained")
    elif op.inputs and op.tensors[0].producer == step:
        problem = _explain_dtype_mismatch(run, op) or _explain_shape_mismatch(run, op)
    if problem:
        return problem
    error = run.error.splitlines()[0].rstrip(".")
    if not op.inputs:
        message = f"This line raises {error}. The last tensor was {format_shape(x)}."
        return op.make_problem(message, step)
    shapes = " and ".join(format_shape(run.get_layout(tensor)) for tensor in op.tensors[:3])
    return op.make_problem(f"{op.label} gets {shapes}, and raises {error}.", step)


def _find_unexpected_mapping(run: Run) -> Mapping[Any, Any] | None:
    """Return the first argument of `forward`, if it is a mapping whose ids alone get further."""
    argument = next(iter(run.call.arguments.arguments.values()))
    if not isinstance(argument, Mapping):
        return None
    call = ModuleCall.from_ids(run.call.primary.value)
    rerun = record_run(run.module, call, run.caller, is_rerun=True)
    return argument if any(op.name == "embedding" for op in rerun.ops) else None


def _explain_mapping_argument(run: Run, op: Op, argument: Mapping[Any, Any]) -> Problem:
    """Explain a layer or function that gets a whole batch object in place of one tensor."""
    key = run.call.primary.name if run.call.primary.name in argument else next(iter(argument))
    label = op.label if op.name else "This line"
    message = (
        f"{label} needs a tensor, but gets a {type(argument).__name__} with the keys "
        f"{', '.join(map(repr, argument))}. Pass the tensor itself, `batch[{key!r}]`, or index "
        "the batch in `forward`."
    )
    return op.make_problem(message, run.get_primary_input(op)[0])


def _explain_shape_mismatch(run: Run, op: Op) -> Problem | None:
    step, x = run.get_primary_input(op)
    if op.is_conv and len(op.tensors[1].shape) != op.spatial_rank + 2:
        return explain_kernel_rank_mismatch(run, op)
    if op.is_conv and (problem := explain_chained_branches(run, op)):
        return problem
    valid_ranks = (
        (op.spatial_rank + 2,) if op.is_conv else (op.spatial_rank + 1, op.spatial_rank + 2)
    )
    if op.spatial_rank and len(x) not in valid_ranks:
        return explain_rank_mismatch(run, op)
    if op.is_conv:
        in_channels = op.tensors[1].shape[1] * op.get_argument(6, "groups", default=1)
        problem = explain_size_mismatch(run, op, 1, in_channels, "in_channels")
        return problem or explain_oversized_kernel(run, op)
    if op.is_kernel_pool:
        if op.spatial_rank == 2 and (problem := next(check_2d_pool_on_1d_maps(run, op), None)):
            return problem
        return explain_oversized_kernel(run, op)
    if not x:
        return None
    if op.name == "linear":
        return check_pooled_features(run, op) or explain_linear_mismatch(run, op)
    if op.name in ("LSTM", "GRU", "RNN"):
        return explain_size_mismatch(run, op, len(x) - 1, op.kwargs["input_size"], "input_size")
    if op.name == "batch_norm" and "more than 1 value" in run.error:
        message = f"{op.label} needs several sentences in training, but gets {format_shape(x)}."
        return op.make_problem(f"{message} Use N > 1, or `model.eval()`.", step, 0)
    if op.name == "batch_norm" and len(op.tensors) > 1 and len(x) > 1:
        return explain_size_mismatch(run, op, 1, op.tensors[1].shape[0], "num_features")
    if op.name == "layer_norm":
        width = op.get_argument(1, "normalized_shape")[-1]
        return explain_size_mismatch(run, op, len(x) - 1, width, "normalized_shape")
    if op.name == "pack_padded_sequence" and op in find_ops_along_batch(run):
        message = (
            f"`{op.name}` takes axis {find_dim(x, 'N')} of {format_shape(x)} for the words, but it "
            f"is N. Pass `batch_first={not op.args[-1]}`."
        )
        return op.make_problem(message, step, find_dim(x, "N"))
    if op.name in ("index_select", MULTI_HEAD) and (
        problem := _explain_transposed_argument(run, op)
    ):
        return problem
    if op.name in RESHAPES:
        return _explain_invalid_reshape(run, op)
    if "Dimension out of range" in run.error or op.name in PERMUTES:
        message = (
            f"`{op.name}` names axes that do not match {format_shape(x)}, whose axes are 0 to "
            f"{len(x) - 1}. Name those, or restore the axis that an earlier line removed."
        )
        return op.make_problem(message, step)
    return None


def _explain_transposed_argument(run: Run, op: Op) -> Problem | None:
    """Explain a padding mask or a sort order that has N where the call expects L."""
    step, x = run.get_primary_input(op)
    mask = op.get_argument(14, "key_padding_mask")
    if isinstance(mask, TensorInfo) and find_dim(run.get_layout(mask), "N") == 1:
        message = (
            f"{op.label} needs a padding mask of (N, L) whatever its `batch_first`, but gets "
            f"{format_shape(run.get_layout(mask))}. Transpose the mask, with `.T`."
        )
        return op.make_problem(message, step)
    dim = op.selected_dim
    if (
        dim is not None
        and dim == find_dim(x, "L")
        and find_dim(run.get_layout(op.tensors[1]), "N") == 0
    ):
        message = (
            f"`{op.name}` applies one index per sentence to axis {dim} of {format_shape(x)}, which "
            f"is L. If this line packs the batch, pass `batch_first={dim == 1}`."
        )
        return op.make_problem(message, step, dim)
    return None


def _explain_invalid_ids(run: Run, op: Op) -> Problem | None:
    dtype, step = op.tensors[0].dtype, op.tensors[0].producer or 0
    ancestors = run.find_ancestors(step)
    if dtype not in (torch.int64, torch.int32):
        cast = next((a for a in ancestors[1:] if a.dtype == dtype != run.ops[0].dtype), op)
        message = (
            f"{op.label} needs integer ids, but these are {dtype}. "
            "Use `ids.long()`, and keep ids out of float arithmetic."
        )
        return cast.make_problem(message, step)
    rows = op.get_argument(1, "num_classes") if op.name == "one_hot" else op.tensors[-1].shape[0]
    if not isinstance(rows, int) or "device" in run.error:
        return None
    is_from_input = step in run.input_dependent
    ids = run.call.tensor_inputs[ancestors[0].index if is_from_input else 0].value
    min_id, max_id = int(ids.min()), int(ids.max())
    valid_range = f"{op.label} has V = {rows} rows, for ids 0 to {rows - 1}."
    if not is_from_input or 0 <= min_id <= max_id < rows:
        message = (
            f"{op.label} has rows 0 to {rows - 1}, and {format_shape(run.layouts[step])} holds an "
            f"index outside that range. If these are positions, L must be at most {rows}."
        )
    elif min_id < 0:
        message = (
            f"Id {min_id} is negative: {valid_range} Give padding and unknown words their own ids."
        )
    else:
        message = (
            f"Id {max_id} is out of range: {valid_range} Make V at least {max_id + 1}, the largest "
            "id plus one, or map rare words to an unknown id."
        )
        if op.name == "embedding" and op.tensors[1].shape[1] > max_id:
            message += " Are V and D swapped where `__init__` builds it? V comes first."
    return op.make_problem(message, step)


def _explain_dtype_mismatch(run: Run, op: Op) -> Problem | None:
    if not (op.is_conv or op.name == "linear") or op.tensors[0].dtype == op.tensors[1].dtype:
        return None
    actual, expected = (tensor.dtype for tensor in op.tensors[:2])
    step = run.get_primary_input(op)[0]
    float_readers = [
        a for a in run.find_ancestors(step) if any(t.dtype.is_floating_point for t in a.tensors)
    ]
    if float_readers and not actual.is_floating_point:
        return explain_integer_output(float_readers[-1], f", and {op.label} needs {expected}.")
    fix = f"Convert with `.to({expected})`" if actual.is_floating_point else "Embed the ids first"
    return op.make_problem(f"{op.label} has {expected} weights but gets {actual}. {fix}.", step)


def _explain_invalid_reshape(run: Run, op: Op) -> Problem | None:
    step, x = run.get_primary_input(op)
    if "stride" in run.error:
        message = (
            f"`view` needs a contiguous tensor, but an earlier permute or slice has made "
            f"{format_shape(x)} non-contiguous. Use `reshape`, which copies when it must."
        )
        return op.make_problem(message, step)
    if "is invalid for input" not in run.error or len(op.tensors) > 1:
        return None
    shape = op.args[1] if len(op.args) == 2 and isinstance(op.args[1], tuple) else op.args[1:]
    message = (
        f"`{op.name}` asks for {shape}, which cannot hold the {get_size(get_factors(x))} elements "
        f"of {format_shape(x)}. Take the sizes from the tensor itself, or use `flatten(1)` or "
        "`unsqueeze(1)`, which suit every N and L."
    )
    omitted_dims = [dim for dim, axis in enumerate(x) if get_size(axis) not in shape]
    return op.make_problem(message, step, omitted_dims[-1] if omitted_dims else None)


def _explain_incompatible_operands(run: Run, op: Op) -> Problem | None:
    """Explain tensors that cannot be concatenated, stacked or broadcast together."""
    layouts = [run.get_layout(tensor) for tensor in op.tensors]
    step, first = run.get_primary_input(op)
    broadcasts, rank = op.name in ARITHMETIC, len(first)
    concat_dim = op.get_argument(1, "dim", "axis", default=0) if op.name in CONCATS else None
    if not broadcasts and (other := next((x for x in layouts if len(x) != rank), None)) is not None:
        message = (
            f"`{op.name}` needs tensors of one rank, but their ranks differ: {format_shape(first)} "
            f"has {rank} axes, and {format_shape(other)} has {len(other)}."
        )
        if len({tuple(get_size(a) for a in x if get_size(a) > 1) for x in layouts}) == 1:
            message += " Remove the axes of size 1 with `flatten(1)`."
        return op.make_problem(message, step)
    for dim in range(-rank, 0):
        axes = [x[dim] for x in layouts if len(x) >= -dim]
        axes = [axis for axis in axes if not broadcasts or get_size(axis) > 1]
        if len(set(map(get_size, axes))) < 2 or concat_dim in (dim, dim + rank):
            continue
        are_lengths = all(has_letter(axis, "L") for axis in axes)
        if broadcasts and are_lengths:
            fix = "Pad the convolutions, or slice the longer tensor, so that the lengths agree."
        elif broadcasts:
            fix = ""
        elif are_lengths:
            fix = "Each region size has its own W_k: pool each feature map, then concatenate."
        else:
            fix = f"Concatenate along that axis, with `torch.cat(..., dim={dim + rank})`."
        message = (
            f"`{op.name}` needs its tensors to agree on axis {dim + rank}, but there they have "
            f"{', '.join(map(format_axis, axes[:8]))}. The first is {format_shape(layouts[0])}"
        )
        second = f", and the second {format_shape(layouts[1])}" if broadcasts else ""
        problem = op.make_problem(f"{message}{second}. {fix}", step, dim + rank)
        return problem if fix else attach_fixes(problem, run, op, *_list_alignment_fixes(op))
    return None


def _list_alignment_fixes(op: Op) -> list[Fix]:
    """List the ways to `unsqueeze` the operand of lowest rank so that it can be broadcast."""
    shapes = [tensor.shape for tensor in op.tensors]
    shape, target = min(filter(None, shapes), key=len), max(shapes, key=len)

    def make_fix(new_dims: tuple[int, ...]) -> Fix:
        methods = tuple(("unsqueeze", (dim,)) for dim in new_dims)
        text = (
            f"Broadcasting matches axes from the right: add `{format_methods(methods)}` to the "
            f"tensor of shape {shape}."
        )
        return make_call_fix(
            op,
            text,
            lambda call, *xs: call(
                *(call_methods(x, methods) if x.shape == shape else x for x in xs)
            ),
        )

    def can_broadcast(new_dims: tuple[int, ...]) -> bool:
        sizes = [size for dim, size in enumerate(target) if dim not in new_dims]
        return all(a == b or 1 in (a, b) for a, b in zip(shape, sizes, strict=True))

    choices = combinations(range(len(target)), len(target) - len(shape))
    return [make_fix(new_dims) for new_dims in choices if can_broadcast(new_dims)]
