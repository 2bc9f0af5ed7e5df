"""Which columns, answers and rows a fit may use, and how the user is told."""

from collections.abc import Iterator, Mapping
from typing import Any

from corexq.common.cells import answer_key
from corexq.common.missing import MissingCodes, spelled_codes
from corexq.common.options import listed
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Source
from corexq.inputs.table.cells import ANY_WORD, Cells
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.keys import read_key
from corexq.inputs.table.profiling import (
    IGNORED,
    Profiles,
    asked_types,
    positions_of,
    profile_columns,
)
from corexq.inputs.table.screening import (
    AS_ASKED,
    PASSIVE,
    Requests,
    Screening,
    as_names,
    codes_found,
    given_cells,
    given_codes,
    screen,
)
from corexq.models.fitting.options import TableOptions

_LONG_NAME = 30  # characters; more are a question


def screened(
    source: Source, names: list[Any], options: TableOptions, attrs: Mapping[Any, Any]
) -> Screening:
    """Of a user's table. `attrs` are those that `read_table` gives a DataFrame."""
    requests = Requests(
        options.missing,
        options.column_types,
        options.passive,
        options.reads_text,
        attrs.get("labels", {}),
        attrs.get("codes", {}),
        covariate_positions(options, names),
        [c for columns in read_key(options.groups, names).values() for c in columns],
    )
    return screen(source, names, requests, options.seed)


def plain_profiles(source: Source, names: list[Any], options: TableOptions) -> Profiles:
    """Of the factors below a layer, where nothing is inferred of the table as a whole."""
    return _profiles(source, given_cells(names, options.missing, {}), {}, options)


def profiles_like_fit(layer: TableLayer, options: TableOptions, rows: Source) -> Profiles:
    """Of other rows, read as those of the fit were."""
    cells = layer.factors.answer_values().cells
    return _profiles(rows, cells, dict(layer.columns.set_aside), options)


def _profiles(
    source: Source, cells: Cells, left_out: dict[int, str], options: TableOptions
) -> Profiles:
    asked = asked_types(options.column_types, cells.names)
    return profile_columns(source, cells, asked, left_out, options.seed, options.reads_text)


def covariate_positions(options: TableOptions, names: list[Any]) -> list[int]:
    return list(dict.fromkeys(positions_of(as_names(options.given), names, "given")))


def check_fittable(profiles: Profiles, names: list[Any]) -> None:
    if profiles.weight < 2:
        raise ValueError(
            f"The rows count as {profiles.weight:g} sample(s), but at least 2 are needed. "
            "If the weights are not counts of rows, pass them as survey_weight."
        )
    if not profiles.usable:
        reasons = {names[position]: why for position, why in profiles.set_aside.items()}
        raise ValueError(f"No column can be used: {_by_reason(reasons)}.")


def missing_codes(
    source: Source, screening: Screening, attrs: Mapping[Any, Any]
) -> dict[Any, list[Any]]:
    """By column, the codes and phrases that some cell holds and that count as missing."""
    profiles, cells = screening.profiles, screening.profiles.cells
    emptied = [c for c, why in profiles.set_aside.items() if why in ("constant", "all missing")]
    read = sorted([*profiles.usable, *screening.passive, *emptied])
    seen = {cells.names[c]: codes for c, codes in codes_found(source, cells, read).items()}
    for name, codes in attrs.get("missing", {}).items():
        seen[name] = spelled_codes([*codes, *seen.get(name, ())])
    return seen


def screening_warnings(
    source: Source,
    screening: Screening,
    seen: Mapping[Any, list[Any]],
    options: TableOptions,
    attrs: Mapping[Any, Any],
) -> Iterator[str]:
    """`seen` is from `missing_codes`."""
    profiles, _, idle_rows = screening
    names = list(profiles.cells.names)
    yield from _column_warnings({names[c]: why for c, why in profiles.set_aside.items()})
    given = given_codes(names, options.missing)
    yield from _code_warnings(profiles.cells, given, seen, attrs.get("codes", {}))
    if idle_rows:
        yield from _row_warnings(*source.chunks.all.sum(idle_rows.counts))


def _by_reason(set_aside: Mapping[Any, str]) -> str:
    names: dict[str, list[Any]] = {}
    for name, reason in set_aside.items():
        names.setdefault(reason, []).append(name)
    return "; ".join(f"{listed(group, 20)} ({reason})" for reason, group in names.items())


def _column_warnings(set_aside: Mapping[Any, str]) -> Iterator[str]:
    asked = IGNORED, COVARIATE, PASSIVE + AS_ASKED
    unasked = {name: why for name, why in set_aside.items() if why not in asked}
    passive = {
        n: why.removeprefix(PASSIVE) for n, why in unasked.items() if why.startswith(PASSIVE)
    }
    if others := {name: why for name, why in unasked.items() if name not in passive}:
        yield f"Set aside {_by_reason(others)}."
    if passive:
        shown = dict(list(passive.items())[:20])
        more = f" and {len(passive) - len(shown):,} more" * (len(shown) < len(passive))
        yield (
            "These columns are passive, so they do not shape the factors: "
            f"{_by_reason(shown)}{more}. To fit one, give its type."
        )


def _code_warnings(
    cells: Cells,
    given: MissingCodes,
    seen: Mapping[Any, list[Any]],
    answer_codes: Mapping[Any, Mapping[str, Any]],
) -> Iterator[str]:
    """Of the codes that were inferred, and of those that were given and match no cell."""
    columns: dict[str, list[Any]] = {}
    for name in cells.names if cells.strays else ():
        told = given.keys_in(name, answer_codes.get(name, {}))
        keys = [key for key in cells.strays.get(str(name), ()) if answer_key(key) not in told]
        if keys:
            shown = listed(spelled_codes(keys)).replace(repr(ANY_WORD), "any word")
            columns.setdefault(shown, []).append(name)
    if columns:
        places = "; ".join(
            f"{codes} in {listed(names, 5 if len(str(names[0])) < _LONG_NAME else 1)}"
            for codes, names in columns.items()
        )
        yield f"These count as missing: {places}. To overrule that, give a column's own codes."
    if unmatched := given.unmatched(seen, answer_codes):
        yield f"No cell holds the missing code {', '.join(unmatched)}."


def _row_warnings(n_straight: float, n_copies: float) -> Iterator[str]:
    rest = "They do not shape the factors, but are scored like any other."
    if n_straight:
        yield f"{n_straight:,.0f} rows give one answer throughout. {rest}"
    if n_copies:
        yield f"{n_copies:,.0f} rows are copies of others. {rest} To count them, give weights."
