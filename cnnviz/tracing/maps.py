"""The feature maps of any module, from one forward pass."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ..dimensions.receptive import ReceptiveField
from .axes.layouts import find_dim
from .axes.propagation import VIEWS, infer_layouts
from .axes.receptive import compute_receptive_fields
from .axes.reshaping import RESHAPES
from .recording.calls import ModuleCall
from .recording.operations import Op, SourceLocation
from .recording.recorder import Recorder
from .recording.run import Run

ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "selu", "celu", "gelu", "silu"),
    *("mish", "glu", "tanh", "hardtanh", "sigmoid", "hardsigmoid", "hardswish", "log_sigmoid"),
    *("softplus", "softsign", "threshold", "clamp", "clamp_min", "pow", "square", "abs"),
}
PASS_THROUGH = {*VIEWS, *RESHAPES, "contiguous", "add", "sub", "mul", "div", "masked_fill"}
PASS_THROUGH -= {"unfold"}


@dataclass(frozen=True)
class FeatureMaps:
    """The output of one convolution, after its activation."""

    layer: str  # the dotted module name
    tensor: Tensor  # as the module computed it, so that autograd can differentiate by it
    axes: tuple[int, int]  # the batch axis and the position axis of `tensor`
    field: ReceptiveField | None  # the words that each position reads
    row_indices: Tensor | slice  # for each input sentence, its row in `tensor`
    conv_output: Tensor  # a detached copy, (N, F, W), in the row order of `tensor`

    @property
    def values(self) -> Tensor:  # (N, F, W)
        return self.arranged(self.tensor)

    @property
    def preactivations(self) -> Tensor:  # (N, F, W)
        """The convolution's own output, before any norm or activation."""
        return self.conv_output[self.row_indices]

    def arranged(self, like: Tensor) -> Tensor:
        """A tensor shaped like `tensor`, such as its gradient, as (N, F, W) in input order."""
        return _to_map_layout(like, self.axes)[self.row_indices]


class _MapRecorder(Recorder):
    """Also copies each convolution's output, which an in-place activation would overwrite."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module, SourceLocation(0), store_value=lambda tensor: tensor)
        self.conv_outputs: dict[int, Tensor] = {}

    def add_op(self, op: Op, output: Tensor) -> None:
        if op.is_conv:
            self.conv_outputs[len(self.ops)] = output.detach().clone()
        super().add_op(op, output)


def capture_feature_maps(
    module: nn.Module, ids: Tensor, *more_arguments: Any
) -> tuple[Tensor, list[FeatureMaps]]:
    """Return `module(ids, *more_arguments)` and every convolution's maps, in execution order.

    `ids` is (N, L), and the only argument that holds words. This is an ordinary call: the
    caller controls the module's mode and autograd, and receives any exception.
    """
    recorder = _MapRecorder(module)
    recorder.add_input("ids", ids)
    with recorder:
        result = module(ids, *more_arguments)
    run = infer_layouts(Run(module, recorder.caller, ModuleCall.from_ids(ids), tuple(recorder.ops)))
    fields, maps = compute_receptive_fields(run), []
    for conv in run.ops:
        if conv.is_conv and conv.index in run.input_dependent:
            op = _find_activation(run, conv)
            axes, field = _find_map_axes(run, op), fields.get(op.index)
            if field and len(field) == 1:  # for example, after a norm over all the words
                field = field.gather([[0]] * op.shape[axes[1]])
            assert op.value is not None
            conv_output = _to_map_layout(
                recorder.conv_outputs[conv.index], _find_map_axes(run, conv)
            )
            layer, row_indices = conv.location.module or conv.name, _find_row_indices(run, conv)
            maps.append(FeatureMaps(layer, op.value, axes, field, row_indices, conv_output))
    return result, maps


def _find_map_axes(run: Run, op: Op) -> tuple[int, int]:
    """Return the batch axis and the position axis of `op`'s output."""
    layout = run.layouts[op.index]
    return find_dim(layout, "N") or 0, find_dim(layout, "L") or min(2, len(layout) - 1)


def _to_map_layout(tensor: Tensor, axes: tuple[int, int]) -> Tensor:
    return tensor.movedim(axes, (0, -1)).flatten(1, -2)  # (N, F, W)


def _find_row_indices(run: Run, op: Op) -> Tensor | slice:
    """Return the index that undoes any reordering of the batch before `op`, such as a sort."""
    row_indices = None
    while op.index:
        input_index, layout = run.get_primary_input(op)
        dim, order = op.selected_dim, op.tensors[-1].producer if op.tensors else None
        if dim is not None and order is not None and dim == find_dim(layout, "N"):
            permutation = run.ops[order].value
            if permutation is not None and len(permutation) == run.sizes["N"]:
                inverse = permutation.argsort().cpu()
                row_indices = inverse if row_indices is None else row_indices[inverse]
        op = run.ops[input_index]
    return slice(None) if row_indices is None else row_indices


def _find_activation(run: Run, conv: Op) -> Op:
    """Find the last Op of the activation or gate after `conv`, skipping norms and residual sums."""
    region, activation, last = {conv.index}, None, None
    for op in run.ops[conv.index + 1 :]:
        inputs = run.feature_indices.intersection(op.inputs)
        if op.is_conv and inputs & region:  # any later activation belongs to that convolution
            break
        passes_through = (
            op.name in PASS_THROUGH or op.name.endswith("_norm") or "dropout" in op.name
        )
        if not (inputs & region and (passes_through or op.name in ACTIVATIONS)):
            continue
        if inputs <= region or activation is None:
            region.add(op.index)
            if op.name in ACTIVATIONS or (op.name == "mul" and len(inputs) > 1):
                activation = last = op
            elif last and not _has_map_layout(run, last):  # it was activated while flattened
                last = op
    return last if last and _has_map_layout(run, last) else conv


def _has_map_layout(run: Run, op: Op) -> bool:
    x = run.layouts[op.index]
    return len(x) > 2 and find_dim(x, "N") != find_dim(x, "L")
