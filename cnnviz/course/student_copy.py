"""Create the notebook that students receive from an instructor's master notebook."""

import ast
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import CnnvizError
from .copies import clear_outputs
from .submission import Submission, get_tags, parse_cell

_MARKER = r"^([ \t]*)(?:#+|<!--) *{} SOLUTION\b.*\n?"
_SOLUTION_REGION = re.compile(
    _MARKER.format("BEGIN") + r"(?s:(.*?))" + _MARKER.format("END"), re.MULTILINE | re.IGNORECASE
)
_ANY_MARKER = re.compile(r"(#|<!--) *(BEGIN|END)[ _]SOLUTION", re.IGNORECASE)
_MAGIC_LINE = re.compile(r"(?m)^(?=[%!])")
_CLASS_STUB = "def __init__(self, *arguments): raise NotImplementedError"

type Definition = ast.FunctionDef | ast.ClassDef


def remove_exercise_cells(content: bytes, exercises_path: Path | None) -> dict[str, Any]:
    """Parse a master notebook, without the code that registers exercises or loads their file."""
    notebook: dict[str, Any] = json.loads(content)
    stem = re.escape(exercises_path.stem) if exercises_path else "(?!)"
    loader = re.compile(
        rf"(?m)^(%run (-\w+ )*\S*\b{stem}(\.py\S?)?|import {stem}( as \w+)?"
        rf"|from {stem} import (\([^)]*\)|.*)) *(#.*)?$\n?"
    )
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
        if cell["cell_type"] == "code":
            is_registration = "register_exercise(" in cell["source"]
            cell["source"] = "" if is_registration else loader.sub("", cell["source"]).strip("\n")
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"]]
    return notebook


def create_student_copy(
    master_path: Path, exercises_path: Path | None = None
) -> tuple[bytes, list[str]]:
    """Return the student's notebook, and the names of the helper definitions removed from it."""
    if master_path.suffix.lower() != ".ipynb":
        raise CnnvizError(f"{master_path} is not an .ipynb file. Name the master notebook.")
    master = Submission(master_path)
    notebook = remove_exercise_cells(master_path.read_bytes(), exercises_path)
    remaining_names = Submission(master_path, json.dumps(notebook).encode()).bound_names
    loaded_names = Submission(exercises_path).bound_names if exercises_path else set()
    clear_outputs(notebook)
    notebook["cells"] = [cell for cell in notebook["cells"] if "solution" not in get_tags(cell)]
    answer_names = master.answer_expressions
    editable_cells = []
    for cell in notebook["cells"]:
        is_code = cell["cell_type"] == "code"
        source = _SOLUTION_REGION.sub(_replace_region if is_code else "", cell["source"])
        if _ANY_MARKER.search(source):
            raise CnnvizError(
                f"{master_path}: a BEGIN SOLUTION or END SOLUTION is unpaired in the cell that "
                f"starts with {cell['source'].splitlines()[0]!r}. Give each its own line."
            )
        if is_code and "keep" not in get_tags(cell):
            editable_cells.append(cell)
            for node in reversed(_list_definitions(cell["source"])):
                if node.name in answer_names:
                    cell["source"] = _replace_body(cell["source"], node)
            source = _SOLUTION_REGION.sub(_replace_region, cell["source"])
        cell["source"] = source
    removed_names = _remove_unused_helpers(notebook, editable_cells, answer_names)
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"].strip()]
    content = (json.dumps(notebook, indent=1) + "\n").encode()
    lost_names = (master.bound_names | loaded_names) - remaining_names
    if undefined_names := lost_names & Submission(master_path, content).read_names:
        raise CnnvizError(
            f"The students' copy would use {', '.join(sorted(undefined_names))}, which only the "
            f"code that loads or registers the exercises defines. In {master_path}, import or "
            "define each name in another cell, or tag the cells that use it `solution`."
        )
    return content, removed_names


def list_helper_names(submission: Submission) -> list[str]:
    """Return the top-level functions and classes of `submission` that are not answers."""
    nodes = [statement.node for statement in submission.statements]
    names = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return [name for name in names if name not in submission.answer_expressions]


def _replace_region(match: re.Match[str]) -> str:
    indentation, solution = match[1], match[2]
    if re.search(rf"(?m)^{indentation}return\b", solution):
        return f"{indentation}return ...\n"
    is_in_function = indentation and not re.search(rf"(?m)^{indentation}def ", solution)
    return f"{indentation}{'raise NotImplementedError' if is_in_function else '...'}\n"


def _list_definitions(source: str) -> list[Definition]:
    try:
        nodes = ast.parse(_MAGIC_LINE.sub("#", source)).body
    except SyntaxError as error:
        if not re.search(r"(?m)^(def|class) ", source):
            return []
        raise CnnvizError(
            f"Cannot parse the cell that starts with {source.splitlines()[0]!r}: {error.msg}. "
            "Move its magics to another cell, or tag it `keep` or `solution`."
        ) from error
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def _replace_body(source: str, node: Definition) -> str:
    """Keep only the signature and the docstring of `node`, unless it marks its own solution."""
    lines = source.split("\n")
    end = _find_end_line(lines, node)
    if _ANY_MARKER.search("\n".join(lines[node.lineno - 1 : end])):
        return source
    docstring = node.body[0] if ast.get_docstring(node) is not None else None
    first_node = docstring or node.body[0]
    is_one_line = lines[first_node.lineno - 1].encode()[: first_node.col_offset].strip()
    indentation = " " * 4 if is_one_line else lines[first_node.lineno - 1][: first_node.col_offset]
    placeholder = indentation + (_CLASS_STUB if isinstance(node, ast.ClassDef) else "return ...")
    if is_one_line:
        header = [*lines[: first_node.lineno - 1], is_one_line.decode()]
    elif docstring:
        header = lines[: docstring.end_lineno]
    else:
        header = lines[: _find_start_line(first_node) - 1]
        while not header[-1].partition("#")[0].strip():  # comments above the first statement
            header.pop()
    return "\n".join([*header, placeholder, *lines[end:]])


def _find_start_line(node: ast.stmt) -> int:
    return min(int(child.lineno) for child in [node, *getattr(node, "decorator_list", [])])


def _find_end_line(lines: list[str], node: Definition) -> int:
    """Return the number of the last line of `node`, including indented comments after it."""
    end = node.end_lineno or node.lineno
    for line_number, line in enumerate(lines[end:], start=end + 1):
        if line[:1].strip():
            break
        if line.strip():
            end = line_number
    return end


def _remove_unused_helpers(
    notebook: dict[str, Any], editable_cells: list[dict[str, Any]], answer_names: Collection[str]
) -> list[str]:
    """Remove definitions that the rest of the copy does not use: they served a solution."""
    for cell in editable_cells:
        lines = cell["source"].split("\n")
        for node in _list_definitions(cell["source"]):
            other_lines = lines[: _find_start_line(node) - 1] + lines[_find_end_line(lines, node) :]
            other_sources = [other["source"] for other in notebook["cells"] if other is not cell]
            sources = ["\n".join(other_lines), *other_sources]
            if node.name not in answer_names and not _is_used(node.name, sources):
                cell["source"] = "\n".join(other_lines).strip("\n")
                return [node.name, *_remove_unused_helpers(notebook, editable_cells, answer_names)]
    return []


def _is_used(name: str, sources: list[str]) -> bool:
    """Return whether code reads `name`, or text shows it as code. A word in prose is no use."""
    return any(
        re.search(rf"`{name}\b|\b{name}\(", source)
        or any(name in statement.read_names for statement in parse_cell(source).statements)
        for source in sources
    )
