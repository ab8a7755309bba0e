"""`cnnviz predict`: texts in, CSV out, a batch at a time."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

import cnnviz as viz

from ..errors import CnnvizError
from ..files import atomic_write
from . import options
from .outputs import escape_formula, require_writable

if TYPE_CHECKING:
    from ..model.classifier import Classifier

BATCH_ROWS, BATCH_CHARACTERS = 2_000, 500_000


@click.command()
@click.argument("model")
@click.argument("source", default="-", metavar="[FILE|-]")
@click.option("-o", "--out", type=Path, help="The CSV file to write; by default, standard output.")
@click.option(
    "--phrases",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="Number of key phrases for each prediction.",
)
@click.option("--lines", is_flag=True, help="Read each whole line as a text, never as columns.")
@options.table_options
@options.add_field_options(["device"])
def predict(model: str, source: str, out: Path | None, phrases: int, **values: Any) -> None:
    """Label texts, with probabilities and key phrases.

    MODEL is a file from `cnnviz train`, or demo. FILE is a table, or has one text on each line;
    by default it is standard input.
    """
    from ..datasets.loading import read_texts

    if source != "-" and not Path(source).expanduser().exists():
        raise CnnvizError(f"There is no file {source!r:.200}. For one text, use `cnnviz explain`.")
    out = None if out == Path("-") else out
    if out:
        require_writable(out, model, "/dev/stdin" if source == "-" else source)
    clf = viz.load_classifier(model, options.build_config(values)[1].device)
    del values["device"]
    with _open_output(out) as file:
        writer = PredictionWriter(clf, file, phrases)
        stream = _open_standard_input(writer.flush) if source == "-" else Path(source).expanduser()
        for line_number, text in read_texts(stream, default_column=clf.text_column, **values):
            writer.add_text(line_number, text)
        writer.flush(is_final=True)


class PredictionWriter:
    """Buffers texts, and writes their predictions a batch at a time."""

    def __init__(self, clf: "Classifier", file: TextIO, phrase_count: int) -> None:
        self.clf, self.file, self.phrase_count = clf, file, phrase_count
        self.pending: list[tuple[int, str]] = []
        self.character_count = 0
        # Written with the first batch, so that an unreadable input produces no output.
        class_columns = (escape_formula(f"p_{label}") for label in clf.classes)
        self.header = [["line", "text", "label", *class_columns, "flag", "phrases"]]

    def add_text(self, line_number: int, text: str) -> None:
        self.pending.append((line_number, text))
        self.character_count += len(text)
        if len(self.pending) >= BATCH_ROWS or self.character_count >= BATCH_CHARACTERS:
            self.flush()

    def flush(self, is_final: bool = False) -> None:
        if self.pending or is_final:
            csv.writer(self.file, lineterminator="\n").writerows(
                [*self.header, *self._predict_rows()]
            )
            self.file.flush()
            self.header, self.pending, self.character_count = [], [], 0

    def _predict_rows(self) -> Iterator[list[Any]]:
        from ..interpret.key_phrases import predict_with_phrases

        sentences, logits, phrases = predict_with_phrases(
            self.clf, (text for _, text in self.pending), self.phrase_count
        )
        labels = [escape_formula(label) for label in self.clf.classes]
        columns = (
            self.pending,
            self.clf.to_probabilities(logits).tolist(),
            self.clf.flags(sentences),
            phrases,
        )
        for (line_number, text), probabilities, flag, key_phrases in zip(*columns, strict=True):
            label, formatted = (
                labels[probabilities.index(max(probabilities))],
                [f"{p:.6f}" for p in probabilities],
            )
            yield [
                line_number,
                escape_formula(text),
                label,
                *formatted,
                flag,
                escape_formula(" | ".join(key_phrases)),
            ]


@contextmanager
def _open_output(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    # Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
    with (
        atomic_write(out) as temporary_path,
        temporary_path.open("w", -1, "utf-8-sig", "backslashreplace", "") as file,
    ):
        yield file


def _open_standard_input(before_read: Callable[[], None]) -> Any:
    """Return standard input, wrapped to call `before_read` before each read that may block."""
    stream: Any = sys.stdin.buffer

    class FlushingReader(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            before_read()
            return int(stream.readinto1(buffer))

    if stream.isatty():
        click.echo("Type a text on each line, and end with Ctrl-D.", err=True)
    return stream if stream.seekable() else FlushingReader()
