"""A Parquet file or folder, read a few rows at a time."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as arrow_dataset

_CELLS_PER_READ = 2_000_000
_MAX_ROWS_PER_READ = 32_768


class ParquetRows:
    """The rows of a Parquet data set as DataFrames, which can be iterated again and again.

    `source` is a file, a folder of files or a `pyarrow.dataset.Dataset`. Models take this
    wherever they take a path, so it is the way to fit only some `columns`.
    """

    def __init__(self, source: Any, columns: Sequence[str] | None = None) -> None:
        self._dataset = _opened(source) if isinstance(source, str | os.PathLike) else source
        schema = self._dataset.schema
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.columns = (
            [c for c in schema.names if c not in index] if columns is None else list(columns)
        )
        if absent := [name for name in self.columns if name not in schema.names]:
            raise ValueError(f"The Parquet data have no column {absent[0]!r}.")
        self.head = _frame(schema.empty_table().select(self.columns), 0)

    def __len__(self) -> int:
        return self._dataset.count_rows()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        size = min(max(_CELLS_PER_READ // max(len(self.columns), 1), 1), _MAX_ROWS_PER_READ)
        # Reading ahead, and buffering whole row groups, would hold many times a batch in memory.
        batches = self._dataset.to_batches(
            columns=self.columns,
            batch_size=size,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
            fragment_scan_options=arrow_dataset.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True
            ),
        )
        start = 0
        for batch in batches:
            yield _frame(batch, start)
            start += batch.num_rows


def _opened(path: str | os.PathLike[str]) -> arrow_dataset.Dataset:
    local = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(local):
        raise FileNotFoundError(f"There is no Parquet file or folder at {os.fspath(path)!r}.")
    try:
        return arrow_dataset.dataset(local, format="parquet", partitioning="hive")
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"{os.fspath(path)} is not Parquet. Open other files with corexq.read_table."
        ) from error


def _frame(rows: pa.Table | pa.RecordBatch, start: int) -> pd.DataFrame:
    frame = rows.to_pandas(ignore_metadata=True, use_threads=False)
    frame.index = pd.RangeIndex(start, start + len(frame))
    return frame
