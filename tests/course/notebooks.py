"""Build notebooks for tests: the lessons with their worked solutions, and small worksheets."""

import ast
import re

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from cnnviz.files import NOTEBOOKS

LESSON_NAMES = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
CHECK_CALL = re.compile(r'\bcheck\(\s*"([\w-]+)",\s*(\w+)')


def read_lesson(lesson_name):
    return nbformat.read(NOTEBOOKS / f"{lesson_name}.ipynb", 4)


def list_checks(lesson_name):
    """Map each exercise of a lesson to the name of its answer."""
    sources = [cell.source for cell in read_lesson(lesson_name).cells if cell.cell_type == "code"]
    return dict(CHECK_CALL.findall("\n".join(sources)))


def get_solutions_path(lesson_name):
    return NOTEBOOKS / "solutions" / f"{lesson_name}.py"


def solve_lesson(lesson_name):
    """Replace each template by its worked solution, adding only imports that the lesson lacks."""
    notebook = read_lesson(lesson_name)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    lesson_lines = {line for cell in cells for line in cell.source.splitlines()}
    nodes = ast.parse(get_solutions_path(lesson_name).read_text("utf-8")).body
    solutions = {node.name: ast.unparse(node) for node in nodes if hasattr(node, "name")}
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    missing_imports = [line for line in imports if line not in lesson_lines]
    for cell in cells:
        if match := CHECK_CALL.search(cell.source):
            statements = [
                solutions[match[2]] if getattr(node, "name", "") == match[2] else ast.unparse(node)
                for node in ast.parse(cell.source).body
            ]
            cell.source = "\n".join([*missing_imports, *statements])
    return notebook


def write_notebook(path, *sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=list(map(new_code_cell, sources))), path)
    return path
