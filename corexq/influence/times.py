"""Times as people save them."""

import numpy as np
import pandas as pd

from corexq.common.dates import fullest, read_dates
from corexq.common.numbers import number_column

_CLOCK = r"\d+(?::\d\d){1,2}(?:\.\d+)?"


def readings(column: pd.Series) -> list[pd.Series]:
    """The column as numbers, durations or dates: twice if its text has two meanings."""
    if column.dtype.kind in "mM":
        return [column]
    present = column.notna().to_numpy()
    numbers = column if column.dtype.kind in "biuf" else number_column(column.astype("string"))
    numbers = numbers.where(np.isfinite(numbers.astype(float)))
    if numbers.count() == present.sum():
        return [numbers]
    text = column.astype(str).str.strip().where(present)
    best = fullest([numbers, *_clock_times(text), *read_dates(text)])
    for row in np.flatnonzero(best[0].isna().to_numpy() & present)[:1]:
        raise ValueError(
            f"Cannot read {column.iloc[row]!r} in row {row} (counting from 0) of column "
            f"{column.name!r} as a number or a time; convert it with pandas.to_datetime"
        )
    return best


def _clock_times(text: pd.Series) -> list[pd.Series]:
    """Durations such as 1:02:03. With no such row to settle it, 2:03 may be minutes or hours."""
    clocks = text.where(text.str.fullmatch(_CLOCK, na=False))
    full = text.str.count(":") == 2
    forms = [clocks.where(full, "0:" + clocks), *([] if full.any() else [clocks + ":00"])]
    return [pd.to_timedelta(form, errors="coerce") for form in forms]
