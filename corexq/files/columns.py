"""From columns of text to columns of numbers, booleans and answers."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corexq.files.answers import answer_key, tick_boxes, tidy_answers
from corexq.files.grid import Cells, Grid
from corexq.files.notes import Notes, shorten
from corexq.files.numbers import (
    MISSING_NUMBERS,
    SPREADSHEET_ERRORS,
    Numerals,
    find_numerals,
    rough_number,
)
from corexq.files.roles import is_id_name

_BOOLEANS = {"true": True, "false": False}
_MISSING_WORDS = {"", "nan", "<na>", *SPREADSHEET_ERRORS}
_REGION_CODE = re.compile(r"[A-Z]{2,5}")


def type_columns(
    grid: Grid,
    decimal: str | None,
    missing: Collection[str],
    as_text: Collection[str],
    notes: Notes,
) -> pd.DataFrame:
    """Give each column its type. `missing` holds the keys of further texts that mean no answer."""
    if grid.qualtrics:  # where 1,3 means two boxes ticked
        decimal = decimal or "."
    gaps = pa.array(sorted({*MISSING_NUMBERS, *missing}), pa.large_string())
    numeric = {}
    for name, cells in grid.columns.items():
        numerals = None if name in as_text else find_numerals(cells.texts, gaps, decimal)
        if numerals and not _is_id_to_keep(name, numerals):
            numeric[name] = numerals
    used = {mark for each in numeric.values() if len(each.readings) == 1 for mark in each.readings}
    # One column with NA may mean it. Several come from a program that writes NA for missing.
    with_na = [
        name for name, cells in grid.columns.items() if _may_lack_as_na(cells, numeric.get(name))
    ]
    columns: dict[str, Any] = {}
    for name, cells in grid.columns.items():
        if numerals := numeric.get(name):
            mark = _decimal_mark(name, numerals, used, grid)
            if mark == ",":
                notes.add("Decimal commas were read in", name)
            if not numerals.present.all() and any(
                cells.trimmed().filter(~numerals.present).to_pylist()
            ):
                notes.add("Marks such as NA among numbers were read as missing in", name)
            columns[name] = numerals.values(mark)[cells.codes]
        else:
            marks = {*_MISSING_WORDS, *missing}
            column = cells.column().to_pandas().rename(name)
            if name in as_text:
                columns[name] = tidy_answers(column, marks, notes)
                continue
            if len(with_na) > 1 and name in with_na:
                notes.add("NA was read as missing in", name)
                marks.add("na")
            columns[name] = _worded(column, marks, notes)
            _note_stray_words(columns[name], notes)
    frame = pd.DataFrame(columns)
    tick_boxes(frame, grid.questions, notes)
    return frame


def _worded(column: pd.Series, missing: Collection[str], notes: Notes) -> pd.Series:
    column = tidy_answers(column, missing, notes)
    answers = column.dropna().unique()
    if len(answers) <= 3:
        keys = {answer: answer_key(answer) for answer in answers}
        if set(keys.values()) - MISSING_NUMBERS <= _BOOLEANS.keys():
            truths = {answer: _BOOLEANS.get(key) for answer, key in keys.items()}
            column = column.astype(object).map(truths).astype("boolean")
            return column if column.hasnans else column.astype(bool)
    return column


def _is_id_to_keep(name: str, numerals: Numerals) -> bool:
    """The IDs 1.1 and 1.10 differ, and 12e3 is not 12000."""
    if not is_id_name(name):
        return False
    return not pc.all(
        pc.match_substring_regex(numerals.cells, r"^-?\d+(\.0)?$"), min_count=0
    ).as_py()


def _may_lack_as_na(cells: Cells, numerals: Numerals | None) -> bool:
    """Whether a column holds NA, other than as Namibia or North America among US, DE or EMEA."""
    if (numerals and numerals.present.all()) or not cells.holds("NA").any():
        return False
    others = set(cells.trimmed()[:500].to_pylist()) - {"", "NA", "TRUE", "FALSE"}
    return sum(bool(_REGION_CODE.fullmatch(text)) for text in others) <= len(others) / 2


def _note_stray_words(column: pd.Series, notes: Notes) -> None:
    """Name a word in a column that is nearly all numbers."""
    some = column.iloc[:200].dropna().astype(str)
    if sum(rough_number(text) is not None for text in some) > 0.7 * len(some):
        words = (text for text in column.dropna().unique() if rough_number(text) is None)
        if stray := next((word for word in words if word.casefold() not in MISSING_NUMBERS), None):
            notes.add(
                "There are words among numbers; give any that mean no answer as missing codes",
                f'"{shorten(stray, 20)}" in {column.name}',
            )


def _decimal_mark(name: str, numerals: Numerals, used: set[str], grid: Grid) -> str:
    """Where a cell such as 1,234 fits both marks, the rest of the file decides."""
    if len(numerals.readings) == 1:
        return next(iter(numerals.readings))
    if np.array_equal(numerals.readings["."], numerals.readings[","]):
        return "."
    with_comma, with_point = numerals.first_with(","), numerals.first_with(".")
    if grid.usual_mark:
        return grid.usual_mark
    if len(used) == 1:
        return next(iter(used))
    if grid.separator == "," or (not with_comma and grid.separator != ";"):
        return "."
    raise ValueError(
        f"In column {name!r}, {with_comma or with_point} could be a decimal or a number in the "
        "thousands. Give the decimal mark: decimal=',' or '.' (--decimal on the command line)."
    )
