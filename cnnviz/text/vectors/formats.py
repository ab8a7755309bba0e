"""One streaming reader for word2vec text and binary, GloVe and fastText .vec files.

The format is detected from the content, never from the file name. Only the rows that the caller
selects are parsed as numbers, which is nearly all the cost of a full load.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import CnnvizError
from ...fileio.archives import open_decompressed
from ...fileio.lines import detect_encoding

type Rows = tuple[list[str], np.ndarray]  # words, and their float32 vectors (words, D)
type _RawRows = Iterator[tuple[bytes, bytes]]  # each word, and its unparsed values

MAX_DIMENSION = 20_000
_CHUNK_SIZE = 1 << 20  # bytes; also the maximum line length
_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf(inity)?)", re.I)
_LEADING_DECIMAL = re.compile(rb"\s*-?\d*\.\d+(e\S+)?\s", re.I)
_BINARY_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
# "route 66" and "web 2.0" are words, but "cat -0.4187" is a word and one surplus value.
_SURPLUS_VALUE = re.compile(rb" ((-\d+|0)\.\d+|\d+\.\d{3,})$")
_UNSUPPORTED_SIGNATURES = {
    rb"(?is)\s*<(!doctype|html|head|body|\?xml|!--|script|meta)(?!\S*\s+-?[\d.]+\s)": (
        "it is a web page, not vectors. Download the file itself, from a direct link."
    ),
    rb"version https://git-lfs": "it is a Git LFS pointer, not vectors. Run `git lfs pull`.",
    rb"\x80[\x02-\x05]": (
        "it is a pickle, which can run code and is never opened. Export it with gensim's "
        "save_word2vec_format."
    ),
    rb"\xba\x16\x4f\x2f": "it is a full fastText model. Use the .vec file that comes with it.",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16 text. Save it as UTF-8.",
    rb"(?s).{257}ustar[\0 ]{1,2}[0\0]": "it is a tar archive. Extract it, and name the table.",
    rb"[^\n\r]*\r\S[^\n]*\Z": "its lines end in a bare carriage return. Save it with LF or CRLF.",
    rb"\s*\Z": "it is empty. Download or export it again.",
}


class _Layout(NamedTuple):
    row_count: int | None  # as the header declares, or None if there is no header
    dimension: int
    is_binary: bool


class _FormatError(Exception):
    """An error in a vector file. `read_vector_file` adds the path to its message."""


def read_vector_file(path: Path, is_selected: Callable[[str], bool]) -> Rows:
    """Return the rows whose word passes `is_selected`, which is called once per row, in order."""
    try:
        with open_decompressed(path, str(path)) as stream:
            layout = _detect_layout(stream.read(_CHUNK_SIZE).removeprefix(codecs.BOM_UTF8))
        rows = _decode_words(partial(_read_raw_rows, path, layout))
        selected_rows = (row for row in rows if is_selected(row[0]))
        words: list[str] = []
        buffer = bytearray()  # grows in place; concatenating arrays would double the memory
        while batch := list(islice(selected_rows, 500)):
            batch_words, raw_values = zip(*batch, strict=True)
            words += batch_words
            buffer += _parse_values(batch_words, raw_values, layout).tobytes()
    except _FormatError as error:
        raise CnnvizError(f"Cannot read vectors from {path}: {error}") from None
    return words, np.frombuffer(buffer, np.float32).reshape(len(words), layout.dimension)


def _read_raw_rows(path: Path, layout: _Layout) -> _RawRows:
    with open_decompressed(path, str(path)) as stream:
        yield from (_read_binary_rows if layout.is_binary else _read_text_rows)(stream, layout)


def _decode_words(read_raw_rows: Callable[[], _RawRows]) -> Iterator[tuple[str, bytes]]:
    """Decode as UTF-8, and detect the encoding only at the first word that is not UTF-8."""
    encoding = ""
    for word, raw_values in read_raw_rows():
        if not encoding and not _is_utf8(word):
            non_ascii_words = (other for other, _ in read_raw_rows() if not other.isascii())
            sample = list(islice(non_ascii_words, 2_000))
            # The word2vec tool truncates long words mid-character, so a few may be invalid.
            is_utf8 = sum(map(_is_utf8, sample)) > len(sample) / 2
            encoding = "utf-8" if is_utf8 else detect_encoding(b" ".join(sample), "The table")
        yield word.decode(encoding or "utf-8", "replace"), raw_values


def _is_utf8(word: bytes) -> bool:
    return word.isascii() or word.decode(errors="ignore").encode() == word


def _detect_layout(first_chunk: bytes) -> _Layout:
    for signature, message in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, first_chunk):
            raise _FormatError(message)
    header = re.match(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*(\n|\Z)", first_chunk)
    body = first_chunk[header.end() if header else 0 :]
    lines = body.split(b"\n")[: -1 if len(body) > _CHUNK_SIZE // 2 else None]
    lines = list(islice(filter(bytes.strip, lines), 50))
    if sum(bool(_LEADING_DECIMAL.match(line)) for line in lines) > len(lines) / 2:
        raise _FormatError("its rows have numbers but no words. Start each row with its word.")
    line_counts = Counter(map(_count_values, lines))  # by dimension
    dimension = max(line_counts, key=lambda key: (line_counts[key], key), default=0)
    if header:
        is_binary = not dimension and _is_binary(body)
        layout = _Layout(int(header[1]), int(header[2]), is_binary)
        if not (layout.row_count and layout.dimension):
            raise _FormatError("the header declares no vectors. Export the file again.")
        if dimension not in (0, layout.dimension) and line_counts[dimension] > 1:
            raise _FormatError(
                f"the header declares dimension {layout.dimension}, but the rows have "
                f"{dimension} values. Correct the first line, or remove it."
            )
    elif dimension:
        layout = _Layout(None, dimension, is_binary=False)
    else:
        raise _FormatError(
            "its lines are not a word and then numbers, separated by spaces, as in "
            "`cat 0.12 -0.4`. Use a word2vec, GloVe or fastText .vec file."
        )
    if layout.dimension > MAX_DIMENSION:
        raise _FormatError(
            f"its dimension is {layout.dimension:,}, and the limit is {MAX_DIMENSION:,}. "
            "Use vectors with a smaller dimension."
        )
    return layout


def _is_binary(body: bytes) -> bool:
    return bool(_BINARY_CHARACTER.search(body[:4096].decode(errors="replace")[:-1]))


def _count_values(line: bytes) -> int:
    """Count the numbers that end `line`. Its first field is a word, even if it is numeric."""
    return len(list(takewhile(_NUMBER.fullmatch, reversed(line.split()[1:]))))


def _read_text_rows(stream: IO[bytes], layout: _Layout) -> _RawRows:
    is_header_pending, row_count = layout.row_count is not None, 0
    for line_number, line in enumerate(iter(partial(stream.readline, _CHUNK_SIZE), b""), 1):
        if len(line) == _CHUNK_SIZE:
            raise _FormatError(
                f"line {line_number:,} is over 1 MB long. Put each word on its own line."
            )
        row = line.removeprefix(codecs.BOM_UTF8).rstrip().replace(b"\t", b" ")
        if not row or is_header_pending:
            is_header_pending = is_header_pending and not row
            continue
        word, _, raw_values = row.partition(b" ")
        if not word or raw_values.count(b" ") != layout.dimension - 1:
            has_newline = line.endswith(b"\n")
            word, raw_values = _split_from_right(row, layout.dimension, line_number, has_newline)
        row_count += 1
        yield word, raw_values
    _check_row_count(layout, row_count)


def _split_from_right(
    row: bytes, dimension: int, line_number: int, has_newline: bool
) -> tuple[bytes, bytes]:
    """The slow path, for a word that contains spaces: the last `dimension` fields are values."""
    fields = row.rsplit(maxsplit=dimension)
    if len(fields) == dimension and row.startswith(b" "):
        fields.insert(0, b" ")  # some tables have a vector for the space character
    if len(fields) <= dimension and not has_newline:
        raise _FormatError(f"it is truncated within line {line_number:,}. Download it again.")
    if len(fields) <= dimension or _SURPLUS_VALUE.search(fields[0]):
        raise _FormatError(
            f"line {line_number:,} is truncated or corrupt: it has {_count_values(row)} values, "
            f"but the dimension is {dimension}. Fix or remove that line."
        )
    return fields[0].strip() or b" ", b" ".join(fields[1:])


def _read_binary_rows(stream: IO[bytes], layout: _Layout) -> _RawRows:
    stream.readline()
    vector_bytes, buffer, offset, row_count = 4 * layout.dimension, b"", 0, 0
    while chunk := stream.read(_CHUNK_SIZE):
        if len(buffer) - offset > _CHUNK_SIZE:
            raise _FormatError(f"it is corrupt after row {row_count:,}. Download it again.")
        buffer, offset = buffer[offset:] + chunk, 0
        while 0 <= (word_end := buffer.find(b" ", offset)) < len(buffer) - vector_bytes:
            row_count += 1
            word, offset = buffer[offset:word_end].lstrip(b"\n"), word_end + 1 + vector_bytes
            yield word, buffer[word_end + 1 : offset]
    _check_row_count(layout, row_count)
    if buffer[offset:].strip():
        raise _FormatError(
            f"it is corrupt: extra bytes follow its {row_count:,} rows. Export it again."
        )


def _check_row_count(layout: _Layout, row_count: int) -> None:
    if layout.row_count is None or layout.row_count == row_count:
        return
    mismatch = f"the header declares {layout.row_count:,} rows, but the file has {row_count:,}"
    if row_count < layout.row_count:
        raise _FormatError(f"it is truncated: {mismatch}. Download it again.")
    raise _FormatError(f"{mismatch}. Correct the first line, or export the file again.")


def _parse_values(words: Sequence[str], raw_rows: Sequence[bytes], layout: _Layout) -> np.ndarray:
    if layout.is_binary:
        values = np.frombuffer(b"".join(raw_rows), "<f4").astype(np.float32)
    else:
        values = _parse_decimals(words, raw_rows)
    return require_finite(words, values.reshape(len(words), layout.dimension))


def _parse_decimals(words: Sequence[str], raw_rows: Sequence[bytes]) -> np.ndarray:
    import pandas as pd  # its parser is three times as fast as NumPy's

    column = io.BytesIO(b" ".join(raw_rows).replace(b" ", b"\n"))
    options: dict[str, Any] = {"sep": " ", "header": None, "lineterminator": "\n"}
    options |= {"quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    try:
        with np.errstate(over="ignore"):  # an overflow gives inf, which require_finite reports
            return np.asarray(pd.read_csv(column, dtype=np.float32, **options))
    except ValueError:
        invalid_fields = (
            (word, field)
            for word, row in zip(words, raw_rows, strict=True)
            for field in row.split(b" ")
            if not _NUMBER.fullmatch(field)
        )
        word, field = next(invalid_fields, (words[0], b""))
        raise _FormatError(
            f"the row for {word!r:.60} has {field.decode('latin-1')!r:.30} where a number such as "
            "-0.25 is expected. Fix or remove that row."
        ) from None


def require_finite(words: Sequence[str], matrix: np.ndarray) -> np.ndarray:
    """Return `matrix`, or raise if it has NaN or inf, which would spread to every weight."""
    for index in np.flatnonzero(~np.isfinite(matrix).all(axis=1)).tolist():
        value = "NaN" if np.isnan(matrix[index]).any() else "an infinite value"
        raise CnnvizError(
            f"The vector for {words[index]!r:.60} contains {value}. Remove that word from the "
            "vectors, or train them again."
        )
    return matrix
