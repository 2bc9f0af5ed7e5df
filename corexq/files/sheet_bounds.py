"""Keeping the cost of a zipped workbook to that of its real cells.

The library that reads a sheet fills the whole rectangle around its cells, so one stray cell in
the last row would take gigabytes.
"""

import io
import re
import zipfile

import numpy as np

from corexq.files.notes import Notes
from corexq.files.text import FilePath, require_unpacked_size

_MOST_CELLS = 30_000_000  # each takes about 100 bytes on its way in
_SMALL_SHEET = 200_000  # cells; reading so many blanks takes no time
_GAP = 500  # empty rows or columns; nobody scrolls past so many to go on with a table
_STRAY_SHARE = 0.01
_FEW_STRAYS = 5
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</(?:\w+:)?c>', re.DOTALL)


def unzipped(data: bytes, path: FilePath) -> dict[str, bytes]:
    """The parts of a workbook by name, or none if it is not zipped."""
    # An .xls may hold its theme as a zip file, which `is_zipfile` would take for the whole.
    if not data.startswith(b"PK"):
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError) as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}.") from error


def without_stray_cells(parts: dict[str, bytes], path: FilePath, notes: Notes) -> dict[str, bytes]:
    """The parts without the few cells that lie far from the rest of their sheet."""
    return parts | {n: _trimmed(parts[n], path, notes) for n in parts if "worksheets/" in n}


def stored(parts: dict[str, bytes]) -> io.BytesIO:
    """A workbook of these parts. They are not compressed, which spares its reader that work."""
    book = io.BytesIO()
    with zipfile.ZipFile(book, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    book.seek(0)
    return book


def _trimmed(sheet: bytes, path: FilePath, notes: Notes) -> bytes:
    letters = set(re.findall(rb' r="([A-Z]+)', sheet))
    n_rows = max(map(int, re.findall(rb'row [^>]*?r="(\d+)"', sheet)), default=0)
    area = n_rows * max(map(_column_number, letters), default=0)
    if area <= min(max(_SMALL_SHEET, 4 * sheet.count(b"c>")), _MOST_CELLS):
        return sheet
    cells = list(_CELL.finditer(sheet))
    if not cells:
        return sheet
    places = np.array([(int(cell[2]), _column_number(cell[1])) for cell in cells])
    is_kept = _in_main_block(places[:, 0]) & _in_main_block(places[:, 1])
    if (~is_kept).sum() > max(_FEW_STRAYS, _STRAY_SHARE * len(cells)):
        is_kept[:] = True
    height, width = np.ptp(places[is_kept], axis=0) + 1
    if height * width > _MOST_CELLS:
        raise ValueError(
            f"A sheet of {path} spans {height:,} rows and {width:,} columns, which is over the "
            f"limit of {_MOST_CELLS:,} cells. Delete what is outside the table, or save as CSV."
        )
    strays = {
        cell[0]: cell[1] + cell[2] for cell, kept in zip(cells, is_kept, strict=True) if not kept
    }
    if not strays:
        return sheet
    notes.add("Skipped cells that lie far from the table", *map(bytes.decode, strays.values()))
    return _CELL.sub(lambda cell: b"" if cell[0] in strays else cell[0], sheet)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _in_main_block(places: np.ndarray) -> np.ndarray:
    used = np.unique(places)
    blocks = used[1:][np.diff(used) > _GAP].searchsorted(places, side="right")
    return blocks == np.bincount(blocks).argmax()
