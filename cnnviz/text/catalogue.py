"""The nine corpora of Zhang and Wallace (2015), as listed in data/corpora.csv."""

import csv
import shutil
from functools import cache
from pathlib import Path

from ..errors import CnnvizError
from ..fileio.downloads import Download
from ..files import DATA, FilePath, atomic_write

Entry = dict[str, str]  # a row of corpora.csv, which describes one file


@cache
def read_catalogue() -> dict[str, list[Entry]]:
    """Map each corpus's name to the entries of its files."""
    corpora: dict[str, list[Entry]] = {}
    with (DATA / "corpora.csv").open(encoding="utf-8", newline="") as file:
        for entry in csv.DictReader(file):
            corpora.setdefault(entry["name"], []).append(entry)
    return corpora


def at_hand(name: str) -> bool:
    """Return whether the corpus `name` loads without a download."""
    return all(get_download(entry).find() for entry in get_entries(name))


def fetch_corpora(directory: FilePath | None = None) -> list[Path]:
    """Download all nine corpora, and return their paths.

    With a `directory`, also copy them there, for use as CNNVIZ_DATA on offline machines.
    """
    paths = [
        get_download(entry).fetch() for entries in read_catalogue().values() for entry in entries
    ]
    if directory is None:
        return paths
    copies = [Path(directory).expanduser() / path.name for path in paths]
    try:
        copies[0].parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CnnvizError(f"Cannot create the directory {directory}: {error.strerror}.") from error
    for path, copy in zip(paths, copies, strict=True):
        with atomic_write(copy) as temporary_path:
            shutil.copyfile(path, temporary_path)
    return copies


def get_entries(name: str) -> list[Entry]:
    if name not in read_catalogue():
        raise CnnvizError(
            f"No corpus is called {name!r}. Use one of: {', '.join(read_catalogue())}."
        )
    return read_catalogue()[name]


def get_download(entry: Entry) -> Download:
    return Download(entry["file"], entry["url"], entry["sha256"])
