"""From columns of text to columns of numbers, booleans and answers."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from corexq.common.cells import BLANKS, TRUTHS, answer_key, find_marks
from corexq.common.numbers import are_numbers
from corexq.common.roles import is_id_name
from corexq.files.answers import tick_boxes, tidy_answers
from corexq.files.grid import Grid
from corexq.files.notes import Notes, shorten
from corexq.files.numbers import Numerals, find_numerals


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
    marks = find_marks({name: cells.texts for name, cells in grid.columns.items()}, missing)
    numeric = {}
    for name, cells in grid.columns.items():
        gaps = {*marks[name], *missing}
        numerals = None if name in as_text else find_numerals(cells.texts, gaps, decimal)
        if numerals and not _is_id_to_keep(name, numerals):
            numeric[name] = numerals
    used = {mark for each in numeric.values() if len(each.readings) == 1 for mark in each.readings}
    columns: dict[str, Any] = {}
    for name, cells in grid.columns.items():
        if numerals := numeric.get(name):
            mark = _decimal_mark(name, numerals, used, grid)
            if mark == ",":
                notes.add("Decimal commas were read in", name)
            if marks[name] - {""}:
                notes.add("Marks such as NA among numbers were read as missing in", name)
            columns[name] = numerals.values(mark)[cells.codes]
            continue
        own = BLANKS if name in as_text else marks[name]
        if own - BLANKS:
            notes.add("Marks such as NA were read as missing in", name)
        column = tidy_answers(cells.column().to_pandas().rename(name), {*own, *missing}, notes)
        columns[name] = column if name in as_text else _worded(column, notes)
    frame = pd.DataFrame(columns)
    tick_boxes(frame, grid.questions, notes)
    return frame


def _worded(column: pd.Series, notes: Notes) -> pd.Series:
    """The column as booleans if it spells them, or else as it is."""
    answers = column.dropna().unique()
    if all(answer_key(answer) in TRUTHS for answer in answers):
        truths = {answer: answer_key(answer) == "true" for answer in answers}
        column = column.astype(object).map(truths).astype("boolean")
        return column if column.hasnans else column.astype(bool)
    # Below this share of numbers, words are a part of the scale. The first rows tell the share.
    if are_numbers(column.iloc[:200].dropna()).sum() > 0.7 * column.iloc[:200].count():
        for stray in answers[~are_numbers(answers)][:1]:
            notes.add(
                "There are words among numbers; give any that mean no answer as missing codes",
                f'"{shorten(stray, 20)}" in {column.name}',
            )
    return column


def _is_id_to_keep(name: str, numerals: Numerals) -> bool:
    """The IDs 1.1 and 1.10 differ, and 12e3 is not 12000."""
    if not is_id_name(name):
        return False
    return not pc.all(
        pc.match_substring_regex(numerals.cells, r"^-?\d+(\.0)?$"), min_count=0
    ).as_py()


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
