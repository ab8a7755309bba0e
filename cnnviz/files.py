"""Where the project's own files are, and how to write a user's files without harming them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .errors import CnnvizError

FilePath = str | PathLike[str]

# A wheel carries both directories inside the package; a checkout keeps them beside it.
_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"


@contextmanager
def atomic_write(path: FilePath) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise CnnvizError(f"Cannot write {path}: it is a directory or a device. Name a file.")
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        temporary_path.touch()
    except OSError as error:
        raise CnnvizError(f"Cannot write {path}: {error.strerror}. Check its directory.") from error
    try:
        mode = (target if target.exists() else temporary_path).stat().st_mode
        temporary_path.chmod(mode | 0o200)  # a private file stays private meanwhile
        yield temporary_path
        temporary_path.chmod(mode)
        temporary_path.replace(target)
    except OSError as error:
        raise CnnvizError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)
