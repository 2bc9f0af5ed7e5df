"""The codebook: each column's role, kind, answers and missing codes, decided once.

Trust goes first to the user, then to what the file declares, and then to the data.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from corexq.inputs.sources import Chunk
from corexq.inputs.table import non_answers
from corexq.inputs.table.batteries import Battery, find_batteries
from corexq.inputs.table.identifiers import find_identifiers
from corexq.inputs.table.kinds import with_kinds
from corexq.inputs.table.passive import find_passive, is_survey
from corexq.inputs.table.profiling import Profile, Profiles
from corexq.inputs.table.sample import TableSample
from corexq.inputs.table.straight_liners import StraightLiners, find_straight_liners

PASSIVE = "passive: "  # starts the reason that such a column is set aside
_FEWEST_ROWS = 30  # fewer show nothing of how answers behave


@dataclass(frozen=True)
class Declared:
    """What the user and the file say of the columns, by position."""

    typed: Collection[int] = ()
    keyed: Collection[int] = ()  # the columns that a key makes items
    passive: Mapping[int, str] = field(default_factory=dict)
    settled: Collection[int] = ()  # the columns whose missing codes are all given
    labels: Mapping[Any, str] = field(default_factory=dict)  # the wording, by name
    codes: Mapping[int, Mapping[str, float]] = field(default_factory=dict)  # of answers' labels
    infer_passive: bool = True
    infer: bool = True


@dataclass(frozen=True)
class Codebook:
    profiles: Profiles  # of the items; the passive columns are among those set aside
    passive: dict[int, Profile]
    missing: dict[int, dict[str, str]]  # why each key that was inferred to be missing is so
    straight_liners: StraightLiners | None = None
    evidence: TableSample | None = None  # of items and passive columns, if the rows tell anything
    main_battery: Battery | None = None  # if the table is a survey


def decide(summaries: Profiles, rows: Chunk, declared: Declared) -> Codebook:
    """From the columns' summaries and a sample of the rows. It reads nothing else."""
    if not declared.infer:
        return with_roles(with_kinds(summaries, declared.typed, False), declared.passive, {})
    drawn, batteries, missing = _without_non_answers(summaries, rows, declared)
    items = {*declared.typed, *declared.keyed}
    identifiers = find_identifiers(drawn, declared.labels, {*items, *declared.passive})
    profiles, drawn = drawn.profiles.without(identifiers), drawn.without(identifiers)
    profiles = replace(profiles, cells=profiles.cells.expecting(_ranges(profiles, declared)))
    if profiles.weight < _FEWEST_ROWS or len(profiles.usable) < 3:
        return with_roles(profiles, declared.passive, missing)

    batteries = find_batteries(drawn) if identifiers else batteries
    if straight := find_straight_liners(batteries[0], drawn) if batteries else None:
        drawn = replace(drawn, weights=drawn.weights * ~straight.among(rows))
        batteries = find_batteries(drawn)
    survey = is_survey(batteries, drawn)
    inferred = (
        find_passive(batteries, drawn, declared.labels, survey) if declared.infer_passive else {}
    )
    passive = {c: inferred[c] for c in inferred.keys() - items} | dict(declared.passive)
    codebook = with_roles(profiles, passive, missing)
    main = batteries[0] if survey else None
    return replace(codebook, straight_liners=straight, evidence=drawn, main_battery=main)


def with_roles(
    profiles: Profiles, passive: Mapping[int, str], missing: dict[int, dict[str, str]]
) -> Codebook:
    """The codebook in which these of the usable columns are passive, for these reasons."""
    described = {c: profiles.usable[c] for c in sorted(passive) if c in profiles.usable}
    reasons = {c: PASSIVE + passive[c] for c in described}
    return Codebook(profiles.without(reasons), described, missing)


def _without_non_answers(
    summaries: Profiles, rows: Chunk, declared: Declared
) -> tuple[TableSample, list[Battery], dict[int, dict[str, str]]]:
    missing: dict[int, dict[str, str]] = defaultdict(dict)

    def without(keys: Mapping[int, Collection[str]]) -> TableSample:
        return TableSample.of(rows, with_kinds(summaries.without_answers(keys), declared.typed))

    drawn = without({})
    batteries = find_batteries(drawn)

    def take_out(findings: Iterable[non_answers.Finding]) -> bool:
        nonlocal summaries, drawn, batteries
        found: dict[int, dict[str, str]] = defaultdict(dict)
        for c, key, why in findings:
            if c not in declared.settled:
                found[c][key] = missing[c][key] = why
        if found:
            drawn, summaries = without(found), summaries.without_answers(found)
            batteries = find_batteries(drawn)
        return bool(found)

    labelled = {*declared.codes, *drawn.reader.numbering} & drawn.profiles.usable.keys()
    take_out(
        finding
        for c in labelled
        for finding in non_answers.labelled_codes(c, summaries.usable[c], declared.codes.get(c, {}))
    )
    take_out(non_answers.phrases(drawn, batteries, without))
    take_out(non_answers.far_numbers(drawn, batteries))
    # A further look finds a code that another one hid, as 9 does a 0.
    for _ in range(3 * (summaries.weight >= _FEWEST_ROWS)):
        if not take_out(non_answers.near_numbers(drawn, batteries)):
            break
    return drawn, batteries, dict(missing)


def _ranges(profiles: Profiles, declared: Declared) -> np.ndarray:
    """(2, n_columns) the lowest and highest numbers; NaN where no code is to be inferred."""
    ranges = np.full((len(profiles.cells.names), 2), np.nan)
    for c, own in profiles.usable.items():
        if len(own.values) and c not in declared.settled:
            ranges[c] = own.values[0], own.values[-1]
    return ranges.T
