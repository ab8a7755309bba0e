"""Compute the receptive field of every operation in a run."""

import math
from itertools import accumulate

import torch
from torch import Tensor

from ...dimensions.receptive import PositionSet, ReceptiveField, merge_fields, merge_position_sets
from ...dimensions.window import Window
from ..recording.containers import iter_leaves
from ..recording.operations import Op
from ..recording.run import Run
from .attention import MULTI_HEAD, SDPA
from .layouts import Layout, find_dim, get_factors, get_size, has_letter
from .propagation import CONCATS, RNNS, SLICES

MAX_LENGTH = 100_000
INDEX_OFFSET = 1_000_003  # added to position indices, so that no padding value equals one
REARRANGEMENTS = (*SLICES, *CONCATS, "pad", "flip", "roll", "unfold")
GLOBAL_OPS = ("group_norm", "instance_norm", MULTI_HEAD, "embedding_bag")
DIM_OPS = ("softmax", "log_softmax", "cumsum", "sort", "gather", "normalize", "index_select")


def compute_receptive_fields(run: Run) -> dict[int, ReceptiveField]:
    """Map each Op's index to its field. Ops that read no words, or have no rule, are omitted."""
    fields: dict[int, ReceptiveField] = {}
    for op in run.ops if run.sizes["L"] <= MAX_LENGTH else ():
        position_count = math.prod(_get_length_sizes(run.layouts[op.index]))
        # Masks and lengths do not widen the field of the features that they are applied to.
        sources = [n for n in op.inputs if n in run.feature_indices]
        sources = sources or [n for n in op.inputs if n in fields]
        if op.function is None and find_dim(run.layouts[op.index], "L") is not None:
            fields[op.index] = ReceptiveField.from_length(position_count)
        elif sources and 0 not in op.shape and all(n in fields for n in sources):
            field = _compute_field(run, op, {n: fields[n] for n in sources}, position_count)
            fields.update({op.index: field} if field else {})
    return fields


def _compute_field(
    run: Run, op: Op, input_fields: dict[int, ReceptiveField], position_count: int
) -> ReceptiveField | None:
    index, field = next(iter(input_fields.items()))
    x, sizes = run.layouts[index], _get_length_sizes(run.layouts[index])
    dim = find_dim(x, "L")
    if dim is not None and len(field) == math.prod(sizes):
        if dim in op.windows and len(sizes) == 1 and op.spatial_rank:
            inner = get_size(x[dim]) // len(field)  # D for an axis of L·D, and otherwise 1
            rows = map(op.windows[dim].rows, range(position_count))
            return field.gather(rows if inner == 1 else ({n // inner for n in r} for r in rows))
        if op.name.startswith("adaptive"):
            size, count = len(field), position_count
            bins = (range(n * size // count, -(-(n + 1) * size // count)) for n in range(count))
            return field.gather(bins)
        if op.name in REARRANGEMENTS and (result := _rearrange_fields(run, op, input_fields)):
            return result
        is_unidirectional = op.name in RNNS and op.args[-2] is False
        if is_unidirectional and position_count == len(field):
            prefixes = accumulate(field.position_sets, lambda *pair: merge_position_sets(pair))
            return ReceptiveField(tuple(prefixes))
        if op.is_pooling and len(sizes) == 2 and position_count == sizes[0]:  # after a reshape
            return field.apply_window(Window(sizes[1], stride=sizes[1]), position_count)
    fields = input_fields.values()
    if position_count == 1 or _mixes_all_positions(run, op, x, position_count):
        return merge_fields([item.pool_all() for item in fields], 1)
    if len(fields) == 1 and len(field) == position_count:
        return field
    broadcasts = all(len(item) in (1, position_count) for item in fields)
    return merge_fields(fields, position_count) if broadcasts else None


def _mixes_all_positions(run: Run, op: Op, x: Layout, position_count: int) -> bool:
    """Whether any output position may read any position of the input `x`."""
    if op.name in DIM_OPS or op.name == "topk":
        dims = op.get_argument(2 if op.name in ("topk", "normalize") else 1, "dim", default=-1)
        return any(has_letter(x[dim], "L") for dim in iter_leaves(dims, int))
    if op.name == "layer_norm":
        return find_dim(x[-len(op.get_argument(1, "normalized_shape")) :], "L") is not None
    has_two_lengths = len(_get_length_sizes(run.layouts[op.index])) > 1
    is_pairwise = has_two_lengths and position_count > math.prod(_get_length_sizes(x))
    return is_pairwise or op.name in (*GLOBAL_OPS, *RNNS, SDPA)


def _rearrange_fields(
    run: Run, op: Op, input_fields: dict[int, ReceptiveField]
) -> ReceptiveField | None:
    """Replay `op` on tensors that hold their own position indices, and read where those end up."""
    output, probes = run.layouts[op.index], []
    position_sets: list[PositionSet] = []
    dim, is_concat = find_dim(output, "L"), op.name in CONCATS
    on_other_dim = is_concat and dim is not None and output[dim][0].origin != op.index
    has_index_tensor = len(op.tensors) > 1 and not is_concat
    if on_other_dim or has_index_tensor or len(_get_length_sizes(output)) > 1:
        return None
    for tensor in op.tensors:
        x, start = run.get_layout(tensor), INDEX_OFFSET + len(position_sets)
        field = None if tensor.producer is None else input_fields.get(tensor.producer)
        if field and len(field) == math.prod(_get_length_sizes(x)):
            probes.append(_make_index_tensor(x, start))
            position_sets += field.position_sets
        else:  # a constant, or a tensor with one field for all its positions
            probes.append(torch.tensor(float(start)).expand(tensor.shape))
            position_sets += field.pool_all().position_sets if field else [(0, 0)]
    factors = get_factors(output)
    indices = op.replay(*probes).reshape([factor.size for factor in factors])
    # All sentences and features are rearranged alike, so one of each is enough.
    indices = indices[tuple(slice(None) if f.role in ("L", "") else f.size // 2 for f in factors)]
    letters = [factor.letter for factor in factors if factor.role in ("L", "")]
    rows = indices.movedim(letters.index("L"), 0) if "L" in letters else indices[None]
    rows = (rows.reshape(len(rows), -1) - INDEX_OFFSET).clamp(-1, len(position_sets)).long()
    return ReceptiveField(tuple(position_sets)).gather(map(set, rows.tolist()))


def _make_index_tensor(layout: Layout, start: int) -> Tensor:
    """Return a tensor of this `layout` whose values are `start` plus the position along L."""
    factors = get_factors(layout)
    indices = torch.arange(math.prod(_get_length_sizes(layout))).float() + start
    indices = indices.reshape([f.size if f.letter == "L" else 1 for f in factors])
    return indices.expand([f.size for f in factors]).reshape([get_size(a) for a in layout])


def _get_length_sizes(layout: Layout) -> list[int]:
    return [factor.size for factor in get_factors(layout) if factor.letter == "L"]
