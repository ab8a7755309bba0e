"""The arguments of one call of a module, and copies of that call with other sentences."""

import copy
import inspect
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

AxisOrder = tuple[str, ...]  # the letter of each axis of an input, or "" for an unnamed axis


@dataclass(frozen=True, eq=False)
class ModuleInput:
    """One tensor, array, integer or list of integers among the arguments."""

    name: str
    original: Any  # as the caller passed it
    value: Tensor
    axes: AxisOrder = ()
    kind: Literal["data", "mask", "lengths", "N", "L"] = "data"  # "N" and "L" are scalar sizes
    device: torch.device | None = None  # the device to move `value` to, if any

    def select(self, rows: Sequence[int], columns: Sequence[int]) -> Tensor:
        """Index `value` along N and L. A mask or lengths then marks every position as valid."""
        value = self.value
        if self.kind == "mask":  # the value that is most frequent within one row means "valid"
            by_row = value.movedim(self.axes.index("N"), 0).flatten(1)
            valid = max(torch.unique(value), key=lambda v: ((by_row == v).sum(1).max(), v))
            value = torch.full_like(value, valid.item())
        for dim, letter in enumerate(self.axes):
            if indices := {"N": rows, "L": columns}.get(letter):
                value = value.index_select(dim, torch.tensor(indices, device=value.device))
        size = {"lengths": len(columns), "L": len(columns), "N": len(rows)}.get(self.kind)
        return value if size is None else torch.full_like(value, size)

    def pad_beyond(self, lengths: Tensor, pad_value: float) -> Tensor:
        """Return `value` with the positions at or beyond `lengths` turned into padding."""
        value, lengths = self.value, lengths.to(self.value.device)
        if self.kind == "lengths":
            return lengths.to(value.dtype).view(value.shape)
        if not {"N", "L"} <= set(self.axes):
            return value
        dims = self.axes.index("N"), len(self.axes) - 1 - self.axes[::-1].index("L")
        value = value.movedim(dims, (0, 1)).clone()
        padded = torch.arange(value.shape[1], device=value.device) >= lengths[:, None]
        value[padded] = (value[padded] == 0).to(value.dtype) if self.kind == "mask" else pad_value
        return value.movedim((0, 1), dims).contiguous()


@dataclass(frozen=True, eq=False)
class ModuleCall:
    arguments: inspect.BoundArguments
    inputs: tuple[ModuleInput, ...]  # in argument order
    primary: ModuleInput  # the input that holds the words
    lengths: Tensor | None = None  # for packing `primary` again, if it was a PackedSequence

    @classmethod
    def from_arguments(cls, arguments: inspect.BoundArguments) -> "ModuleCall | None":
        """Collect the inputs among `arguments`. Return None if none of them has an axis."""
        inputs: list[ModuleInput] = []
        _map_inputs(
            arguments.arguments,
            "",
            lambda name, original: inputs.append(ModuleInput(name, original, _to_tensor(original))),
        )
        candidates = [item for item in inputs if item.value.dim()]
        if not candidates:
            return None
        primary = min(candidates, key=_rank_as_primary)
        is_packed = isinstance(primary.original, PackedSequence)
        lengths = pad_packed_sequence(primary.original)[1] if is_packed else None
        return cls(arguments, tuple(inputs), primary, lengths)

    @classmethod
    def from_ids(cls, ids: Tensor) -> "ModuleCall":
        primary = ModuleInput("ids", ids, ids, ("N", "L"))
        return cls(inspect.signature(lambda ids: None).bind(ids), (primary,), primary)

    @property
    def sizes(self) -> dict[str, int]:
        """N and L; 0 if the primary input has no such axis."""
        by_letter = dict(zip(self.primary.axes, self.primary.value.shape, strict=False))
        return {letter: by_letter.get(letter, 0) for letter in "NL"}

    @property
    def tensor_inputs(self) -> list[ModuleInput]:
        """The primary input, followed by the other inputs that were passed as tensors."""
        others = [item for item in self.inputs if item is not self.primary]
        return [self.primary, *(item for item in others if isinstance(item.original, Tensor))]

    def get_input_label(self, item: ModuleInput) -> str:
        if item is self.primary:
            return "vectors" if item.value.is_floating_point() and item.value.dim() > 2 else "ids"
        return item.name if item.kind == "data" else item.kind

    def invoke(self, module: nn.Module, values: dict[ModuleInput, Tensor]) -> Any:
        """Call `module` with `values`, each converted to the type of its original argument."""
        remaining = iter(self.inputs)

        def convert_input(name: str, original: Any) -> Any:
            value = values[item := next(remaining)]
            if isinstance(original, PackedSequence):
                if item is self.primary and self.lengths is not None:
                    return pack_padded_sequence(value, self.lengths, True, enforce_sorted=False)
                return original
            if isinstance(original, Tensor):
                return value
            return value.numpy() if isinstance(original, np.ndarray) else value.tolist()

        bound = inspect.BoundArguments(
            self.arguments.signature, _map_inputs(self.arguments.arguments, "", convert_input)
        )
        return module(*bound.args, **bound.kwargs)

    def map_inputs(self, transform: Callable[[ModuleInput], ModuleInput]) -> "ModuleCall":
        inputs = tuple(map(transform, self.inputs))
        return replace(self, inputs=inputs, primary=inputs[self.inputs.index(self.primary)])

    def replace_input(self, target: ModuleInput, **changes: Any) -> "ModuleCall":
        return self.map_inputs(lambda item: replace(item, **changes) if item is target else item)

    def replace_words(self, words: Tensor) -> "ModuleCall":
        return self.replace_input(self.primary, value=words)

    def assign_axes(self, axes: AxisOrder) -> "ModuleCall":
        """Give the primary input `axes`, and locate the same N and L in the other inputs."""
        primary = replace(self.primary, axes=axes)
        widths = {max(item.value.shape) for item in self.inputs if item.value.dim() == 2}
        return self.map_inputs(
            lambda item: (
                primary if item is self.primary else _classify_input(item, primary, len(widths) < 2)
            )
        )

    def iter_interpretations(self) -> Iterator["ModuleCall"]:
        """Yield this call and, if N = L, variants with another input transposed or without N."""
        yield self
        for item in self.inputs if self.sizes["N"] == self.sizes["L"] else ():
            if item is not self.primary and {"N", "L"} <= set(item.axes):
                swapped = tuple({"N": "L", "L": "N"}.get(letter, "") for letter in item.axes)
                yield self.replace_input(item, axes=swapped)
            if item is not self.primary and "N" in item.axes:
                positions_only = tuple("L" if letter else "" for letter in item.axes)
                yield self.replace_input(item, axes=positions_only, kind="data")

    def select(self, rows: Sequence[int], columns: Sequence[int]) -> "ModuleCall":
        """Return an unpadded call made of the sentences `rows` and the positions `columns`."""
        call = self.map_inputs(lambda item: replace(item, value=item.select(rows, columns)))
        return replace(call, lengths=torch.full((len(rows),), len(columns)))

    def pad_beyond(self, lengths: Sequence[int], pad_id: int) -> "ModuleCall":
        """Pad a result of `select` beyond `lengths`, and update its masks and lengths to match."""
        ends = torch.tensor(lengths)
        call = self.map_inputs(
            lambda item: replace(item, value=item.pad_beyond(ends, pad_id * (item is self.primary)))
        )
        return replace(call, lengths=ends)


def _classify_input(item: ModuleInput, primary: ModuleInput, is_single_text: bool) -> ModuleInput:
    """Infer the `kind` and `axes` of a secondary input from its shape, values and name."""
    value, name = item.value, item.name.lower()
    batch_size, length = (primary.value.shape[primary.axes.index(letter)] for letter in "NL")
    if not value.dim():
        is_n, is_l = "batch" in name and value == batch_size, "len" in name and value == length
        return replace(item, kind="N" if is_n else "L" if is_l else "data")
    shape, axes = value.shape, [""] * value.dim()
    default_dim = primary.axes.index("N")
    if value.is_floating_point() and value.dim() == 3 and length not in shape[:2]:
        default_dim = 1  # an RNN's hidden state is (layers, N, features)
    batch_dims = [dim for dim in (default_dim, 0, 1) if shape[dim : dim + 1] == (batch_size,)]
    if batch_dims and not (shape == (length, length) and batch_size != length):
        axes[batch_dims[0]] = "N"
    is_mask = value.dtype == torch.bool or _is_binary_matrix(value) or "mask" in name
    length_dims = [dim for dim, size in enumerate(shape) if size == length and not axes[dim]]
    if not is_mask:  # only a mask can have L on two axes
        length_dims = [dim for dim in length_dims if dim < 2 or primary.axes[-1] == "L"][:1]
    for dim in length_dims:
        axes[dim] = "L"
    if is_mask and {"N", "L"} <= set(axes) and len(torch.unique(value)) <= 2:
        return replace(item, axes=tuple(axes), kind="mask")
    in_range = value.numel() == batch_size and value.min() > 0 and value.max() <= length
    is_lengths = in_range and (value.max() == length or ("len" in name and is_single_text))
    return replace(item, axes=tuple(axes), kind="lengths" if is_lengths else "data")


def _rank_as_primary(item: ModuleInput) -> tuple[bool, bool, bool, int]:
    """Sort key: ids come before masks and floats, and word ids before character ids."""
    value, is_float = item.value, item.value.is_floating_point()
    rank = value.dim()
    return rank < 2, _is_binary_matrix(value), is_float, -rank if is_float else rank


def _is_binary_matrix(value: Tensor) -> bool:
    return value.dim() == 2 and bool(((value == 0) | (value == 1)).all())


def _to_tensor(original: Any) -> Tensor:
    if isinstance(original, PackedSequence):
        return pad_packed_sequence(original, batch_first=True)[0].detach()
    return torch.as_tensor(original).detach()


def _map_inputs(tree: Any, name: str, transform: Callable[[str, Any], Any]) -> Any:
    """Copy `tree` with `transform(name, input)` applied to each input in it.

    torch's pytree does not enter unregistered containers, which batches often are: a UserDict,
    a tokenizer's BatchEncoding, or an object whose attributes are tensors.
    """
    is_int_list = isinstance(tree, list | tuple) and tree and all(type(x) is int for x in tree)
    is_array = isinstance(tree, np.ndarray) and tree.dtype.kind in "biuf"
    if is_int_list or is_array or type(tree) is int or isinstance(tree, Tensor | PackedSequence):
        return transform(name, tree)
    if isinstance(tree, list | tuple):
        items = [_map_inputs(item, name, transform) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    fields = tree if isinstance(tree, MutableMapping) else getattr(tree, "__dict__", {})
    if fields is not tree and not any(isinstance(x, Tensor | tuple) for x in fields.values()):
        return tree  # an object that holds no tensors
    duplicate = copy.copy(tree)
    (duplicate if fields is tree else vars(duplicate)).update(
        {key: _map_inputs(value, str(key), transform) for key, value in fields.items()}
    )
    return duplicate
