"""Dask arrays, DataFrames, Series and bags as partitions, and lazy arrays as results."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.bag import Bag

from corexq.files.partitions import common_order
from corexq.stream.dask_rows import DaskRows


def dask_parts(data: Any) -> tuple[DaskRows[Any], Any, Sequence[float]]:
    """The partitions, one without rows, and the rows in each (NaN if unknown)."""
    if isinstance(data, da.Array):
        if data.ndim != 2:
            raise ValueError(f"Expected a 2D array, got a Dask array of shape {data.shape}.")
        data = data.rechunk({1: -1}) if data.numblocks[1] > 1 else data
        parts, lengths = data.to_delayed().ravel(), data.chunks[0]
        head = np.empty((0, data.shape[1]), data.dtype)
    elif not isinstance(data, Bag):
        parts, lengths = data.to_delayed(), (np.nan,) * data.npartitions
        head = _with_known_orders(data)
    else:
        head, lists = pd.Series([], dtype=object), data.map_partitions(list).to_delayed()
        parts = [dask.delayed(pd.Series)(part, dtype=object) for part in lists]
        lengths = (np.nan,) * len(parts)
    return DaskRows([dask.delayed([part]) for part in parts]), head, lengths


def _with_known_orders(data: Any) -> Any:
    """Dask learns the order of a Parquet file's categories only by reading some of it."""
    head = data._meta
    if not isinstance(head, pd.DataFrame):
        return head
    unknown = [
        name
        for name, dtype in head.dtypes.items()
        if getattr(dtype, "ordered", False) and not data[name].cat.known
    ]
    if not unknown:
        return head
    # A partition lists only the categories that it uses, if another program wrote it.
    listed = dask.compute(*(dask.delayed(_dtypes)(part) for part in data[unknown].to_delayed()))
    orders = {name: common_order(own[name].categories for own in listed) for name in unknown}
    return head.astype({name: pd.CategoricalDtype(own, True) for name, own in orders.items()})


def _dtypes(part: pd.DataFrame) -> dict[Any, Any]:
    return dict(part.dtypes)


def lazy_array(results: Any, lengths: Sequence[float], empty: np.ndarray) -> da.Array:
    """Stack DaskRows of arrays that are shaped like `empty`."""
    blocks = [
        da.from_delayed(
            dask.delayed(_stacked)(empty, parts), (length, *empty.shape[1:]), meta=empty
        )
        for parts, length in zip(results.partitions, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def _stacked(empty: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([empty, *parts])
