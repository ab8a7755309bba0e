"""Compile, at build time, the modules that the pages import."""

import marshal
import sys
from importlib.util import MAGIC_NUMBER
from zipfile import ZipFile

PYC_HEADER = MAGIC_NUMBER + bytes(12)  # a sourceless .pyc file needs no timestamp or size


def save_imported_modules(path: str) -> None:
    """Write a .pyc file for each pure Python module in `sys.modules` to the zip file `path`."""
    with ZipFile(path, "w") as archive:
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__spec__", None)
            if spec and spec.name == name and (spec.origin or "").endswith(".py"):
                stem = name.replace(".", "/") + ("/__init__" if hasattr(module, "__path__") else "")
                bytecode = marshal.dumps(spec.loader.get_code(name))
                archive.writestr(f"{stem}.pyc", PYC_HEADER + bytecode)
