"""Read the lessons from git's HEAD, so that uncommitted edits and outputs are not published."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from cnnviz.errors import CnnvizError

LESSON_FILE_NAME = re.compile(r"\d\d_\w+\.ipynb")


@dataclass(frozen=True)
class Lesson:
    name: str  # "00_tour"
    notebook: NotebookNode
    solutions: str  # the source of its solutions file, or ""

    @property
    def title(self) -> str:
        return self._search_introduction(r"^# (?:\d+ · )?(.+)") or self.name

    @property
    def question(self) -> str:
        return self._search_introduction(r"^\*\*(.+?)\*\*")

    @property
    def duration(self) -> str:
        return self._search_introduction(r"\*\*Time:\*\* (?:about )?(\d+ \w+)")

    def _search_introduction(self, pattern: str) -> str:
        """Group 1 of `pattern` in the Markdown of the first three cells, or ""."""
        sources = (cell.source for cell in self.notebook.cells[:3] if cell.cell_type == "markdown")
        match = re.search(pattern, "\n".join(sources), re.MULTILINE)
        return match[1] if match else ""


def read_lessons(directory: Path) -> list[Lesson]:
    files = _read_committed_files(directory) or _read_working_files(directory)
    lessons = []
    for name in sorted(filter(LESSON_FILE_NAME.fullmatch, files)):
        try:
            notebook = nbformat.reads(files[name], as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError) as error:
            raise CnnvizError(f"{name} is not a valid notebook: {error}") from error
        if any(
            "register_exercise(" in cell.source
            for cell in notebook.cells
            if cell.cell_type == "code"
        ):
            raise CnnvizError(
                f"{name} calls register_exercise, so its page would show a reference answer. "
                "Move the call to a .py file, and pass that with --exercises FILE."
            )
        has_outputs = any(cell.get("outputs") for cell in notebook.cells)
        if has_outputs and not _has_generated_outputs(notebook):
            print(f"{name} was saved by Jupyter, so its outputs are omitted. Run `make notebooks`.")
            for cell in notebook.cells:
                cell.get("outputs", []).clear()
        stem = name.removesuffix(".ipynb")
        lessons.append(Lesson(stem, notebook, files.get(f"solutions/{stem}.py", "")))
    if not lessons:
        raise CnnvizError(f"{directory} has no lessons. Name each like 00_tour.ipynb.")
    return lessons


def _read_committed_files(directory: Path) -> dict[str, str]:
    """The notebooks and solutions of `directory` at HEAD, by path. Empty outside a repository."""

    def run_git(*arguments: str) -> str:
        command = ["git", "-C", str(directory), *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    try:
        names = run_git("ls-tree", "-r", "-z", "--name-only", "HEAD").split("\0")
    except (OSError, subprocess.CalledProcessError):
        return {}
    for name in run_git("diff", "--name-only", "--relative", "HEAD").splitlines():
        print(f"{name} has changed since the last commit. The site has the committed version.")
    return {
        name: run_git("show", f"HEAD:./{name}")
        for name in names
        if name.endswith((".ipynb", ".py"))
    }


def _read_working_files(directory: Path) -> dict[str, str]:
    paths = [*directory.glob("[0-9][0-9]_*.ipynb"), *directory.glob("solutions/*.py")]
    return {path.relative_to(directory).as_posix(): path.read_text("utf-8") for path in paths}


def _has_generated_outputs(notebook: NotebookNode) -> bool:
    """Whether tools/run_notebooks.py saved `notebook` last. Jupyter adds its kernel's version."""
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    is_sequential = counts == list(range(1, len(counts) + 1))
    return is_sequential and "version" not in notebook.metadata.get("language_info", {})
