"""Time `cnnviz grade` on distinct copies of lesson 06.

    python benchmarks/grading.py [--copies 200]

Each copy has the worked solutions, and one more cell. A wrong copy that uses a variable of the
lesson cannot share its cells, so fewer of those are timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.course.notebooks import solve_lesson

WRONG_ANSWER = "def dropout(features, keep, p): return features * keep\n"


def time_grading(copy_count, answer, last_cell):
    with tempfile.TemporaryDirectory() as directory:
        for index in range(copy_count):
            notebook = solve_lesson("06_training")
            [cell] = [cell for cell in notebook.cells if "check('dropout'" in cell.source]
            cell.source = cell.source.replace("viz.check(", f"{answer}viz.check(")
            notebook.cells.append(nbformat.v4.new_code_cell(last_cell.format(index)))
            nbformat.write(notebook, Path(directory, f"student{index}.ipynb"))
        command = [Path(sys.executable).with_name("cnnviz"), "grade", "."]
        start = time.perf_counter()
        result = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
        assert result.stdout.count("3 of 4" if answer else "4 of 4") == copy_count
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--copies", type=int, default=200)
    copy_count = parser.parse_args().copies
    cases = {
        "Wrong, and uses a variable of the lesson": (max(copy_count // 10, 1), "print(arch, {})"),
        "Wrong": (copy_count, "print({})"),
        "Right": (copy_count, "print({})"),
    }
    print("| Each copy is | Copies | Seconds | Speed per copy |\n| --- | ---: | ---: | ---: |")
    baseline = None
    for case, (count, last_cell) in cases.items():
        seconds = time_grading(count, "" if case == "Right" else WRONG_ANSWER, last_cell)
        baseline = baseline or seconds / count
        print(f"| {case} | {count} | {seconds:.0f} | {baseline * count / seconds:.1f}× |")


if __name__ == "__main__":
    main()
