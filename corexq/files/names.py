"""Picking columns by name, range or wildcard."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

from corexq.files.notes import listing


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
    """Resolve requests such as "age,E1:O10,Q5_*". A name may itself hold commas and colons."""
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
    if not re.search("[*?]", request):
        return []
    # Not fnmatch, since brackets are a part of names such as LimeSurvey's Q1[a].
    pattern = re.escape(_name_key(request)).replace(r"\*", ".*").replace(r"\?", ".")
    return [name for name in names if re.fullmatch(pattern, _name_key(name))]


def _explain(request: str, names: Sequence[str]) -> list[str]:
    """Raise the error for the end of a range, or the name, that is not a column."""
    ends = request.split(":")
    return [find_name(end, names) for end in (ends if len(ends) == 2 else [request])]
