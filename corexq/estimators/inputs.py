"""Turn numpy, pandas and torch input into columns."""

import sys
from collections.abc import Mapping
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from corexq.estimators.columns import Column
from corexq.estimators.text import marks_in, read_measurements

RandomState = int | np.random.Generator | np.random.RandomState | None

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator that shares no stream with data made by `default_rng` of the same seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    return np.random.default_rng(np.random.default_rng(random_state).integers(2**63, size=2))


def read_variables(inputs: Mapping[str, Any], rng: np.random.Generator) -> list[list[Column]]:
    """The columns of each named input. Rows are matched by position."""
    frames = {name: _as_frame(name, data) for name, data in inputs.items()}
    if len({len(frame) for frame in frames.values()}) > 1:
        found = ", ".join(f"{name} has {len(frame):,} rows" for name, frame in frames.items())
        raise ValueError(f"The inputs must have the same length, but {found}")
    columns = {name: [series for _, series in frame.items()] for name, frame in frames.items()}
    # The inputs are read as one table, since one column can tell what NA means in another.
    marks = map(marks_in([*chain(*columns.values())]).get, count())
    return [[_read_column(name, s, next(marks), rng) for s in own] for name, own in columns.items()]


def _as_frame(name: str, data: Any) -> pd.DataFrame:
    torch = sys.modules.get("torch")  # slow to import, and loaded by whoever has a tensor
    if torch and isinstance(data, torch.Tensor):
        tensor = data.detach().cpu().to_dense()
        data = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    elif sparse.issparse(data):
        data = data.toarray()
    elif isinstance(data, list | tuple) and any(isinstance(item, pd.Series) for item in data):
        raise TypeError(f"{name} is a list of Series; pass them as the columns of a DataFrame")
    if not pd.api.types.is_list_like(data, allow_sets=False):
        raise TypeError(f"{name} must hold a value or a vector per row, not {type(data).__name__}")
    if getattr(data, "ndim", 1) > 2:
        raise ValueError(f"{name} must have one or two dimensions, but its shape is {data.shape}")
    if (frame := pd.DataFrame(data)).empty:
        raise ValueError(f"{name} is empty: it has {len(frame)} rows, {frame.shape[1]} columns")
    return frame


def _read_column(name: str, series: pd.Series, marks: Any, rng: np.random.Generator) -> Column:
    where = f"column {series.name!r} of {name}"
    series = read_measurements(series, where, marks)
    present = np.logical_not(series.array.isna())
    series = series if present.all() else series[present]
    series = series.infer_objects() if series.dtype == object else series
    kind = pd.api.types.infer_dtype(series)
    nominal = False
    if kind == "complex":
        raise TypeError(f"The {where} is complex; pass its real and imaginary parts as columns")
    if kind == "categorical":
        numbers, nominal = series.cat.codes.to_numpy(), not series.cat.ordered
    elif series.dtype.kind in "mM":
        numbers = series.astype("int64").to_numpy()
    elif kind in _NUMBERS:
        numbers = series.to_numpy()
    else:
        try:
            numbers, nominal = pd.factorize(series)[0], True
        except TypeError as error:
            raise TypeError(f"The {where} must hold one number or label per row") from error
    if numbers.dtype.kind in "iu" and len(numbers) and numbers.min() > 2**52:
        numbers = numbers - numbers.min()  # floats would merge neighbouring integers
    values = np.full(len(present), np.nan)
    values[present] = numbers
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise ValueError(
            f"The {where} is infinite in row {infinite[0]} (counting from 0); "
            "replace infinities with NaN to drop those rows"
        )
    return Column(series.name, values, nominal, seed=int(rng.integers(2**63)))
