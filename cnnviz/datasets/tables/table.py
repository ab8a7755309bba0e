"""A table: named columns and a stream of numbered rows, independent of the file format."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import multimode

from ...errors import CnnvizError
from .columns import TableColumn
from .delimited import DELIMITERS
from .headers import SAMPLE_ROWS, Row, find_first_row

MAX_ROWS = 2_000_000


@dataclass(frozen=True)
class ReadOptions:
    """What the caller specifies about a table. None means that it is inferred from the content."""

    name: str
    expected_names: Collection[str] = ()  # column names, from `normalize_name`
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    subdirectories: Collection[str] | None = None
    unlabeled: bool = False  # texts to predict, which are streamed and may be plain lines
    has_columns: bool | None = None  # False for plain lines

    def read_sample[T](self, rows: Iterator[T]) -> list[T]:
        """Consume the rows that decide the header and the columns: all, unless `unlabeled`."""
        sample = list(islice(rows, SAMPLE_ROWS if self.unlabeled else MAX_ROWS + SAMPLE_ROWS))
        self.check_row_count(len(sample) - 1)
        return sample

    def check_row_count(self, row_count: int) -> None:
        if row_count > MAX_ROWS and not self.unlabeled:
            raise CnnvizError(f"{self.name} has over {MAX_ROWS:,} rows. Use a sample of them.")


@dataclass(frozen=True)
class Table:
    name: str
    description: str  # such as "comma-separated, utf-8, header on line 1"
    column_names: list[str]
    sample: list[Row]
    remaining_rows: Iterable[Row] = ()
    unit: str = "row"  # what a row's number counts
    delimiter: str = ""
    has_header: bool = False
    unnamed_column_count: int = 0  # after the last named column
    title_rows: tuple[int, ...] = ()  # the numbers of the nonblank rows above the table

    @property
    def columns(self) -> list[TableColumn]:
        return [TableColumn(i, name, self.sample) for i, name in enumerate(self.column_names)]

    def read_columns(self, text_index: int, *other_indices: int) -> Iterator[Row]:
        """Yield these cells of every row. A row whose cells may have shifted is an error."""
        indices, width = (text_index, *other_indices), len(self.column_names)
        last_index, full_width = max(indices), width + self.unnamed_column_count
        modal_width = max([width, *multimode(len(cells) for _, cells in self.sample if cells)[:1]])
        for number, cells in chain(self.sample, self.remaining_rows):
            if len(cells) != width and cells and self.delimiter:
                if text_index == width - 1 and len(cells) <= full_width:
                    # A spreadsheet has split a text at its commas, into the unnamed columns.
                    text = f"{self.delimiter} ".join(filter(None, cells[text_index:]))
                    cells = [*cells[:text_index], text]
                # An extra comma may shift a cell into an unread column that was empty. A short
                # row is safe only if no unread column lies among those that are read.
                too_long = any(cells[width:]) or (
                    len(cells) > modal_width and last_index < width - 1
                )
                if too_long or len(indices) <= last_index < len(cells) < width:
                    raise CnnvizError(
                        f"Line {number:,} of {self.name} has {len(cells)} cells, but the table "
                        f"has {width} columns. Give it one cell for each column, and put quotes "
                        f"around any cell that contains a {DELIMITERS[self.delimiter]}."
                    )
            if len(cells) < width:
                cells = cells + [""] * (width - len(cells))
            yield number, [cells[index] for index in indices]


def build_grid_table(
    rows: Iterator[Row], options: ReadOptions, description: str, delimiter: str = ""
) -> Table:
    """Build a table from `rows` of strings, which may begin with a title and a header."""
    sample, unit = options.read_sample(rows), "line" if delimiter else "row"
    grid = [cells for _, cells in sample]
    if not any(map(any, grid[:SAMPLE_ROWS])):
        raise CnnvizError(f"{options.name} is empty. Give a table with a text in each row.")
    start, has_header = find_first_row(grid, options.expected_names)
    has_header = has_header if options.header is None else options.header
    number, first_row = sample[start]
    if has_header is None and not options.unlabeled and len(first_row) > 1:
        raise CnnvizError(
            f"Cannot tell whether {unit} {number} of {options.name}, {first_row!r:.80}, is a "
            "header or data. Pass header=True or header=False, or --header or --no-header on the "
            "command line."
        )
    if options.unlabeled and not has_header:
        start = 0  # every row gets a prediction
    body = sample[start + bool(has_header) :]
    names = [cell if has_header and cell else str(n) for n, cell in enumerate(first_row, 1)]
    # A trailing delimiter in the header must not add a column that would hide a shifted cell.
    while has_header and not first_row[last_index := len(names) - 1]:
        if sum(any(cells[last_index : last_index + 1]) for _, cells in body) > len(body) / 2:
            break
        names.pop()
    return Table(
        options.name,
        description + (f", header on {unit} {number}" if has_header else ", no header"),
        names,
        body,
        rows,
        unit,
        delimiter,
        has_header=bool(has_header),
        unnamed_column_count=len(first_row) - len(names),
        title_rows=tuple(number for number, cells in sample[:start] if any(cells)),
    )
