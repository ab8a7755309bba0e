"""Save values for the page's Python, which has no torch. page/rpc.py loads them."""

import hashlib
import pickle
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch


class _TorchFreePickler(pickle.Pickler):
    """Pickles tensors as NumPy arrays, and refuses an nn.Module."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Module):
            raise pickle.PicklingError
        if isinstance(value, torch.Tensor):
            return np.asarray, (value.detach().cpu().numpy(),)
        is_float32 = isinstance(value, np.ndarray) and value.dtype == np.float32
        if is_float32 and np.array_equal(half_precision := value.astype(np.float16), value):
            return np.asarray, (half_precision, "float32")  # halves the demo model's download
        return NotImplemented


def save_pickle(value: Any, assets_directory: Path) -> str:
    """Name the file by its hash, so that a browser fetches a model once for all the pages."""
    _TorchFreePickler(buffer := BytesIO(), protocol=5).dump(value)
    name = f"pickles/{hashlib.sha256(buffer.getvalue()).hexdigest()[:16]}.bin"
    (assets_directory / name).parent.mkdir(exist_ok=True)
    (assets_directory / name).write_bytes(zlib.compress(buffer.getvalue()))
    return name
