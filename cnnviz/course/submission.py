"""Parse a notebook or a script into cells, statements and `check` calls. Nothing is run here."""

import ast
import json
import re
import warnings
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import decode_source
from pathlib import Path, PurePath
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from ..errors import CnnvizError
from ..files import NOTEBOOKS
from .registry import NAME_PATTERN
from .slicing import Statement

_SCRIPT_CELL_MARKER = re.compile(r"(?m)^(?=# ?%%|# In\[)")
# Finds the calls that the syntax tree lacks: in a magic, a comment or a cell with a syntax error.
_CHECK_CALL = re.compile(
    rf"""\bcheck\(\s*(?:name\s*=\s*)?["']({NAME_PATTERN})["']\s*,\s*(?:answer\s*=\s*)?"""
    r"(?:([^\W\d]\w*)\s*\))?"
)


@dataclass(frozen=True)
class Cell:
    """A code cell."""

    source: str
    statements: tuple[Statement, ...]
    has_syntax_error: bool


@dataclass(frozen=True)
class CheckCall:
    name: str | None  # None unless it is a string literal
    expression: str  # the answer


class Submission:
    """The notebook or .py script at `path`. If `content` is given, the file is not read."""

    def __init__(self, path: PurePath, content: bytes | None = None) -> None:
        try:
            content = Path(path).read_bytes() if content is None else content
            cells = _split_cells(content, is_script=path.suffix.lower() == ".py")
        except (OSError, ValueError, LookupError, TypeError, SyntaxError, RecursionError) as error:
            raise CnnvizError(f"{path.name} cannot be read as a notebook or a script.") from error
        self.text = "\n".join(source for _, source, _ in cells)
        self.cells = [parse_cell(source) for kind, source, _ in cells if kind == "code"]
        self.download_sources = {
            source for _, source, tags in cells if any(tag.startswith("needs-") for tag in tags)
        }
        self.code = "\n".join(cell.source for cell in self.cells)
        self.statements = [statement for cell in self.cells for statement in cell.statements]
        self.bound_names = {name for item in self.statements for name in item.bound_names}
        self.read_names = {name for item in self.statements for name in item.read_names}
        # Each call, with the index of its statement.
        self.check_calls = [
            (index, call)
            for index, statement in enumerate(self.statements)
            if "check(" in statement.code
            for node in ast.walk(statement.node)
            if (call := parse_check_call(node))
        ]

    @property
    def checked_names(self) -> list[str]:
        """The names of the exercises that the code checks, in order."""
        uncommented_code = re.sub(r"(?m)^\s*#.*", "", self.code)
        names = [name for name, _ in _CHECK_CALL.findall(uncommented_code)]
        names += [call.name for _, call in self.check_calls if call.name]
        return list(dict.fromkeys(names))

    @property
    def answer_expressions(self) -> set[str]:
        """The expressions that are passed to `check`, for any exercise."""
        expressions = {call.expression for _, call in self.check_calls}
        return expressions.union(*map(self.list_answer_expressions, self.checked_names))

    def list_answer_expressions(self, name: str) -> list[str]:
        """Return the expressions that are passed to `check` as answers to exercise `name`."""
        expressions = [call.expression for _, call in self.check_calls if call.name == name]
        expressions += [match[2] for match in _CHECK_CALL.finditer(self.code) if match[1] == name]
        return list(dict.fromkeys(filter(None, expressions)))


@cache
def read_lessons() -> dict[str, Submission]:
    """Return the course's notebooks, by file stem."""
    return {path.stem: Submission(path) for path in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}


def parse_check_call(node: ast.AST) -> CheckCall | None:
    """Return the arguments of `node` if it is a call of `check`, and None otherwise."""
    match node:
        case ast.Call(ast.Name("check") | ast.Attribute(attr="check")):
            arguments = dict(zip(("name", "answer"), node.args, strict=False))
            arguments |= {str(keyword.arg): keyword.value for keyword in node.keywords}
            match arguments:
                case {"name": ast.Constant(str(name)), "answer": answer}:
                    return CheckCall(name, ast.unparse(answer))
                case {"name": _, "answer": answer}:
                    return CheckCall(None, ast.unparse(answer))
    return None


def get_tags(cell: dict[str, Any]) -> list[str]:
    return list(map(str, dict(cell.get("metadata") or {}).get("tags") or []))


def _split_cells(content: bytes, *, is_script: bool) -> list[tuple[str, str, list[str]]]:
    """Return each cell's type, source and tags."""
    if is_script:
        sources = _SCRIPT_CELL_MARKER.split(decode_source(content))
        return [("code", source, []) for source in sources]
    return [
        (cell["cell_type"], "".join(cell["source"]), get_tags(cell))
        for cell in json.loads(content)["cells"]
    ]


@lru_cache(maxsize=4096)  # copies of a lesson share most of their cells
def parse_cell(source: str) -> Cell:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the student's code
            python = TransformerManager().transform_cell(source)
            statements = tuple(map(Statement.from_node, ast.parse(python).body))
    except Exception:  # usually SyntaxError; the other cells must still be parsed
        return Cell(source, (), has_syntax_error=True)
    return Cell(source, statements, has_syntax_error=False)
