"""Where and how a module runs: its device, its seed, its precision and its mode."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..errors import CnnvizError

CPU = torch.device("cpu")
_SEED_LOCK = threading.RLock()  # PyTorch's generators are global


def select_device(name: str = "auto") -> torch.device:
    """Return the named device. "auto" is a CUDA card that works, or else the CPU.

    Apple's MPS must be named: it compiles anew for each shape, and does not repeat a seed.
    """
    if name != "auto":
        if error := _test_device(str(name)):
            raise CnnvizError(f"device is {name!r}. {error} Use device='cpu' or 'auto'.")
        return torch.device(name)
    if not torch.cuda.is_available():
        return CPU
    if error := _test_device("cuda"):
        warnings.warn(f"{error} The CPU is used instead.", stacklevel=1)
    return CPU if error else torch.device("cuda")


@cache
def _test_device(name: str) -> str:
    """Return the error of a first sum, or "". A card that is too old still counts as available."""
    try:
        torch.ones(2, device=name).sum().item()
    except Exception as error:  # each kind of device raises its own
        reason = str(error).partition("\n")[0].partition(". ")[0]
        return f"PyTorch {torch.__version__} cannot compute on {name}: {reason}."
    return ""


def get_device(module: nn.Module) -> torch.device:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), CPU)


def describe_device(device: torch.device) -> str:
    is_cuda = device.type == "cuda"
    return f"{device} ({torch.cuda.get_device_name(device)})" if is_cuda else str(device)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to a device, without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_array(tensor: Tensor) -> np.ndarray:
    """Widen 16-bit floats: NumPy has no bfloat16, and sums float16 badly."""
    is_narrow = tensor.dtype in (torch.bfloat16, torch.float16)
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


@contextmanager
def fixed_seed(seed: int | None, device: torch.device = CPU) -> Iterator[None]:
    """Run a block from `seed`, or from the current random state, and then restore that state."""
    indices = [] if device.type == "cpu" else [device]
    with _SEED_LOCK, torch.random.fork_rng(indices, device_type=device.type):
        if seed is not None:
            set_seed(seed, device)
        yield


def set_seed(seed: int, device: torch.device) -> None:
    """Seed the CPU and `device`, and leave any other card's generator alone."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type != "cpu":
        torch.manual_seed(seed)


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Turn off dropout, gradients and TF32, and then restore the mode of each layer."""
    training_layers = [layer for layer in module.modules() if layer.training]
    # TF32 rounds to about 1e-3, and differently for each batch size.
    cudnn: Any = torch.backends.cudnn
    operations = cudnn.conv, cudnn.rnn
    precisions = {op: op.fp32_precision for op in operations if torch.cuda.is_initialized()}
    try:
        for operation in precisions:
            operation.fp32_precision = "ieee"
        with torch.no_grad():
            if training_layers:
                module.eval()
            yield
    finally:
        for layer in training_layers:
            layer.training = True
        for operation, precision in precisions.items():
            operation.fp32_precision = precision


@contextmanager
def run_on_cpu(module: nn.Module) -> Iterator[None]:
    """Move a module to the CPU for a block. On CUDA, one invalid id would end the process."""
    device = get_device(module)
    has_accelerator = device.type != "cpu" or torch.accelerator.is_available()
    try:
        module.cpu()
        with _RedirectToCpu() if has_accelerator else nullcontext():
            yield
    finally:
        module.to(device)


class _RedirectToCpu(TorchFunctionMode):
    """Keep a module on the CPU even if its `forward` names a device, as tutorials' often do."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.cuda:
            return args[0]
        if func is Tensor.to:
            args = tree_map_only((str, torch.device), lambda _: CPU, args)
        if kwargs and kwargs.get("device") is not None:
            kwargs = kwargs | {"device": CPU}
        return func(*args, **kwargs or {})
