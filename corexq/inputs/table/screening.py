"""From a raw table to what a fit may use: its answers, its items and its respondents."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from operator import or_
from typing import Any, NamedTuple

from pandas.api.types import is_list_like

from corexq.common.missing import MissingCodes, spelled_codes
from corexq.common.platforms import PLATFORM, platform_columns
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.batteries import Battery, find_batteries
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.idle_rows import IdleRows, find_pasted_rows, find_straight_lines
from corexq.inputs.table.non_answers import Found, behaving_non_answers, listed_non_answers
from corexq.inputs.table.passive import find_passive
from corexq.inputs.table.profiling import (
    Profile,
    Profiles,
    asked_types,
    positions_of,
    profile_columns,
)
from corexq.inputs.table.sample import TableSample, draw_rows

PASSIVE = "passive: "  # starts the reason that such a column is set aside
AS_ASKED = "as asked"
_FEWEST_ROWS = 30  # fewer show nothing of how answers behave


@dataclass(frozen=True)
class Requests:
    """What the user said of the table, and what its file did."""

    missing: Any = None
    column_types: Any = None
    passive: Any = None
    reads_text: bool = True
    labels: Mapping[Any, str] = field(default_factory=dict)
    answer_codes: Mapping[Any, Mapping[str, float]] = field(default_factory=dict)
    covariates: Collection[int] = ()
    keyed: Collection[int] = ()  # the columns that a key makes items


class Screening(NamedTuple):
    profiles: Profiles  # of the items; the passive columns are among those set aside
    passive: dict[int, Profile]
    idle_rows: IdleRows | None


def screen(source: Source, names: list[Any], requests: Requests, seed: int) -> Screening:
    """Find the non-answers, then the idle rows, then the columns that are no items."""
    asked = asked_types(requests.column_types, names)
    given = MissingCodes.of(requests.missing)
    places = {name: c for c, name in enumerate(names)}
    recorded = {places[name]: PLATFORM for name in platform_columns(names, requests.labels)}
    chosen = positions_of(as_names(requests.passive), names, "passive")
    recorded = {c: why for c, why in recorded.items() if c not in asked and c not in chosen}
    recorded |= dict.fromkeys(requests.covariates, COVARIATE)

    def profile(rows: Source, cells: Cells) -> Profiles:
        return profile_columns(rows, cells, asked, recorded, seed, requests.reads_text)

    profiles = profile(source, given_cells(names, requests.missing, requests.answer_codes))
    sampled = draw_rows(source, seed)
    batteries, drawn = _evidence(sampled, profiles)
    settled = set(positions_of(given.by_column, names, "missing"))
    settled |= {c for c, kind in asked.items() if isinstance(kind, tuple)}
    codes = {places[name]: own for name, own in requests.answer_codes.items() if name in places}

    def take_out(found: Found) -> bool:
        nonlocal profiles, batteries, drawn
        if found := {c: keys for c, keys in found.items() if keys and c not in settled}:
            profiles = profile(source, profiles.cells.without(found))
            batteries, drawn = _evidence(sampled, profiles)
        return bool(found)

    if not _is_empty_list(requests.missing):
        take_out(listed_non_answers(profiles.usable, batteries, codes))
        # A second look finds a code that another one hid, as 9 does a 0.
        for _ in range(2):
            if not _shows_behaviour(profiles):
                break
            if not take_out(behaving_non_answers(profiles, batteries, drawn)):
                break

    idle_rows = None
    passive = dict.fromkeys(chosen, AS_ASKED)
    if _shows_behaviour(profiles):
        idle_rows = _idle_rows(source, batteries, drawn, seed)
        if idle_rows:
            rows = answering(source, idle_rows)
            profiles = profile(rows, profiles.cells)
            batteries, drawn = _evidence(idle_rows.reweighted(sampled), profiles)
    if _shows_behaviour(profiles) and not _is_empty_list(requests.passive):
        inferred = find_passive(batteries, drawn)
        passive = {c: inferred[c] for c in inferred.keys() - {*asked, *requests.keyed}} | passive
    passive = {c: why for c, why in sorted(passive.items()) if c in profiles.usable}
    described = {c: profiles.usable[c] for c in passive}
    reasons = {c: f"{PASSIVE}{why}" for c, why in passive.items()}
    return Screening(profiles.without(reasons), described, idle_rows)


def as_names(passive: Any) -> list[Any]:
    return [] if passive is None else list(passive) if is_list_like(passive) else [passive]


def _is_empty_list(option: Any) -> bool:
    """An empty list says that there are none, so none is inferred."""
    return is_list_like(option) and not isinstance(option, Mapping) and not len(option)


def given_codes(names: list[Any], missing: Any) -> MissingCodes:
    """The option, with names for any columns that it gives by position."""
    everywhere, by_column = MissingCodes.of(missing)
    named = (names[c] for c in positions_of(by_column, names, "missing"))
    return MissingCodes(everywhere, dict(zip(named, by_column.values(), strict=True)))


def codes_found(source: Source, cells: Cells, columns: list[int]) -> dict[int, list[Any]]:
    """By position, the codes and words that some cell holds and that count as missing."""
    found = defaultdict(list)
    if cells.missing or cells.strays:
        for c, spelling in source.chunks.all.fold(or_, cells.codes_seen, columns):
            found[c].append(spelling)
    return {c: spelled_codes(own) for c, own in sorted(found.items())}


def given_cells(
    names: list[Any], missing: Any, answer_codes: Mapping[Any, Mapping[str, float]]
) -> Cells:
    """A code also stands for the label that an SPSS or Stata file gives it."""
    given = given_codes(names, missing)
    everywhere = given.keys_in(None, {})
    special = [c for c, name in enumerate(names) if name in given.by_column or name in answer_codes]
    own = {c: given.keys_in(names[c], answer_codes.get(names[c], {})) - everywhere for c in special}
    return Cells(names, given.everywhere).without(own)


def _shows_behaviour(profiles: Profiles) -> bool:
    return profiles.weight >= _FEWEST_ROWS and len(profiles.usable) > 2


def _evidence(rows: Chunk, profiles: Profiles) -> tuple[list[Battery], TableSample]:
    drawn = TableSample.of(rows, profiles)
    return find_batteries(drawn), drawn


def _idle_rows(
    source: Source, batteries: list[Battery], drawn: TableSample, seed: int
) -> IdleRows | None:
    straight = find_straight_lines(batteries[0], drawn, seed) if batteries else None
    copies = find_pasted_rows(source, batteries, drawn)
    return IdleRows(drawn.reader, straight, copies) if straight or copies else None


def answering(source: Source, idle_rows: IdleRows | None) -> Source:
    """The rows as a fit should weigh them."""
    return replace(source, chunks=source.chunks.map(idle_rows.reweighted)) if idle_rows else source
