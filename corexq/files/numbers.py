"""Numbers as people write them: either decimal mark, grouped digits, a currency or percent sign."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# Missing among numbers. Among words, most of these could be answers.
MISSING_NUMBERS = {
    *("", "na", "n/a", "n.a.", "nan", "<na>", "null", "\\n", ".", "..", "-", "--", "–", "—", "?"),
    *SPREADSHEET_ERRORS,
}
_SPACES = " \u00a0\u202f'’"
_AFFIX = r"^([+-]?)[$€£¥]\s?|[\s\x{a0}]?[$€£¥%]$"
_NEGATIVE = r"^(?:[−–](.+)|\((.+)\)|(.+)-)$"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    return rf"(?i)^[+-]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


@dataclass(frozen=True)
class Numerals:
    """A column's distinct cells, which are numbers or gaps, and what the numbers may mean."""

    cells: pa.Array  # the numbers' texts
    present: np.ndarray  # which of the distinct cells they are
    readings: dict[str, np.ndarray]  # their values under each decimal mark that fits them all

    def first_with(self, mark: str) -> str | None:
        """The first cell that holds `mark`."""
        cells = self.cells.filter(pc.match_substring(self.cells, mark))
        return cells[0].as_py() if len(cells) else None

    def values(self, mark: str) -> np.ndarray:
        """The value of each distinct cell: integers if all are whole, and NaN for gaps."""
        values = np.full(len(self.present), np.nan)
        values[self.present] = self.readings[mark]
        whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
        return values.astype(np.int64) if whole else values


def find_numerals(texts: pa.Array, gaps: pa.Array, decimal: str | None) -> Numerals | None:
    """See whether all `texts` are numbers or, in lower case, among `gaps`."""
    if plain := _plain_numerals(texts, np.ones(len(texts), dtype=bool), decimal):
        return plain
    texts = pc.utf8_trim_whitespace(texts)
    present = ~pc.is_in(pc.utf8_lower(texts), gaps).to_numpy(zero_copy_only=False)
    cells = texts.filter(present)
    if plain := _plain_numerals(cells, present, decimal):
        return plain
    if not all(re.search(r"(?i)\d|inf", cell) for cell in cells[:5].to_pylist()) or _has_codes(
        cells
    ):
        return None
    if pc.any(pc.match_substring_regex(cells, "[０-９]"), min_count=0).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.replace_substring_regex(cells, _NEGATIVE, r"-\1\2\3")
    cells = pc.replace_substring_regex(cells, _AFFIX, r"\1")
    readings = {}
    for mark in decimal or ".,":
        if pc.all(pc.match_substring_regex(cells, _pattern(mark)), min_count=0).as_py():
            digits = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
            readings[mark] = pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()
    return Numerals(cells, present, readings) if readings else None


def _plain_numerals(cells: pa.Array, present: np.ndarray, decimal: str | None) -> Numerals | None:
    """The quick way for clean columns: Arrow reads every cell, and nothing is in doubt."""
    try:
        values = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if not np.isfinite(values).all():
        return None
    whole = values % 1 == 0
    if whole.any():
        n_digits = np.log10(np.maximum(np.abs(values), 1)) // 1 + 1
        padded = pc.binary_length(cells).to_numpy() > np.minimum(n_digits, 15)
        if whole.all() and not padded.any():
            return Numerals(cells, present, {".": values, ",": values})
        if (whole & padded).any() and _has_codes(cells.filter(whole & padded)):
            return None
    first = (cell.as_py() for cell in cells[:50])
    if decimal != "," and any("." in cell and not re.match(_pattern(","), cell) for cell in first):
        return Numerals(cells, present, {".": values})
    return None


def _has_codes(cells: pa.Array) -> bool:
    """Zeros in front, or more digits than a float keeps, make a code that must stay as typed."""
    found = pc.match_substring_regex(cells, r"^(0\d+|\d{16,})$")
    return pc.any(found, min_count=0).as_py()


def rough_number(cell: str) -> float | None:
    """The value of one cell under either decimal mark, or None if it is not a number."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in cell else None
