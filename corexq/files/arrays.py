"""A NumPy file, read a few rows at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from corexq.files.file_rows import FileRows
from corexq.files.text import FilePath


class ArrayRows(FileRows):
    """The rows of a .npy file, which models read as they do Parquet.

    The columns are the fields of a structured array, or else x0, x1, ... as in scikit-learn.
    """

    def __init__(self, path: FilePath, first_row: int = 0) -> None:
        self._name, self._path, self._first_row = str(path), Path(path).expanduser(), first_row
        if self._path.suffix.lower() == ".gz":
            raise ValueError(f"Unpack {path} first: a gzipped array cannot be read in parts.")
        array = mapped_array(self._name)
        if array.ndim != (1 if array.dtype.names else 2):
            raise ValueError(f"{path} has shape {array.shape}, but a table has rows and columns.")
        if array.dtype.kind == "c":
            raise ValueError(f"{path} holds complex numbers, which cannot be fitted.")
        self._available = list(array.dtype.names or (f"x{c}" for c in range(array.shape[1])))
        self._bytes_per_row = array[:1].nbytes
        self.columns, self.index_columns, self.labels = self._available, [], {}

    def __len__(self) -> int:
        return len(mapped_array(self._name))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        size = self._rows_per_read()
        for start in range(0, len(self), size):
            yield self._read(start, start + size)

    def whole(self) -> pd.DataFrame:
        return self._read(0, len(self))

    def _read(self, start: int, stop: int) -> pd.DataFrame:
        # Mapped anew each time, or every page that was read would stay resident.
        rows = mapped_array(self._name)[start:stop]
        native = rows.dtype.newbyteorder("=")
        values = np.array(rows, np.float32 if native == np.float16 else native)  # as pandas needs
        index = pd.RangeIndex(len(values)) + start + self._first_row
        return pd.DataFrame(values, index, self._available, copy=False)[self.columns]


def mapped_array(path: FilePath) -> np.memmap:
    """A .npy file, whose rows are read only when they are used."""
    try:
        return np.lib.format.open_memmap(Path(path).expanduser(), mode="r")
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as a NumPy array: {error}") from error
