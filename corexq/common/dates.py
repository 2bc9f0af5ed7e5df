"""Dates as people write them."""

import re
import warnings
from collections.abc import Collection

import pandas as pd
from pandas.tseries.api import guess_datetime_format

_TWITTER = "%a %b %d %H:%M:%S %z %Y"
# A day, a month and a year: pandas would also take "May" or the band "1990-1999" for a date.
_THREE_PARTS = re.compile(r"(?=.*\d{4})\w+\W+\w+\W+\w")
_MONTH = r"(?:[^\W\d]{3,10}\.?)"
_DATE_OR_TIME = re.compile(
    r"(\w{3,9},? )?(\d{4}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4(\d\d){1,2}"
    rf"|\d\d?\.?[ -](de )?{_MONTH}[ -](de )?(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([ T,].*)?"
    r"|\d\d?:\d\d:\d\d(\.\d+)?( ?[AaPp][Mm])?"
)


def read_dates(text: pd.Series) -> list[pd.Series]:
    """The reading that fits the most cells, in UTC; or two, if day and month can be swapped."""
    tried = [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    if tried[0].count() < text.count():
        forms = [*_formats(text.dropna().iloc[0]), _TWITTER]
        tried += [pd.to_datetime(text, format=form, errors="coerce", utc=True) for form in forms]
    return fullest(tried)


def fullest(readings: list[pd.Series]) -> list[pd.Series]:
    """The readings of a column that leave the fewest cells unread; only one, if they agree."""
    most = max(reading.count() for reading in readings)
    best = [reading for reading in readings if reading.count() == most]
    return best[:1] if best[0].equals(best[-1]) else best


def are_dates(texts: Collection[str]) -> bool:
    """Whether there are texts, and one way of writing a full date fits them all."""
    if not texts or not all(map(_THREE_PARTS.match, texts)):
        return False
    return not read_dates(pd.Series(list(texts)))[0].hasnans


def look_like_dates(texts: Collection[str]) -> bool:
    """Whether texts are nearly all dates or times, though no one format may read them all."""
    n_dates = sum(bool(_DATE_OR_TIME.fullmatch(text)) for text in texts)
    return n_dates > 0.7 * len(texts) or are_dates(texts)  # the rest may be "not completed"


def ambiguous(column: pd.Series) -> ValueError:
    """The error for a column whose two readings lead to different results."""
    return ValueError(
        f"The times in column {column.name!r} can be read in two ways, such as with the day or "
        "the month first; convert them with pandas.to_datetime"
    )


def _formats(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about which is first
        guesses = (guess_datetime_format(example, dayfirst=first) for first in (False, True))
        return [form for form in dict.fromkeys(guesses) if form and not form.startswith("%Y-%d")]
