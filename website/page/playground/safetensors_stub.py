"""The subset of the safetensors package that cnnviz calls. Pyodide has no build of it.

A file is the header's length in 8 bytes, a JSON header, and the arrays' little-endian bytes.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
}


class SafetensorError(Exception):
    pass


def save(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    dtype_names = {dtype: name for name, dtype in DTYPES.items()}
    header: dict[str, Any] = {"__metadata__": metadata}
    data = bytearray()
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):  # for alignment
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": dtype_names[array.dtype],
            "shape": array.shape,
            "data_offsets": offsets,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


@contextmanager
def safe_open(path: Path, framework: str) -> Iterator[SimpleNamespace]:
    content = path.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    data, arrays = content[data_start:], {}
    try:
        header = json.loads(content[8:data_start])
        metadata = header.pop("__metadata__", None)
        for name, entry in header.items():
            buffer = bytearray(data[slice(*entry["data_offsets"])])
            arrays[name] = np.frombuffer(buffer, DTYPES[entry["dtype"]]).reshape(entry["shape"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SafetensorError(str(error)) from error
    yield SimpleNamespace(metadata=lambda: metadata, keys=arrays.keys, get_tensor=arrays.get)
