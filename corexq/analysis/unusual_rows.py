"""Rows that a table's layer finds unlikely, and those that look carelessly answered."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.answers import answers_of, in_parts
from corexq.analysis.factor_tables import TOP_COLUMNS
from corexq.common.cells import answer_key
from corexq.common.options import whole_number
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.runs import longest_runs, run_surprise
from corexq.fitted.surprise import Surprise
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk
from corexq.inputs.table.encoding import OTHER
from corexq.stream.threads import sparing_threads

# Standard deviations. The tails of real answers are long, and about one careful row in a hundred
# passes this.
_CARELESS = 3.5


def surprise(layer: TableLayer, X: Any, by_rank: bool = False) -> Any:
    """(n_rows,) how unlikely each row is, in standard deviations above what is expected."""
    excess = Surprise(layer, by_rank).excess
    return layer.open(X).gather(lambda chunk: _standard(*excess(chunk)))


@sparing_threads()
def anomalies(layer: TableLayer, X: Any, n: int) -> pd.DataFrame:
    """The `n` most surprising rows, with the factor and the answers that make them so."""
    whole_number("n", n, 1)

    def top(*tables: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(tables).nlargest(n, "surprise")

    return layer.open(X).chunks.fold(top, _most_surprising, Surprise(layer), n)


@sparing_threads()
def quality(layer: TableLayer, X: Any, values: np.ndarray | None = None) -> pd.DataFrame:
    """Each row's signs of carelessness, for a layer with norms. `values` are the raw answers."""
    assert layer.norms is not None
    X = layer.by_name(X)
    values = answers_of(layer, X, raw=True) if values is None else values
    found, floors = np.asarray(surprise(layer, X)), _honest_floors(layer)
    answered, runs, odd_runs = np.hstack([_runs(values[own], floors) for own in in_parts(values)])
    # A large income is unusual, but no sign of carelessness.
    contrary = (
        surprise(layer, X, by_rank=True) if "continuous" in layer.description.kinds else found
    )
    carelessness = np.maximum(np.asarray(contrary), run_surprise(odd_runs, layer.norms.usual_run))
    table = {"answered": answered, "longest_run": runs, "surprise": found}
    table |= {"carelessness": carelessness, "flagged": carelessness > _CARELESS}
    return pd.DataFrame(table, X.index if isinstance(X, pd.DataFrame) else None)


def _runs(values: np.ndarray, floors: np.ndarray | None) -> np.ndarray:
    """(3, n_rows) the answers, the longest run, and the longest that is not on the `floors`."""
    runs = longest_runs(values)
    odd = runs if floors is None else longest_runs(np.where(values == floors, np.nan, values))
    return np.array([(~np.isnan(values)).sum(1), runs, odd])


def _honest_floors(layer: TableLayer) -> np.ndarray | None:
    """Each column's lowest answer, which people with no symptom give throughout.

    With reversed items there is none.
    """
    assert layer.norms is not None
    found, words = layer.description, layer.factors.answer_values().words
    if any(np.ptp(found.keying[found.members(j)]) for j in range(layer.n_factors)):
        return None
    offered = zip(layer.columns.usable, layer.norms.choices, strict=True)
    return np.array([min(words[c].values()) if c in words else own[0] for c, own in offered])


def _standard(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    excess, variance = excess.sum(1), variance.sum(1)
    return np.where(variance > 1e-4, excess / np.sqrt(np.maximum(variance, 1e-4)), 0.0)


def _most_surprising(chunk: Chunk, judge: Surprise, n: int) -> pd.DataFrame:
    layer, (excess, variance) = judge.layer, judge.excess(chunk)
    found = _standard(excess, variance)
    rows = np.argsort(-found, kind="stable")[:n]
    factors = excess[rows].argmax(1)
    factors[factors == layer.n_factors] = -1
    picked = chunk.take(rows)
    shown = picked.data
    if not isinstance(shown, pd.DataFrame):
        shown = pd.DataFrame(shown, index=rows + (chunk.start or 0))
    is_own = layer.description.groups == factors[:, None]
    answers = [
        "; ".join(
            _as_shown(layer, place, shown.iat[row, layer.columns.usable[place]])
            for place in np.argsort(-odd)[: min(TOP_COLUMNS, np.isfinite(odd).sum())]
        )
        for row, odd in enumerate(np.where(is_own, judge.oddness(picked), np.nan))
    ]
    table = {"surprise": found[rows], "factor": factors, "factor_name": layer.names_at(factors)}
    return pd.DataFrame(table | {"answers": answers}, index=shown.index)


def _as_shown(layer: TableLayer, place: int, cell: Any) -> str:
    text = f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell)
    if isinstance(layer.factors, DiscreteFactors):
        coding = layer.factors.encoder.codings[place]
        if coding.other and answer_key(cell) not in map(answer_key, coding.answers):
            text = OTHER
    return f"{layer.columns.usable_names[place]} = {text}"
