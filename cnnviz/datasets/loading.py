"""The entry points that read a corpus, or a stream of texts, from any source."""

import io
import os
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from ..errors import CnnvizError
from ..fileio.archives import find_containing_file
from ..text.arguments import to_column
from ..text.catalogue import read_catalogue
from ..text.tokens import Tokenizer, tokenize
from .corpus import Corpus, require_equal_lengths
from .planted import generate_planted_corpus
from .published import load_published_corpus
from .tables.columns import find_label_candidates, find_text_candidates, select_column
from .tables.formats import MAX_BYTES, open_table
from .tables.headers import normalize_name
from .tables.labeled import build_corpus, describe_changes, log_notes, require_scalar
from .tables.records import build_table, read_frame
from .tables.split_texts import join_split_texts
from .tables.table import ReadOptions

BUILTIN_PREFIX = "builtin:"
_BYTES_TYPES = (bytes, bytearray, memoryview)


def load_corpus(
    source: Any,
    labels: Iterable[Any] | None = None,
    *,
    text: Any = None,
    label: Any = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    subdirectories: Collection[str] | None = None,
    merge_labels: bool | None = None,
    tokenizer: Tokenizer | None = None,
    name: str | None = None,
) -> Corpus:
    """Load labeled texts. The result displays its own audit.

    `source` is one of:

    - a name: planted, mr, sst1, sst2, subj, trec, cr, mpqa, opi or irony;
    - the path or bytes of a CSV, TSV, workbook, JSON, Parquet or fastText file, compressed or not;
    - a directory with a subdirectory of text files for each class, or with Parquet files;
    - a pandas DataFrame;
    - a list of texts, followed by a list of `labels`.

    These are inferred, and an error asks for one only if the source is ambiguous: the `text` and
    `label` columns, the `encoding`, the `sheet`, whether there is a `header`, whether `quotes`
    enclose cells, which `subdirectories` are classes, and whether to `merge_labels` such as US
    and us. `tokenizer` is a name such as "characters", or a function such as `str.split`.
    """
    if not callable(tokenizer):
        tokenize("", tokenizer or "spaces")  # validates the name before any file is read
    if labels is not None:
        rows = _zip_columns(source, labels)
        table = build_table(ReadOptions(name or "corpus"), "two lists", ["text", "label"], rows)
        corpus = replace(build_corpus(table, "text", "label", merge_labels), text_column=None)
    elif hasattr(source, "itertuples"):
        table = read_frame(ReadOptions(name or "corpus"), "DataFrame", source)
        corpus = build_corpus(table, text, label, merge_labels)
    elif builtin := _find_builtin_name(source):
        corpus = (
            generate_planted_corpus() if builtin == "planted" else load_published_corpus(builtin)
        )
    else:
        name, column_names = name or _get_source_name(source), _normalize_names(text, label)
        options = ReadOptions(name, column_names, encoding, sheet, header, quotes, subdirectories)
        with open_table(_resolve_file(source), options) as table:
            corpus = build_corpus(table, text, label, merge_labels)
    return replace(corpus, tokenizer=tokenizer) if tokenizer else corpus


def read_texts(
    source: Path | IO[bytes],
    *,
    text: Any = None,
    default_column: Any = None,
    lines: bool = False,
    **options: Any,
) -> Iterator[tuple[int, str]]:
    """Yield (line number, text) for every row of a path or a binary stream, blank rows included.

    The source is a table if its suffix or content shows it, or if `text` names a column.
    Otherwise, or with `lines`, each line is a text. `default_column` is preferred if the table
    has it. `options` are fields of `ReadOptions`.
    """
    read_options = ReadOptions(
        _get_source_name(source),
        _normalize_names(text, default_column),
        unlabeled=True,
        has_columns=False if lines else True if text is not None else None,
        **options,
    )
    with open_table(source, read_options) as table:
        column_names = set(map(normalize_name, table.column_names))
        if text is None and _normalize_names(default_column) & column_names:
            text = default_column
        default_name = default_column if str(default_column).isdigit() else "text"
        find_candidates = partial(find_text_candidates, default_name=default_name)
        columns = table.columns
        column = select_column(
            "text", text, columns, find_candidates if len(columns) > 1 else list, table.name
        )
        log_notes(table, describe_changes(table, {}))
        columns.remove(column)
        if len(label_columns := find_label_candidates(columns)) == 1:
            table = join_split_texts(table, column, label_columns[0])
        for number, [cell] in table.read_columns(column.index):
            require_scalar(cell, table, number)
            yield number, str(cell)


def _find_builtin_name(source: Any) -> str | None:
    """Return the built-in corpus that `source` names, unless it may also be the user's path."""
    if not isinstance(source, str):
        return None
    name = source.lower().removeprefix(BUILTIN_PREFIX).replace("-", "")
    if name != "planted" and name not in read_catalogue():
        return None
    if os.path.exists(source):  # noqa: PTH110
        raise CnnvizError(
            f"{source!r} is both a built-in corpus and a path in {Path.cwd()}. "
            f"Pass './{source}' for your own data, or '{BUILTIN_PREFIX}{name}' for the built-in."
        )
    return name


def _normalize_names(*columns: Any) -> set[str]:
    """Return the names to expect in a header. A number is a position, and may also be a label."""
    names = {normalize_name(name) for name in columns if name is not None}
    return {name for name in names if not name.isdigit()}


def _zip_columns(texts: Any, labels: Any) -> Iterable[tuple[Any, Any]]:
    for argument in (texts, labels):
        is_sequence = not isinstance(argument, (str, *_BYTES_TYPES, io.IOBase, Set))
        if not (is_sequence and isinstance(argument, Iterable)):
            raise CnnvizError(
                f"Expected a list of texts and a list of labels, but got {argument!r:.60}. "
                "To name the columns of a table, use text= and label=."
            )
    texts, labels = to_column(texts, "texts"), to_column(labels, "labels")
    require_equal_lengths(texts, labels)
    return zip(texts, labels, strict=True)


def _get_source_name(source: Any) -> str:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return Path(path).name or str(path) if isinstance(path, str | os.PathLike) else "the input"


def _resolve_file(source: Any) -> Path | IO[bytes]:
    if isinstance(source, _BYTES_TYPES):
        return io.BytesIO(source)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return io.BytesIO(source.read(MAX_BYTES + 1))  # a copy, so that the caller's stays open
    if not isinstance(source, str | os.PathLike):
        raise CnnvizError(
            f"Cannot read a table from a {type(source).__name__} alone. Pass a name, a path, "
            "a file opened with 'rb', a DataFrame, or two lists as in load_corpus(texts, labels)."
        )
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if not source or not os.path.exists(find_containing_file(path)):  # noqa: PTH110
        raise CnnvizError(
            f"There is no file or corpus called {str(source)!r:.200}. Pass the path of a table "
            f"on this computer, or one of: {', '.join(['planted', *read_catalogue()])}."
        )
    return path
