"""Checking that what a user passes is a table, and naming its columns."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from scipy import sparse
from sklearn.utils import check_array

from corexq.common.options import listed
from corexq.inputs.sources import is_out_of_core
from corexq.inputs.sparse_rows import SparseRows


def as_table(X: Any) -> Any:
    """`X` as a DataFrame or a 2-D array, unless it is out of core or sparse."""
    if is_out_of_core(X):
        return X
    if hasattr(X, "var_names"):  # AnnData
        if X.X is None:
            raise ValueError("The AnnData has no matrix X. Pass one of its layers.")
        return SparseRows(X.X, list(map(str, X.var_names)))
    if sparse.issparse(X):
        return SparseRows(check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False))
    if hasattr(X, "to_pandas"):  # polars and pyarrow, which share no type
        X = X.to_pandas()
    if getattr(X, "shape", (1,))[:1] == (0,):
        raise ValueError("The table has no rows (0 samples).")
    if isinstance(X, pd.DataFrame):
        for name, dtype in X.dtypes.items():
            if dtype.kind == "c":
                raise ValueError(f"Complex data not supported: column {name!r}.")
        X = X.copy(deep=False)
        for place, dtype in enumerate(X.dtypes):
            if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
                X.isetitem(place, pa.array(X.iloc[:, place]).to_pandas().array)
        X.attrs = {}  # pandas would copy them for every column that is read
        return X
    if isinstance(X, torch.Tensor):
        X = X.detach().cpu().numpy()
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    elif isinstance(X, list | tuple):
        X = pd.DataFrame(X).infer_objects().to_numpy() if np.ndim(X[:1]) == 2 else X
    checked = check_array(X, dtype=None, ensure_all_finite=False)
    return X if isinstance(X, np.memmap) else checked


def column_names(head: Any) -> list[Any]:
    """A DataFrame's own names, or x0, x1, ... as scikit-learn has them."""
    count = head.shape[1] if head.ndim == 2 else 1
    # One column of text may be a multiple choice, whose options are related.
    is_text = count == 1 and isinstance(head, pd.DataFrame) and head.dtypes.iloc[0].kind == "O"
    if count < 2 and not is_text:
        raise ValueError(
            f"The table has {count} feature(s), but a factor needs at least two columns to relate."
        )
    if not isinstance(head, pd.DataFrame):
        return [f"x{column}" for column in range(head.shape[1])]
    names = [name if isinstance(name, str | int) else str(name) for name in head.columns.tolist()]
    texts = pd.Index([str(name) for name in names])
    if texts.has_duplicates:
        raise ValueError(f"Duplicate column names: {listed(texts[texts.duplicated()].unique())}.")
    return names


def for_sklearn(head: Any) -> Any:
    """Something of the table's shape with text names, the only kind that scikit-learn checks."""
    shape = (1, head.shape[1] if head.ndim == 2 else 1)
    if not isinstance(head, pd.DataFrame) or head.columns.equals(pd.RangeIndex(shape[1])):
        return np.zeros(shape)
    return pd.DataFrame(np.zeros(shape), columns=[str(name) for name in head.columns])
