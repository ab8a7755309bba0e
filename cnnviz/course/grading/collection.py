"""Read a directory of submissions into memory, and assign each file to a student."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from zipfile import ZipFile

from ...errors import CnnvizError
from ...files import NOTEBOOKS
from ..answer_keys import KEY_FILE_SUFFIX
from ..copies import BACKUP_DIRECTORY
from ..submission import Submission, read_lessons

MAX_FILE_BYTES = 200 << 20
MAX_ARCHIVE_BYTES = 2 << 30  # uncompressed
MAX_ARCHIVE_DEPTH = 2  # a class's zip file of students' zip files

_NOTEBOOK_SUFFIX = re.compile(r"\.ipynb( ?\(\d+\))?(\.(json|txt|ipynb))*$", re.IGNORECASE)
_COPY_MARKER = re.compile(r"^Copy of |( ?\(\d+\)|-Copy\d+| (- )?copy( \d+)?)+$", re.IGNORECASE)
_IGNORED_NAMES = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", BACKUP_DIRECTORY}
_ROOT = PurePosixPath()


@dataclass(eq=False)
class SubmittedFile:
    path: PurePath  # relative to the directory; a zip file counts as a subdirectory
    submission: Submission | None
    error: str  # why `submission` is None
    student: str = ""
    attachments: dict[str, bytes] = field(default_factory=dict)  # by path, relative to the file


@dataclass
class SubmissionSet:
    files: list[SubmittedFile] = field(default_factory=list)
    skipped: dict[PurePosixPath, str] = field(default_factory=dict)  # with the reason for each


def collect_submissions(directory: Path, instructor_paths: Collection[Path]) -> SubmissionSet:
    """Read every file under `directory` except `instructor_paths`, whose stems name no student."""
    collected = SubmissionSet()
    contents: dict[PurePosixPath, bytes] = {}
    excluded_paths = {path.resolve() for path in instructor_paths}

    def report_unlisted(error: OSError) -> None:
        path = PurePosixPath(Path(error.filename).relative_to(directory).as_posix())
        collected.skipped[path] = f"it cannot be listed: {error.strerror}"

    for parent, subdirectories, names in directory.walk(on_error=report_unlisted):
        subdirectories[:] = [name for name in subdirectories if not _is_ignored(name)]
        for source in (parent / name for name in names if not _is_ignored(name)):
            if source.resolve() not in excluded_paths:
                path = PurePosixPath(source.relative_to(directory).as_posix())
                contents.update(_read_file(path, partial(_read_head, source), collected))

    notebook_directories = {path.parent for path in contents if _NOTEBOOK_SUFFIX.search(path.name)}
    for path in sorted(contents):
        is_script = path.suffix.lower() == ".py"
        if _is_course_script(path, contents[path]):
            del contents[path]
        elif is_script or _NOTEBOOK_SUFFIX.search(path.name):
            file = _parse_file(path, contents[path])
            is_helper_module = (
                is_script
                and notebook_directories.intersection(path.parents[:-1])
                and not (file.submission and file.submission.checked_names)
            )
            if not is_helper_module:
                collected.files.append(file)
                del contents[path]
    _assign_students(collected.files, directory, [path.stem for path in instructor_paths])
    _assign_attachments(collected, contents)
    return collected


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name in _IGNORED_NAMES


def _is_course_script(path: PurePosixPath, content: bytes) -> bool:
    """Return whether this is a file that `cnnviz lab` copied, such as a worked solution."""
    original = NOTEBOOKS / ("solutions" if path.parent.name == "solutions" else "") / path.name
    return path.suffix == ".py" and original.is_file() and original.read_bytes() == content


def _read_head(path: Path, byte_count: int) -> bytes:
    if not path.is_file():
        raise OSError("it is not a regular file")
    with path.open("rb") as file:
        return file.read(byte_count)


def _read_member(archive: ZipFile, name: str, byte_count: int) -> bytes:
    with archive.open(name) as file:
        return file.read(byte_count)


def _read_file(
    path: PurePosixPath, read: Callable[[int], bytes], collected: SubmissionSet, depth: int = 0
) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield the file, or the members of a zip file. Record a failure in `collected.skipped`."""
    is_archive = path.suffix.lower() == ".zip" and depth < MAX_ARCHIVE_DEPTH
    max_bytes = MAX_ARCHIVE_BYTES if is_archive and not depth else MAX_FILE_BYTES
    try:
        if len(content := read(max_bytes + 1)) > max_bytes:
            raise ValueError(f"it exceeds {max_bytes >> 20} MiB")
        if not is_archive:
            yield path, content
            return
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it exceeds {max_bytes >> 20} MiB when unpacked")
            members = {
                path.joinpath(*parts): name
                for name in archive.namelist()
                if (parts := [part for part in re.split(r"[/\\:]", name) if part != "."])[-1]
                and not any(map(_is_ignored, parts))
            }
            if not members:
                raise ValueError("it has no files")
            for member_path, name in members.items():
                read_member = partial(_read_member, archive, name)
                yield from _read_file(member_path, read_member, collected, depth + 1)
    except Exception as error:  # zipfile raises many types for corrupt or encrypted data
        collected.skipped[path] = str(error)


def _parse_file(path: PurePosixPath, content: bytes) -> SubmittedFile:
    try:
        return SubmittedFile(path, Submission(path, content), "")
    except CnnvizError as error:
        return SubmittedFile(path, None, str(error))


def _assign_students(files: list[SubmittedFile], directory: Path, assignments: list[str]) -> None:
    """Name each file's student: its path without the assignment's name and any copy marker."""
    words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in assignments]
    assignment_pattern = re.compile("|".join([*read_lessons(), *words]), re.IGNORECASE)

    def normalize_name(name: str) -> str:
        stem = re.sub(r"(?i)\.(py|zip)$", "", _NOTEBOOK_SUFFIX.sub("", name))
        return assignment_pattern.sub("", _COPY_MARKER.sub("", stem)).strip("_- ")

    stems: dict[PurePath, set[str]] = defaultdict(set)
    for file in files:
        stems[file.path.parent].add(normalize_name(file.path.name))
    for file in files:
        *parts, stem = map(normalize_name, file.path.parts)
        # In ada/hw.ipynb and bob/hw.ipynb, "hw" is the assignment's name.
        is_shared = stems[file.path.parent] == {stem} and list(stems.values()).count({stem}) > 1
        if not (is_shared and any(parts)):
            parts.append(stem)
        file.student = "/".join(dict.fromkeys(filter(None, parts))) or directory.resolve().name
    # A scratch notebook in a student's own directory is not another student.
    students = {file.student for file in files}
    for file in files:
        parent_student = file.student.rpartition("/")[0]
        if parent_student in students and file.submission and not file.submission.checked_names:
            file.student = parent_student


def _assign_attachments(collected: SubmissionSet, contents: dict[PurePosixPath, bytes]) -> None:
    """Give each notebook the other files in its directory, if only one student has files there."""
    files_by_directory = defaultdict(list)
    for file in collected.files:
        files_by_directory[file.path.parent].append(file)
    for path, content in sorted(contents.items()):
        parent = next((parent for parent in path.parents if parent in files_by_directory), _ROOT)
        if parent != _ROOT and len({file.student for file in files_by_directory[parent]}) == 1:
            if not path.name.endswith(KEY_FILE_SUFFIX):  # the grader has its own keys
                for file in files_by_directory[parent]:
                    file.attachments[str(path.relative_to(parent))] = content
        elif path.parent != _ROOT or path.suffix.lower() != ".csv":  # a roster, or earlier grades
            collected.skipped[path] = "it is not a notebook, a .py script or a zip file of those"
