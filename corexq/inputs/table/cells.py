"""Reading a chunk's cells as numbers or as answers, whatever types they arrive in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.cells import MARKS, answer_key, key_values
from corexq.inputs.sources import Chunk


def holds_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def dtypes_of(data: Any) -> list[Any]:
    return data.dtypes.tolist() if isinstance(data, pd.DataFrame) else [data.dtype] * data.shape[1]


@dataclass(frozen=True)
class Cells:
    """How to read a table: its columns' names, and the codes that mean "missing"."""

    names: Sequence[Any]
    missing: Sequence[Any]
    # By name, the keys of the marks and stray words found at fit. They are missing there only.
    strays: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def _missing_keys(self) -> set[str]:
        return {"", *map(answer_key, self.missing)}

    @cached_property
    def _missing_numbers(self) -> list[float]:
        return [code for code in key_values(self._missing_keys).tolist() if not np.isnan(code)]

    def answers(self, chunk: Chunk, column: int) -> tuple[np.ndarray, list[str], list[str]]:
        """A code per row (-1 if missing), and each code's key and spelling. Keys may repeat."""
        cells = pd.Series(_columns(chunk.data, column), copy=False)
        codes, distinct = pd.factorize(cells.astype("string") if cells.dtype == object else cells)
        spellings = [str(answer).strip() for answer in distinct]
        keys = [answer_key(spelling) for spelling in spellings]
        strays = self.strays.get(str(self.names[column]), ())
        missing = self._missing_keys.union(map(answer_key, strays))
        is_missing = np.array([key in missing for key in keys] + [True])
        return np.where(is_missing[codes], -1, codes), keys, spellings

    def numbers(self, chunk: Chunk, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """(n_rows, len(columns)) values, and which are missing (None if none is).

        Integer and boolean values keep their type, and are not copied where that can be avoided.
        """
        data = chunk.data if len(columns) == len(self.names) else _columns(chunk.data, columns)
        dtypes = set(data.dtypes) if isinstance(data, pd.DataFrame) else {data.dtype}
        if len(columns) == 0:
            values = np.empty((len(data), 0))
        elif len(dtypes) == 1 and all(isinstance(d, np.dtype) and holds_numbers(d) for d in dtypes):
            values = np.asarray(data)
        elif all(map(holds_numbers, dtypes)):
            values = data.to_numpy(np.float64, na_value=np.nan)
        else:
            values = np.array([self._parsed(chunk, column) for column in columns]).T

        gaps = None
        if values.dtype.kind == "f":
            values = values.astype(np.float64, copy=False)
            gaps = ~np.isfinite(values)
        for code in self._missing_numbers:
            # False equals 0, but it is an answer; text has had its codes taken out already.
            coded = values == (int(code) if code.is_integer() else code)
            coded[:, [dtype.kind not in "iuf" for dtype in dtypes_of(data)]] = False
            gaps = coded if gaps is None else gaps | coded
        if gaps is None or not gaps.any():
            return values, None
        self._refuse_infinities(chunk, columns, values)
        return values, gaps

    def floats(self, chunk: Chunk, columns: np.ndarray) -> np.ndarray:
        """`numbers` as float64, with NaN where missing."""
        values, gaps = self.numbers(chunk, columns)
        return values.astype(np.float64) if gaps is None else np.where(gaps, np.nan, values)

    def _refuse_infinities(self, chunk: Chunk, columns: np.ndarray, values: np.ndarray) -> None:
        if (infinite := np.isinf(values)).any():
            for row, column in np.argwhere(infinite & ~np.isin(values, self._missing_numbers))[:1]:
                raise ValueError(
                    f"Column {self.names[columns[column]]!r} holds infinity in "
                    f"{chunk.row_name(row)}. Replace it with a number or NaN."
                )

    def _parsed(self, chunk: Chunk, column: int) -> np.ndarray:
        cells = pd.Series(_columns(chunk.data, column), copy=False)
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


def _columns(data: Any, which: int | np.ndarray) -> Any:
    return data.iloc[:, which] if isinstance(data, pd.DataFrame) else data[:, which]
