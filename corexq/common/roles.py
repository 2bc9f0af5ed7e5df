"""Columns that hold no answers: IDs, free text, and what their names give away.

The rules take names and counts, so that they serve a table in memory and one that is streamed.
The lists of names are model-labelled.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from corexq.common.personal import is_personal, look_like_names, name_words, names_a_number

OPAQUE = "lists, records or bytes"
MAX_SCALE_POINTS = 12  # a scale from 0 to 10, and one code besides
MAX_DISTINCT_NUMBERS = 32  # the days of a month fit; more are a measurement or an ID
_WHO = (
    "respondent|response|resp|participant|subject|u?subj|case|record|person|user|student|patient"
    "|customer|employee|sample|row|doc|document"
)
_ROW_ID = re.compile(rf"(?i)(({_WHO})[ _.-]?)?id|uuid|guid|row[ _.]?names?")
_GROUP = "school|sch|class|teacher|hh|household|family|cluster|site"
_ANY_ID = re.compile(rf"(?i:(.*[\W_])?u?u?id|id[\W_].*|unnamed: 0|({_GROUP})id)|.*[a-z]I[dD]")
# "patient" or "student" may as well be an item.
_POSSIBLE_ID = re.compile(rf"(?i)[ps]id|index|({_WHO})[ _.-]?(no\.?|nr|number|code|#)?")
_MEASURE = re.compile(r"^(resp(onse)?|sample)$|rank|position|place|score|\b(age|year|day|time)s?\b")
_AGE_OR_SEX = (
    "age|sex|gender|female|male|alter|geschlecht|leeftijd|geslacht|[aâ]ge|sexe|genre|edad|sexo"
    "|g[eéê]nero|et[aà]|sesso|idade|возраст|пол|how old are you|(year of )?birth( ?year)?|yob"
)
_NOMINAL = (
    "race|ethnic(ity)?|relig(ion)?|denomination|country|nationality|region|province|state|county"
    "|city|district|occupation|industry|sector|department|dept|site|language|marital|party|major"
    "|brand|zip|postcode"
)
_CIRCUMSTANCES = (
    "educ(ation)?|degree|income|salary|tenure|employment|married|urban|hand(edness)?|source|wave"
    "|cohort|condition|group|school|grade|year|weight|bildung|einkommen|opleiding|inkomen|revenus?"
    "|educaci[oó]n|ingresos|istruzione|reddito|escolaridade|renda|образование|доход"
)
_AROUND = r"((what is |whats )?your |respondent |household |highest |level of |dem[o]? |q\d+ )*"
_AFTER = r"( ?(group|band|cat(egory)?|code|level|status|years|in years|range|identity))?"
_SURELY_BACKGROUND = re.compile(f"{_AROUND}({_AGE_OR_SEX}){_AFTER}")
_NOMINAL_NAME = re.compile(f"{_AROUND}({_NOMINAL}){_AFTER}")
_BACKGROUND = re.compile(f"{_AROUND}({_AGE_OR_SEX}|{_NOMINAL}|{_CIRCUMSTANCES}){_AFTER}")
_ASKS_BACKGROUND = re.compile(
    r"\b(your (age|sex|gender|race|ethnic(ity)?|household|income|marital|employment|nationality)"
    r"|how old|highest (level|degree)|level of education|(which|what) (country|state|region)"
    r"|you born)\b"
)
_TIMER = re.compile(r"elapse|duration|latency|\b(time(r|stamp)?|seconds|secs?|rt|ms)\b")
_LONGEST_ID = 64  # a SHA-256 hash; longer texts are documents


def is_id_name(name: Any) -> bool:
    """Whether a column's name says that it may identify the rows."""
    text = str(name)
    is_named = _ROW_ID.fullmatch(text) or _ANY_ID.fullmatch(text) or _POSSIBLE_ID.fullmatch(text)
    return bool(is_named) and text.lower() not in ("response", "resp")


def is_measure_name(name: Any) -> bool:
    """Whether a name is that of a measurement, though its values may all differ."""
    return bool(_MEASURE.search(name_words(name)))


def is_background_name(name: Any, surely: bool = False) -> bool:
    """Whether a name is that of a person's circumstances; if `surely`, of their age or sex."""
    words = name_words(name)
    if surely:
        return bool(_SURELY_BACKGROUND.fullmatch(words))
    return bool(
        _BACKGROUND.fullmatch(words) or ("?" in str(name) and _ASKS_BACKGROUND.search(words))
    )


def is_nominal_name(name: Any) -> bool:
    """Whether a name says that the column's numbers are codes with no order."""
    return bool(_NOMINAL_NAME.fullmatch(name_words(name)))


def is_timer_name(name: Any) -> bool:
    return bool(_TIMER.search(name_words(name)))


def is_id(name: Any, n_distinct: int, n_answered: float, n_levels: int = MAX_SCALE_POINTS) -> bool:
    """Whether a column is named like an ID, and has more values than an item's `n_levels`."""
    is_sure = not _POSSIBLE_ID.fullmatch(str(name))
    return is_id_name(name) and (n_distinct > n_answered / 2 or (is_sure and n_distinct > n_levels))


def hardly_repeats(n_distinct: int, n_answered: float) -> bool:
    """Whether there are more texts than a scale has, and they occur less than twice on average."""
    return n_distinct > max(MAX_SCALE_POINTS, n_answered / 2)


def find_id_column(frame: pd.DataFrame, exclude: Collection[str] = ()) -> str | None:
    """The ID that best labels the rows: by its name, or a first column of distinct codes."""
    names = list(frame.columns.difference([*exclude, *opaque_columns(frame)], sort=False))
    rivals = {*names[:1], *filter(is_id_name, names)}
    names = [name for name in names if name in rivals and not _tells_who(frame[name])]
    # A school's ID recurs, so it does not label a pupil's row.
    varied = [name for name in filter(is_id_name, names) if frame[name].nunique() > len(frame) / 2]
    if named := [*filter(_ROW_ID.fullmatch, names), *varied]:
        return named[0]
    if not names or names[0] != frame.columns[0]:
        return None
    first = frame[names[0]].dropna()
    if len(first) < len(frame.dropna(how="all")):
        return None
    if pd.api.types.is_numeric_dtype(first):
        # Distinct whole numbers could be a measurement, unless they count up or have no name.
        counts = first.is_monotonic_increasing or names[0] == "column 1"
        counts = counts and not is_measure_name(names[0])
        is_code = counts and not pd.api.types.is_bool_dtype(first) and (first % 1 == 0).all()
    else:
        is_code = (first.astype(str).str.len() <= _LONGEST_ID).all()
    return names[0] if is_code and first.is_unique else None


def _tells_who(column: pd.Series) -> bool:
    """A UUID in a column of IDs is a response's, and tells nothing of a person."""
    texts = _some_texts(column)
    if not texts:
        return names_a_number(column.name)
    return look_like_names(texts) or is_personal(
        column.name, [t for t in texts if "@" in t] if is_id_name(column.name) else texts
    )


def _some_texts(column: pd.Series) -> list[str]:
    return [cell for cell in column.iloc[:200].dropna().unique() if isinstance(cell, str)]


def opaque_columns(table: Any, by_position: bool = False) -> list[Any]:
    """The columns of lists, records or bytes that Parquet can hold."""
    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else ()
    objects = (c for c, own in enumerate(dtypes) if own.kind in "OS" and own.type is not str)
    arrays = ((c, table.iloc[:, c].array) for c in objects)
    firsts = ((c, own[row]) for c, own in arrays for row in np.flatnonzero(~own.isna())[:1])
    found = [c for c, cell in firsts if isinstance(cell, bytes) or is_list_like(cell)]
    return found if by_position else list(table.columns[found])
