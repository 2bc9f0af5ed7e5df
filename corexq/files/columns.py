"""From columns of text to columns of numbers, booleans and answers."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.cells import BLANKS, MARKS, TRUTHS, answer_key, find_marks, is_among
from corexq.common.numbers import are_numbers, as_number, read_numbers
from corexq.common.roles import is_id_name
from corexq.common.wording import is_impersonal
from corexq.files.answers import tick_boxes, tidy_texts
from corexq.files.grid import Grid
from corexq.files.notes import Notes, shorten

_MOST_TICK_LISTS = 500  # all the pairs of 30 options
_MANY_RISING = 8  # so many decimals seldom all have more after the comma than before it


class Numerals(NamedTuple):
    """A column's texts, which are numbers or gaps, while the decimal mark is in doubt."""

    texts: pa.Array
    readings: dict[str, np.ndarray]  # under each decimal mark that fits them all; NaN for gaps


def type_columns(
    grid: Grid,
    decimal: str | None,
    missing: Mapping[str, Collection[str]],
    as_text: Collection[str],
    notes: Notes,
) -> pd.DataFrame:
    """Give each column its type. `missing` has the keys of each column's further non-answers."""
    asked = decimal
    if grid.qualtrics:  # where 1,3 means two boxes ticked
        decimal = decimal or "."
    given = {key for keys in missing.values() for key in keys}
    marks = find_marks({name: cells.texts for name, cells in grid.columns.items()}, given)
    marks |= {name: marks[name] & BLANKS for name in as_text}
    numeric = {
        name: _numerals(name, cells.trimmed(), {*marks[name], *missing[name]}, decimal)
        for name, cells in grid.columns.items()
        if name not in as_text and not (asked is None and _lists_ticks(cells.texts, grid.separator))
    }
    used = {mark for each in numeric.values() if len(each.readings) == 1 for mark in each.readings}
    columns: dict[str, Any] = {}
    for name, cells in grid.columns.items():
        if marks[name] - {""}:
            notes.add("Marks such as NA were read as missing in", name)
        if name in numeric and numeric[name].readings:
            mark = _decimal_mark(name, numeric[name], used, grid)
            if mark == ",":
                notes.add("Decimal commas were read in", name)
            values = numeric[name].readings[mark]
            is_whole = (np.trunc(values) == values).all() and (np.abs(values) < 2**53).all()
            columns[name] = (values.astype(np.int64) if is_whole else values).take(cells.codes)
        else:
            column = tidy_texts(name, cells, {*marks[name], *missing[name]}, notes)
            columns[name] = column if name in as_text else _worded(column, notes)
    frame = pd.DataFrame(columns, copy=False)
    tick_boxes(frame, grid.questions, notes)
    return frame


def _worded(column: pd.Series, notes: Notes) -> pd.Series:
    """The column as booleans if it spells them, or else as it is."""
    first = column.iloc[:200].dropna().tolist()
    if first and not any(answer_key(t) in TRUTHS or as_number(t) is not None for t in set(first)):
        return column
    answers = column.dropna().unique()
    if all(answer_key(answer) in TRUTHS for answer in answers):
        truths = [answer for answer in answers if answer_key(answer) == "true"]
        column = column.isin(truths).astype("boolean").mask(column.isna())
        return column if column.hasnans else column.astype(bool)
    # Below this share of numbers, words are a part of the scale. The first rows tell the share.
    if are_numbers(first).sum() > 0.7 * len(first):
        for stray in [word for word in answers[~are_numbers(answers)] if is_impersonal(word)][:1]:
            notes.add(
                "There are words among numbers; give any that mean no answer as missing codes",
                f'"{shorten(stray, 20)}" in {column.name}',
            )
    return column


def _lists_ticks(texts: pa.Array, separator: str | None) -> bool:
    """Whether cells such as 1,3 and 1,10 are the numbers of the options that someone ticked."""
    if len(texts) > _MOST_TICK_LISTS or not pc.any(pc.match_substring(texts, ",")).as_py():
        return False
    cells = [text.strip() for text in texts.to_pylist() if answer_key(text) not in MARKS]
    if not all(re.fullmatch(r"[1-9]\d?(,[1-9]\d?)*", cell) for cell in cells):
        return False
    lists = [list(map(int, cell.split(","))) for cell in cells if "," in cell]
    lasts = {ticks[-1] for ticks in lists}
    if any(ticks != sorted(set(ticks)) for ticks in lists) or lasts <= {5, 25, 50, 75}:
        return False
    # A number written as 1,10 would have 1,30 beside it, and not 1,3.
    has_spare_zero = any(last % 10 == 0 for last in lasts) and min(lasts) < 10
    return has_spare_zero or len(lists) >= (2 if separator == "," else _MANY_RISING)


def _numerals(name: str, texts: pa.Array, gaps: Collection[str], decimal: str | None) -> Numerals:
    """The texts as numbers, with no reading if there is a word or a code among them."""
    is_gap = is_among(texts, gaps) if gaps else np.zeros(len(texts), dtype=bool)
    cells, readings = texts.filter(~is_gap) if is_gap.any() else texts, {}
    for mark in decimal or ".,":
        # The first cells rule out most words and wrong marks, without a pass over the rest.
        values = read_numbers(cells[:50], mark)
        if len(cells) > len(values) and not np.isnan(values).any():
            values = read_numbers(cells, mark)
        if not np.isnan(values).any():
            readings[mark] = np.full(len(texts), np.nan)
            readings[mark][~is_gap] = values
    # Codes stay as typed: 007, more digits than a float keeps, and the IDs 1.10 and 12e3.
    code = r"^(0\d+|\d{16,})$" + r"|[^-.\d]|\.([^0]|0.)" * is_id_name(name)
    suspects = cells
    if readings and not is_id_name(name):  # a pattern is slow on very many measurements
        suspects = cells.filter(pc.ascii_is_decimal(cells))
        is_long = pc.greater(pc.binary_length(suspects), 15)
        suspects = suspects.filter(pc.or_(pc.starts_with(suspects, "0"), is_long))
    is_code = readings and pc.any(pc.match_substring_regex(suspects, code)).as_py()
    return Numerals(cells, {} if is_code else readings)


def _decimal_mark(name: str, numerals: Numerals, used: set[str], grid: Grid) -> str:
    """Where a cell such as 1,234 fits both marks, the rest of the file decides."""
    texts, readings = numerals
    if len(readings) == 1 or np.array_equal(readings["."], readings[","], equal_nan=True):
        return next(iter(readings))
    if grid.usual_mark or len(used) == 1:
        return grid.usual_mark or next(iter(used))
    with_comma, with_point = (texts.filter(pc.match_substring(texts, m)) for m in ",.")
    if grid.separator == "," or (not with_comma and grid.separator != ";"):
        return "."
    raise ValueError(
        f"In column {name!r}, {(with_comma or with_point)[0]} could be a decimal or a number in "
        "the thousands. Give the decimal mark: decimal=',' or '.' (--decimal on the command line)."
    )
