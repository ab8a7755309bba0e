"""The record of one forward pass: a graph of operations, and queries on it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from ..axes.layouts import FEATURE_LETTERS, Layout, has_letter, make_unnamed_layout
from .calls import ModuleCall
from .operations import Op, ParameterInfo, Patch, SourceLocation, TensorInfo


@dataclass(frozen=True)
class Run:
    module: nn.Module
    caller: SourceLocation  # the line that requested the trace
    call: ModuleCall
    ops: tuple[Op, ...]  # the primary input first, then the other inputs, then the operations
    outputs: tuple[int, ...] = ()  # the indices of the Ops whose tensors were returned
    failed_op: Op | None = None  # the call that raised an exception; it is not in `ops`
    error: str = ""
    used_rng: bool = False
    has_result: bool = True  # False if `forward` returned None
    graph_breaks: tuple[Op, ...] = ()  # calls that converted a tensor to Python or NumPy values
    parameters: tuple[ParameterInfo, ...] = ()  # those that existed before the forward pass
    layers_with_grad: frozenset[str] = frozenset()  # those that backpropagation would reach
    optional_layers: frozenset[str] = frozenset()  # those that valid models often leave unused
    patch: Patch | None = None  # the replacement that was active
    layouts: tuple[Layout, ...] = ()  # one per Op, filled in by `infer_layouts`
    verified: bool = False  # whether a run at another L has verified the layouts' formulas

    @property
    def sizes(self) -> dict[str, int]:
        return self.call.sizes

    @property
    def attempted_ops(self) -> tuple[Op, ...]:
        """`ops`, followed by `failed_op` if there is one."""
        return (*self.ops, self.failed_op) if self.failed_op else self.ops

    @property
    def final_indices(self) -> tuple[int, ...]:
        """The last tensors: the outputs, or the inputs of `failed_op`."""
        return (self.failed_op.inputs or (len(self.ops) - 1,)) if self.failed_op else self.outputs

    @cached_property
    def input_dependent(self) -> set[int]:
        """The indices of the module's inputs, and of the Ops that depend on them."""
        return self.find_descendants(*(op.index for op in self.ops if op.function is None))

    @cached_property
    def feature_indices(self) -> set[int]:
        """The indices of the Ops that carry word features, unlike ids, masks and lengths."""
        indices: set[int] = set()
        for op, layout in zip(self.ops, self.layouts, strict=True):
            # A mask that is expanded to the features has their axis, but did not create it.
            created = tuple(
                factor
                for axis in layout
                for factor in axis
                if factor.origin == op.index or not op.function
            )
            has_features = has_letter(created, *FEATURE_LETTERS) or indices.intersection(op.inputs)
            if has_features and op.index in self.input_dependent and op.dtype != torch.bool:
                indices.add(op.index)
        return indices

    def get_layout(self, tensor: TensorInfo) -> Layout:
        if tensor.producer is None:
            return make_unnamed_layout(tensor.shape)
        return self.layouts[tensor.producer]

    def get_primary_input(self, op: Op) -> tuple[int, Layout]:
        """Return the index and layout of `op`'s main input: features in preference to a mask."""
        groups = (self.feature_indices, self.input_dependent)
        candidates = [index for group in groups for index in op.inputs if index in group]
        index = candidates[0] if candidates else max(op.index - 1, 0)
        return index, self.layouts[index]

    def get_input_layout(self, op: Op) -> Layout:
        return self.get_primary_input(op)[1]

    def find_consumers(self, index: int) -> list[Op]:
        return [op for op in self.ops[index:] if index in op.inputs]

    def find_descendants(self, *indices: int) -> set[int]:
        """Return `indices` and the indices of all the Ops that depend on them."""
        descendants = set(indices)
        for op in self.ops[min(indices) :]:
            if descendants.intersection(op.inputs):
                descendants.add(op.index)
        return descendants

    def find_ancestors(self, *indices: int) -> list[Op]:
        """Return the Ops at `indices` and all that they depend on, in execution order."""
        ancestors = set(indices)
        for op in reversed(self.ops):
            if op.index in ancestors:
                ancestors.update(op.inputs)
        return [op for op in self.ops if op.index in ancestors]

    def match_ops(self, other: "Run") -> dict[int, Op]:
        """Map each Op's index to the same call in `other`, whose control flow may differ."""
        other_ops = dict(zip(other._op_keys, other.ops, strict=True))
        return {n: other_ops[key] for n, key in enumerate(self._op_keys) if key in other_ops}

    @cached_property
    def _op_keys(self) -> list[tuple[Any, ...]]:
        occurrences: Counter[tuple[Any, ...]] = Counter()
        keys = []
        for op in self.ops:
            key = (op.location, op.name, op.output_index)
            occurrences[key] += 1
            keys.append((*key, occurrences[key]))
        return keys
