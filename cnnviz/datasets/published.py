"""Readers for the files of the published corpora."""

import csv
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ..text.catalogue import get_download, get_entries
from .corpus import Corpus


def load_published_corpus(name: str) -> Corpus:
    """Load every row of the corpus `name`, with its empty and duplicate rows, as the papers do."""
    entries = get_entries(name)
    metadata = entries[0]
    classes = dict(pair.split("=") for pair in metadata["classes"].split(";") if pair)
    texts, labels, parts = [], [], []
    for entry in entries:
        for code, text in _READERS[entry["layout"]](get_download(entry).fetch(), entry["encoding"]):
            texts.append(text.strip())
            labels.append(classes.get(code, code))
            parts.append(entry["part"])
    return Corpus(
        texts,
        labels,
        name=name,
        classes=list(classes.values()),
        tokenizer=metadata["tokenizer"],
        benchmark=True,
        metric=metadata["metric"],
        parts=parts if metadata["part"] else None,
        citation=metadata["citation"],
        terms=metadata["terms"],
    )


def _split_lines(data: bytes, encoding: str) -> list[str]:
    # Only LF ends a row: str.splitlines() would also break at form feeds and the like.
    return data.decode(encoding).removesuffix("\n").split("\n")


def _read_labeled_lines(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    for line in _split_lines(path.read_bytes(), encoding):
        code, _, text = line.partition(" ")
        yield code, text


def _read_topic_files(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    with zipfile.ZipFile(path) as archive:
        for member in sorted(archive.namelist()):
            if member.endswith(".txt.data"):
                topic = Path(member).name.removesuffix(".txt.data")
                yield from ((topic, line) for line in _split_lines(archive.read(member), encoding))


def _read_comments(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    with path.open(encoding=encoding, newline="") as file:
        yield from ((row["label"], row["comment_text"]) for row in csv.DictReader(file))


_READERS = {"lines": _read_labeled_lines, "topics": _read_topic_files, "csv": _read_comments}
