"""Resolve the name or path of a vector table to a local file."""

import csv
import os
from functools import cache
from pathlib import Path

from ...errors import CnnvizError
from ...fileio.archives import find_containing_file
from ...fileio.downloads import Download
from ...files import DATA, FilePath

ALIASES = {"word2vec": "word2vec-google-news-300", "glove": "glove-wiki-gigaword-300"}


@cache
def read_catalog() -> dict[str, Download]:
    """Return the published tables. gensim's downloader is avoided: it executes downloaded code."""
    with (DATA / "vectors.csv").open(encoding="utf-8", newline="") as file:
        return {
            row["name"]: Download(
                row["url"].rpartition("/")[2], row["url"], row["checksum"], int(row["size"])
            )
            for row in csv.DictReader(file)
        }


def find_download(source: FilePath) -> Download | None:
    """Return the published table named `source`. A Path, or "./glove", always means a file."""
    if not isinstance(source, str):
        return None
    return read_catalog().get(ALIASES.get(source.lower(), source.lower()))


def find_gensim_copy(download: Download) -> Path | None:
    """Return the file that gensim's downloader has already fetched and verified, if it exists."""
    directory = Path(os.environ.get("GENSIM_DATA_DIR", "~/gensim-data")).expanduser()
    path = directory / Path(download.file).stem / download.file
    return path if os.access(path, os.R_OK) and path.stat().st_size == download.size else None


def resolve_path(source: FilePath) -> Path:
    """Return the local file for `source`, downloading it if necessary."""
    if download := find_download(source):
        return find_gensim_copy(download) or download.fetch()
    path = Path(source).expanduser()
    if not find_containing_file(path).is_file():
        raise CnnvizError(
            f"There is no vector file at {path}. Name a file, or one of: "
            f"{', '.join(['minilm', *ALIASES, *read_catalog()])}."
        )
    return path
