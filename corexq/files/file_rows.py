"""Rows that stay on disk, and are read a few at a time."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import pandas as pd

# A read takes tens of megabytes, be the rows wide, long texts, or narrow.
_CELLS_PER_READ = 2_000_000
_BYTES_PER_READ = 32_000_000
_MAX_ROWS_PER_READ = 32_000


class FileRows(ABC):
    """A file's rows as DataFrames, which can be iterated again and again."""

    columns: list[str]
    index_columns: list[str]  # available besides, but not among the default columns
    labels: dict[str, str]
    _name: str
    _available: list[str]
    _bytes_per_row: float

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[pd.DataFrame]: ...

    @abstractmethod
    def whole(self) -> pd.DataFrame:
        """All the rows at once."""

    def __getitem__(self, columns: Sequence[str]) -> Self:
        """The same rows with only these columns."""
        chosen = copy.copy(self)
        chosen._choose(columns)
        return chosen

    @property
    def head(self) -> pd.DataFrame:
        """No rows, but the columns' types, with the order of any categories."""
        first = next(iter(self), None)
        return pd.DataFrame(columns=self.columns) if first is None else first[:0].copy()

    def _choose(self, columns: Sequence[str]) -> None:
        if absent := set(columns).difference(self._available):
            raise ValueError(f"There is no column {min(absent)!r} in {self._name}.")
        self.columns = list(columns)

    def _rows_per_read(self) -> int:
        by_cells = _CELLS_PER_READ / max(len(self.columns), 1)
        by_bytes = _BYTES_PER_READ / max(self._bytes_per_row, 1)
        return max(int(min(by_cells, by_bytes, _MAX_ROWS_PER_READ)), 1)
