"""Picking columns: by name or range, the ID, and what a survey platform adds to the answers."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd
from pandas.api.types import is_list_like

from corexq.files.notes import listing

_WHO = (
    "respondent|response|resp|participant|subject|subj|case|record|person|user|student|patient"
    "|customer|employee|sample|row|doc|document"
)
_SURE_ID = re.compile(rf"(?i)(({_WHO})[ _.-]?)?id|uuid|guid|row[ _.]?names?")
_LIKELY_ID = re.compile(
    rf"(?i:(.*[ _.-])id|id[ _.-].*|[psu]id|({_WHO})[ _.-]?(no\.?|nr|number|code|#)?)|.*[a-z]I[dD]"
)
_PLATFORM = {
    *("startdate", "enddate", "ipaddress", "status", "progress", "durationinseconds", "finished"),
    *("recordeddate", "responseid", "responseset", "externalreference", "externaldatareference"),
    *("recipientlastname", "recipientfirstname", "recipientemail", "distributionchannel"),
    *("locationlatitude", "locationlongitude", "locationaccuracy", "userlanguage"),
    *("respondentid", "collectorid", "emailaddress", "firstname", "lastname", "customdata1"),
}
_LONGEST_ID = 64


def _name_key(name: str) -> str:
    return " ".join(name.casefold().split())


def find_name(wanted: str, names: Collection[str]) -> str:
    """The one of `names` that is `wanted`, exactly or but for case and spacing."""
    if found := _lookup(wanted, names):
        return found
    close = difflib.get_close_matches(wanted, list(names), n=3)
    hint = f"Did you mean {listing(close)}?" if close else f"There are {listing(list(names), 8)}."
    raise ValueError(f"There is no column {wanted!r}. {hint}")


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to the one of `names` that it is, but for case and spacing, if any."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_name_key(name), []).append(name)
    found = {name: alike.get(_name_key(name), []) for name in wanted}
    return {
        name: name if name in rivals else rivals[0]
        for name, rivals in found.items()
        if name in rivals or len(rivals) == 1
    }


def _lookup(wanted: str, names: Collection[str]) -> str | None:
    return wanted if wanted in names else match_names([wanted], names).get(wanted)


def select_columns(requests: Iterable[str], names: Sequence[str]) -> list[str]:
    """Resolve requests such as "age,E1:O10". A name may itself hold commas and colons."""
    chosen: list[str] = []
    for request in requests:
        spans = [_span(request, names)]
        if not spans[0]:
            parts = filter(None, map(str.strip, request.split(",")))
            spans = [_span(part, names) or _explain(part, names) for part in parts]
        chosen += (name for span in spans for name in span)
    return list(dict.fromkeys(chosen))


def _span(request: str, names: Sequence[str]) -> list[str]:
    if name := _lookup(request, names):
        return [name]
    for colon in re.finditer(":", request):
        ends = [_lookup(end, names) for end in (request[: colon.start()], request[colon.end() :])]
        if all(ends):
            first, last = sorted(names.index(end) for end in ends)
            return list(names[first : last + 1])
    return []


def _explain(request: str, names: Sequence[str]) -> list[str]:
    """Raise the error for the end of a range, or the name, that is not a column."""
    ends = request.split(":")
    return [find_name(end, names) for end in (ends if len(ends) == 2 else [request])]


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it may identify the rows."""
    return bool(_SURE_ID.fullmatch(str(name)) or _LIKELY_ID.fullmatch(str(name)))


def find_id_column(frame: pd.DataFrame, exclude: Collection[str] = ()) -> str | None:
    """The column that identifies the rows: by its name, or a first column of distinct codes."""
    names = list(frame.columns.difference([*exclude, *opaque_columns(frame)], sort=False))
    for name in names:
        if _SURE_ID.fullmatch(name):
            return name
    for name in filter(is_id_name, names):
        if frame[name].nunique() > len(frame) / 2:
            return name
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
    return [
        name
        for name in objects
        if any(
            isinstance(cell, bytes) or is_list_like(cell) for cell in frame[name].dropna().head(1)
        )
    ]


def platform_columns(frame: pd.DataFrame) -> list[str]:
    """The dates, addresses and the like that Qualtrics and SurveyMonkey put before the answers."""
    keys = {name: re.sub(r"[\W_]", "", name.lower()) for name in frame.columns}
    found = {name: key for name, key in keys.items() if key in _PLATFORM}
    seen = set(found.values())
    is_export = {"startdate", "enddate"} <= seen and seen & {
        "responseid",
        "respondentid",
        "ipaddress",
    }
    return list(found) if is_export else []
