"""Answers and measurements that arrive as text or as objects.

Were measurements read as labels, nearly every row would have its own, and show no dependence.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from corexq.common.cells import find_marks, respelled
from corexq.common.dates import ambiguous, read_dates
from corexq.common.numbers import number_column
from corexq.estimators.columns import FEW_LEVELS

_WRITTEN = ("string", "mixed", "mixed-integer", "date", "datetime")


def marks_in(columns: Sequence[pd.Series]) -> dict[int, set[str]]:
    """By position, the keys that mean no answer in a table's columns of text."""
    texts = {c: s.dropna().astype(str).unique() for c, s in enumerate(columns) if _is_written(s)}
    return find_marks(texts)


def read_measurements(series: pd.Series, where: str, marks: set[str] | None = None) -> pd.Series:
    """The column as the answers, numbers or times that it spells, or else as it is."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if not _is_written(series):
        return series
    marks = marks_in([series])[0] if marks is None else marks
    if isinstance(series.dtype, pd.CategoricalDtype):  # what has a place in an order is an answer
        return respelled(series, {""} if series.cat.ordered else marks)
    text = respelled(series.astype("string"), marks)
    values, n_distinct = number_column(text), text.nunique()
    if n_distinct <= FEW_LEVELS:
        # Bare digits that no mark forced into text were made labels on purpose.
        are_labels = not marks and text.str.isdecimal().all()
        return text if are_labels or values.count() < text.count() else values
    # What most cells spell decides the kind of column, so that a slip gets an error.
    if values.count() <= text.count() / 2:
        values, *others = read_dates(text)
        if values.count() <= text.count() / 2:
            return text
        if others:
            raise ambiguous(text)
    elif n_distinct <= text.count() / 4 and not text.str.contains(".", regex=False).any():
        return text  # codes that recur, such as postcodes
    if len(unread := np.flatnonzero(values.isna() & text.notna())):
        raise ValueError(
            f"The {where} holds {'times' if values.dtype.kind == 'M' else 'numbers'}, but row "
            f"{unread[0]} (counting from 0) is {text.iloc[unread[0]]!r}; correct it or make it "
            "missing, or use the category dtype if these are labels"
        )
    return values


def _is_written(series: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(getattr(series.dtype, "categories", series))
    if isinstance(series.dtype, pd.CategoricalDtype) or series.dtype.kind not in "OU":
        return kind == "string"
    return kind in _WRITTEN and all(map(pd.api.types.is_hashable, series.dropna().head(1)))
