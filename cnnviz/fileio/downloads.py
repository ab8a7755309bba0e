"""Locate, download and cache the public files that the package cannot include."""

import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http.client import responses
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from platformdirs import user_cache_path

from ..errors import CnnvizError, DownloadError

LOGIN_HINT = "a login page or a proxy may have answered instead"


def get_cache_directory() -> Path:
    """Return the download directory: CNNVIZ_CACHE, or else the user's cache directory."""
    return Path(os.environ.get("CNNVIZ_CACHE") or user_cache_path("cnnviz")).expanduser()


def ensure_writable(directory: Path) -> Path:
    """Return `directory` if it is writable, or else a temporary one that lasts until exit."""
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=directory):
            return directory
    return Path(_get_temporary_directory().name)


_get_temporary_directory = cache(TemporaryDirectory)


@dataclass(frozen=True)
class Download:
    """A public file, with its cache file name, URL and checksum."""

    file: str
    url: str
    checksum: str  # a SHA-256 in hex, or "algorithm:digest", as in "md5:..."
    size: int = 0  # in bytes; set for a large file, whose download shows its progress

    def find(self) -> Path | None:
        """Return the copy in CNNVIZ_DATA or else in the cache, if any. Never downloads."""
        path = self._find_in_data_directory() or get_cache_directory() / self.file
        return path if os.access(path, os.R_OK) else None

    def fetch(self) -> Path:
        """Return a copy that matches the checksum, downloading it to the cache if necessary."""
        if local_path := self._find_in_data_directory():
            algorithm, _, digest = self.checksum.rpartition(":")
            with local_path.open("rb") as file:
                if hashlib.file_digest(file, algorithm or "sha256").hexdigest() == digest:
                    return local_path
            raise CnnvizError(
                f"{local_path} is not the published file: its checksum differs. It may be "
                f"truncated or modified by an editor. Remove it, or replace it with {self.url}"
            )
        if self.size and not self.find():
            size = f"{self.size / 1e9:.1f} GB" if self.size >= 1e9 else f"{self.size / 1e6:.0f} MB"
            print(f"Downloading {self.file} ({size}) from {self.url}", file=sys.stderr)
        from .transfer import download_file  # its imports are slow

        path = self.find() or ensure_writable(get_cache_directory()) / self.file
        try:
            download_file(self.url, self.checksum, path, show_progress=bool(self.size))
        except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong checksum
            is_mismatch = not isinstance(error, OSError)
            cause = f"wrong checksum: {LOGIN_HINT}" if is_mismatch else describe_failure(error)
            raise DownloadError(
                f"Could not download {self.file} ({cause}): get it from {self.url} and "
                f"put it in {get_cache_directory()}, or in the directory that CNNVIZ_DATA names."
            ) from error
        return path

    def _find_in_data_directory(self) -> Path | None:
        directory = os.environ.get("CNNVIZ_DATA")
        path = Path(directory or "", self.file).expanduser()
        return path if directory and path.is_file() else None


def describe_failure(error: BaseException) -> str:
    """Summarize a failed download by the HTTP status or the root cause in its exception chain."""
    cause = error
    while True:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return f"HTTP status {status} {responses.get(status, '')}".rstrip()
        detail, inner = getattr(cause, "strerror", None), cause.__cause__ or cause.__context__
        if detail or inner is None:
            # HTTP libraries wrap network errors. An unwrapped one is local, such as a full disk.
            return f"{'' if cause is error else 'connection failed: '}{detail or cause}"
        cause = inner
