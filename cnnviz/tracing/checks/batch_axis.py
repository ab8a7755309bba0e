"""Check that the output has one row per sentence, and find the line that lost or moved N."""

from collections.abc import Callable, Iterator

from ...dimensions.flow import Problem
from ..axes.attention import MULTI_HEAD
from ..axes.layouts import Layout, find_dim, format_shape, get_size, has_letter
from ..axes.propagation import CONCATS, RNNS
from ..axes.reshaping import RESHAPES
from ..recording.operations import REDUCTIONS, Op
from ..recording.run import Run


def find_batch_dim(run: Run, index: int) -> int | None:
    """Return the axis on which Op `index` has one row per sentence, or per word of each."""
    for dim, axis in enumerate(run.layouts[index]):
        batch = [factor for factor in axis if factor.letter == "N" and factor.equals_letter]
        others = [factor for factor in axis if factor.size > 1 and factor not in batch]
        # Chunks of a sentence, or positions that a pool left over, are rows only by accident.
        positions = [
            factor
            for factor in others
            if factor.letter == "L" and not run.ops[factor.origin].is_kernel_pool
            if factor.scale or run.ops[factor.origin].is_conv
        ]
        if batch and positions == others:
            return dim
    return None


def has_batch_rows(run: Run, index: int) -> bool:
    return find_batch_dim(run, index) is not None


def find_batched_output(run: Run) -> int | None:
    """Return the index of the first output that has one row per sentence."""
    return next((index for index in run.outputs if has_batch_rows(run, index)), None)


def find_batch_axis_loss(
    run: Run, end: int, predicate: Callable[[Run, int], bool] = has_batch_rows
) -> Op | None:
    """Find the last ancestor of `end` whose input satisfies `predicate`, and output does not."""
    for op in reversed(run.find_ancestors(end)):
        input_index = run.get_primary_input(op)[0]
        if op.inputs and predicate(run, input_index) and not predicate(run, op.index):
            return op
    return None


def explain_batch_axis_loss(run: Run, op: Op) -> Problem:
    step, x = run.get_primary_input(op)
    message = (
        f"{op.label} turns {format_shape(x)} into {format_shape(run.layouts[op.index])}, which no "
        f"longer has one row for each of the N sentences. {suggest_batch_fix(op, x)}"
    )
    return op.make_problem(message, step, find_batch_dim(run, step), "rows")


def check_squeezes(run: Run, larger_run: Run) -> list[Problem]:
    """Report calls that drop an axis only because N, or the position count, is 1 in `run`."""
    matches = run.match_ops(larger_run)
    lower_rank = {n for n, match in matches.items() if len(run.ops[n].shape) < len(match.shape)}
    squeezes = {
        op.index: op
        for op in run.find_ancestors(*run.final_indices)
        if op.index in lower_rank and lower_rank.isdisjoint(op.inputs)
    }
    problems = []
    for index, op in squeezes.items():
        if run.find_descendants(index) & squeezes.keys() != {index}:
            continue  # the axis is restored, and a later call drops it again
        step, x = run.get_primary_input(op)
        dim, removed = find_dim(x, "N"), "N itself when N = 1"
        if run.sizes["N"] > 1 or dim is None:
            dim, removed = find_dim(x, "L"), "the positions when only one is left"
        shape = larger_run.ops[larger_run.get_primary_input(matches[index])[0]].shape
        singletons = ", ".join(str(n) for n, size in enumerate(shape) if size == 1)
        fix = f"Name the axis: `.squeeze({singletons})`." if singletons else "Remove the call."
        message = f"`{op.name}` removes {removed}: {format_shape(x)} becomes {op.shape}. {fix}"
        problems.append(op.make_problem(message, step, dim, "squeeze"))
    return problems


def check_output(run: Run) -> Iterator[Problem]:
    """Report logits that `cross_entropy` would misinterpret."""
    logits = [n for n in run.outputs if None not in (find_dim(run.layouts[n], x) for x in "NC")]
    is_misordered = logits and not any(_is_batch_first(run, n) for n in logits)
    if is_misordered and (op := find_batch_axis_loss(run, logits[0], _is_batch_first)):
        message = (
            f"The output is {format_shape(run.layouts[logits[0]])}, but a loss expects a row for "
            f"each sentence, (N, C). {op.label} moved N from the first axis."
        )
        if op.name == "stack":
            message += " Concatenate the branches with `torch.cat(..., dim=1)`."
        elif op.index == logits[0] and len(op.shape) == 2 and not op.is_pooling:
            message += " Remove this call."
        yield op.make_problem(message, axis=find_dim(run.layouts[op.index], "N"), kind="rows")
    if logits and run.ops[logits[0]].name == "softmax":
        message = (
            "The output has been through softmax. `cross_entropy` applies its own, so it would be "
            "applied twice, and learning slows. Return the logits, and take the softmax outside."
        )
        yield run.ops[logits[0]].make_problem(message, kind="softmax")
    if (output := logits[0] if logits else find_batched_output(run)) is not None:
        yield from _check_relu_on_logits(run, run.ops[output])


def _check_relu_on_logits(run: Run, op: Op) -> Iterator[Problem]:
    """Note a ReLU between the last linear layer and the output `op`."""
    relu = None
    while len(op.tensors) == len(op.inputs) == 1:  # no weights, and no other branch
        relu = op if op.name == "relu" else relu
        op = run.ops[op.inputs[0]]
    if relu and op.name == "linear":
        x = run.layouts[relu.index]
        message = (
            f"{relu.label} applies ReLU to the logits, {format_shape(x)}. Negative logits become 0 "
            "and get no gradient, so a class whose logit is negative stops learning. Remove the "
            "activation after the last linear layer."
        )
        yield relu.make_problem(message, axis=find_dim(x, "C"), kind="activation")


def _is_batch_first(run: Run, index: int) -> bool:
    """Whether only L, or singleton axes, precede N."""
    x = run.layouts[index]
    return all(
        has_letter(axis, "L") or (get_size(axis) == 1 and not has_letter(axis, "C"))
        for axis in x[: find_dim(x, "N") or 0]
    )


def suggest_batch_fix(op: Op, x: Layout) -> str:
    """Recommend how to keep `op`, whose input is `x`, from mixing or dropping sentences."""
    if op.name in (*RNNS, MULTI_HEAD):
        return "Unless it has `batch_first=True`, the layer takes its first axis for the words."
    if op.name in RESHAPES:
        return "Keep N as the first axis: `permute` to move it, and `flatten(1)` to merge the rest."
    if op.name in CONCATS:
        return "Concatenate along the features, with `dim=1`."
    if op.name in ("getitem", "index_select", "select"):
        return "The first index selects sentences: select words with `x[:, i]`."
    if "sort" in op.name:
        return "Undo the sorting before the output, with `order.argsort()`."
    options = [
        f"`dim={dim}` for the {'words' if has_letter(axis, 'L') else 'features'}"
        for dim, axis in enumerate(x)
        if not has_letter(axis, "N") and get_size(axis) > 1
    ]
    takes_dim = op.name in (*REDUCTIONS, "softmax", "log_softmax", "normalize", "cumsum", "flip")
    return f"Work within each sentence: {', or '.join(options)}." if options and takes_dim else ""
