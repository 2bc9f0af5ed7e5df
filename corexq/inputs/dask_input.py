"""Dask arrays, DataFrames, Series and bags as sources, and lazy arrays as results."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from corexq.inputs.sources import Source, chunks_of
from corexq.stream.dask_rows import DaskRows


def dask_source(data: Any) -> Source:
    if isinstance(data, da.Array):
        if data.ndim != 2:
            raise ValueError(f"Expected a 2D array, got a Dask array of shape {data.shape}.")
        data = data.rechunk({1: -1}) if data.numblocks[1] > 1 else data
        parts, lengths = data.to_delayed().ravel(), data.chunks[0]
        head = np.empty((0, data.shape[1]), data.dtype)
    elif hasattr(data, "dtypes"):
        parts, lengths = data.to_delayed(), (np.nan,) * data.npartitions
        head = data._meta
    else:
        head = pd.Series([], dtype=object)
        parts = [dask.delayed(_as_series)(part) for part in data.to_delayed()]
        lengths = (np.nan,) * len(parts)
    rows: DaskRows[Any] = DaskRows([dask.delayed(_listed)(part) for part in parts])
    return Source(rows.through(partial(chunks_of, start=None)), head, lengths=lengths)


def lazy_array(results: Any, lengths: Sequence[float], empty: np.ndarray) -> da.Array:
    """Stack DaskRows of arrays that are shaped like `empty`."""
    blocks = [
        da.from_delayed(
            dask.delayed(_stacked)(empty, parts), (length, *empty.shape[1:]), meta=empty
        )
        for parts, length in zip(results.partitions, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def _as_series(items: Any) -> pd.Series:
    return pd.Series(list(items), dtype=object)


def _listed(part: Any) -> list[Any]:
    return [part]


def _stacked(empty: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([empty, *parts])
