"""`cnnviz grade` and `cnnviz assign`: grade submissions, and prepare an assignment."""

import csv
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import CnnvizError
from ..files import NOTEBOOKS, atomic_write
from .outputs import escape_formula, require_writable

if TYPE_CHECKING:
    from ..course.grading.gradebook import Gradebook

COLUMNS = ("file", "exercise", "passed", "message", "student", "points", "max_points", "note")

_INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_exercises_option = click.option(
    "--exercises",
    "exercises_path",
    type=_INPUT_FILE,
    help="A Python file that registers your own exercises.",
)
_timeout_option = click.option(
    "--seconds",
    "timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=30,
    show_default=True,
    help="The timeout for one answer, and for one cell.",
)
_overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing output.")


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_exercises_option
@click.option(
    "--assignment",
    "assignments",
    multiple=True,
    metavar="NOTEBOOK",
    help="Grade the exercises of this notebook, or of this lesson, such as 02. May be repeated.",
)
@click.option("--out", type=Path, default="marks.csv", show_default=True, help="A CSV file.")
@_overwrite_option
@_timeout_option
def grade(
    directory: Path,
    exercises_path: Path | None,
    assignments: tuple[str, ...],
    out: Path,
    overwrite: bool,
    timeout: float,
) -> None:
    """Grade the submissions under a directory. This runs the students' code.

    The code has your permissions, so use a disposable account or container. Saved outputs are
    ignored. The exit status is 1 if a file was skipped or an exercise is unknown.
    """
    from ..course.grading.collection import collect_submissions
    from ..course.grading.gradebook import grade_class
    from ..course.registry import load_exercises
    from ..course.submission import Submission

    template_paths = list(map(_find_assignment, assignments))
    instructor_paths = [*template_paths, *filter(None, [exercises_path])]
    collected = collect_submissions(directory, instructor_paths)
    skipped = [f"Skipped {path}: {reason}." for path, reason in sorted(collected.skipped.items())]
    if not collected.files:
        raise CnnvizError(" ".join([f"There is no .ipynb file under {directory}.", *skipped]))
    # For a member of a zip file, only the zip file itself exists.
    paths = {
        directory / path for file in collected.files for path in (file.path, *file.path.parents)
    }
    input_paths = [*filter(Path.is_file, paths), *instructor_paths]
    require_writable(out, input_paths)
    _require_absent(out, overwrite)
    exercises = load_exercises(exercises_path) if exercises_path else {}
    templates = [Submission(path) for path in template_paths]

    click.echo("This runs the students' code, with your permissions.", err=True)
    gradebook = grade_class(collected.files, exercises, templates, timeout, [*input_paths, out])
    _write_grades(gradebook, out)
    click.echo(_format_summary(gradebook, skipped))
    click.echo(f"\nThe grades are in {out}.")
    if skipped or gradebook.unknown_names:
        raise CnnvizError(
            f"The grades are incomplete. Skipped files: {len(skipped)}. "
            f"Unknown exercises: {len(gradebook.unknown_names)}. See the warnings above."
        )


@click.command()
@click.argument("master_path", metavar="MASTER", type=_INPUT_FILE)
@_exercises_option
@click.option("--out", type=Path, default="handout", show_default=True, help="A directory.")
@_overwrite_option
@_timeout_option
def assign(
    master_path: Path, exercises_path: Path | None, out: Path, overwrite: bool, timeout: float
) -> None:
    """Create the students' copy of a master notebook, without answers or saved outputs.

    Both notebooks are graded first: the master must pass every exercise, and the copy none.
    """
    from ..course.answer_keys import KEY_FILE_SUFFIX, serialize_keys
    from ..course.copies import write_file
    from ..course.grading.collection import SubmittedFile
    from ..course.grading.gradebook import grade_class
    from ..course.registry import load_exercises
    from ..course.student_copy import create_student_copy, list_helper_names, remove_exercise_cells
    from ..course.submission import Submission

    out = out.expanduser()
    exercises = load_exercises(exercises_path) if exercises_path else {}
    content, removed_names = create_student_copy(master_path, exercises_path)
    master_notebook = remove_exercise_cells(master_path.read_bytes(), exercises_path)
    master = Submission(master_path, json.dumps(master_notebook).encode())
    student_copy = Submission(master_path, content)
    outputs = {out / master_path.name: content}
    if used := [exercises[name] for name in master.checked_names if name in exercises]:
        outputs[out / f"{master_path.stem}{KEY_FILE_SUFFIX}"] = serialize_keys(used).encode()
    for path in filter(Path.exists, outputs):
        require_writable(path, master_path, exercises_path)
        _require_absent(path, overwrite)

    files = [
        SubmittedFile(master_path, submission, "", student=role)
        for role, submission in (("master", master), ("copy", student_copy))
    ]
    gradebook = grade_class(files, exercises, [master], timeout, [])
    for item in gradebook.grades:
        if item.student == "master" and not item.result.passed:
            raise CnnvizError(f"An answer in {master_path} fails. Fix it. {item.result}")
        if item.student == "copy" and item.result.passed:
            raise CnnvizError(
                f"The students' copy would still solve {item.result.name!r}. In {master_path}, "
                "write the answer with def, or between # BEGIN SOLUTION and # END SOLUTION."
            )
    for path, output_content in outputs.items():
        write_file(path, output_content)
    for name in removed_names:
        click.echo(f"Removed {name}, which the copy never uses. A cell tagged `keep` stays.")
    for name in list_helper_names(student_copy):
        click.echo(
            f"Kept {name}, with its body. If it is part of an answer, mark it as a solution."
        )
    for name in exercises.keys() - gradebook.assignment.keys():
        click.echo(f"{master_path} does not check {name!r}. Grade with --assignment to omit it.")
    click.echo(f"{_describe_assignment(gradebook)}\nHand out {' and '.join(map(str, outputs))}.")


def _find_assignment(assignment: str) -> Path:
    """Resolve a notebook's path, or a lesson's number or name."""
    lesson_paths = sorted(NOTEBOOKS.glob("*.ipynb"))
    paths = [path for path in lesson_paths if assignment in (path.stem[:2], path.stem, path.name)]
    for path in filter(Path.is_file, [Path(assignment).expanduser(), *paths]):
        return path
    raise CnnvizError(f"--assignment {assignment} is neither a file nor a lesson, such as 02.")


def _require_absent(path: Path, overwrite: bool) -> None:
    if path.expanduser().exists() and not overwrite:
        raise CnnvizError(
            f"{path} exists, and may contain your edits. Use another --out, or --overwrite."
        )


def _write_grades(gradebook: "Gradebook", path: Path) -> None:
    with (
        atomic_write(path) as temporary_path,
        # Excel needs the byte order mark to read the file as UTF-8.
        temporary_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for item in gradebook.grades:
            result = item.result
            message = f"{result.message[:1000]} {result.hint[:1000]}".strip()
            points = f"{item.points:g}", f"{item.max_points:g}"
            row = item.file, result.name, result.passed, message, item.student, *points, item.note
            writer.writerow(map(escape_formula, row))


def _describe_assignment(gradebook: "Gradebook") -> str:
    return f"Exercises: {', '.join(gradebook.assignment) or 'none'}"


def _format_summary(gradebook: "Gradebook", skipped: list[str]) -> str:
    max_points = sum(exercise.points for exercise in gradebook.assignment.values())
    totals: dict[str, float] = defaultdict(float)
    for item in gradebook.grades:
        totals[item.student] += item.points
    mistakes = Counter(
        f"{item.result.name}: {item.result.hint[:200] or item.result.message[:100]}"
        for item in gradebook.grades
        if item.result.status == "wrong"
    )
    sections = {
        "By student": [f"{total:4g} of {max_points:<3g} {name}" for name, total in totals.items()],
        "Commonest mistakes": [f"{count:4}  {text}" for text, count in mistakes.most_common(10)],
        "Warnings": [f"  {text}" for text in [*gradebook.warnings, *skipped]],
    }
    blocks = ["\n".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([_describe_assignment(gradebook), *blocks])
