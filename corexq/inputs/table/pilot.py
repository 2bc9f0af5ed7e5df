"""The pilot: the part of a long table on which a fit does all but its last steps."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from corexq.inputs.sources import Chunk, Source, chunks_of
from corexq.inputs.table.cells import dtypes_of, factorized
from corexq.stream.hashing import scramble, uniform
from corexq.stream.rows import Rows
from corexq.stream.sampling import rows_within_budget

PILOT_ROWS = 100_000  # these fix a correlation to within 0.003
PILOT_CELLS = 20_000_000  # 160 MB as floats
_MOST_COLUMNS = 1_000  # wider tables have weak links that only all their rows can confirm


def with_pilot(source: Source, seed: int) -> Source:
    """A long table as random rows in memory, with all of them as `chunks.whole`.

    A table that is not twice as long as that keeps all its rows.
    """
    n_columns = source.head.shape[1]
    if n_columns > _MOST_COLUMNS:
        return source
    return _piloted(source, pilot_rows(n_columns), seed)


def pilot_rows(n_columns: int) -> int:
    """How many rows the pilot of a table this wide holds."""
    return min(PILOT_ROWS, PILOT_CELLS // max(n_columns, 1))


def _piloted(source: Source, size: int, seed: int) -> Source:
    n_rows, weight = (source.n_rows,) * 2 if source.n_rows else source.chunks.sum(_size)
    if n_rows <= 2 * size:
        return replace(source, chunks=source.chunks.map(compact).kept())
    drawn = _joined(source.chunks.sum(_drawn, size / weight, seed))
    # Uneven survey weights make the rows count for fewer, by Kish's formula as the whole does.
    scale = 1 if source.is_counted else drawn.weights.sum() / (drawn.weights @ drawn.weights)
    every = drawn.weights * min(scale, weight / drawn.weights.sum())
    parts = map(compact, chunks_of([drawn.data]))
    chunks = [part._replace(weights=every[part.start :][: len(part.weights)]) for part in parts]
    return replace(source, chunks=Rows(lambda: chunks, whole=source.chunks), lengths=None)


def within_pilot_size(source: Source, seed: int) -> Source:
    """Of a table too wide to have a pilot, as many rows as one would hold, for plain statistics."""
    if source.head.shape[1] <= _MOST_COLUMNS:
        return source
    return _piloted(source, rows_within_budget(source.head.shape[1] // 2, PILOT_ROWS), seed)


def some_rows(source: Source, size: int, seed: int) -> Chunk:
    """About `size` random rows in one chunk, or all if there are no more."""
    n_rows, weight = source.chunks.sum(_size)
    if n_rows <= size:
        return _joined(source.chunks.sum(lambda chunk: [(chunk.data, chunk.weights)]))
    return _joined(source.chunks.sum(_drawn, size / weight, seed))


def _joined(drawn: list[tuple[Any, np.ndarray]]) -> Chunk:
    parts, weights = zip(*drawn, strict=True)
    data = pd.concat(parts) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)
    return Chunk(data, np.concatenate(weights), 0)


def _size(chunk: Chunk) -> tuple[int, float]:
    return len(chunk.weights), chunk.weights.sum()


def _drawn(chunk: Chunk, rate: float, seed: int) -> list[tuple[Any, np.ndarray]]:
    """Rows come in by their weight and then count once, unless they were sure to come."""
    start = chunk.start
    if start is None:  # any number that differs from chunk to chunk will do
        start = zlib.crc32(repr(np.asarray(chunk.data[:3]).tolist()).encode())
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    places = np.arange(start, start + len(chunk.weights), dtype=np.uint64)
    chances = chunk.weights * rate
    rows = np.flatnonzero(uniform(scramble(places + salt)) < chances)
    return [(chunk.take(rows).data, chances[rows].clip(min=1))]


def compact(chunk: Chunk) -> Chunk:
    """The same cells in one block, and ratings and words as bytes: a fit reads them often."""
    data, dtypes = chunk.data, dtypes_of(chunk.data)
    if data.size and set(dtypes) in ({np.dtype(np.int64)}, {np.dtype(np.int32)}):
        wide = np.asarray(data)
        if ((narrow := wide.astype(np.int8)) == wide).all():
            if isinstance(data, pd.DataFrame):
                return chunk._replace(
                    data=pd.DataFrame(narrow, data.index, data.columns, copy=False)
                )
            return chunk._replace(data=narrow)
    if not isinstance(data, pd.DataFrame):
        return chunk
    data = data.copy()
    for place, dtype in enumerate(dtypes):
        if dtype.kind == "O" and infer_dtype(column := data.iloc[:, place]) == "string":
            codes, texts = factorized(column)
            data.isetitem(place, pd.Categorical.from_codes(codes, pd.Index(texts, object)))
    return chunk._replace(data=data)
