"""Run a module once, and record every tensor operation in it."""

import inspect
import linecache
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from . import limits
from .calls import ModuleCall
from .containers import iter_leaves, map_leaves
from .limits import TraceLimitError, check_limit
from .module_state import get_layer_names, preserve_module_state
from .notebook_lines import count_stripped_lines
from .operations import Op, ParameterInfo, Patch, SourceLocation, TensorInfo, get_shape
from .parameters import collect_parameters, find_autograd_leaves, find_optional_layers
from .run import Run

TORCH_DIRECTORY = str(Path(torch.__file__).parent / "_")[:-1]  # the separator excludes torchinfo
SITE_PACKAGES = sysconfig.get_path("purelib")
TRACING_DIRECTORY = str(Path(__file__).parents[1])
GRAPH_BREAKS = ("tolist", "numpy", "array", "item", "float")


def record_run(
    module: nn.Module,
    call: ModuleCall,
    caller: SourceLocation,
    *,
    is_rerun: bool = False,
    patch: Patch | None = None,
) -> Run:
    """Invoke `call` on `module`. `caller` is the location of any Op that has no user code.

    A rerun is compared with other runs, so it stores its tensors, and runs in eval mode with
    dropout and gradients disabled.
    """
    with (
        preserve_module_state(module, clone_large_parameters=False) as layers,
        torch.set_grad_enabled(not is_rerun),
        warnings.catch_warnings(action="ignore"),
    ):
        registered = set(module.modules())
        for layer in layers if is_rerun else ():
            if layer in registered or "Dropout" not in type(layer).__name__:
                layer.training = False
        recorder = Recorder(module, caller, Tensor.clone if is_rerun else None, is_rerun, patch)
        parameters, rng_state = tuple(recorder.parameters.values()), torch.get_rng_state()
        values = {item: item.value.to(item.device, copy=True) for item in call.inputs}
        for item in call.tensor_inputs:
            recorder.add_input(call.get_input_label(item), values[item])
        try:
            with register_module_parameter_registration_hook(recorder.add_parameter), recorder:
                result = call.invoke(module, values)
        except TraceLimitError:
            raise
        except Exception as error:
            message = f"{type(error).__name__}: {error}".strip()
            failed_op = recorder.find_failed_op(error)
            return Run(
                module, caller, call, tuple(recorder.ops), (), failed_op, message, patch=patch
            )
        outputs = list(iter_leaves(getattr(result, "__dict__", None) or result, Tensor))
        ids_with_grad = find_autograd_leaves(outputs) & recorder.parameters.keys()
        return Run(
            module,
            caller,
            call,
            tuple(recorder.ops),
            tuple(index for index in map(recorder.find_producer, outputs) if index is not None),
            used_rng=not torch.equal(rng_state, torch.get_rng_state()),
            has_result=result is not None,
            graph_breaks=tuple(recorder.graph_breaks),
            parameters=parameters,
            optional_layers=frozenset() if is_rerun else find_optional_layers(module),
            layers_with_grad=frozenset(recorder.parameters[key].layer for key in ids_with_grad),
            patch=patch,
        )


def get_caller_location() -> SourceLocation:
    """Return the line that called into cnnviz."""
    package_directory = str(Path(TRACING_DIRECTORY).parent)
    stack = ((_get_filename(frame), line) for frame, line in traceback.walk_stack(sys._getframe()))
    filename, line = next(pair for pair in stack if not pair[0].startswith(package_directory))
    if filename.startswith(SITE_PACKAGES):  # a widget's callback, not the user's code
        return SourceLocation(1)
    source = linecache.getline(filename, line).strip()
    return SourceLocation(line + count_stripped_lines(filename), source)


class Recorder(TorchFunctionMode):
    """Intercepts every torch function and tensor method. Forward hooks would see only layers."""

    def __init__(
        self,
        module: nn.Module,
        caller: SourceLocation,
        store_value: Callable[[Tensor], Tensor] | None,
        is_rerun: bool = False,
        patch: Patch | None = None,
    ) -> None:
        super().__init__()
        self.patch = patch
        self.caller, self.store_value, self.is_rerun = caller, store_value, is_rerun
        self.layer_names = {id(layer): name for layer, name in get_layer_names(module).items()}
        self.parameters = collect_parameters(module)
        self.ops: list[Op] = []
        self.graph_breaks: list[Op] = []
        self.producers: Any = WeakIdKeyDictionary()  # tensor or storage -> the index of its Op
        self.created_parameters: list[Tensor] = []  # kept alive, so that no `id` is reused
        self.counted_ids: set[int] = set()
        self.element_count = 0
        self.count_stripped_lines = cache(count_stripped_lines)
        self.failure: tuple[Exception, Op] | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, _get_canonical_name(func)
        size = limits.estimate_output_size(name, (args, kwargs))
        check_limit(f"element count of `{name}`", size)
        # Before the call, because an in-place operation changes its argument's producer.
        arguments = self._describe_tensors((args, kwargs))
        patch = self.patch
        if patch and patch.name == name and patch.matches(self._make_op(name, func, arguments)):
            return self._call_replacement(patch, func, (args, kwargs))
        try:
            _check_cuda_ids(name, args)
            skips_dropout = self.is_rerun and "dropout" in name and args
            result = args[0] if skips_dropout else func(*args, **kwargs)
        except Exception as error:
            self.failure = error, self._make_op(name, func, arguments)
            raise
        outputs = list(iter_leaves(args[0] if name == "setitem" else result, Tensor))
        if name in GRAPH_BREAKS and not outputs and args[0].is_floating_point():
            self.graph_breaks.append(self._make_op(name, func, arguments))
        if outputs and not isinstance(outputs[0], nn.Parameter):
            op = self._make_op(name, func, arguments)
            count = self._count_new_parameters(iter_leaves((args, kwargs), nn.Parameter))
            for n, output in enumerate(outputs):
                self.add_op(replace(op, output_index=n, parameter_count=0 if n else count), output)
        return result

    def _call_replacement(self, patch: Patch, func: Callable[..., Any], arguments: Any) -> Any:
        """Record the operations of `patch.replacement` in place of the call of `func`."""

        def call_original(*tensors: Tensor) -> Any:
            remaining = iter(tensors)
            args, kwargs = map_leaves(arguments, Tensor, lambda _: next(remaining))
            return func(*args, **kwargs)

        self.patch = None  # the replacement may call `func` itself
        try:
            with self:
                return patch.replacement(call_original, *iter_leaves(arguments, Tensor))
        finally:
            self.patch = patch

    def add_input(self, name: str, tensor: Tensor) -> None:
        self.add_op(Op(0, name, SourceLocation(0)), tensor)

    def add_op(self, op: Op, output: Tensor) -> None:
        if nn.parameter.is_lazy(output) or output.is_nested:
            return
        index = len(self.ops)
        self.element_count += output.numel() if index else 0
        max_elements = limits.MAX_RERUN_ELEMENTS if self.is_rerun else limits.MAX_RUN_ELEMENTS
        check_limit(f"element count of `{op.name}`", output.numel())
        check_limit("total element count of the forward pass", self.element_count, max_elements)
        check_limit("operation count of the forward pass", index, limits.MAX_OPERATIONS)
        is_dense = output.layout == torch.strided and not output.is_meta
        self.ops.append(
            replace(
                op,
                index=index,
                shape=tuple(output.shape),
                dtype=output.dtype,
                value=self.store_value(output) if self.store_value and is_dense else None,
                requires_grad=output.requires_grad,
            )
        )
        self.producers[output] = index
        if is_dense and not output._is_view():
            self.producers[output.untyped_storage()] = index

    def add_parameter(self, layer: nn.Module, name: str, weight: Tensor | None) -> None:
        """Record a parameter that is created during the forward pass."""
        if weight is not None and id(weight) not in self.parameters:
            location = self._find_location(traceback.walk_stack(sys._getframe()))
            self.parameters[id(weight)] = ParameterInfo(
                f"nn.{type(layer).__name__}", unregistered=True, created_at=location
            )
            self.created_parameters.append(weight)

    def find_producer(self, tensor: Tensor) -> int | None:
        """Return the index of the Op that made `tensor`.

        `Variable(x)` is not a torch function, so its result is matched to x by its storage.
        """
        is_leaf = isinstance(tensor, nn.Parameter) or not get_shape(tensor)
        index: int | None = self.producers.get(tensor)
        if index is not None or is_leaf or tensor.layout != torch.strided:
            return index
        index = self.producers.get(tensor.untyped_storage())
        return index if index is not None and self.ops[index].shape == get_shape(tensor) else None

    def find_failed_op(self, error: Exception) -> Op:
        """Describe what raised `error`: a torch function, a layer's own check, or plain Python."""
        if self.failure and self.failure[0] is error:
            return self.failure[1]
        frames = list(traceback.walk_tb(error.__traceback__))[::-1]
        index, location = len(self.ops), self._find_location(frames)
        for frame, _ in takewhile(lambda pair: _is_in_torch(pair[0]), frames):
            if frame.f_code.co_name == "forward":
                layer, *args = map(frame.f_locals.get, inspect.getargvalues(frame).args)
                attributes = {k: v for k, v in vars(layer).items() if isinstance(v, int)}
                name = type(layer).__name__
                return Op(index, name, location, self._describe_tensors(args), attributes)
        return Op(index, "", location)

    def _count_new_parameters(self, weights: Iterable[Tensor]) -> int:
        counts = {
            id(weight): weight.numel()
            for weight in weights
            if id(weight) in self.parameters and not self.parameters[id(weight)].unregistered
            if get_shape(weight) and id(weight) not in self.counted_ids
        }
        self.counted_ids.update(counts)
        return sum(counts.values())

    def _make_op(self, name: str, func: Callable[..., Any], arguments: Any) -> Op:
        args, kwargs = arguments
        location = self._find_location(traceback.walk_stack(sys._getframe()))
        return Op(len(self.ops), name, location, args, kwargs, func)

    def _describe_tensors(self, tree: Any) -> Any:
        def describe_tensor(x: Tensor) -> TensorInfo:
            producer, parameter = self.find_producer(x), self.parameters.get(id(x))
            return TensorInfo(get_shape(x), x.dtype, producer, x.requires_grad, parameter)

        return map_leaves(tree, Tensor, describe_tensor)

    def _find_location(self, frames: Iterable[tuple[FrameType, int]]) -> SourceLocation:
        """Return the innermost line of user code, or else the innermost line outside torch."""
        candidates: list[tuple[str, int]] = []
        module, in_torch_layer, in_temporary_layer = None, False, False
        for frame, line in frames:
            if frame.f_code is record_run.__code__ or (module is not None and not self.caller.line):
                break
            if frame.f_code.co_name == "forward" and module is None:
                layer = next(map(frame.f_locals.get, frame.f_code.co_varnames), None)
                module = self.layer_names.get(id(layer))
                in_temporary_layer |= module is None
                in_torch_layer = not candidates and _is_in_torch(frame)
            if not _get_filename(frame).startswith((TORCH_DIRECTORY, TRACING_DIRECTORY)):
                candidates.append((_get_filename(frame), line))
        if not candidates:
            return replace(self.caller, module=module or "", in_torch_layer=in_torch_layer)
        filename, line = min(candidates, key=lambda pair: pair[0].startswith(SITE_PACKAGES))
        source = linecache.getline(filename, line).strip()
        line += self.count_stripped_lines(filename)
        return SourceLocation(line, source, module or "", in_torch_layer, in_temporary_layer)


def _get_filename(frame: FrameType) -> str:
    return frame.f_code.co_filename


def _is_in_torch(frame: FrameType) -> bool:
    return _get_filename(frame).startswith(TORCH_DIRECTORY)


def _get_canonical_name(func: Any) -> str:
    """Return one name for all variants: `x.add_(y)`, `y + x` and `torch.add` are all "add"."""
    name: str = getattr(func, "__name__", "call")
    if name == "__get__":  # a property, such as x.T
        return getattr(func.__self__, "__name__", "property")
    if name.startswith("__r") and hasattr(Tensor, f"__{name[3:]}"):
        name = name[3:]
    return name.strip("_")


def _check_cuda_ids(name: str, args: tuple[Any, ...]) -> None:
    """Raise the CPU's IndexError. On CUDA, a device-side assert would disable the process's GPU."""
    is_cuda_lookup = name == "embedding" and args[0].is_cuda
    if is_cuda_lookup and ((args[0] < 0) | (args[0] >= len(args[1]))).any():
        raise IndexError("index out of range in self")
