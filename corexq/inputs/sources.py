"""Users' data, wherever it lives, as chunks of rows with their weights."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyarrow.dataset import Dataset
from scipy import sparse

from corexq.files.file_rows import FileRows
from corexq.files.parquet import ParquetRows
from corexq.inputs.sparse_rows import SparseRows
from corexq.stream.batch import MAX_BATCH_ROWS
from corexq.stream.limits import available_memory
from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads

_CHUNK_CELLS = 2_000_000  # 16 MB as floats: pandas' cost per chunk is then small
# Data on disk are encoded once if the result is this small, and otherwise on every pass.
_DISK_BUDGET = 256e6


class Chunk(NamedTuple):
    """Some rows: a DataFrame, Series, array or CSR matrix."""

    data: Any
    weights: np.ndarray
    start: int | None  # the first row's position, which Dask does not know
    # Arrays with an entry per row that travel with the rows, such as embeddings.
    beside: Mapping[str, np.ndarray] = {}

    @property
    def nbytes(self) -> int:
        return 8 * self.data.size

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        beside = {name: values[rows] for name, values in self.beside.items()}
        return Chunk(_rows(self.data, rows), self.weights[rows], None, beside)

    def reweighted(self, weights: np.ndarray) -> "Chunk":
        """The rows with new weights, without those whose weight is 0."""
        chunk = self._replace(weights=weights)
        return chunk if weights.all() else chunk.take(weights > 0)

    def pieces(self, most: int) -> list["Chunk"]:
        """The same rows, so many at a time."""
        if len(self.weights) <= most:
            return [self]
        starts = range(0, len(self.weights), most)
        return [
            self.take(slice(at, at + most))._replace(
                start=None if self.start is None else self.start + at
            )
            for at in starts
        ]

    def row_name(self, position: int) -> str:
        """How an error should refer to a row."""
        if isinstance(self.data, pd.DataFrame | pd.Series):
            return f"row {self.data.index[position : position + 1].tolist()[0]!r}"
        return "a row" if self.start is None else f"row {self.start + position}"


@dataclass(frozen=True)
class Source:
    chunks: Rows[Chunk]
    head: Any  # a chunk's kind of data, for its columns and their types
    unit: float = 1.0  # the most weight that one observation can have
    lengths: Sequence[float] | None = None  # rows per Dask partition, NaN if unknown
    is_counted: bool = False  # whether the weights say how often each row occurred
    n_rows: int | None = None  # if that is known without a pass, and they all weigh 1

    def map(self, function: Callable[[Chunk], Any], head: Any) -> "Source":
        """The same rows with `function(chunk)` for their data."""
        return replace(self, chunks=self.chunks.map(_with_data, function), head=head)

    @sparing_threads()
    def gather(self, function: Callable[[Chunk], np.ndarray]) -> Any:
        """Stack an array per chunk. For Dask input this is a lazy Dask array."""
        results = self.chunks.map(function)
        if self.lengths is None and (parts := list(results)):
            return np.concatenate(parts)
        empty = function(Chunk(_rows(self.head, slice(0)), np.empty(0), 0))
        if self.lengths is None:
            return empty
        from corexq.inputs.dask_input import lazy_array

        return lazy_array(results, self.lengths, empty)


def open_source(data: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
    """Chunks of a DataFrame, Series, array, sparse matrix, Parquet data set or Dask collection.

    Weights are an array or a column's name. Rows of weight 0 are left out.
    """
    if sample_weight is not None and survey_weight is not None:
        raise ValueError("Give sample_weight or survey_weight, not both.")
    option = "sample_weight" if survey_weight is None else "survey_weight"
    weights = sample_weight if survey_weight is None else survey_weight
    source = data if isinstance(data, Source) else _unweighted(data)
    if weights is None:
        return source
    if isinstance(weights, str):
        if weights not in getattr(source.head, "columns", ()):
            raise ValueError(f"{option}={weights!r} is not a column of the data.")
        source = replace(source, head=source.head.drop(columns=weights))
    elif source.lengths is not None:
        raise ValueError(f"With Dask, {option} must be the name of a DataFrame's column.")
    else:
        weights = _weights_of_rows(weights, source, option)
    source = replace(source, chunks=source.chunks.map(_weighted, weights, option), n_rows=None)
    total, squares, largest = source.chunks.fold(_both_totals, _weight_totals)
    if total == 0:
        raise ValueError(f"Every {option} is zero, so there is no row to use.")
    if survey_weight is None:
        return replace(source, is_counted=True)
    scale = total / squares  # the weights then add up to Kish's effective sample size
    return replace(source, chunks=source.chunks.map(_scaled, scale), unit=largest * scale)


def row_weights(data: Any, sample_weight: Any = None, survey_weight: Any = None) -> np.ndarray:
    """The weight of every row, as `open_source` gives it, and 0 for those that it leaves out."""
    weighted, plain = open_source(data, sample_weight, survey_weight), open_source(data)
    given = sample_weight if survey_weight is None else survey_weight
    if isinstance(given, str):
        given = pd.concat([chunk.data[given] for chunk in plain.chunks])
    weights = _weights_of_rows(1 if given is None else given, plain, "weights")
    return weights if survey_weight is None else weights * weighted.unit / weights.max()


def is_out_of_core(data: Any) -> bool:
    """Whether `data` is a Parquet path or data set, or a Dask collection."""
    return isinstance(data, str | os.PathLike | FileRows | Dataset) or _is_dask(data)


def _is_dask(data: Any) -> bool:
    base = sys.modules.get("dask.base")  # Dask is optional, and loaded by whoever has its data
    return base is not None and isinstance(data, base.DaskMethodsMixin)


def chunks_of(parts: Iterable[Any], start: int | None = 0) -> Iterator[Chunk]:
    """Cut frames, arrays or matrices into chunks of bounded size."""
    for part in parts:
        n_rows = part.shape[0]
        width = part.size // max(n_rows, 1)  # a sparse matrix's size counts what it stores
        is_bytes = isinstance(part, np.ndarray) and part.itemsize == 1
        cells = _CHUNK_CELLS * (4 if is_bytes else 1)
        step = int(np.clip(cells // max(width, 1), 1, MAX_BATCH_ROWS))
        for first in range(0, n_rows, step):
            data = part if step >= n_rows else _rows(part, slice(first, first + step))
            yield Chunk(data, np.ones(data.shape[0]), None if start is None else start + first)
        start = None if start is None else start + n_rows


def _unweighted(data: Any) -> Source:
    if _is_dask(data):
        from corexq.inputs.dask_input import dask_parts

        parts, head, lengths = dask_parts(data)
        return Source(parts.through(partial(chunks_of, start=None)), head, lengths=lengths)
    if is_out_of_core(data):
        file = data if isinstance(data, FileRows) else ParquetRows(data)
        budget = file.budget if isinstance(file, SparseRows) else _DISK_BUDGET
        return Source(Rows(partial(chunks_of, file), budget), file.head, n_rows=len(file))
    # A quarter of the memory leaves room for the user's own data, and for the fit.
    budget = _DISK_BUDGET if isinstance(data, np.memmap) else available_memory() / 4
    data = sparse.csr_array(data) if sparse.issparse(data) else data
    rows = Rows(partial(chunks_of, [data]), budget)
    return Source(rows, _rows(data, slice(0)), n_rows=data.shape[0])


def _rows(data: Any, which: slice | np.ndarray) -> Any:
    return data.iloc[which] if isinstance(data, pd.DataFrame | pd.Series) else data[which]


def _weights_of_rows(weights: Any, source: Source, option: str) -> np.ndarray:
    n_rows = sum(len(chunk.weights) for chunk in source.chunks)
    weights = _as_numbers(weights, option)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"{option} has shape {weights.shape}, but the data have {n_rows} rows.")
    return weights


def _as_numbers(weights: Any, option: str) -> np.ndarray:
    try:
        if hasattr(weights, "detach"):  # a torch tensor, which may be on a GPU
            return weights.detach().cpu().double().numpy()
        if isinstance(weights, pd.Series):
            return weights.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(weights).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{option} must be numbers: {error}") from None


def _weighted(chunk: Chunk, weights: np.ndarray | str, option: str) -> Chunk:
    data = chunk.data
    if isinstance(weights, str):
        data, own = data.drop(columns=weights), _as_numbers(data[weights], option)
    else:
        own = weights[chunk.start :][: len(chunk.weights)]
    for position in np.flatnonzero(~np.isfinite(own) | (own < 0))[:1]:
        raise ValueError(
            f"{option} must be finite and not negative, but {chunk.row_name(position)} "
            f"has {own[position]}{f' in {weights!r}' if isinstance(weights, str) else ''}."
        )
    return chunk._replace(data=data).reweighted(own)


def _weight_totals(chunk: Chunk) -> tuple[float, float, float]:
    return chunk.weights.sum(), chunk.weights @ chunk.weights, chunk.weights.max(initial=0)


def _both_totals(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[0] + b[0], a[1] + b[1], max(a[2], b[2])


def _scaled(chunk: Chunk, scale: float) -> Chunk:
    return chunk._replace(weights=chunk.weights * scale)


def _with_data(chunk: Chunk, function: Callable[[Chunk], Any]) -> Chunk:
    return chunk._replace(data=function(chunk))
