"""Times as people save them."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_CLOCK = r"\d+(?::\d\d){1,2}(?:\.\d+)?"
_TWITTER = "%a %b %d %H:%M:%S %z %Y"


def readings(column: pd.Series) -> list[pd.Series]:
    """The column as numbers, durations or dates: twice if its text has two meanings."""
    if column.dtype.kind in "mM":
        return [column]
    present = column.notna().to_numpy()
    numbers = pd.to_numeric(column, errors="coerce")
    numbers = numbers.where(np.isfinite(numbers.astype(float)))
    if numbers.count() == present.sum():
        return [numbers]
    text = column.astype(str).str.strip().where(present)
    tried = [numbers, *_clock_times(text), _dates(text, "ISO8601")]
    if all(times.count() < present.sum() for times in tried):
        tried += [_dates(text, form) for form in (*_formats(text[present].iloc[0]), _TWITTER)]
    whole = [times for times in tried if times.count() == present.sum()]
    if not whole:
        row = int(np.argmax(max(tried, key=pd.Series.count).isna().to_numpy() & present))
        raise ValueError(
            f"Cannot read {column.iloc[row]!r} in row {row} (counting from 0) of column "
            f"{column.name!r} as a number or a time; convert it with pandas.to_datetime"
        )
    return whole[:1] if whole[0].equals(whole[-1]) else whole


def _dates(text: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(text, format=form, errors="coerce", utc=True)


def _clock_times(text: pd.Series) -> list[pd.Series]:
    """Durations such as 1:02:03. With no such row to settle it, 2:03 may be minutes or hours."""
    clocks = text.where(text.str.fullmatch(_CLOCK, na=False))
    full = text.str.count(":") == 2
    forms = [clocks.where(full, "0:" + clocks), *([] if full.any() else [clocks + ":00"])]
    return [pd.to_timedelta(form, errors="coerce") for form in forms]


def _formats(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about which is first
        guesses = (guess_datetime_format(example, dayfirst=first) for first in (False, True))
        return [form for form in dict.fromkeys(guesses) if form and not form.startswith("%Y-%d")]


def ambiguous(column: pd.Series) -> ValueError:
    """The error for a column whose two readings lead to different results."""
    return ValueError(
        f"The times in column {column.name!r} can be read in two ways, such as with the day or "
        "the month first; convert them with pandas.to_datetime"
    )
