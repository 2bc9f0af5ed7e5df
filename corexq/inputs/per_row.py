"""Values that users give for each row, such as groups and vectors, lined up with the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.inputs.sources import Chunk, Source


def index_of(X: Any) -> pd.Index | None:
    """The labels of rows in memory that have any."""
    if isinstance(X, pd.Series | pd.DataFrame):
        return X.index
    return pd.Index(list(X), tupleize_cols=False) if isinstance(X, Mapping) else None


def lined_up(values: Any, X: Any, option: str) -> Any:
    """`values` in the order of the rows. Where both have labels, the labels decide."""
    labels = index_of(X)
    if labels is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    own = values.index
    if own.equals(labels):
        return values
    if own.is_unique and labels.isin(own).all():
        # Rows that were numbered afresh have lost their labels, whose old order cannot be known.
        if len(own) == len(labels) or not labels.equals(pd.RangeIndex(len(labels))):
            return values.loc[labels]
    elif own.equals(pd.RangeIndex(len(own))):  # not labels, but positions
        return values
    raise ValueError(
        f"{option} and the data have different indexes, so they cannot be lined up. Give "
        f"them the same index, or pass {option} as an array to go by position."
    )


def column_of(source: Source, name: str, option: str) -> pd.Series:
    """One column of the table, read into memory."""
    check_column(source, name, option)
    return pd.concat([source.head[name][:0], *source.chunks.map(_column, name)], ignore_index=True)


def without_columns(source: Source, names: list[str]) -> Source:
    return source.map(lambda chunk: chunk.data.drop(columns=names), source.head.drop(columns=names))


def attached(source: Source, X: Any, option: str, values: Any) -> Source:
    """The source with `values`, an array or a column's name, beside its rows as `option`."""
    if isinstance(values, str):
        check_column(source, values, option)
        source = replace(source, chunks=source.chunks.map(_with_column, option, values))
        return without_columns(source, [values])
    if source.lengths is not None:
        raise ValueError(f"With Dask, {option} must be the name of a DataFrame's column.")
    values = _as_array(lined_up(values, X, option))
    n_documents = sum(len(chunk.weights) for chunk in source.chunks)
    if values.shape[:1] != (n_documents,):
        n_rows = len(values) if values.ndim else 1
        raise ValueError(f"{option} has {n_rows:,} rows for {n_documents:,} documents.")
    return replace(source, chunks=source.chunks.map(_with_slice, option, values))


def _as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor
        return values.detach().cpu().float().numpy()
    if isinstance(values, list | tuple):  # whose rows may differ in length, or mix text and NaN
        return pd.Series(values, dtype=object).to_numpy()
    return values.toarray() if hasattr(values, "toarray") else np.asanyarray(values)


def check_column(source: Source, name: str | int, option: str) -> None:
    if name not in getattr(source.head, "columns", ()):
        raise ValueError(f"{option}={name!r} is not a column of the table.")


def _column(chunk: Chunk, name: str) -> pd.Series:
    return chunk.data[name]


def _with_column(chunk: Chunk, option: str, name: str) -> Chunk:
    return chunk._replace(beside={**chunk.beside, option: chunk.data[name].to_numpy()})


def _with_slice(chunk: Chunk, option: str, values: np.ndarray) -> Chunk:
    own = values[chunk.start :][: len(chunk.weights)]
    return chunk._replace(beside={**chunk.beside, option: own})
