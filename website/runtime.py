"""Fetch Pyodide and the wheels, each pinned by hash, and pack them with cnnviz for the browser."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import cnnviz
from cnnviz.course import exercises
from cnnviz.errors import CnnvizError
from cnnviz.files import DATA

WEBSITE_DIRECTORY = Path(__file__).parent
PYODIDE_DIRECTORY = WEBSITE_DIRECTORY / "node_modules" / "pyodide"
WHEEL_DIRECTORY = WEBSITE_DIRECTORY / ".parts"
PLATFORM = ["--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14"]
PYODIDE_FILES = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json"]
MAX_BUNDLED_WHEEL_BYTES = 100_000  # a larger wheel is fetched when it is first imported
UNUSED_DIRECTORIES = ("/tests/", "/include/", "/f2py/", "/_examples/")


def fetch_runtime() -> None:
    """Download Pyodide and the wheels, unless the lock files are unchanged since the last call."""
    lock_files = [WEBSITE_DIRECTORY / name for name in ("package-lock.json", "requirements.txt")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in lock_files)).hexdigest()
    stamp_file = WHEEL_DIRECTORY / digest
    npm = shutil.which("npm")
    if npm is None:
        raise CnnvizError("npm is not on PATH. Install Node.js 26 with npm to build the site.")
    if stamp_file.exists() and PYODIDE_DIRECTORY.is_dir():
        return
    shutil.rmtree(WHEEL_DIRECTORY, ignore_errors=True)
    _run_command(npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    pip_download = [sys.executable, "-m", "pip", "download", f"--dest={WHEEL_DIRECTORY}"]
    options = ["--no-deps", "--only-binary=:all:", "--require-hashes", *PLATFORM]
    _run_command(*pip_download, *options, "-r", "requirements.txt")
    stamp_file.touch()


def pack_runtime(assets_directory: Path, requests: list[dict[str, Any]]) -> None:
    """Write Python, the wheels and cnnviz to `assets_directory`, and run `requests` under Node.js.

    The run proves that the requests work under Pyodide, and finds the modules that they import.
    Those are shipped as bytecode, since compiling them would be much of a page's start-up time.
    """
    python_directory = assets_directory / "python"
    python_directory.mkdir()
    for name in [*PYODIDE_FILES, "python_stdlib.zip"]:
        shutil.copyfile(PYODIDE_DIRECTORY / name, python_directory / name)
    files = _read_sources()
    lazy_packages = []
    for wheel in sorted(WHEEL_DIRECTORY.glob("*.whl")):
        wheel_files = {
            name: data for name, data in _read_zip(wheel).items() if _is_runtime_file(name)
        }
        if wheel.stat().st_size <= MAX_BUNDLED_WHEEL_BYTES:
            files |= wheel_files
        else:
            lazy_packages.append(wheel.name.partition("-")[0])
            _write_zip(python_directory / f"{lazy_packages[-1]}.zip", wheel_files)
    files["website/__init__.py"] = f"LAZY_PACKAGES = {lazy_packages}".encode()  # for python.mjs
    for name in ("safetensors/__init__.py", "safetensors/numpy.py"):
        files[name] = b"from website.page.playground.safetensors_stub import *"
    files["data/corpora.csv"] = (DATA / "corpora.csv").read_bytes()  # load_corpus reads it
    _write_zip(python_directory / "cnnviz.zip", files)

    with tempfile.TemporaryDirectory() as temporary_directory:
        bytecode_archive = Path(temporary_directory, "bytecode.zip")
        command = ["node", "precompile.mjs", str(assets_directory), str(bytecode_archive)]
        _run_command(*command, stdin=json.dumps(requests))
        bytecode = _read_zip(bytecode_archive)
    for archive in python_directory.glob("*.zip"):
        files = _read_zip(archive)
        for name in [name for name in files if f"{name}c" in bytecode]:
            del files[name]
            files[f"{name}c"] = bytecode[f"{name}c"]
        _write_zip(archive, files, ZIP_DEFLATED)


def _read_sources() -> dict[str, bytes]:
    """The files of cnnviz and of page/, by archive name, except the reference answers."""
    package = Path(cnnviz.__file__).parent
    reference_directory = Path(exercises.__file__).parent
    return {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for root, directory in ((package, package), (WEBSITE_DIRECTORY, WEBSITE_DIRECTORY / "page"))
        for path in sorted(directory.rglob("*"))
        if path.suffix in (".py", ".pyi", ".json") and not path.is_relative_to(reference_directory)
    }


def _is_runtime_file(name: str) -> bool:
    is_unused = any(directory in name for directory in UNUSED_DIRECTORIES)
    is_build_file = is_unused or name.endswith((".pyi", ".a", ".pxd"))
    return ".dist-info/" in name or not is_build_file  # .dist-info has the licenses


def _read_zip(path: Path) -> dict[str, bytes]:
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def _write_zip(path: Path, files: dict[str, bytes], compression: int = ZIP_STORED) -> None:
    with ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def _run_command(*command: str, stdin: str = "") -> None:
    process = subprocess.run(
        command, cwd=WEBSITE_DIRECTORY, input=stdin, capture_output=True, encoding="utf-8"
    )
    if process.returncode:
        raise CnnvizError(f"`{' '.join(command)}` failed:\n{process.stderr[-3000:]}")
