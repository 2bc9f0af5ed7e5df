"""Measurements that arrive as text or as objects.

Read as labels, nearly every row would have its own, and any dependence would come out as 0.
"""

import numpy as np
import pandas as pd

from corexq.estimators.columns import FEW_LEVELS

_MISSING = ["", "-", ".", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null"]
_WRITTEN = ("string", "mixed", "mixed-integer", "date", "datetime")


def read_measurements(series: pd.Series, where: str) -> pd.Series:
    """The column as numbers or times if that is what it spells out, or else as it is."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if series.dtype.kind not in "OU" or pd.api.types.infer_dtype(series) not in _WRITTEN:
        return series
    text = series.astype("string").str.strip()
    text = text.mask(text.str.lower().isin(_MISSING))
    if text.nunique() <= FEW_LEVELS:
        return series
    values = pd.to_numeric(text, errors="coerce")
    if values.count() <= text.count() / 2:
        values = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    elif text.nunique() <= text.count() / 4 and not text.str.contains(".", regex=False).any():
        return series  # codes that recur, such as postcodes
    if values.count() <= text.count() / 2:
        return series
    if len(unread := np.flatnonzero(values.isna() & text.notna())):
        raise ValueError(
            f"The {where} holds {'times' if values.dtype.kind == 'M' else 'numbers'}, but row "
            f"{unread[0]} (counting from 0) is {text.iloc[unread[0]]!r}; correct it or make it "
            "missing, or use the category dtype if these are labels"
        )
    return values
