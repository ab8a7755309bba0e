"""Convert arguments and results to JSON data and back, and describe them in messages.

Every result is converted before it is compared. A notebook, the grader and a browser therefore
compare the same data, and no method of a student's object takes part in the comparison.
Tensors are recognized by their attributes, so this module does not import torch.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_ELEMENT_COUNT = 1_000_000
MAX_INTEGER_BITS = 10_000  # Python refuses to format much longer integers

type Array = NDArray[Any]
type TensorFactory = Callable[[Array, bool], Any]  # called with the values and `requires_grad`


class TensorArray(np.ndarray[Any, Any]):
    """The values of a torch tensor."""


class ValuesAndIndices(NamedTuple):
    """The result of torch's `max`, `topk` or `sort`."""

    values: Any
    indices: Any


@dataclass(frozen=True, eq=False)
class UnsupportedValue:
    """Represents a value that has no JSON form. It equals no other value."""

    description: str

    def __repr__(self) -> str:
        return self.description


def encode_value(value: Any, *, strict: bool = False) -> Any:
    """Return `value` as JSON data. With `strict`, an unsupported value raises TypeError."""

    def encode_items(items: Any) -> list[Any]:
        return [encode_value(item, strict=strict) for item in items]

    match value:
        case None | bool() | str():
            return value
        case Integral() if int(value).bit_length() > MAX_INTEGER_BITS:
            return {"unsupported": f"an integer of {int(value).bit_length()} bits"}
        case Integral():
            return int(value)
        case Real():
            return float(value)
        case np.bool_():
            return bool(value)
        case tuple() if hasattr(value, "values") and hasattr(value, "indices"):
            return {"values_and_indices": encode_items(value)}
        case list() | tuple() | set() | frozenset() if len(value) <= MAX_ELEMENT_COUNT:
            kind = (
                "list"
                if isinstance(value, list)
                else "tuple"
                if isinstance(value, tuple)
                else "set"
            )
            return {kind: encode_items(value)}
        case Mapping() if len(value) <= MAX_ELEMENT_COUNT:
            return {"dict": encode_items(value.items())}
        case _ if is_array(value) and np.prod(value.shape) <= MAX_ELEMENT_COUNT:
            array = value if isinstance(value, np.ndarray) else value.numpy(force=True)
            if array.dtype.kind not in "biufc":
                return encode_value(array.tolist(), strict=strict)
            return {
                "tensor" if _is_tensor(value) else "array": b64encode(array.tobytes()).decode(),
                "dtype": array.dtype.str,
                "shape": list(array.shape),
                "requires_grad": getattr(value, "requires_grad", False),
            }
    if strict:
        raise TypeError(describe_value(value))
    return {"unsupported": describe_value(value)}


def wrap_tensor_values(array: Array, requires_grad: bool) -> TensorArray:
    return array.view(TensorArray)


def decode_value(data: Any, create_tensor: TensorFactory = wrap_tensor_values) -> Any:
    """Invert `encode_value`. `create_tensor` determines the type that tensors get."""

    def decode_items(items: list[Any]) -> list[Any]:
        return [decode_value(item, create_tensor) for item in items]

    match data:
        case {"list": items}:
            return decode_items(items)
        case {"tuple": items}:
            return tuple(decode_items(items))
        case {"set": items}:
            return set(decode_items(items))
        case {"dict": items}:
            return dict(decode_items(items))
        case {"values_and_indices": items}:
            return ValuesAndIndices(*decode_items(items))
        case {"tensor": content} | {"array": content}:
            array = np.frombuffer(b64decode(content), data["dtype"]).reshape(data["shape"]).copy()
            return create_tensor(array, data["requires_grad"]) if "tensor" in data else array
        case {"unsupported": description}:
            return UnsupportedValue(str(description))
    return data


def describe_value(value: Any) -> str:
    """Return a short description of `value`: the shape of an array, or else its repr."""
    if is_array(value):
        kind = "a tensor" if _is_tensor(value) else "an array"
        shape = tuple(value.shape)
        return f"{kind} of shape {shape}" if shape else describe_value(value.item())
    if isinstance(value, list | tuple) and any(map(is_array, value)):
        kind = "tensors" if any(map(_is_tensor, value)) else "arrays"
        shapes = [str(tuple(getattr(item, "shape", ()))) for item in value]
        return f"{len(value)} {kind} of shape {' or '.join(dict.fromkeys(shapes))}"
    if hasattr(value, "forward"):
        return f"a {type(value).__name__} module"
    if isinstance(value, tuple):  # includes torch.Size
        text = f"({', '.join(map(describe_value, value))}{',' * (len(value) == 1)})"
    else:
        text = repr(round(float(value), 4) if isinstance(value, float) else value)
    # Keep the end too, which is where two lists often differ.
    return text if len(text) <= 80 else f"{text[:45]} … {text[-32:]}"


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _is_tensor(value)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, TensorArray) or hasattr(value, "requires_grad")
