"""What a layer made of its table's non-answers and passive columns, and how it tells the user."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from corexq.common.cells import answer_key
from corexq.common.missing import MissingCodes, spelled_codes
from corexq.common.options import listed
from corexq.inputs.table.cells import ANY_WORD, Cells
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.profiling import IGNORED
from corexq.inputs.table.screening import AS_ASKED, PASSIVE

_LONG_NAME = 30  # characters; more are a question


class PassiveLinks(NamedTuple):
    positions: np.ndarray  # (n_passive,)
    ordered: np.ndarray  # (n_passive,) whether the correlations have a sign
    correlations: np.ndarray  # (n_passive, n_factors)

    @classmethod
    def none(cls, n_factors: int) -> "PassiveLinks":
        return cls(np.empty(0, np.int64), np.empty(0, bool), np.empty((0, n_factors)))


def by_reason(set_aside: Mapping[Any, str]) -> str:
    names: dict[str, list[Any]] = {}
    for name, reason in set_aside.items():
        names.setdefault(reason, []).append(name)
    return "; ".join(f"{listed(group, 20)} ({reason})" for reason, group in names.items())


def column_warnings(set_aside: Mapping[Any, str]) -> Iterator[str]:
    asked = IGNORED, COVARIATE, PASSIVE + AS_ASKED
    unasked = {name: why for name, why in set_aside.items() if why not in asked}
    passive = {
        n: why.removeprefix(PASSIVE) for n, why in unasked.items() if why.startswith(PASSIVE)
    }
    if others := {name: why for name, why in unasked.items() if name not in passive}:
        yield f"Set aside {by_reason(others)}."
    if passive:
        shown = dict(list(passive.items())[:20])
        more = f" and {len(passive) - len(shown):,} more" * (len(shown) < len(passive))
        yield (
            "These columns are passive, so they do not shape the factors: "
            f"{by_reason(shown)}{more}. To fit one, give its type."
        )


def code_warnings(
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


def row_warnings(n_straight: float, n_copies: float) -> Iterator[str]:
    rest = "They do not shape the factors, but are scored like any other."
    if n_straight:
        yield f"{n_straight:,.0f} rows give one answer throughout. {rest}"
    if n_copies:
        yield f"{n_copies:,.0f} rows are copies of others. {rest} To count them, give weights."
