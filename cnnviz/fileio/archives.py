"""Streaming of a file that may be compressed, without extracting it to disk."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import CnnvizError

ZIP_SIGNATURE = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh.1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DOCUMENT_MANIFESTS = {"[Content_Types].xml", "META-INF/manifest.xml"}  # Office, OpenDocument
_SYSTEM_NAME = re.compile(
    r"""(\.|~\$).* | __MACOSX | __pycache__ | @eaDir | \$RECYCLE\.BIN | desktop\.ini | icon\r
    | (eh)?thumbs\.db | .*(~|\.bak|\.tmp|\.swp|:Zone\.Identifier) | \#.*\#""",
    re.IGNORECASE | re.VERBOSE,
)
_DOCUMENTATION_NAME = re.compile(
    r"readme([-._].*)?|licen[cs]e(\.\w+)?|(.*[-_])?(meta|metadata|config|info|datapackage)\.json",
    re.IGNORECASE,
)
# Formats that decode without an error, but whose characters are not the user's data.
_UNREADABLE_FORMATS = {
    b"%PDF-": "a PDF. Export its content as plain text, CSV or xlsx",
    b"{\\rtf": "an RTF document. Save it as plain text or CSV",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}


def is_auxiliary_file(relative_path: str) -> bool:
    """Whether this is a hidden, system, backup or documentation file, which holds no data.

    A directory's path ends with "/". It is never documentation: "license/" may be a class.
    """
    parts = relative_path.split("/")
    return any(map(_SYSTEM_NAME.fullmatch, parts)) or bool(_DOCUMENTATION_NAME.fullmatch(parts[-1]))


def find_containing_file(path: Path) -> Path:
    """Return the file on disk: `path` itself, or the zip in "glove.6B.zip/glove.6B.50d.txt"."""
    return next((parent for parent in path.parents if zipfile.is_zipfile(parent)), path)


@contextmanager
def open_decompressed(source: Path | IO[bytes], name: str) -> Iterator[io.BufferedReader]:
    """Open a plain, gzip, bzip2, xz or zip file by its signature. A workbook is not extracted."""

    def add_buffer(raw: Any) -> io.BufferedReader:
        return stack.enter_context(io.BufferedReader(raw, 1 << 20))

    path = find_containing_file(source) if isinstance(source, Path) else None
    signatures = b"|".join([ZIP_SIGNATURE, *_DECOMPRESSORS])
    try:
        with ExitStack() as stack:
            stream = add_buffer(path.open("rb", buffering=0) if path else source)
            if not stream.seekable() and re.match(signatures, stream.peek()):
                stream = add_buffer(io.BytesIO(stream.read()))
            if stream.peek().startswith(ZIP_SIGNATURE):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream.seek(0)
                if _DOCUMENT_MANIFESTS.isdisjoint(archive.namelist()):
                    stream = add_buffer(_open_member(archive, path or Path(name), source))
            for signature, decompress in _DECOMPRESSORS.items():
                if re.match(signature, stream.peek()):
                    stream = add_buffer(decompress(stream))
            prefix = stream.peek()
            for signature, description in _UNREADABLE_FORMATS.items():
                if prefix.startswith(signature):
                    raise CnnvizError(f"{name} is {description}.")
            yield stream
    except (EOFError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise CnnvizError(f"{name} is truncated or corrupt. Download or save it again.") from error
    except BrokenPipeError:
        raise  # a closed output is not an error in this input
    except OSError as error:
        raise CnnvizError(f"Cannot read {name}: {error.strerror or error}.") from error


def _open_member(archive: zipfile.ZipFile, archive_path: Path, source: object) -> IO[bytes]:
    """Open the member that the path `source` names, or else the only data file."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    data_files = [name for name in names if not is_auxiliary_file(name) and name[-3:] != ".md"]
    candidates = data_files
    if isinstance(source, Path) and source != archive_path:
        candidates = [name for name in names if archive_path / name == source]
    if len(candidates) != 1:
        remedy = "Extract it, and pass one file or directory"
        if isinstance(source, Path) and data_files:
            remedy = f"Name one file in it, as in {archive_path / data_files[0]}, or extract it"
        contents = ", ".join(data_files[:10]) or "no data"
        raise CnnvizError(f"{archive_path} holds {contents}. {remedy}.")
    try:
        return archive.open(candidates[0])
    except RuntimeError as error:  # a password, or a method such as Windows' Deflate64
        raise CnnvizError(f"Cannot read {archive_path}: {error}. Extract it first.") from error
