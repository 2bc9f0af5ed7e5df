"""From columns of text to columns of numbers, booleans and answers."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.cells import BLANKS, MARKS, TRUTHS, answer_key, find_marks, is_among
from corexq.common.numbers import are_numbers, read_numbers
from corexq.common.roles import is_id_name
from corexq.common.wording import is_impersonal
from corexq.files.answers import tick_boxes, tidy_texts
from corexq.files.grid import Grid, TextColumn, letters_of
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
        name: _numerals(name, cells.trimmed, {*marks[name], *missing[name]}, decimal)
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
            columns[name] = _numbers(cells, numeric[name].readings[mark])
        else:
            tidy = tidy_texts(name, cells, {*marks[name], *missing[name]}, notes)
            columns[name] = (
                tidy.column().to_pandas() if name in as_text else _worded(name, tidy, notes)
            )
    frame = pd.DataFrame(columns, copy=False)
    tick_boxes(frame, grid.questions, notes)
    return frame


def _numbers(cells: TextColumn, values: np.ndarray) -> np.ndarray:
    """Each row's value, from those of the texts. Whole numbers become integers."""
    numbers = pa.array(values)
    if np.abs([values.min(initial=0), values.max(initial=0)]).max() < 2**53:
        with suppress(pa.ArrowInvalid):  # a fraction
            numbers = numbers.cast(pa.int64())
    # Arrow takes several times as fast as numpy, but its `to_numpy` would be read-only or a copy.
    rows = pc.take(numbers, cells.codes, boundscheck=False)
    return np.frombuffer(rows.buffers()[1], rows.type.to_pandas_dtype(), len(rows))


def _worded(name: str, cells: TextColumn, notes: Notes) -> pd.Series:
    """The column as booleans if it spells them, or else as text."""
    texts = cells.texts.drop_null()
    if all(answer_key(text) in TRUTHS for text in map(str, texts)):
        truths = pa.array([text and answer_key(text) == "true" for text in cells.texts.to_pylist()])
        kinds = {pa.bool_(): pd.BooleanDtype()} if truths.null_count else {}
        return cells.by_row(truths.cast(pa.bool_())).to_pandas(types_mapper=kinds.get)
    # Below this share of numbers, words are a part of the scale. The first rows tell the share.
    first = cells.texts.take(cells.codes[:200]).drop_null()
    if are_numbers(first).sum() > 0.7 * len(first):
        for stray in islice(filter(is_impersonal, map(str, texts.filter(~are_numbers(texts)))), 1):
            notes.add(
                "There are words among numbers; give any that mean no answer as missing codes",
                f'"{shorten(stray, 20)}" in {name}',
            )
    return cells.column().to_pandas()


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
    cells = texts.filter(~is_gap) if is_gap.any() else texts
    readings: dict[str, np.ndarray] = {}
    for mark in decimal or ".,":
        # The first cells rule out most words and wrong marks, without a pass over the rest.
        values = read_numbers(cells[:50], mark)
        if np.isnan(values).any():
            continue
        if readings and not _may_hold_a_mark(cells):
            readings[mark] = readings["."]
        elif not np.isnan(values := read_numbers(cells, mark)).any():
            readings[mark] = values
            if len(cells) < len(texts):
                readings[mark] = np.full(len(texts), np.nan)
                readings[mark][~is_gap] = values
    return Numerals(cells, {} if readings and _are_codes(name, cells) else readings)


def _may_hold_a_mark(cells: pa.Array) -> bool:
    letters = letters_of(cells)
    return b"." in letters or b"," in letters or not letters.isascii()


def _are_codes(name: str, cells: pa.Array) -> bool:
    """Codes stay as typed: 007, more digits than a float keeps, and the IDs 1.10 and 12e3."""
    # A pattern is slow on very many measurements, so it is spared those that cannot match.
    is_plain = pc.ascii_is_decimal(cells)
    digits = cells.filter(is_plain) if is_plain.false_count else cells
    is_long = pc.greater(pc.binary_length(digits), 15)
    suspects = [digits.filter(pc.or_(pc.starts_with(digits, "0"), is_long))]
    code = r"^(0\d+|\d{16,})$"
    if is_id_name(name):
        suspects.append(cells.filter(pc.invert(is_plain)))
        code += r"|[^-.\d]|\.([^0]|0.)"
    return pc.match_substring_regex(pa.concat_arrays(suspects), code).true_count > 0


def _decimal_mark(name: str, numerals: Numerals, used: set[str], grid: Grid) -> str:
    """Where a cell such as 1,234 fits both marks, the rest of the file decides."""
    texts, readings = numerals
    one, *others = readings.values()
    if all(one is other or np.array_equal(one, other, equal_nan=True) for other in others):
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
