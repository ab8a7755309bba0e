"""Copy the course to a directory, and refresh it after an upgrade without losing any work."""

import hashlib
import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import CnnvizError
from ..files import NOTEBOOKS, atomic_write

MANIFEST_NAME = ".cnnviz-copies.json"  # the hashes of the copied files, to detect edits
BACKUP_DIRECTORY = "cnnviz-backups"
SOLUTIONS_LINK = re.compile(r"\[Worked solutions\]\(solutions/\w+\.py\)( · )?")


def copy_course(directory: Path, solutions: bool | None = None) -> dict[str, list[str]]:
    """Update `directory`, and return the file names by status.

    The statuses are "copied", "refreshed", "current", "edited", "outdated" (edited, and not known
    to be the current version) and "backups". `solutions=None` keeps the directory's setting.
    """
    manifest = _read_manifest(directory)
    if solutions is not None:
        manifest["solutions"] = solutions
    statuses = defaultdict(list)
    for name, content in _read_course_files(manifest["solutions"]).items():
        path, copied_hashes = directory / name, manifest["files"].get(name, {})
        new_hashes = _compute_hashes(name, content)
        hashes = _compute_hashes(name, path.read_bytes()) if path.is_file() else {"text": ""}
        is_unedited = (
            hashes["text"] in (copied_hashes.get("text"), new_hashes["text"])
            and not path.is_symlink()
        )
        # Unedited, but saved by Jupyter: its outputs and cell metadata are the student's.
        is_resaved = is_unedited and hashes not in (copied_hashes, new_hashes)
        if name.startswith("solutions/") and not manifest["solutions"]:
            if is_unedited:
                path.unlink()
        elif os.path.lexists(path) and not is_unedited:
            is_current = copied_hashes.get("text") == new_hashes["text"]
            statuses["edited" if is_current else "outdated"].append(name)
        elif hashes == new_hashes or (is_resaved and hashes["text"] == new_hashes["text"]):
            statuses["current"].append(name)
            manifest["files"][name] = new_hashes
        else:
            if is_resaved:
                statuses["backups"].append(_back_up_file(directory, name))
            statuses["refreshed" if is_unedited else "copied"].append(name)
            write_file(path, content)
            manifest["files"][name] = new_hashes
    manifest_content = json.dumps(manifest, indent=1).encode()
    manifest_path = directory / MANIFEST_NAME
    if not manifest_path.is_file() or manifest_path.read_bytes() != manifest_content:
        write_file(manifest_path, manifest_content)
    return statuses


def list_extra_files(directory: Path) -> list[str]:
    """List the solutions, checkpoints, backups and notebooks that a new handout would not have."""
    handout = _read_course_files(solutions=False)
    paths = {*directory.rglob("*.ipynb"), *directory.glob("solutions/**/*")}
    names = [path.relative_to(directory).as_posix() for path in paths if path.is_file()]
    return sorted(name for name in names if (directory / name).read_bytes() != handout.get(name))


def withhold_solutions(content: bytes) -> bytes:
    """Return the notebook `content` without its saved outputs and its link to the solutions."""
    notebook = json.loads(SOLUTIONS_LINK.sub("", content.decode()))
    clear_outputs(notebook)
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def clear_outputs(notebook: dict[str, Any]) -> None:
    """Remove the outputs of `notebook` in place, including its widgets' saved state."""
    notebook.get("metadata", {}).pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)


def write_file(path: Path, content: bytes) -> None:
    """Write atomically, since a truncated notebook would later be treated as an edited one."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CnnvizError(
            f"Cannot create the directory {error.filename}: {error.strerror}. Name another."
        ) from error
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def _read_course_files(solutions: bool) -> dict[str, bytes]:
    files = {}
    for path in sorted(NOTEBOOKS.rglob("*")):
        name = path.relative_to(NOTEBOOKS)
        is_cache = any(part[0] in "._" for part in name.parts)
        if path.suffix in (".ipynb", ".py") and not is_cache:  # excludes what a lesson has saved
            content = path.read_bytes()
            if path.suffix == ".ipynb" and not solutions:
                content = withhold_solutions(content)
            files[name.as_posix()] = content
    return files


def _compute_hashes(name: str, content: bytes) -> dict[str, str]:
    """The "text" hash ignores what running a notebook changes: its outputs and empty cells."""
    text = content
    if name.endswith(".ipynb"):
        with suppress(ValueError, LookupError, TypeError):
            sources = ["".join(cell["source"]) for cell in json.loads(content)["cells"]]
            text = json.dumps([source for source in sources if source]).encode()
    return {
        "text": hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest(),
        "bytes": hashlib.sha256(content).hexdigest(),
    }


def _back_up_file(directory: Path, name: str) -> str:
    """Copy the file `name` to an unused name in the backup directory, and return that name."""
    path = directory / name
    backup_names = (f"{BACKUP_DIRECTORY}/{path.stem}.{index}{path.suffix}" for index in count(1))
    backup_name = next(name for name in backup_names if not os.path.lexists(directory / name))
    write_file(directory / backup_name, path.read_bytes())
    return backup_name


def _read_manifest(directory: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        match json.loads((directory / MANIFEST_NAME).read_bytes()):
            case {"version": 1, "solutions": bool(), "files": dict()} as manifest:
                return dict(manifest)
    # The hidden manifest is lost when a handout is copied by hand, but its notebooks have no links.
    paths = [directory / path.name for path in NOTEBOOKS.glob("*.ipynb")]
    texts = [path.read_text("utf-8", "replace") for path in paths if path.is_file()]
    has_solutions = not texts or any(map(SOLUTIONS_LINK.search, texts))
    return {"version": 1, "solutions": has_solutions, "files": {}}
