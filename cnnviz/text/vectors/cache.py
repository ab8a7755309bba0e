"""A disk cache of the rows read from large files, keyed by content so that it is never stale.

It is best effort: an entry that cannot be written or read is recomputed.
"""

import hashlib
import json
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...errors import CnnvizError
from ...fileio.downloads import get_cache_directory
from ...files import atomic_write
from .formats import Rows

MAX_BYTES, MAX_ENTRIES = 1 << 30, 200
# The coarsest among file systems, in seconds. Two writes within it can leave the same timestamp.
TIMESTAMP_RESOLUTION = 2.0


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def compute_file_digest(path: Path) -> str:
    """Return the file's SHA-256, which is cached until its size, timestamps or inode change."""
    stat = path.stat()
    signature = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)

    def hash_file() -> Rows:
        with path.open("rb") as stream:
            return [hashlib.file_digest(stream, "sha256").hexdigest()], np.empty(0)

    is_stable = time.time() - max(stat.st_mtime, stat.st_ctime) > TIMESTAMP_RESOLUTION
    key = compute_digest(str(path.resolve()), signature)
    (digest,), _ = read_through_cache(key, hash_file) if is_stable else hash_file()
    return digest


def read_through_cache(key: str, read_rows: Callable[[], Rows]) -> Rows:
    """Return the rows cached under `key`, or else call `read_rows` and cache its result."""
    path = get_cache_directory() / "rows" / f"{key}.npz"
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        path.open("rb") as stream,
    ):
        arrays = np.load(stream, allow_pickle=False)
        return json.loads(arrays["words"].tobytes()), arrays["matrix"]
    words, matrix = read_rows()
    with suppress(OSError, CnnvizError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a corpus's words are private
        encoded_words = np.frombuffer(json.dumps(words).encode(), np.uint8)
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as output:
            np.savez(output, words=encoded_words, matrix=matrix)
        _evict_entries(path.parent)
    return words, matrix


def _evict_entries(directory: Path) -> None:
    """Delete the oldest entries beyond MAX_BYTES or MAX_ENTRIES. The newest always stays."""
    newest_first = sorted(directory.glob("*.npz"), key=lambda path: -path.stat().st_mtime)
    total_bytes = 0
    for index, path in enumerate(newest_first):
        total_bytes += path.stat().st_size
        if index and (total_bytes > MAX_BYTES or index >= MAX_ENTRIES):
            path.unlink()
