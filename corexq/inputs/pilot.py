"""The pilot: the part of a long table on which a fit does all but its last steps."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from corexq.inputs.sources import Chunk, Source, chunks_of
from corexq.inputs.table.cells import dtypes_of, factorized
from corexq.stream.hashing import scramble, uniform
from corexq.stream.rows import Rows

PILOT_ROWS = 100_000  # these fix a correlation to within 0.003
PILOT_CELLS = 20_000_000  # 160 MB as floats
_MOST_COLUMNS = 1_000  # wider tables have weak links that only all their rows can confirm


def with_pilot(source: Source, seed: int) -> Source:
    """A long table as random rows in memory, with all of them as `chunks.whole`.

    A table that is not twice as long as that keeps all its rows.
    """
    n_columns = source.head.shape[1]
    size = min(PILOT_ROWS, PILOT_CELLS // max(n_columns, 1))
    if n_columns > _MOST_COLUMNS:
        return source
    n_rows, weight = (source.n_rows,) * 2 if source.n_rows else source.chunks.sum(_size)
    if n_rows <= 2 * size:
        return replace(source, chunks=source.chunks.map(compact).kept())
    parts, weights = zip(*source.chunks.sum(_drawn, size / weight, seed), strict=True)
    data = pd.concat(parts) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)
    every = np.concatenate(weights)
    chunks = [
        c._replace(weights=every[c.start :][: len(c.weights)])
        for c in map(compact, chunks_of([data]))
    ]
    return replace(source, chunks=Rows(lambda: chunks, whole=source.chunks), lengths=None)


def _size(chunk: Chunk) -> tuple[int, float]:
    return len(chunk.weights), chunk.weights.sum()


def _drawn(chunk: Chunk, rate: float, seed: int) -> list[tuple[object, np.ndarray]]:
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
        if dtype.kind == "O" and infer_dtype(data.iloc[:, place]) == "string":
            data.isetitem(place, pd.Categorical.from_codes(*factorized(data.iloc[:, place])))
    return chunk._replace(data=data)
