"""Answers and measurements that arrive as text or as objects.

Were measurements read as labels, nearly every row would have its own, and show no dependence.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from corexq.common.cells import find_marks, holds_text, respelled
from corexq.common.dates import ambiguous, read_dates
from corexq.common.numbers import number_column
from corexq.estimators.columns import FEW_LEVELS

_WRITTEN = ("string", "mixed", "mixed-integer", "date", "datetime")


def read_columns(columns: Sequence[tuple[str, pd.Series]]) -> list[pd.Series]:
    """A table's columns as the answers, numbers or times that they spell.

    Each comes with what an error should call it.
    """
    texts = {c: text for c, (_, each) in enumerate(columns) if (text := _text(each)) is not None}
    read = [s.dt.to_timestamp() if isinstance(s.dtype, pd.PeriodDtype) else s for _, s in columns]
    for c, marks in find_marks({c: text.dropna().unique() for c, text in texts.items()}).items():
        is_ordered = getattr(texts[c].dtype, "ordered", False)  # what has a place is an answer
        read[c] = respelled(texts[c], {""} if is_ordered else marks)
        if not isinstance(read[c].dtype, pd.CategoricalDtype):
            read[c] = _measurements(read[c], columns[c][0], bool(marks))
    return read


def read_measurements(series: pd.Series, where: str) -> pd.Series:
    """`read_columns` for a column alone."""
    return read_columns([(where, series)])[0]


def _measurements(text: pd.Series, where: str, had_marks: bool) -> pd.Series:
    values, n_distinct = number_column(text), text.nunique()
    if n_distinct <= FEW_LEVELS:
        # Bare digits that no mark forced into text were made labels on purpose.
        are_labels = not had_marks and text.str.isdecimal().all()
        return text if are_labels or values.count() < text.count() else values
    # What most cells spell decides the kind of column, so that a slip gets an error.
    if values.count() <= text.count() / 2:
        values, *others = read_dates(text)
        if others and values.count() > text.count() / 2:
            raise ambiguous(text)
    elif n_distinct <= text.count() / 4 and not text.str.contains(".", regex=False).any():
        return text  # codes that recur, such as postcodes
    if values.count() <= text.count() / 2:
        return text
    if len(unread := np.flatnonzero(values.isna() & text.notna())):
        raise ValueError(
            f"The {where} holds {'times' if values.dtype.kind == 'M' else 'numbers'}, but row "
            f"{unread[0]} (counting from 0) is {text.iloc[unread[0]]!r}; correct it or make it "
            "missing, or use the category dtype if these are labels"
        )
    return values


def _text(series: pd.Series) -> pd.Series | None:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series if holds_text(series) else None
    is_written = series.dtype.kind in "OU" and pd.api.types.infer_dtype(series) in _WRITTEN
    is_nested = is_written and not all(map(pd.api.types.is_hashable, series.dropna().head(1)))
    return series.astype("string") if is_written and not is_nested else None
