"""What a user's module is made of, as plain values that change whenever its code does.

Source text will not do: a class that was written in a notebook cell has none.
"""

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import uuid4

import torch
from torch import Tensor

from ..model.devices import to_array

_LIBRARY_DIRECTORIES = [Path(path) for name, path in sysconfig.get_paths().items() if "lib" in name]


class Fingerprint:
    """Of a built module: its weights and settings, its classes, and all that their code can reach.

    Installed libraries are known by name. `user_modules` are the user's own Python modules, and
    `late_imports` those among them that a function imports when it runs.
    """

    def __init__(self, *roots: Any) -> None:
        self.user_modules: set[ModuleType] = set()
        self.late_imports: dict[str, ModuleType] = {}
        self._visited: dict[int, tuple[int, Any]] = {}
        self.parts = self._describe(roots)

    def _describe(self, value: Any) -> Any:
        if isinstance(value, str | int | float | None | torch.dtype | torch.device):
            return repr(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, set | frozenset):
            return sorted(str(self._describe(item)) for item in value)
        if isinstance(value, tuple):
            return [*map(self._describe, value)]
        if id(value) in self._visited:  # shared, or refers to itself
            return self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        return self._describe(self._list_contents(value))

    def _list_contents(self, value: Any) -> Any:
        match value:
            case Tensor():
                is_lazy = torch.nn.parameter.is_lazy(value)
                return b"" if is_lazy else to_array(value).tobytes(), value.requires_grad
            case Mapping():  # hooks are keyed by a global counter, which says nothing
                are_hooks = all(isinstance(k, int) and callable(v) for k, v in value.items())
                return tuple(value.values() if are_hooks else value.items())
            case list():
                return tuple(value)
            case CodeType():
                return value.co_code, value.co_consts, value.co_names
            case partial():
                return value.func, value.args, value.keywords
            case MethodType() | staticmethod() | classmethod():
                return value.__func__, getattr(value, "__self__", None)
            case property():
                return value.fget
            case ModuleType() if self._is_user_module(value.__name__):
                return tuple(item for item in sorted(vars(value).items()) if item[0][:2] != "__")
            case ModuleType():
                return value.__name__
            case type():
                return self._list_class_contents(value)
            case FunctionType():
                return self._list_function_contents(value)
        if hasattr(value, "__dict__"):
            return type(value), vars(value)
        try:  # what pickle would store, but with functions by their code and not by their names
            reduced = value.__reduce_ex__(4)
        except TypeError:
            return uuid4().hex  # what cannot be known again is never reused
        return (*reduced[:3], *(tuple(items or ()) for items in reduced[3:5]))

    def _list_class_contents(self, cls: type) -> Any:
        if not self._is_user_module(cls.__module__):
            return cls.__module__, cls.__qualname__
        # What __init__ does is seen in the module itself. Annotations appear on first use.
        ignored = "__init__", "_abc_impl", "__annotate__", "__annotate_func__"
        members = {n: m for n, m in vars(cls).items() if callable(m) or n[:2] != "__"}
        return cls.__bases__, {name: m for name, m in members.items() if name not in ignored}

    def _list_function_contents(self, function: FunctionType) -> Any:
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        namespace = function.__globals__
        if not self._is_user_module(namespace.get("__name__")):  # but it may wrap a user's function
            return function.__qualname__, tuple(filter(callable, cells))
        codes = list(_walk_code(function.__code__))
        imports = tuple(
            module for code in codes for module in self._import_modules(code, namespace)
        )
        used = tuple(
            namespace[name] for code in codes for name in code.co_names if name in namespace
        )
        return (
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            cells,
            imports,
            used,
        )

    def _import_modules(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
        """Run the import statements of `code`, and yield the user's modules among their results."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    module = __import__(step.argval, namespace, {}, names.argval, level.argval)
                    package = module.__name__.partition(".")[0]
                    if self._is_user_module(package):
                        members = [
                            name for name in sys.modules if name.partition(".")[0] == package
                        ]
                        self.late_imports |= {
                            n: sys.modules[n] for n in members if self._is_user_module(n)
                        }
                        yield module

    def _is_user_module(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if module is None or name == "__main__":
            return True
        path = getattr(module, "__file__", None) or next(
            iter(getattr(module, "__path__", ())), None
        )
        if not path or module.__name__.partition(".")[0] == "cnnviz" or "-packages" in path:
            return False
        if any(Path(path).is_relative_to(directory) for directory in _LIBRARY_DIRECTORIES):
            return False
        self.user_modules.add(module)
        return True


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)
