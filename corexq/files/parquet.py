"""A Parquet file or folder, read a few rows at a time."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from operator import methodcaller
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as arrow_dataset
from pyarrow.fs import LocalFileSystem

from corexq.files.file_rows import FileRows
from corexq.files.partitions import common_order, common_schema, folder_keys
from corexq.files.text import FilePath, arrow_buffer, read_bytes, visible_files

PARQUET_SUFFIXES = (".parquet", ".pq")
# With gaps, pandas would turn long integer IDs into floats and round them.
_WITH_GAPS = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class ParquetRows(FileRows):
    """The rows of a Parquet data set as DataFrames, which can be iterated again and again.

    Models take this wherever they take a path, so it is the way to fit only some columns.

    Parameters
    ----------
    source : str, path-like or pyarrow.dataset.Dataset
        A file, a folder of files or a data set.
    columns : sequence of str, optional
        The columns to read. By default, all but a saved pandas index.
    first_row : int, default=0
        The number of the first row in the DataFrames' index.

    Attributes
    ----------
    columns, index_columns : list of str
        The columns that are read, and the levels of a saved index, which can be asked for.
    labels : dict
        Wording by column name, if the file holds it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pandas as pd
    >>> import corexq as cq
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "survey.parquet")
    ...     pd.DataFrame({"age": [31, 45], "q1": [2, 5], "q2": [1, 4]}).to_parquet(path)
    ...     for part in cq.ParquetRows(path, columns=["q1", "q2"]):
    ...         print(part)
       q1  q2
    0   2   1
    1   5   4
    """

    def __init__(
        self, source: Any, columns: Sequence[str] | None = None, first_row: int = 0
    ) -> None:
        is_path = isinstance(source, str | os.PathLike)
        self._name, self._first_row = os.fspath(source) if is_path else "the data", first_row
        with self._explained():
            self._dataset = _opened(source) if is_path else source
            self._files = list(self._dataset.get_fragments()) if is_path else []
            self._bytes_per_row = max(map(_bytes_per_row, self._files), default=0.0)
        schema = self._dataset.schema
        saved = schema.pandas_metadata or {}
        # pandas writes its `attrs` under a key of its own, and recent Arrow among the rest too.
        attrs = json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
        self.labels = (saved.get("attributes") or attrs).get("labels", {})
        self.index_columns = _index_columns(schema) if is_path else []
        self._available = [*self.index_columns, *schema.names]
        index = saved.get("index_columns", [])
        self._choose([c for c in schema.names if c not in index] if columns is None else columns)

    def __len__(self) -> int:
        with self._explained():
            return self._dataset.count_rows()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        start = self._first_row
        for rows in self._tables():
            yield self._in_one_order(_frame(rows, start))
            start += rows.num_rows

    def whole(self) -> pd.DataFrame:
        tables = list(self._tables())
        if not tables:
            return self.head
        return self._in_one_order(_frame(pa.concat_tables(tables), self._first_row))

    def _in_one_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in self._orders.keys() & set(frame.columns):
            frame[name] = (
                frame[name].astype("category").cat.set_categories(self._orders[name], ordered=True)
            )
        return frame

    @cached_property
    def _orders(self) -> dict[str, list[Any]]:
        """Of the ordered columns. Each file lists its own categories, and perhaps only some."""
        names = [each.name for each in self._dataset.schema if getattr(each.type, "ordered", False)]
        listed: dict[str, set[tuple[Any, ...]]] = {name: set() for name in names}
        with self._explained():
            for batch in (
                self._dataset.to_batches(columns=names, use_threads=False) if names else ()
            ):
                for name in names:
                    listed[name].add(tuple(batch[name].dictionary.to_pylist()))
        return {name: common_order(sorted(own, key=str)) for name, own in listed.items()}

    def _tables(self) -> Iterator[pa.Table]:
        size = self._rows_per_read()
        with self._explained():
            yield from _joined(self._batches(size), size)

    def _batches(self, size: int) -> Iterator[pa.RecordBatch]:
        stored = set(self._dataset.schema.names)
        # Reading ahead, and buffering whole row groups, would hold many times a batch in memory.
        scan = methodcaller(
            "to_batches",
            columns=[name for name in self.columns if name in stored],
            batch_size=size,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
            fragment_scan_options=arrow_dataset.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True
            ),
        )
        counted = {c: _counted_index(self._files, c) for c in self.columns if c not in stored}
        for batch in chain.from_iterable(map(scan, self._parts(size))):
            for name, numbers in counted.items():
                batch = batch.append_column(name, pa.array(islice(numbers, len(batch)), pa.int64()))
            yield batch.select(self.columns) if counted else batch

    def _parts(self, size: int) -> Iterator[arrow_dataset.Dataset]:
        """A few row groups at a time, since Arrow finishes any scan that it has begun."""
        if not self._files:
            yield self._dataset
        for file in self._files:
            groups = [group.id for group in file.row_groups]
            step = size * len(groups) // max(file.metadata.num_rows, 1) + 1
            for start in range(0, len(groups), step):
                part = file.subset(row_group_ids=groups[start : start + step])
                yield arrow_dataset.FileSystemDataset([part], self._dataset.schema, file.format)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except (pa.ArrowException, OSError) as error:
            cause = str(error).rpartition("file?: ")[2].strip().rstrip(".")  # Arrow says it twice
            raise ValueError(
                f"Cannot read {self._name} as Parquet: {cause}. "
                "In Python, other formats open with corexq.read_table."
            ) from error


def parquet_files(folder: Path) -> list[Path]:
    """The files with a Parquet suffix, with part-2 before part-10."""
    files = [file for file in _data_files(folder) if file.suffix.lower() in PARQUET_SUFFIXES]
    return sorted(files, key=_natural_order)


def _data_files(folder: Path) -> list[Path]:
    """Spark and others keep their bookkeeping under names that start with an underscore."""
    files = visible_files(folder)
    return [f for f in files if not any(p.startswith("_") for p in f.relative_to(folder).parts)]


def _natural_order(path: Path) -> list[Any]:
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", path.as_posix()))]


def _opened(path: FilePath) -> arrow_dataset.Dataset:
    place = Path(os.path.abspath(os.path.expanduser(path)))
    if not place.exists():
        raise FileNotFoundError(f"There is no Parquet file or folder at {os.fspath(path)!r}.")
    if place.is_dir():
        return _opened_folder(place)
    if place.suffix.lower() != ".gz":
        return arrow_dataset.dataset(str(place), format="parquet")
    file = arrow_dataset.ParquetFileFormat().make_fragment(arrow_buffer(read_bytes(place)))
    # It needs no file system, but without one Arrow crashes when it is pickled or copied.
    return arrow_dataset.FileSystemDataset(
        [file], file.physical_schema, file.format, LocalFileSystem()
    )


def _opened_folder(folder: Path) -> arrow_dataset.Dataset:
    files = parquet_files(folder) or _data_files(folder)
    if not files:
        raise FileNotFoundError(f"There is no Parquet file in {folder}.")
    paths = [str(file) for file in files]
    # Arrow goes by the first file, but a later one may have more columns, or other types.
    fragments = arrow_dataset.dataset(paths, format="parquet").get_fragments()
    stored = common_schema(file.physical_schema for file in fragments)
    keys = folder_keys(files, folder, stored)
    return arrow_dataset.dataset(
        paths,
        pa.schema([*stored, *keys], stored.metadata),
        format="parquet",
        partitioning=arrow_dataset.HivePartitioning(keys),
        partition_base_dir=str(folder),
    )


def _index_columns(schema: pa.Schema) -> list[str]:
    """The levels of a saved pandas index, unless they are unnamed row numbers."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    stored = [name for name in levels if name in schema.names]
    counted = [level["name"] for level in levels if isinstance(level, dict)]
    return [
        *(name for name in counted if isinstance(name, str) and name not in schema.names),
        *(
            name
            for name in stored
            if not (_UNNAMED_INDEX.fullmatch(name) and pa.types.is_integer(schema.field(name).type))
        ),
    ]


def _counted_index(files: list[Any], name: str) -> Iterator[int]:
    """pandas saves an index that counts up as its ends, not as a column."""
    for file in files:
        levels = (file.physical_schema.pandas_metadata or {}).get("index_columns", [])
        ends = next((e for e in levels if isinstance(e, dict) and e["name"] == name), None)
        numbers = range(ends["start"], ends["stop"], ends["step"]) if ends else range(0)
        if len(numbers) != file.count_rows():
            raise ValueError(f"{file.path} lacks the index {name!r}. Save it as a column.")
        yield from numbers


def _bytes_per_row(file: Any) -> float:
    return max(
        (each.total_byte_size / max(each.num_rows, 1) for each in file.row_groups), default=0
    )


def _joined(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Small row groups together, since every DataFrame has a cost of its own."""
    waiting, n_rows = [], 0
    for batch in batches:
        waiting.append(batch)
        n_rows += len(batch)
        if 2 * n_rows >= size:
            yield pa.Table.from_batches(waiting)
            waiting, n_rows = [], 0
    if n_rows:
        yield pa.Table.from_batches(waiting)


def _frame(rows: pa.Table, start: int) -> pd.DataFrame:
    for position, field in enumerate(rows.schema):
        if pa.types.is_decimal(field.type):
            rows = rows.set_column(position, field.name, _as_numbers(rows[position]))
        elif pa.types.is_float16(field.type):
            rows = rows.set_column(position, field.name, rows[position].cast(pa.float32()))
    frame = rows.to_pandas(ignore_metadata=True, use_threads=False)
    frame.index = pd.RangeIndex(start, start + len(frame))
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count and column.type in _WITH_GAPS:
            frame[name] = _WITH_GAPS[column.type].__from_arrow__(column)
    return frame


def _as_numbers(decimals: pa.ChunkedArray) -> pa.ChunkedArray:
    """Databases export IDs as whole decimals, which a float could round."""
    if decimals.type.scale:
        return decimals.cast(pa.string()).cast(pa.float64())  # the direct cast is inexact
    try:
        return decimals.cast(pa.int64())
    except pa.ArrowInvalid:
        return decimals.cast(pa.string())
