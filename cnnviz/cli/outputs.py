"""Validation of a command's output path, and escaping of the cells that it writes."""

import os
import re
from pathlib import Path
from typing import Any

from ..errors import CnnvizError

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠](?![\d.]+\Z)")  # but the label -1 is only a number


def require_writable(out: Path, *inputs: Any) -> None:
    """Raise before any work starts if `out` is not writable, or is one of `inputs`.

    Each input is a path, a name, None, or a list of those.
    """
    out = out.expanduser()
    for source in filter(None, inputs):
        if isinstance(source, tuple | list):
            require_writable(out, *source)
        elif out.exists() and (path := Path(source).expanduser()).exists() and out.samefile(path):
            raise CnnvizError(f"--out {out} would overwrite the input {path}. Name another file.")
    if out.exists() and not (out.is_file() and os.access(out, os.W_OK)):
        raise CnnvizError(
            f"Cannot write --out {out}: it is a directory, or read-only. Name another file."
        )
    directory = out.resolve().parent
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise CnnvizError(f"Cannot write --out {out}. Name a file in a writable directory.")


def escape_formula(cell: object) -> str:
    """Prefix an apostrophe to a `cell` that a spreadsheet would evaluate as a formula."""
    # csv quotes only the line terminator that it writes itself.
    text = str(cell).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) else text
