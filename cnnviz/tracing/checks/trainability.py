"""Bugs that leave every shape correct, and prevent a model from learning."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...dimensions.flow import Kind, Problem
from ..recording.module_state import get_layer_names
from ..recording.operations import Op, ParameterInfo
from ..recording.recorder import GRAPH_BREAKS
from ..recording.run import Run

DETACHING_COPIES = (*GRAPH_BREAKS, "tensor", "new_tensor")
STAY_IN_TORCH_FIX = "Use only tensors and torch functions, such as `torch.stack` and `torch.cat`."


def check_unregistered_parameters(run: Run) -> Iterator[Problem]:
    """Report parameters that the model uses, and that `parameters()` omits."""
    for op in run.ops:
        for parameter in [t.parameter for t in op.tensors if t.parameter and t.requires_grad][:1]:
            if parameter.created_at:
                message = (
                    f"`{parameter.layer}` is built inside `forward`, so it gets new weights that "
                    "no optimizer holds. Build it once, in `__init__`, and call it here."
                )
                creation = replace(op, location=parameter.created_at)
                yield creation.make_problem(message, kind="untrained")
            elif parameter.unregistered:
                container = parameter.layer.partition("[")[0]
                message = (
                    f"`{container}` is a plain Python container, so `parameters()` omits its "
                    f"contents, and those weights never train. In `__init__`, make `{container}` "
                    "an `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`."
                )
                yield op.make_problem(message, kind="untrained")


def check_gradient_flow(run: Run, other: Run) -> Iterator[Problem]:
    """Report layers that get no gradient. `other` is a run that may take other branches."""
    layers = {p.layer for p in run.parameters if p.trainable and not p.unregistered}
    used_by_other = {p.layer for op in other.ops for p in _get_parameters(op)}
    uncalled = []
    for layer in sorted(layers - run.layers_with_grad):
        uses = [op for op in run.ops if any(p.layer == layer for p in _get_parameters(op))]
        if uses:
            yield from _explain_missing_gradient(run, layer, uses[-1])
        elif layer not in used_by_other:
            uncalled.append(layer)
    yield from _explain_uncalled([x for x in uncalled if x not in run.optional_layers], "unused")
    yield from _explain_uncalled([x for x in uncalled if x in run.optional_layers], "note")


def _explain_uncalled(layers: list[str], kind: Kind) -> Iterator[Problem]:
    names = ", ".join(f"`{name}`" for name in layers[:4]) + " and more" * (len(layers) > 4)
    message = (
        f"`forward` never calls {names}, so the output does not use those weights, and they "
        "never learn. Call each layer, or remove it from `__init__`."
    )
    if layers:
        yield Problem(message, kind=kind)


def _get_parameters(op: Op) -> list[ParameterInfo]:
    return [tensor.parameter for tensor in op.tensors if tensor.parameter]


def _explain_missing_gradient(run: Run, layer: str, last_use: Op) -> Iterator[Problem]:
    """Explain why no gradient reaches `layer`, although it ran."""
    descendants = run.find_descendants(last_use.index)
    copies = [
        op
        for op in (*run.graph_breaks, *run.ops)
        if op.name in DETACHING_COPIES and descendants.intersection(op.inputs)
        if op.shape or op in run.graph_breaks
    ]
    path = [op for op in run.find_ancestors(*run.outputs) if op.index in descendants]
    consequence = f"so no gradient reaches `{layer}`, and it never learns."
    is_untracked = not last_use.requires_grad and last_use.dtype.is_floating_point
    if not path and (copies or not run.outputs):
        for op in copies[:1]:
            message = f"`{op.name}` copies the values out of the autograd graph, {consequence}"
            yield op.make_problem(f"{message} {STAY_IN_TORCH_FIX}", op.inputs[0], kind="untrained")
    elif not path:
        line = run.ops[max(descendants)].location.line
        message = (
            f"The output never uses the result of `{layer}`, so that layer never learns. The "
            f"result is discarded after line {line}. Use it, or remove the layer."
        )
        yield last_use.make_problem(message, kind="unused")
    elif is_untracked and last_use.name not in ("data", "detach"):
        message = f"`{layer}` runs under `no_grad`, so it never learns."
        yield last_use.make_problem(message, kind="note" if run.layers_with_grad else "untrained")
    else:
        op = next((op for op in path if _breaks_graph(run, op)), last_use)
        # Detaching the word vectors is a common way to freeze them.
        upstream = [a for a in run.find_ancestors(*op.inputs) if _get_parameters(a)]
        freezes_embedding = run.layers_with_grad and all(a.name == "embedding" for a in upstream)
        if not op.dtype.is_floating_point:
            yield explain_integer_output(op, f", {consequence}")
        elif op.name in DETACHING_COPIES or not freezes_embedding:
            is_cause = op.name in DETACHING_COPIES or not op.requires_grad
            cause = f"`{op.name}`" if is_cause else f"The tensor that {op.label} gets"
            message = f"{cause} starts a new graph, {consequence} Pass the tensor on unchanged."
            yield op.make_problem(message, kind="untrained")


def _breaks_graph(run: Run, op: Op) -> bool:
    """Whether `op` detaches its output, or gets a tensor that was detached outside torch."""
    if op.name in DETACHING_COPIES or not op.requires_grad:
        return True
    return any(
        t.requires_grad != run.ops[t.producer].requires_grad for t in op.tensors if t.producer
    )


def explain_integer_output(op: Op, consequence: str) -> Problem:
    """Explain an `op` that turns floats into integers, such as the indices from `max`."""
    message = f"`{op.name}` returns integers{consequence}"
    if op.output_index or op.name.startswith("arg"):
        fix = "Take the first of its two results, or `[0]`" if op.output_index else "Use `amax`"
        message = f"These are the indices from `{op.name}`, not the values{consequence} {fix}."
    return op.make_problem(message, kind="untrained")


def check_ineffective_freezing(run: Run) -> Iterator[Problem]:
    """Report `layer.requires_grad = False`, which sets an attribute that nothing reads."""
    for layer, name in get_layer_names(run.module).items():
        attributes = [a for a in ("requires_grad", "requires_grad_") if vars(layer).get(a) is False]
        weights = list(layer.parameters()) if attributes else []
        if not weights or not all(weight.requires_grad for weight in weights):
            continue
        path = f"self.{name}" if name else "model"
        path = re.sub(r"\.(\d+)", r"[\1]", path)
        message = (
            f"`{path}.{attributes[0]} = False` only sets an attribute of the module, so its "
            f"weights still train. To freeze them, call `{path}.requires_grad_(False)`."
        )
        uses = (op for op in run.ops if f"{op.location.module}.".startswith(f"{name}."))
        op = next(uses, None) if name else None
        yield op.make_problem(message, kind="unfrozen") if op else Problem(message, kind="unfrozen")


def check_dropout_in_eval(rerun: Run) -> Iterator[Problem]:
    """Report dropout that is active in `rerun`, which ran in eval mode."""
    for op in [op for op in rerun.ops if "dropout" in op.name]:
        if op.get_argument(2, "training", "train") and op.get_argument(1, "p"):
            fix = "Pass `training=self.training`."
            if op.location.in_torch_layer or op.location.in_temporary_layer:
                fix = "Make it an attribute in `__init__`, where `eval()` can reach it."
            message = f"{op.label} stays active in eval mode, so predictions are random. {fix}"
            yield op.make_problem(message, kind="dropout")


def check_topk_order(run: Run) -> Iterator[Problem]:
    """Note a convolution over the output of `topk`, which is sorted by value."""
    for conv in [op for op in run.ops if op.is_conv and op.inputs]:
        x = run.get_input_layout(conv)
        origins = [run.ops[x[dim][0].origin] for dim, w in conv.windows.items() if w.size > 1]
        for op in [op for op in origins if op.name == "topk" and not op.output_index]:
            message = (
                f"`topk` returns its values largest first, so {conv.label} reads them out of word "
                "order. To keep the order, sort its indices and `gather` with them."
            )
            yield op.make_problem(message, kind="note")
