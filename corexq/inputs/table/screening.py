"""From a raw table to what a fit may use: summarise it, decide its codebook, weigh its rows."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like

from corexq.common.missing import MissingCodes, spelled_codes
from corexq.common.platforms import PLATFORM, platform_columns
from corexq.common.roles import OPAQUE, opaque_columns
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.codebook import PASSIVE, Codebook, Declared, decide, with_roles
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.duplicates import Duplicates, find_duplicates
from corexq.inputs.table.kinds import with_kinds
from corexq.inputs.table.profiling import asked_types, positions_of, summarise
from corexq.inputs.table.sample import draw_rows

AS_ASKED = "as asked"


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
    infer: bool = True
    derived: Mapping[int, str] = field(default_factory=dict)  # columns known to be passive
    split: Mapping[int, str] = field(default_factory=dict)  # those that others stand in for


class Screening(NamedTuple):
    codebook: Codebook
    duplicates: Duplicates | None

    def weighed(self, source: Source) -> Source:
        """The rows, in which straight-liners have no weight and the copies of a row share one."""
        if not (self.codebook.straight_liners or self.duplicates):
            return source
        return replace(source, chunks=source.chunks.map(self._reweighted))

    def discounted(self, source: Source) -> np.ndarray:
        """How many of the rows are straight-liners, and how many are spare copies."""
        is_any = self.codebook.straight_liners or self.duplicates
        return source.chunks.all.sum(self._counts) if is_any else np.zeros(2)

    def _reweighted(self, chunk: Chunk) -> Chunk:
        return chunk.reweighted(chunk.weights * np.prod(self._shares(chunk), axis=0))

    def _counts(self, chunk: Chunk) -> np.ndarray:
        is_honest, share = self._shares(chunk)
        return np.array([(1 - is_honest).sum(), is_honest @ (1 - share)])

    def _shares(self, chunk: Chunk) -> np.ndarray:
        straight, shares = self.codebook.straight_liners, np.ones((2, len(chunk.weights)))
        shares[0] = ~straight.among(chunk) if straight else 1
        shares[1] = self.duplicates.shares(chunk) if self.duplicates else 1
        return shares


def screen(source: Source, names: list[Any], requests: Requests, seed: int) -> Screening:
    asked, rows = asked_types(requests.column_types, names), draw_rows(source, seed)
    places = {name: c for c, name in enumerate(names)}
    infer_passive = not _is_empty_list(requests.passive)
    passive = dict.fromkeys(positions_of(as_names(requests.passive), names, "passive"), AS_ASKED)
    left_out = {places[name]: PLATFORM for name in platform_columns(names, requests.labels)}
    left_out = {c: left_out[c] for c in left_out.keys() - {*asked, *passive, *requests.keyed}}
    left_out |= dict.fromkeys(opaque_columns(rows.data, by_position=True), OPAQUE)
    left_out |= dict.fromkeys(requests.covariates, COVARIATE) | dict(requests.split)
    settled = set(positions_of(MissingCodes.of(requests.missing).by_column, names, "missing"))
    settled |= {c for c, kind in asked.items() if isinstance(kind, tuple)}
    derived = {c: why for c, why in requests.derived.items() if infer_passive and c not in asked}
    declared = Declared(
        asked,
        requests.keyed,
        derived | passive,
        range(len(names)) if _is_empty_list(requests.missing) else settled,
        requests.labels,
        {places[name]: own for name, own in requests.answer_codes.items() if name in places},
        infer_passive,
        requests.infer,
    )
    cells = given_cells(names, requests.missing, requests.answer_codes)
    summaries = summarise(source, cells, asked, left_out, seed, requests.reads_text, requests.infer)
    codebook = decide(summaries, rows, declared)

    evidence, profiles = codebook.evidence, codebook.profiles
    duplicates = find_duplicates(source, evidence, codebook.main_battery) if evidence else None
    screening = Screening(codebook, duplicates)
    if (honest := screening.weighed(source)) is source:
        return screening
    # The decisions stand, but the counts are those of the rows that remain.
    left_out = {c: why for c, why in profiles.set_aside.items() if c not in codebook.passive}
    summaries = summarise(honest, profiles.cells, asked, left_out, seed, requests.reads_text)
    passive = {c: profiles.set_aside[c].removeprefix(PASSIVE) for c in codebook.passive}
    counted = with_roles(with_kinds(summaries, asked), passive, codebook.missing)
    codebook = replace(codebook, profiles=counted.profiles, passive=counted.passive)
    return screening._replace(codebook=codebook)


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
