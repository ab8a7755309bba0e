"""Grade every student on the same list of exercises."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from joblib import cpu_count
from tqdm import tqdm

from ...errors import CnnvizError
from ..checking import CheckResult
from ..exercise import Exercise
from ..registry import get_builtin_exercises
from ..submission import Submission, read_lessons
from .answers import grade_answers, is_attempted
from .collection import SubmittedFile
from .execution import Executor

type Results = dict[str, CheckResult]  # by exercise


@dataclass(frozen=True)
class Grade:
    """One student's result in one exercise."""

    student: str
    file: str
    result: CheckResult
    max_points: float
    note: str = ""

    @property
    def points(self) -> float:
        return self.max_points if self.result.passed else 0


@dataclass
class Gradebook:
    assignment: dict[str, Exercise]
    grades: list[Grade] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknown_names: set[str] = field(default_factory=set)


def grade_class(
    files: Sequence[SubmittedFile],
    custom_exercises: Mapping[str, Exercise],
    templates: Sequence[Submission],
    timeout: float,
    protected_paths: Sequence[Path],
) -> Gradebook:
    """Grade `files` on the exercises that `templates` check, or else on those in the files."""
    exercises = {**get_builtin_exercises(), **custom_exercises}
    names_by_file = {file: _list_exercise_names(file, exercises) for file in files}
    files_by_student = defaultdict(list)
    for file in files:
        files_by_student[file.student].append(file)
    student_counts = Counter(
        name
        for student_files in files_by_student.values()
        for name in dict.fromkeys(name for file in student_files for name in names_by_file[file])
    )
    gradebook = _create_gradebook(
        exercises, custom_exercises, templates, student_counts, len(files_by_student)
    )
    default_answers = {
        name: _list_default_answers(exercise, templates, files)
        for name, exercise in gradebook.assignment.items()
    }
    tasks = {
        file: {
            name: answers
            for name, answers in default_answers.items()
            if name in names_by_file[file]
            or (
                not any(name in names_by_file[other] for other in files_by_student[file.student])
                and file.submission
                and is_attempted(file.submission, name, answers)
            )
        }
        for file in files
    }
    with closing(Executor(gradebook.assignment.values(), timeout, protected_paths)) as executor:
        results = _grade_files(executor, tasks, templates)
    for student, student_files in sorted(files_by_student.items()):
        if (parent := student.rpartition("/")[0]) in files_by_student:
            gradebook.warnings.append(
                f"{student} is graded as another student, but may be a duplicate of {parent}."
            )
        _add_grades(gradebook, student, {file: results[file] for file in student_files})
        gradebook.grades += [
            Grade(student, str(file.path), CheckResult(name, "unsolved", "Unknown exercise."), 0)
            for file in student_files
            for name in names_by_file[file]
            if name not in exercises
        ]
    gradebook.warnings += [f"{file.path}: {file.error}" for file in files if file.error]
    return gradebook


def _list_exercise_names(file: SubmittedFile, exercises: Mapping[str, Exercise]) -> list[str]:
    """Return the exercises that `file` checks, and those of the lesson that it is a copy of."""
    lessons, submission = read_lessons(), file.submission
    text = submission.text if submission else ""
    originals = [lesson for lesson in lessons.values() if lesson.text.splitlines()[0] in text]
    originals = originals or [lessons[stem] for stem in lessons if stem in file.path.name.lower()]
    names = [name for lesson in originals for name in lesson.checked_names]
    if submission:
        has_own_check = "def check(" in submission.code
        names += [
            name for name in submission.checked_names if name in exercises or not has_own_check
        ]
        if any(call.name is None for _, call in submission.check_calls):  # for example in a loop
            code = submission.code.replace('"', "'")
            names += [name for name in exercises if f"'{name}'" in code]
    return list(dict.fromkeys(names))


def _create_gradebook(
    exercises: Mapping[str, Exercise],
    custom_exercises: Mapping[str, Exercise],
    templates: Sequence[Submission],
    student_counts: Counter[str],
    class_size: int,
) -> Gradebook:
    """Determine the assignment, and warn about each exercise name that does not fit it."""
    rare_names = [name for name, count in student_counts.items() if count < class_size / 2]
    if templates:
        names = [name for template in templates for name in template.checked_names]
        if unknown_names := [name for name in names if name not in exercises]:
            raise CnnvizError(
                f"The assignment checks the unknown exercise {unknown_names[0]!r}. "
                "Pass the file that registers it with --exercises."
            )
    else:
        excluded_names = rare_names if custom_exercises else []
        names = [*custom_exercises, *(n for n in student_counts if n not in excluded_names)]
    gradebook = Gradebook({name: exercises[name] for name in names if name in exercises})
    if not gradebook.assignment and (templates or not student_counts):
        raise CnnvizError(
            "There is no exercise to grade. The assignment, or a submission, must call viz.check."
        )
    for name, count in student_counts.items():
        prefix = f"{name!r}, in the files of {count} of {class_size} students,"
        if name not in exercises:
            gradebook.unknown_names.add(name)
            gradebook.warnings.append(
                f"{prefix} is an unknown exercise. If it is yours, pass its file with --exercises."
            )
        elif name not in gradebook.assignment:
            gradebook.warnings.append(f"{prefix} is not in the assignment, and is not graded.")
        elif name in rare_names and not templates and name not in custom_exercises:
            gradebook.warnings.append(f"{prefix} counts for all. --assignment sets the list.")
    return gradebook


def _list_default_answers(
    exercise: Exercise, templates: Sequence[Submission], files: Sequence[SubmittedFile]
) -> list[str]:
    """Return the function names to try in a file whose `check` call was deleted."""
    for template in (*templates, *read_lessons().values()):
        if expressions := template.list_answer_expressions(exercise.name):
            return expressions
    counts = Counter(
        expression
        for file in files
        if file.submission
        for expression in file.submission.list_answer_expressions(exercise.name)
        if expression.isidentifier()
    )
    names = [name for name, _ in counts.most_common(1)]
    names.append(getattr(exercise.reference, "__name__", ""))
    return list(filter(str.isidentifier, dict.fromkeys(names))) or ["answer"]


def _grade_files(
    executor: Executor,
    tasks: Mapping[SubmittedFile, Mapping[str, Sequence[str]]],
    templates: Sequence[Submission],
) -> dict[SubmittedFile, Results]:
    """Grade the files in parallel. Files with identical code and attachments run once."""

    def grade_file(file: SubmittedFile) -> Results:
        if file.submission and tasks[file]:
            return grade_answers(
                executor, file.submission, tasks[file], file.attachments, templates
            )
        return {name: CheckResult(name, "wrong", file.error) for name in tasks[file]}

    def get_identity(file: SubmittedFile) -> object:
        sources = tuple(cell.source for cell in file.submission.cells) if file.submission else file
        return sources, tuple(tasks[file]), tuple(file.attachments.items())

    unique_files = {get_identity(file): file for file in tasks}
    with ThreadPoolExecutor(cpu_count()) as pool:
        try:
            pending = pool.map(grade_file, unique_files.values())
            progress = tqdm(
                pending, total=len(unique_files), unit="file", disable=None, leave=False
            )
            results = dict(zip(unique_files, progress, strict=True))
        finally:
            executor.cancelled.set()  # after Ctrl-C, stops the workers that are still running
    return {file: results[get_identity(file)] for file in tasks}


def _add_grades(
    gradebook: Gradebook, student: str, results: Mapping[SubmittedFile, Results]
) -> None:
    """Add a grade for each exercise. Among duplicates, the file with the most points counts."""
    points = {
        file: sum(
            gradebook.assignment[name].points for name in results[file] if results[file][name]
        )
        for file in results
    }
    files = sorted(results, key=lambda file: (-points[file], bool(file.error), len(file.path.name)))
    for name, exercise in gradebook.assignment.items():
        copies = [file for file in files if name in results[file]]
        scores = ", ".join(f"{file.path} scores {points[file]:g}" for file in copies)
        note = f"Flagged as duplicates: {scores}. The first counts." if len(copies) > 1 else ""
        if note and f"{student}: {note}" not in gradebook.warnings:
            gradebook.warnings.append(f"{student}: {note}")
        if copies:
            path, result = str(copies[0].path), results[copies[0]][name]
        else:
            path = str(files[0].path) if len(files) == 1 else ""
            errors = " ".join(file.error for file in files if file.error)
            result = CheckResult(name, "unsolved", errors or "No answer was submitted.")
        gradebook.grades.append(Grade(student, path, result, exercise.points, note))
