"""Check masks, word order and softmax, by running the model on chosen sentences."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ...dimensions.flow import Problem
from ..axes.attention import MULTI_HEAD, SDPA, is_attention
from ..axes.layouts import find_dim, format_shape, format_symbols, get_size
from ..axes.propagation import RNNS, SLICES
from ..recording.operations import Op, TensorInfo
from ..recording.reruns import Reruns
from ..recording.run import Run
from .batch_axis import find_batched_output
from .comparison import SAME_SHAPE_TOLERANCE, exceeds_tolerance
from .edits import Fix, attach_fixes, make_call_fix

MASKED_SCORE = -1e4  # a score at or below this gets no weight from softmax
MASK_CONVENTIONS = {
    MULTI_HEAD: "Here True must mark the padding, as in `ids == pad_id`.",
    "masked_fill": "Here True must mark the padding, as in `ids == pad_id`.",
    SDPA: "Here True must mark the words, as in `ids != pad_id`.",
    "mul": "Here 1 must mark the words, as in `ids != pad_id`.",
}


def check_inverted_mask(rerun: Run, reruns: Reruns) -> list[Problem]:
    """Report a mask that hides all of `rerun`, which has no padding, and reveals only padding."""
    output = find_batched_output(rerun)
    non_features = rerun.input_dependent - rerun.feature_indices
    candidates = [
        op
        for op in rerun.find_ancestors(*rerun.outputs)
        if op.index in rerun.feature_indices and non_features.intersection(op.inputs)
        if _masks_everything(rerun, op, include_zeroing=True)
    ]
    if output is None or not candidates:
        return []
    unpadded, padded = reruns.run_unpadded_and_half_padded()
    matches, unpadded_output = rerun.match_ops(padded), find_batched_output(unpadded)
    # Zeroing every word is valid in one branch of a sum, so it must also affect the output.
    ignores_words = unpadded_output is not None and _is_constant_across_rows(
        unpadded, unpadded.ops[unpadded_output]
    )
    for op in [op for op in candidates if op.index in matches]:
        reveals_padding = not _masks_everything(padded, matches[op.index], ignores_words)
        if reveals_padding and _masks_everything(rerun, op, ignores_words):
            message = (
                f"The mask that {op.label} gets is inverted: it hides every word, and keeps only "
                "the padding. A sentence without padding has nothing left, which can give NaN. "
                f"Invert the mask. {MASK_CONVENTIONS.get(op.name, '')}"
            )
            return [op.make_problem(message, kind="mask")]
    return []


def _masks_everything(run: Run, op: Op, include_zeroing: bool) -> bool:
    if op.name not in (SDPA, MULTI_HEAD):
        before, after = run.ops[run.get_primary_input(op)[0]].value, op.value
        if before is None or after is None or not after.is_floating_point():
            return False
        is_zeroed = include_zeroing and before.any() and not after.any()
        return bool(is_zeroed or (after <= MASKED_SCORE).all())
    for mask in _get_mask_values(run, op):
        # True marks a visible key for SDPA, and a hidden one for MultiheadAttention.
        hidden = mask <= MASKED_SCORE if mask.is_floating_point() else mask == (op.name != SDPA)
        if hidden.all():
            return True
    return False


def _get_mask_values(run: Run, op: Op) -> list[Tensor]:
    """Return the masks that the fused attention `op` gets, if `run` computed them."""
    arguments = (
        [op.get_argument(3, "attn_mask")]
        if op.name == SDPA
        else [op.get_argument(14, "key_padding_mask"), op.get_argument(16, "attn_mask")]
    )
    indices = [mask.producer for mask in arguments if isinstance(mask, TensorInfo)]
    values = [run.ops[index].value for index in indices if index is not None]
    return [value for value in values if value is not None]


def check_float_mask(rerun: Run, reruns: Reruns) -> list[Problem]:
    """Report a padding mask of 0.0 and 1.0, which fused attention adds to its scores."""
    ops = [op for op in rerun.find_ancestors(*rerun.outputs) if op.name in (SDPA, MULTI_HEAD)]
    ops = [op for op in ops if any(m.is_floating_point() for m in _get_mask_values(rerun, op))]
    if not ops:
        return []
    unpadded, padded = reruns.run_unpadded_and_half_padded()

    def has_binary_mask(run: Run, op: Op) -> bool:
        match = rerun.match_ops(run).get(op.index)
        masks = _get_mask_values(run, match) if match else []
        return any(m.is_floating_point() and torch.unique(m).tolist() == [0, 1] for m in masks)

    for op in ops:
        if has_binary_mask(padded, op) and not has_binary_mask(unpadded, op):
            message = (
                f"{op.label} gets a float mask of 0 and 1. A float mask is added to the scores, so "
                f"this one hides no padding. Pass a boolean mask. {MASK_CONVENTIONS[op.name]}"
            )
            return [op.make_problem(message, kind="mask")]
    return []


def check_first_position_readout(run: Run, reruns: Reruns) -> tuple[list[Problem], Run]:
    """Report `[:, 0]` after a causal layer. Also return the run that the problems refer to."""
    if not _find_first_position_reads(run):
        return [], run
    rerun = reruns.run_with_shared_first_word()
    output = find_batched_output(rerun)
    if output is None or not _is_constant_across_rows(rerun, rerun.ops[output]):
        return [], rerun
    for op, layer in _find_first_position_reads(rerun):
        step, x = rerun.get_primary_input(op)
        # Zero-initialized weights also give a constant output, so test the layer itself.
        is_causal = _is_constant_across_rows(rerun, layer, first_position_only=True)
        drops_words = _is_constant_across_rows(rerun, op)
        if is_causal and drops_words and not _is_constant_across_rows(rerun, rerun.ops[step]):
            cause = "reads left to right" if layer.name in RNNS else "has a causal mask"
            message = (
                f"This keeps only position 0 of {format_symbols(x)}, but {layer.label} {cause}, so "
                "that position never sees a later word, and nor does the output. Use the last "
                "word's position, which is `-1` if there is no padding"
            )
            message += "." if layer.name in RNNS else ", or remove the causal mask."
            return [op.make_problem(message, step, find_dim(x, "L"), "skipped")], rerun
    return [], rerun


def _find_first_position_reads(run: Run) -> list[tuple[Op, Op]]:
    """Pair each slice of one position with the first attention or recurrent Op before it."""
    reads = []
    for op in [op for op in run.ops if op.name in SLICES and op.index in run.feature_indices]:
        x, output = run.get_input_layout(op), run.layouts[op.index]
        dim, output_dim = find_dim(x, "L"), find_dim(output, "L")
        if dim is not None and (output_dim is None or get_size(output[output_dim]) == 1):
            ancestors = run.find_ancestors(op.index)
            reads += [(op, a) for a in ancestors if a.name in RNNS or is_attention(run, a)][:1]
    return reads


def check_word_order(run: Run, reruns: Reruns) -> list[Problem]:
    """Note self-attention without positional information. `run` has the sizes to test at."""
    layers = [op for op in run.find_ancestors(*run.outputs) if is_attention(run, op)]
    output = find_batched_output(run)
    if not layers or output is None or run.sizes["L"] < 4 or _has_position_terms(run):
        return []
    original, shuffled = reruns.run_original_and_shuffled(run.sizes["L"])
    if torch.equal(original.call.primary.value, shuffled.call.primary.value):
        return []  # the vocabulary has only one word to sample
    matches = [run.match_ops(rerun) for rerun in (original, shuffled)]
    for index in (layers[-1].index, output):
        a, b = (match[index].value if index in match else None for match in matches)
        if a is None or b is None or a.shape != b.shape:
            return []
        if index != output:  # equal up to a permutation of the positions
            a, b = a.flatten().sort().values, b.flatten().sort().values
        if exceeds_tolerance(a, b, SAME_SHAPE_TOLERANCE):
            return []
    vectors = run.layouts[min(run.feature_indices, default=0)]
    is_time_major = (find_dim(vectors, "L"), find_dim(vectors, "N")) == (0, 1)
    positions = "self.position(torch.arange(L, device=x.device))" + ".unsqueeze(1)" * is_time_major
    message = (
        f"Reordering the words does not change the output: the attention in {layers[0].label} "
        "ignores order, and no positions are added before it. Add a positional embedding to the "
        f"word vectors: `x + {positions}`, where `position` is an "
        "`nn.Embedding(max_length, D)`."
    )
    return [layers[0].make_problem(message, kind="order")]


def _has_position_terms(run: Run) -> bool:
    """Whether learned values that vary along L enter the features, even if they are still zero."""
    for op in [op for op in run.ops if op.index in run.feature_indices and op.name == "add"]:
        dim = find_dim(run.layouts[op.index], "L")
        for tensor in op.tensors if dim is not None else ():
            size = tensor.shape[(dim or 0) - len(op.shape) :][:1]
            is_aligned = len(tensor.shape) >= len(op.shape) - (dim or 0) and size != (1,)
            if is_aligned and tensor.producer not in run.input_dependent:
                return True
    return False


def check_singleton_softmax(run: Run, *other_runs: Run) -> Iterator[Problem]:
    """Report a softmax over an axis that has size 1 in `run` and in all `other_runs`."""
    matches = [run.match_ops(other) for other in other_runs]
    for op in run.find_ancestors(*run.outputs):
        if op.name not in ("softmax", "log_softmax") or not op.shape:
            continue
        implicit_dim = 0 if len(op.shape) in (1, 3) else 1
        dim = op.get_argument(1, "dim", default=implicit_dim) % len(op.shape)
        others = [match[op.index] for match in matches if op.index in match]
        if op.shape[dim] > 1 or not others or any(o.shape[dim:][:1] != (1,) for o in others):
            continue
        x = run.layouts[op.index]
        length_dim = find_dim(x, "L")
        message = (
            f"{op.label} normalizes over axis {dim} of {format_shape(x)}, which has size 1, so its "
            f"result is always {int(op.name == 'softmax')} and passes no gradient back."
        )
        problem = op.make_problem(message, axis=dim, kind="axis")
        if length_dim is None or length_dim == dim:
            fix = "For one logit, return it as it is and use `BCEWithLogitsLoss`, or use 2 classes."
            yield problem.extend_message(suffix=f" {fix}")
        else:
            yield attach_fixes(problem, run, op, _make_softmax_fix(op, length_dim))


def _make_softmax_fix(op: Op, dim: int) -> Fix:
    text = f"To weight the words, use `dim={dim}`."
    return make_call_fix(op, text, lambda _, x: getattr(x, op.name)(dim))


def _is_constant_across_rows(run: Run, op: Op, first_position_only: bool = False) -> bool:
    """Whether `op` has the same values for every sentence. NaN equals NaN here."""
    layout, value = run.layouts[op.index], op.value
    batch_dim, length_dim = find_dim(layout, "N"), find_dim(layout, "L")
    if value is None or batch_dim is None or (first_position_only and length_dim is None):
        return False
    if first_position_only and length_dim is not None:
        value = value.narrow(length_dim, 0, 1)
    if layout[batch_dim][0].letter != "N" or value.shape[batch_dim] % run.sizes["N"]:
        return False
    rows = value.movedim(batch_dim, 0).reshape(run.sizes["N"], -1)
    return not exceeds_tolerance(rows, rows[:1].expand_as(rows), SAME_SHAPE_TOLERANCE)
