"""Tables for the commands: in memory if they are small or text, and otherwise left on disk."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import pandas as pd

from corexq.files.file_rows import FileRows
from corexq.files.tables import UNMATCHED, can_stream, open_rows, read_table
from corexq.files.text import FilePath

# Either has `columns`, a length, and gives some of its columns as `table[names]`.
Table: TypeAlias = pd.DataFrame | FileRows
_MOST_CELLS_HELD = 3_000_000  # 24 MB as floats, so that a fit's copies stay small too
_MOST_BYTES_HELD = 50_000_000  # for long texts, whose size the cells do not tell
_ROWS_PER_PART = 50_000  # bounds the scores that wait to be written


def open_table(path: FilePath, **reading: Any) -> tuple[Table, list[str], dict[str, str]]:
    """The table with its rows numbered from 1, what was inferred, and the columns' wording.

    The options are those of `read_table`.
    """
    # Rows can be joined only in memory.
    is_whole = reading.get("one_row_per") or reading.get("names_from")
    if not is_whole and can_stream(path) and not is_small(file := open_rows(path, first_row=1)):
        return file, [], file.labels
    frame = read_table(path, **reading)
    notes, labels = frame.attrs.pop("notes"), frame.attrs.pop("labels")
    notes = [note for note in notes if not note.startswith(UNMATCHED)]  # the fit reports those
    frame = with_skipped_rows(frame, frame.attrs.pop("skipped_rows", []))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), notes, labels


def with_skipped_rows(frame: pd.DataFrame, skipped: list[int]) -> pd.DataFrame:
    """With a blank row for each one skipped, so that results line up with the file."""
    rows = pd.RangeIndex(len(frame) + len(skipped))
    return frame.set_axis(rows.difference(skipped)).reindex(rows) if skipped else frame


def is_small(rows: FileRows) -> bool:
    """Whether to hold the rows in memory. The file's size does not tell, as it is compressed."""
    if len(rows) * len(rows.columns) > _MOST_CELLS_HELD:
        return False
    size = 0
    for part in rows:
        size += part.memory_usage(deep=True).sum()
        if size > _MOST_BYTES_HELD:
            return False
    return True


def parts_of(table: Table) -> Iterator[pd.DataFrame]:
    """The rows in order, a bounded number at a time."""
    if isinstance(table, FileRows):
        return iter(table)
    return (table.iloc[row : row + _ROWS_PER_PART] for row in range(0, len(table), _ROWS_PER_PART))


def first_rows(table: Table) -> pd.DataFrame:
    """The rows from which to tell the columns' roles: all of them, if they are in memory."""
    return next(iter(table)) if isinstance(table, FileRows) else table
