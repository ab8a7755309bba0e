"""A directory as a table: a subdirectory of text files for each class, or Parquet files."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import CnnvizError
from ...fileio.archives import is_auxiliary_file, open_decompressed
from ...fileio.lines import detect_stream_encoding, read_lines
from .parquet import read_parquet_directory
from .records import build_table
from .table import ReadOptions, Table

_SPLIT_NAME = re.compile(
    r"train(ing)?|test(ing)?|dev|val(id(ation)?)?|unsup(ervised)?|un_?labell?ed", re.IGNORECASE
)


def read_directory(options: ReadOptions, directory: Path) -> Table:
    subdirectories = [path for path in _list_entries(directory) if path.is_dir()]
    if options.subdirectories is not None:
        available = [path.name for path in subdirectories]
        if not set(options.subdirectories) <= set(available):
            raise CnnvizError(
                f"subdirectories is {options.subdirectories!r:.200}. Pass a list of the names in "
                f"{directory}: {available!r:.200}."
            )
        subdirectories = [path for path in subdirectories if path.name in options.subdirectories]
    files = [path for parent in subdirectories for path in _list_entries(parent)]
    if not any(path.is_file() and not _is_parquet_file(path) for path in files):
        roots = subdirectories if options.subdirectories else [directory]
        if parquet_files := [path for root in roots for path in _find_parquet_files(root)]:
            _require_one_split(directory, parquet_files)
            return read_parquet_directory(options, directory, parquet_files)
    if not files or any(path.is_dir() for path in files):
        raise CnnvizError(
            f"{directory} does not hold just a directory for each class, with a file for each "
            "text. Name such a directory, or a table. It has: "
            f"{[path.name for path in _list_entries(directory)]!s:.200}"
        )
    splits = [path.name for path in subdirectories if _SPLIT_NAME.fullmatch(path.name)]
    if splits and options.subdirectories is None:
        classes = [path.name for path in subdirectories if path.name not in splits] or splits
        raise CnnvizError(
            f"{directory / splits[0]} may be a split of the data and not a class. Name the "
            f"classes, as in subdirectories={classes!r:.200}, or with --subdirectory for each."
        )
    rows = ((_read_text(path, options.encoding), path.parent.name) for path in files)
    return build_table(options, "a directory for each class", ["text", "label"], rows)


def _list_entries(directory: Path) -> list[Path]:
    paths = sorted(directory.iterdir())
    return [path for path in paths if not is_auxiliary_file(path.name + "/" * path.is_dir())]


def _is_parquet_file(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".parq", ".pq")


def _pad_numbers(path: Path) -> str:
    """Return a sort key that puts part.2 before part.10, and so keeps the order of the rows."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), path.name)


def _find_parquet_files(directory: Path) -> Iterator[Path]:
    for path in sorted(_list_entries(directory), key=_pad_numbers):
        if path.is_dir():
            if not path.name.startswith("_"):  # Spark's logs and temporary files
                yield from _find_parquet_files(path)
        elif _is_parquet_file(path):
            yield path


def _require_one_split(directory: Path, files: list[Path]) -> None:
    """Refuse to concatenate files such as train-0.parquet and test-0.parquet."""
    names = [path.relative_to(directory).as_posix() for path in files]
    words = [re.split(r"=[^/]*/|[-_./]", name) for name in names]  # skips a partition's value
    examples = {
        tuple(filter(_SPLIT_NAME.fullmatch, parts)): name
        for parts, name in zip(words, names, strict=True)
    }
    if len(examples) > 1:
        raise CnnvizError(
            f"{directory} holds several splits: {', '.join(examples.values())}. "
            "Name one file, or a directory that holds one split."
        )


def _read_text(path: Path, encoding: str | None) -> str:
    with open_decompressed(path, str(path)) as stream:
        lines = read_lines(stream, str(path), encoding or detect_stream_encoding(stream, str(path)))
        return "\n".join(line.rstrip() for line in lines).strip()
