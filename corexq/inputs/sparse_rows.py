"""A table that is held as a sparse matrix, in which a cell that is not stored is 0."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from corexq.files.file_rows import FileRows

_KEPT_PER_CELL, _KEPT_ANYWAY = 32, 32e6  # bytes; encoded rows take a third of the first


class SparseRows(FileRows):
    """It is read like a file, so only a few rows are ever dense."""

    def __init__(self, matrix: Any, names: list[str] | None = None) -> None:
        """An AnnData's matrix may also be dense, or on disk."""
        self._matrix, self._is_named = matrix, names is not None
        if sparse.issparse(matrix):
            self._matrix = sparse.csr_array(matrix)
        self.columns = self._available = names or [f"x{c}" for c in range(matrix.shape[1])]
        self.index_columns, self.labels, self._name = [], {}, "the matrix"
        self._bytes_per_row = 8 * matrix.shape[1]
        self.budget = max(_KEPT_PER_CELL * getattr(matrix, "nnz", 0), _KEPT_ANYWAY)

    def __len__(self) -> int:
        return int(self._matrix.shape[0])

    def __iter__(self) -> Iterator[Any]:
        step = self._rows_per_read()
        return (self._dense(start, start + step) for start in range(0, len(self), step))

    def whole(self) -> Any:
        return self._dense(0, len(self))

    def _dense(self, start: int, stop: int) -> Any:
        rows = self._matrix[start:stop]
        rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
        if not self._is_named:
            return rows
        frame = pd.DataFrame(rows, range(start, start + len(rows)), self._available, copy=False)
        return frame if self.columns == self._available else frame[self.columns]
