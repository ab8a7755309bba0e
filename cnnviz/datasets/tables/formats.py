"""Detection of a table's file format, from its content. The suffix only breaks a tie."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO

from ...errors import CnnvizError
from ...fileio.archives import ZIP_SIGNATURE, open_decompressed
from ...fileio.lines import detect_stream_encoding, read_lines
from .delimited import DELIMITERS, detect_delimiter, parse_rows
from .directories import read_directory
from .headers import SAMPLE_ROWS, count_names, normalize_name
from .parquet import read_parquet_file
from .records import read_fasttext, read_json, read_json_lines
from .table import ReadOptions, Table, build_grid_table
from .workbooks import read_workbook

MAX_BYTES = 1_000_000_000
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_JSON_DOCUMENT = rb'\[\s*(\{\s*"|\[\s*["\d])|\{\s*\n|\{\s*"[^"]*"\s*:\s*[{[]'
_UNSUPPORTED_FORMATS = {
    rb"(?i)<!doctype html|<html": "a web page. Download the table itself, as CSV or xlsx",
    rb"(<\?xml[^>]*>\s*)?<svg": "an image. Give the table itself, as CSV or xlsx",
}


@contextmanager
def open_table(source: Path | IO[bytes], options: ReadOptions) -> Iterator[Table]:
    """Open a directory, a file or a binary stream, compressed or not."""
    if isinstance(source, Path) and source.is_dir():
        yield read_directory(options, source)
        return
    with open_decompressed(source, options.name) as stream:
        if stream.seekable() and not options.unlabeled:
            stream.seek(MAX_BYTES)
            if stream.read(1):
                raise CnnvizError(f"{options.name} has over {MAX_BYTES:,} bytes. Use a sample.")
            stream.seek(0)
        # Without byte order marks and NULs, the prefix is the same in UTF-8 and UTF-16.
        prefix = stream.peek()[:4000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        for signature, description in _UNSUPPORTED_FORMATS.items():
            if re.match(signature, prefix):
                raise CnnvizError(f"{options.name} is {description}.")
        if prefix.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE)):
            yield read_workbook(options, stream.read())
        elif prefix.startswith(b"PAR1\x15"):
            yield read_parquet_file(options, stream)
        else:
            yield _read_text_table(stream, prefix, options)


def _read_text_table(stream: io.BufferedReader, prefix: bytes, options: ReadOptions) -> Table:
    name = options.name
    member_name = str(getattr(stream, "name", ""))  # of a file in a zip
    suffixes = {*Path(name.lower()).suffixes, Path(member_name.lower()).suffix}
    encoding = options.encoding or detect_stream_encoding(stream, name)
    if options.has_columns is False:
        return _build_line_table(name, read_lines(stream, name, encoding))
    is_one_value = prefix.startswith((b"{", b"[")) and b"\n{" not in prefix
    if re.match(_JSON_DOCUMENT, prefix) or (".json" in suffixes and is_one_value):
        all_lines = list(read_lines(stream, name, encoding, max_length=MAX_BYTES))
        return read_json(options, "".join(all_lines)) or read_json_lines(options, all_lines)
    # Reading more lines than have arrived on a pipe would block.
    available_count = SAMPLE_ROWS if stream.seekable() else max(prefix.count(b"\n"), 1)
    lines = read_lines(stream, name, encoding)
    if re.match(rb'\{\s*"', prefix) or suffixes & {".json", ".jsonl", ".ndjson"}:
        return read_json_lines(options, lines)
    if re.match(rb"(.* )?__label__", prefix):
        return read_fasttext(options, lines)
    sample = list(islice(lines, available_count))
    is_declared = options.has_columns or options.header or suffixes & {".csv", ".tsv", ".tab"}
    if options.unlabeled and not is_declared and not _has_columns(sample, options):
        return _build_line_table(name, chain(sample, lines))
    sample += islice(lines, max(SAMPLE_ROWS - len(sample), 0))
    delimiter = detect_delimiter(sample, options.expected_names, options.unlabeled)
    rows = parse_rows(sample, lines, delimiter, options.quotes, name)
    description = f"{DELIMITERS.get(delimiter, 'line')}-separated, {encoding}"
    return build_grid_table(rows, options, description, delimiter)


def _build_line_table(name: str, lines: Iterator[str]) -> Table:
    rows = enumerate(([line.strip()] for line in lines), 1)
    return Table(name, "plain lines", ["text"], [], rows, "line")


def _has_columns(sample: list[str], options: ReadOptions) -> bool:
    """Whether lines with no table's suffix are a table. Otherwise each whole line is a text."""
    lines = [line.strip() for line in sample if line.strip()]
    if not lines:
        return False
    if _starts_with_header(lines, options) or sum("\t" in line for line in lines) > len(lines) / 2:
        return True
    for delimiter in ",;|":
        # In prose, a space or the digits of a large number follow.
        separator = re.compile(rf"[{delimiter}](?=\S)(?!(?<=\d,)\d\d\d\b)")
        rows = [cells for cells in map(separator.split, lines) if len(cells) > 1]
        if len(rows) <= max(len(lines) / 2, 1):
            continue
        for values in ({row[0] for row in rows}, {row[-1] for row in rows}):
            if 1 < len(values) <= len(rows) / 2 or all(map(str.isdigit, values)):
                raise CnnvizError(
                    f"Cannot tell whether the lines of {options.name}, such as {lines[0]!r:.60}, "
                    "are whole texts or rows with a label or an id. Pass --lines, or the number "
                    "of the text column, as in --text 2."
                )
    return False


def _starts_with_header(lines: list[str], options: ReadOptions) -> bool:
    """`id,review` is a header. `Comment,this was awful` and `Comments, questions` are texts."""
    cells = [cell.strip('" ') for cell in re.split(r"[\t;,|]", lines[0])]
    names = set(map(normalize_name, cells))
    if len(cells) == 1:
        return names <= {"text", *options.expected_names}
    name_count = count_names(cells, options.expected_names)
    if name_count > 1 and names & {"text", "label", "id"}:
        return True
    is_prose = not any(re.search(r"\t|[;,|](?! )", line) for line in lines[1:] or lines)
    return not is_prose and (name_count > 1 or (name_count == 1 and " " not in lines[0]))
