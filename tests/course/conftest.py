import csv
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from cnnviz.cli import main


@pytest.fixture(scope="session")
def run_grade(tmp_path_factory):
    """Run `cnnviz grade`, and return its output with the rows of its CSV file."""

    def run(directory, *options, exit_code=0):
        out = tmp_path_factory.mktemp("grades") / "marks.csv"
        arguments = ["grade", directory, "--out", out, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        with out.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        by_key = {(row["student"], row["exercise"]): row for row in rows}
        return SimpleNamespace(rows=rows, by_key=by_key, output=result.output, path=out)

    return run
