"""notebooks/conftest.py fails a cell that writes to stderr, unless it is tagged `warns`."""

import shutil
import subprocess
import sys

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from cnnviz.files import NOTEBOOKS


def test_only_an_untagged_warning_fails(tmp_path):
    cells = [
        new_code_cell("import warnings", execution_count=1),
        new_code_cell("warnings.warn('first')", execution_count=2, metadata={"tags": ["warns"]}),
        new_code_cell("warnings.warn('second')", execution_count=3),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    shutil.copy(NOTEBOOKS / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in report and "UserWarning: second" in report
