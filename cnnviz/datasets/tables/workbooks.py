"""The rows of an xlsx, xls or ods sheet, as the text that saving it as CSV would give."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from ...errors import CnnvizError
from ...fileio.archives import ZIP_SIGNATURE
from .table import ReadOptions, Table, build_grid_table

MAX_EXTRACTED_BYTES = 2_000_000_000
_OTHER_DOCUMENTS = {
    "word/": "a Word document",
    "ppt/": "a PowerPoint presentation",
    "xl/workbook.bin": "an xlsb file",
}


class UncomputedFormula(str):
    """The source of a formula that a program wrote, and for which no value was saved."""


def read_workbook(options: ReadOptions, content: bytes) -> Table:
    """Read `options.sheet`, or the only visible sheet that holds a table."""
    import python_calamine as calamine

    name = options.name
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(ZIP_SIGNATURE) else None
    if archive:
        _check_archive(archive, name)
    try:
        with calamine.load_workbook(io.BytesIO(content)) as workbook:
            is_ods = bool(archive and "mimetype" in archive.namelist())
            sheet = _select_sheet(workbook, options, load_merged_cells=not is_ods)
            grid = _read_grid(sheet, options, fill_merged_cells=not is_ods)
    except BaseException as error:  # a Rust panic is not an Exception, and has no importable class
        if isinstance(error, calamine.CalamineError) or type(error).__name__ == "PanicException":
            raise CnnvizError(
                f"Cannot read {name} as a workbook ({error}). It may be password-protected, "
                "corrupt or another kind of document. Save the table again as plain xlsx or CSV."
            ) from error
        raise
    if archive:
        for row, column, formula in _find_uncomputed_formulas(archive, sheet.name):
            options.check_row_count(row)
            grid += ([] for _ in range(row + 1 - len(grid)))
            grid[row] += [""] * (column + 1 - len(grid[row]))
            grid[row][column] = formula
    # Columns to the left of the table are not part of it.
    starts = (next(i for i, cell in enumerate(cells) if cell) for cells in grid if any(cells))
    start = min(starts, default=0)
    rows = enumerate((cells[start:] if any(cells) else [] for cells in grid), 1)
    return build_grid_table(rows, options, f"sheet {sheet.name!r}")


def _check_archive(archive: zipfile.ZipFile, name: str) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_EXTRACTED_BYTES:
        raise CnnvizError(f"{name} extracts to over {MAX_EXTRACTED_BYTES:,} bytes. Save it as CSV.")
    members = archive.namelist()
    kinds = [
        kind
        for prefix, kind in _OTHER_DOCUMENTS.items()
        if any(member.startswith(prefix) for member in members)
    ]
    if "mimetype" in members and b"spreadsheet" not in archive.read("mimetype"):
        kinds.append("an OpenDocument text or presentation")
    if kinds:
        raise CnnvizError(
            f"{name} is {kinds[0]}, which cannot be read. Save its table as xlsx or CSV."
        )


def _select_sheet(workbook: Any, options: ReadOptions, load_merged_cells: bool) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    worksheets = [s for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is None:
        worksheets = [s for s in worksheets if s.visible == SheetVisibleEnum.Visible]
    candidates = [
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=load_merged_cells)
        for sheet in worksheets
        if options.sheet in (None, sheet.name)
    ]
    best_score = max(map(_score_sheet, candidates), default=0)
    candidates = [sheet for sheet in candidates if _score_sheet(sheet) == best_score]
    if len(candidates) == 1 or (candidates and not best_score):
        return candidates[0]
    problem = f"{options.name} has no sheet called {options.sheet!r}"
    if options.sheet is None:
        problem = f"Cannot tell which sheet of {options.name} to read"
    raise CnnvizError(
        f"{problem}. Name one with sheet=, or with --sheet on the command line: "
        f"{', '.join(repr(sheet.name) for sheet in worksheets)}."
    )


def _score_sheet(sheet: Any) -> int:
    """Return 0 for an empty sheet, 1 for notes in one column, and 2 for a table."""
    cell_counts = [len(row) - row.count("") for row in islice(sheet.iter_rows(), 100)]
    return any(cell_counts) + (sum(count > 1 for count in cell_counts) > 1)


def _read_grid(sheet: Any, options: ReadOptions, fill_merged_cells: bool) -> list[list[str]]:
    options.check_row_count(sheet.height - 1)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    grid = [list(map(_format_cell, row)) for row in rows]
    # A cell that is merged down a column holds its value only in the top row.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if fill_merged_cells else ():
        for cells in grid[top + 1 : bottom + 1]:
            if column < len(cells) and any(cells):
                cells[column] = grid[top][column]
    return grid


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(getattr(value, "value", value))  # a CellError's value is its code, such as #N/A


def _find_uncomputed_formulas(
    archive: zipfile.ZipFile, sheet_name: str
) -> Iterator[tuple[int, int, UncomputedFormula]]:
    """Yield (row, column, formula) for xlsx cells that calamine reports as empty or 0."""
    try:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        [sheet] = (s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
        [link_id] = (value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        [target] = (link.attrib["Target"] for link in links if link.get("Id") == link_id)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        if not re.search(rb"<f[ >]", content):
            return
        # XlsxWriter, which pandas prefers, saves 0 for every formula and requests a recalculation.
        needs_recalculation = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        has_results = re.search(rb"</f><v>(?!0?<)", content) or not needs_recalculation
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if element.tag.endswith("}row"):
                yield from _find_row_formulas(element, placeholder="" if has_results else "0")
                element.clear()
    except (KeyError, ValueError, ElementTree.ParseError):
        return  # another format, or a layout that only calamine reads


def _find_row_formulas(
    row: ElementTree.Element, placeholder: str
) -> Iterator[tuple[int, int, UncomputedFormula]]:
    for cell in row:
        formula, value = cell.findtext("{*}f"), cell.findtext("{*}v", "")
        address = re.fullmatch(r"([A-Z]{1,3})(\d+)", cell.get("r", ""))
        # A formula that evaluates to "" has the type "str".
        if formula and address and value in ("", placeholder) and cell.get("t") != "str":
            column = sum(26**i * (ord(c) - ord("A") + 1) for i, c in enumerate(address[1][::-1]))
            yield int(address[2]) - 1, column - 1, UncomputedFormula(f"={formula}")
