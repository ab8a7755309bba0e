"""Recognize attention in a run, and name the axis of its heads H."""

from dataclasses import replace

from ..recording.operations import Op
from ..recording.run import Run
from .layouts import Factor, Factors, Layout, find_dim, get_factors, has_letter

SDPA, MULTI_HEAD = "scaled_dot_product_attention", "multi_head_attention_forward"
PRODUCTS = ("matmul", "bmm", "einsum", "baddbmm")


def is_attention(run: Run, op: Op) -> bool:
    """Whether `op` computes attention weights of words over words, fused or with a softmax."""
    if op.name in (SDPA, MULTI_HEAD) and not op.output_index:
        return all(find_dim(run.get_layout(tensor), "L") is not None for tensor in op.tensors[:2])
    return op.name == "softmax" and _is_pairwise(run.layouts[op.index])


def infer_weights_layout(op: Op, query: Layout, key: Layout) -> Layout | None:
    """Return the layout of the weights that the fused attention `op` computes internally."""
    if op.name == SDPA:
        return (*query[:-1], key[-2])
    if op.name == MULTI_HEAD and len(query) == 3:  # query and key are (L, N, D)
        return query[1], (Factor(op.get_argument(4, "num_heads"), "H", 1),), query[0], key[0]
    return None


def name_head_axes(run: Run) -> tuple[Layout, ...]:
    """Give the letter H to the factor that attention is batched over, besides N."""
    head_ids = set()  # by `id`, since the factors for the heads and their width may be equal
    for op in [op for op in run.ops if op.name in (SDPA, *PRODUCTS)]:
        layouts = [run.layouts[index] for index in (op.index, *op.inputs)]
        if op.name != SDPA and not any(map(_is_pairwise, layouts)):
            continue
        if op.name == "einsum":  # its operands may have their axes in any order
            layouts = list(filter(_is_pairwise, layouts))
        for index, layout in zip((op.index, *op.inputs), layouts, strict=False):
            batch = [f for f in get_factors(layout[:-2]) if f.letter not in ("N", "L")]
            is_mask = op.name == SDPA and index not in run.feature_indices
            if len(batch) == 1 and not is_mask and find_dim(layout[:-2], "L") is None:
                head_ids.add(id(batch[0]))

    def rename_axis(axis: Factors) -> Factors:
        if not all(id(factor) in head_ids or factor.letter == "N" for factor in axis):
            return axis  # the heads are merged with their features again
        return tuple(
            replace(f, letter="H", scale=1, offset=0) if id(f) in head_ids else f for f in axis
        )

    return tuple(tuple(map(rename_axis, x)) for x in run.layouts) if head_ids else run.layouts


def _is_pairwise(layout: Layout) -> bool:
    return sum(has_letter(axis, "L") for axis in layout) == 2
