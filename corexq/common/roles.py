"""Columns that hold no answers: IDs, free text, and what a survey platform adds.

The rules take names and counts, so that they serve a table in memory and one that is streamed.
The lists of names are model-labelled.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

MAX_SCALE_POINTS = 12  # a scale from 0 to 10, and one code besides
MAX_DISTINCT_NUMBERS = 32  # the days of a month fit; more are a measurement or an ID
PLATFORM = "recorded by the survey platform"
_WHO = (
    "respondent|response|resp|participant|subject|subj|case|record|person|user|student|patient"
    "|customer|employee|sample|row|doc|document"
)
_ROW_ID = re.compile(rf"(?i)(({_WHO})[ _.-]?)?id|uuid|guid|row[ _.]?names?")
_ANY_ID = re.compile(r"(?i:(.*[\W_])?(u{0,2}id)|id[\W_].*|index|unnamed: 0)|.*[a-z]I[dD]")
# "patient" or "student" may as well be an item.
_POSSIBLE_ID = re.compile(rf"(?i)[ps]id|({_WHO})[ _.-]?(no\.?|nr|number|code|#)?")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_PLATFORM_IDS = {"responseid", "respondentid", "ipaddress"}
_PLATFORM_NAMES = _PLATFORM_IDS | {
    *("startdate", "enddate", "status", "progress", "durationinseconds", "finished"),
    *("recordeddate", "responseset", "externalreference", "externaldatareference"),
    *("recipientlastname", "recipientfirstname", "recipientemail", "distributionchannel"),
    *("locationlatitude", "locationlongitude", "locationaccuracy", "userlanguage"),
    *("collectorid", "emailaddress", "firstname", "lastname", "customdata1"),
}
_LONGEST_ID = 64  # a SHA-256 hash; longer texts are documents


def is_id_name(name: Any) -> bool:
    """Whether a column's name says that it may identify the rows."""
    return any(pattern.fullmatch(str(name)) for pattern in (_ROW_ID, _ANY_ID, _POSSIBLE_ID))


def is_id(name: Any, n_distinct: int, n_answered: float, n_levels: int = MAX_SCALE_POINTS) -> bool:
    """Whether a column is named like an ID, and has more values than an item's `n_levels`."""
    is_sure = not _POSSIBLE_ID.fullmatch(str(name))
    return is_id_name(name) and (n_distinct > n_answered / 2 or (is_sure and n_distinct > n_levels))


def hardly_repeats(n_distinct: int, n_answered: float) -> bool:
    """Whether there are more texts than a scale has, and they occur less than twice on average."""
    return n_distinct > max(MAX_SCALE_POINTS, n_answered / 2)


def is_id_or_free_text(name: Any, weights: Mapping[str, float], n_lone: int) -> bool:
    """Whether texts with these weights are IDs, addresses or people's own words, not choices."""
    n_distinct, answered = len(weights), sum(weights.values())
    if is_id(name, n_distinct, answered) or hardly_repeats(n_distinct, answered):
        return True
    if n_distinct <= MAX_SCALE_POINTS:
        return n_distinct >= max(answered, 4)  # three choices often differ by chance
    # In comments, a few such as "none" fill most rows, and nearly all the rest occur once.
    n_emails = sum(bool(_EMAIL.fullmatch(key)) for key in weights)
    return n_lone > 0.8 * n_distinct or n_emails > n_distinct / 2


def numeric_ids(
    columns: Mapping[int, tuple[np.ndarray, np.ndarray]], names: Any, n_rows: float
) -> set[int]:
    """Given distinct values and weights by position, the columns that are IDs or row numbers."""
    named, numbering = set(), set()
    for c, (values, weights) in columns.items():
        if len(values) < 2 or values[0] % 1 or (values % 1).any():
            continue
        if is_id(names[c], len(values), weights.sum(), MAX_DISTINCT_NUMBERS):
            named.add(c)
        # Row numbers survive the removal of half the rows, and a few pasted twice.
        all_differ = len(values) > MAX_DISTINCT_NUMBERS and len(values) >= 0.98 * weights.sum()
        if all_differ and np.ptp(values) <= 2 * n_rows:
            numbering.add(c)
    return named | (numbering if len(numbering) <= 2 else set())  # more are rankings of the rows


def find_id_column(frame: pd.DataFrame, exclude: Collection[str] = ()) -> str | None:
    """The ID that best labels the rows: by its name, or a first column of distinct codes."""
    names = list(frame.columns.difference([*exclude, *opaque_columns(frame)], sort=False))
    # A school's ID recurs, so it does not label a pupil's row.
    varied = [name for name in filter(is_id_name, names) if frame[name].nunique() > len(frame) / 2]
    if named := [*filter(_ROW_ID.fullmatch, names), *varied]:
        return named[0]
    if not names or names[0] != frame.columns[0]:
        return None
    first = frame[names[0]]
    if pd.api.types.is_numeric_dtype(first):
        # Distinct whole numbers could be a measurement, unless they count up or have no name.
        counts = first.is_monotonic_increasing or names[0] == "column 1"
        is_code = counts and not pd.api.types.is_bool_dtype(first) and (first % 1 == 0).all()
    else:
        is_code = (first.astype(str).str.len() <= _LONGEST_ID).all()
    return names[0] if is_code and first.is_unique else None


def opaque_columns(frame: pd.DataFrame) -> list[str]:
    """The columns of lists, records or bytes that Parquet can hold."""
    objects = frame.columns[frame.dtypes == "object"]
    firsts = ((name, cell) for name in objects for cell in frame[name].dropna().head(1))
    return [name for name, cell in firsts if isinstance(cell, bytes) or is_list_like(cell)]


def platform_columns(names: Collection[Any]) -> list[Any]:
    """The dates, addresses and the like that Qualtrics and SurveyMonkey put before the answers."""
    keys = {name: re.sub(r"[\W_]", "", str(name).lower()) for name in names}
    seen = set(keys.values())
    is_export = {"startdate", "enddate"} <= seen and seen & _PLATFORM_IDS
    return [name for name, key in keys.items() if is_export and key in _PLATFORM_NAMES]
