"""A file's column as numbers, while its decimal mark is still in doubt."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.cells import is_among
from corexq.common.numbers import read_numbers

_FIRST_TEXTS = 50  # these rule out most words and wrong marks, without a pass over the rest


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


def find_numerals(texts: pa.Array, gaps: Collection[str], decimal: str | None) -> Numerals | None:
    """See whether all `texts` are numbers, but for those whose key is in `gaps`."""
    present = ~is_among(texts, gaps) if gaps else np.ones(len(texts), dtype=bool)
    cells = pc.utf8_trim_whitespace(texts.filter(present))
    readings = {
        mark: values
        for mark in decimal or ".,"
        if not np.isnan(read_numbers(cells[:_FIRST_TEXTS], mark)).any()
        and not np.isnan(values := read_numbers(cells, mark)).any()
    }
    # Zeros in front, or more digits than a float keeps, make a code that must stay as typed.
    is_code = readings and pc.any(pc.match_substring_regex(cells, r"^(0\d+|\d{16,})$")).as_py()
    return Numerals(cells, present, readings) if readings and not is_code else None
