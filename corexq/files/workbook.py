"""A sheet of an Excel or OpenDocument workbook as a grid of text."""

import io
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from corexq.common.numbers import as_texts
from corexq.files.grid import Grid, make_grid
from corexq.files.header import SAMPLE_ROWS, find_header, is_filled
from corexq.files.notes import Notes, listing
from corexq.files.sheet_bounds import stored, unzipped, without_stray_cells
from corexq.files.text import FilePath, read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_WORKED_FORMULA = re.compile(rb'</f>\s*<v>[^<]| t="str"')
_REMEMBERED = 4096  # values of a column, with their texts
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")


def read_workbook(path: FilePath, sheet: str | None, decimal: str | None, notes: Notes) -> Grid:
    """Read the named sheet, or else the first visible one that is not far smaller than another."""
    content = read_bytes(path)
    parts = without_stray_cells(unzipped(content, path), path, notes)
    data = stored(parts) if parts else io.BytesIO(content)
    try:
        book = CalamineWorkbook.from_filelike(data)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {sheet!r}, only {listing(book.sheet_names)}.")
        visible = [m.name for m in book.sheets_metadata if m.visible == SheetVisibleEnum.Visible]
        names = [sheet] if sheet else visible or book.sheet_names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}.") from error
    chosen = _main_sheet(sheets, notes)
    values: list[list[Any]] = chosen.to_python()
    if _has_only_unworked_formulas(parts):
        notes.add("The workbook's formulas have no saved values, so they were read as text.")
        values = _as_typed(data, chosen.name)
    sample = [list(map(cell_text, row)) for row in values[:SAMPLE_ROWS]]
    if not any(map(is_filled, sample)):
        raise ValueError(f"The sheet {chosen.name!r} of {path} is empty.")
    header = find_header(sample, notes)
    # Numeric cells are spelled like the numbers that the sheet holds as text, so both read alike.
    typed = (
        cell for row in values[header.start : SAMPLE_ROWS] for cell in row if isinstance(cell, str)
    )
    commas = not header.qualtrics and any(map(_DECIMAL_COMMA.fullmatch, typed))
    mark = decimal or ("," if commas else ".")
    body = [_column_texts(cells[header.start :], mark) for cells in zip(*values, strict=True)]
    return replace(make_grid(header, body, notes), usual_mark=mark)


def cell_text(value: object, mark: str = ".") -> str:
    """A value as a spreadsheet shows it: whole numbers have no decimal point."""
    text = str(value)
    return text.removesuffix(".0").replace(".", mark) if isinstance(value, float) else text


def _column_texts(cells: Iterable[Any], mark: str) -> pa.Array:
    """`cell_text` of a column's cells, most of which recur."""
    spell = lru_cache(_REMEMBERED, typed=True)(partial(cell_text, mark=mark))
    return as_texts(map(spell, cells))


def _has_only_unworked_formulas(parts: dict[str, bytes]) -> bool:
    """Programs such as pandas save any text that starts with = as a formula without a value."""
    with_formulas = [part for n, part in parts.items() if "worksheets/" in n and b"</f>" in part]
    return bool(with_formulas) and not any(map(_WORKED_FORMULA.search, with_formulas))


def _as_typed(data: io.BytesIO, sheet: str) -> list[list[Any]]:
    """The sheet with formulas as their text, which only this slower library gives."""
    import openpyxl

    cells = openpyxl.load_workbook(data)[sheet]
    rows = cells.iter_rows(min_col=cells.min_column, values_only=True)
    return [["" if cell is None else cell for cell in row] for row in rows]


def _main_sheet(sheets: list[CalamineSheet], notes: Notes) -> CalamineSheet:
    # A sheet under half the size of another is a cover or a codebook.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if 2 * sheet.height * sheet.width >= largest)
    if others := [sheet.name for sheet in sheets if sheet is not chosen and sheet.height]:
        notes.add(f'Read the sheet "{chosen.name}". Give the sheet to read another', *others)
    return chosen
