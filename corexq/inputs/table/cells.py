"""Reading a chunk's cells as numbers or as answers, whatever types they arrive in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.cells import MARKS, TRUTHS, answer_key, key_values
from corexq.common.warning import warn
from corexq.inputs.sources import Chunk

# Among a column's strays, this stands for words that were too personal to keep.
ANY_WORD = "(any word)"
_NINES = np.array([10.0**digits - 1 for digits in range(2, 10)])
HIDDEN = "hidden"  # beside a chunk, (n_rows, n_columns) cells that are gaps whatever they hold
FEW_ROWS = 50  # Python reads so many cells faster than pandas gets ready to


def holds_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def dtypes_of(data: Any) -> list[Any]:
    return data.dtypes.tolist() if isinstance(data, pd.DataFrame) else [data.dtype] * data.shape[1]


@dataclass(frozen=True)
class Cells:
    """How to read a table: its columns' names, and the codes that mean "missing"."""

    names: Sequence[Any]
    missing: Sequence[Any]
    # By name, the keys that are missing in that column only, be they given or found at fit.
    strays: Mapping[str, Sequence[str]] = field(default_factory=dict)
    boxes: Collection[str] = ()  # the names of check boxes, in which a blank is an answer
    # (2, n_columns) From these outwards, -99, 999 and the like are codes in new rows.
    far: np.ndarray | None = field(default=None, compare=False)

    def without(self, keys: Mapping[int, Collection[str]]) -> "Cells":
        """The same reading, with more keys missing in the columns at these positions."""
        more = {str(self.names[c]): own for c, own in keys.items() if own}
        joined = {name: sorted({*self.strays.get(name, ()), *own}) for name, own in more.items()}
        return replace(self, strays={**self.strays, **joined})

    def expecting(self, ranges: np.ndarray) -> "Cells":
        """The same reading, for columns with these (2, n_columns) lowest and highest values."""
        reach = ranges * [[-1], [1]] + (ranges[1] - ranges[0]) / 2
        return replace(self, far=np.append(_NINES, np.inf)[_NINES.searchsorted(reach, "right")])

    @cached_property
    def _missing_keys(self) -> set[str]:
        return {"", *map(answer_key, self.missing)}

    @cached_property
    def _missing_numbers(self) -> list[float]:
        return [code for code in key_values(self._missing_keys).tolist() if not np.isnan(code)]

    @cached_property
    def _own_numbers(self) -> dict[float, list[int]]:
        """By code, the positions of the columns in which it is missing."""
        found: dict[float, list[int]] = {}
        for c, name in enumerate(self.names if self.strays else ()):
            keys = [key for key in self.strays.get(str(name), ()) if key not in TRUTHS]
            for code in key_values(keys).tolist() if keys else ():
                found.setdefault(code, []).append(c)
        return {code: columns for code, columns in found.items() if not np.isnan(code)}

    def codes_seen(self, chunk: Chunk, columns: Sequence[int]) -> set[tuple[int, str]]:
        """The position and spelling of each code or word that is read as missing in the chunk."""
        dtypes, seen = dtypes_of(chunk.data), set()
        numeric = np.array([c for c in columns if dtypes[c].kind in "iuf"], dtype=np.intp)
        if len(numeric) and (codes := {*self._missing_numbers, *self._own_numbers}):
            values = _columns(chunk.data, numeric)
            for code in codes:
                holding = numeric[np.asarray((values == code).any(axis=0), dtype=bool)].tolist()
                own = holding if code in self._missing_numbers else self._own_numbers[code]
                seen |= {(c, answer_key(code)) for c in set(holding).intersection(own)}
        for c in columns:
            if not holds_numbers(dtypes[c]) and (self.missing or str(self.names[c]) in self.strays):
                missing = self._missing_in(c) - {""}
                _, keys, spellings = self.answers(chunk, c)
                seen |= {(c, s) for key, s in zip(keys, spellings, strict=True) if key in missing}
        return seen

    def _missing_in(self, column: int) -> set[str]:
        return self.missing_under(self.names[column])

    def missing_under(self, name: Any) -> set[str]:
        """The keys that are missing in a column of this name."""
        return self._missing_keys.union(map(answer_key, self.strays.get(str(name), ())))

    def answers(self, chunk: Chunk, column: int) -> tuple[np.ndarray, list[str], list[str]]:
        """A code per row (-1 if missing), and each code's key and spelling. Keys may repeat."""
        codes, distinct = factorized(_columns(chunk.data, column))
        spellings = [str(answer).strip() for answer in distinct]
        keys = [answer_key(spelling) for spelling in spellings]
        missing = self._missing_in(column)
        is_missing = np.array([key in missing for key in keys] + [True])
        if ANY_WORD in missing:
            is_missing[:-1] |= np.isnan(key_values(keys))
        is_hidden = HIDDEN in chunk.beside and chunk.beside[HIDDEN][:, column]
        return np.where(is_missing[codes] | is_hidden, -1, codes), keys, spellings

    def numbers(self, chunk: Chunk, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """(n_rows, len(columns)) values, and which are missing (None if none is).

        Integer and boolean values keep their type, and are not copied where that can be avoided.
        """
        data = _columns(chunk.data, columns)
        dtypes = set(data.dtypes) if isinstance(data, pd.DataFrame) else {data.dtype}
        kinds = "".join({dtype.kind for dtype in dtypes})
        if len(columns) == 0:
            values = np.empty((len(data), 0))
        elif self.boxes and any(str(self.names[c]) in self.boxes for c in columns):
            values = np.array([self._parsed(chunk, column) for column in columns]).T
            values[np.asarray(pd.isna(chunk.data)).all(1)] = np.nan  # a blank row ticks nothing
        elif all(isinstance(d, np.dtype) for d in dtypes) and kinds in ("b", "i", "u", "f"):
            values = np.asarray(data)
        elif all(map(holds_numbers, dtypes)):
            values = data.to_numpy(np.float64, na_value=np.nan)
        else:
            values = np.array([self._parsed(chunk, column) for column in columns]).T

        gaps = None
        if values.dtype.kind == "f":
            values = values.astype(np.float64, copy=False)
            gaps = ~np.isfinite(values)
        for code in {*self._missing_numbers, *self._own_numbers}:
            # False equals 0, but it is an answer; text has had its codes taken out already.
            coded = values == (int(code) if code.is_integer() else code)
            if kinds.strip("iuf"):
                coded[:, [dtype.kind not in "iuf" for dtype in dtypes_of(data)]] = False
            if code not in self._missing_numbers:
                coded[:, ~np.isin(columns, self._own_numbers[code])] = False
            if self.boxes:
                coded[:, [str(self.names[c]) in self.boxes for c in columns]] = False
            gaps = coded if gaps is None else gaps | coded
        if HIDDEN in chunk.beside:
            gaps = chunk.beside[HIDDEN][:, columns] | (False if gaps is None else gaps)
        if (far := self._far_codes(values, columns, gaps)) is not None:
            gaps = far if gaps is None else gaps | far
        if gaps is None or not gaps.any():
            return values, None
        self._refuse_infinities(chunk, columns, values)
        return values, gaps

    def floats(self, chunk: Chunk, columns: np.ndarray) -> np.ndarray:
        """`numbers` as float64, with NaN where missing."""
        return as_floats(*self.numbers(chunk, columns))

    def _far_codes(self, values: np.ndarray, columns: np.ndarray, gaps: Any) -> np.ndarray | None:
        if self.far is None or not values.size:
            return None
        low, high = self.far[:, columns]
        if not ((np.fmin.reduce(values) <= -low) | (np.fmax.reduce(values) >= high)).any():
            return None
        far = ((values <= -low) | (values >= high)) & np.isin(abs(values), _NINES)
        for row, c in np.argwhere(far if gaps is None else far & ~gaps)[:1]:
            warn(
                f"Answers not seen in training, such as {values[row, c]:.0f} in "
                f"{self.names[columns[c]]!r}, look like codes and are treated as missing."
            )
        return far

    def _refuse_infinities(self, chunk: Chunk, columns: np.ndarray, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            for row, column in np.argwhere(
                infinite & ~np.isin(values, [*self._missing_numbers, *self._own_numbers])
            )[:1]:
                raise ValueError(
                    f"Column {self.names[columns[column]]!r} holds infinity in "
                    f"{chunk.row_name(row)}. Replace it with a number or NaN."
                )

    def _parsed(self, chunk: Chunk, column: int) -> np.ndarray:
        cells = pd.Series(_columns(chunk.data, column), copy=False)
        if str(self.names[column]) in self.boxes:
            codes, keys, _ = self.answers(chunk, column)
            return np.array([key not in ("0", "false") for key in keys] + [False], float)[codes]
        if holds_numbers(cells.dtype):
            return cells.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind == "M":
            cells = cells - pd.Timestamp(0, tz=cells.dt.tz)
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        codes, keys, spellings = self.answers(chunk, column)
        numbers = np.append(key_values(keys), np.nan)
        is_word = np.isnan(numbers) & [key not in MARKS for key in [*keys, ""]]
        for row in np.flatnonzero(is_word[codes])[:1]:
            raise ValueError(
                f"Column {self.names[column]!r} should hold numbers, but {chunk.row_name(row)} has "
                f"{spellings[codes[row]]!r}. If that means no answer, pass it as `missing`."
            )
        return numbers[codes]


def factorized(cells: Any) -> tuple[np.ndarray, list[Any]]:
    """A code for each cell, or -1 for a gap, and what the codes stand for. Objects become text."""
    if cells.dtype != object or len(cells) > FEW_ROWS:
        array = pd.array(cells, "string" if cells.dtype == object else None, copy=False)
        codes, distinct = array.factorize()
        return codes, np.asarray(distinct, object).tolist()
    places: dict[str, int] = {}
    pairs = zip(cells, pd.isna(cells), strict=True)
    found = [-1 if gap else places.setdefault(str(cell), len(places)) for cell, gap in pairs]
    return np.array(found, np.intp), list(places)


def as_floats(values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
    """A float64 copy of what `Cells.numbers` gives, with NaN where missing."""
    floats = values.astype(np.float64)
    if gaps is not None:
        np.copyto(floats, np.nan, where=gaps)
    return floats


def _columns(data: Any, which: int | np.ndarray) -> Any:
    if np.array_equal(which, np.arange(data.shape[1])):
        return data
    return data.iloc[:, which] if isinstance(data, pd.DataFrame) else data[:, which]
