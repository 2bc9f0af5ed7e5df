"""Choosing the few columns whose scores come closest to those of all the columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.options import whole_number
from corexq.fitted.factors import PartScorer
from corexq.fitted.table import TableLayer
from corexq.stream.sampling import DenseRows, folds, rows_within_budget, sample
from corexq.stream.threads import sparing_threads

_MOST_ROWS = 100_000  # these fix a fidelity to three decimals


@sparing_threads()
def short_form(layer: TableLayer, X: Any, n_items: int, seed: int) -> pd.DataFrame:
    """A row per column kept, in order of choice."""
    source, groups = layer.open_weighted(X), layer.description.groups
    attached = int((groups >= 0).sum())
    if not attached:
        raise ValueError("The model has no factor, so there is nothing to shorten.")
    whole_number("n_items", n_items, 1, attached, "That many columns belong to a factor.")
    terms = source.chunks.map(lambda chunk: DenseRows(layer.factors.terms(chunk), chunk.weights))
    values, weights = sample(terms, rows_within_budget(len(groups), _MOST_ROWS), seed)
    if weights.sum() < 20:
        raise ValueError("A short form needs at least 20 rows, since some are held out.")
    held_out = folds(weights, seed, source.unit)[0]
    chosen, fidelity = choose_items(
        values, groups, weights - held_out, held_out, n_items, layer.factors.part_scorers
    )
    columns = layer.columns.usable_names[chosen].tolist()
    return pd.DataFrame({"column": columns, "factor": groups[chosen], "fidelity": fidelity})


def choose_items(
    terms: np.ndarray,
    groups: np.ndarray,
    training: np.ndarray,
    held_out: np.ndarray,
    n_items: int,
    scorers: Mapping[int, PartScorer],
) -> tuple[list[int], list[float]]:
    """Columns in order of choice, and the fidelity on held-out rows after each.

    `terms` (n_rows, n_columns) is what each cell adds to the score of its column's factor, except
    that a factor in `scorers` reads its own. `training` and `held_out` weight the rows. Fidelity
    is the correlation of the short scores with the full ones, averaged over factors; a factor with
    no item yet counts as 0.
    """
    factors = [np.flatnonzero(groups == factor) for factor in range(groups.max() + 1)]
    kept = np.zeros(len(groups), dtype=bool)

    def scores(factor: int, picked: np.ndarray) -> np.ndarray:
        columns = factors[factor]
        if factor in scorers:
            return scorers[factor](terms[:, columns], picked[columns])
        return terms[:, columns[picked[columns]]].sum(1)

    full = [scores(factor, ~kept) for factor in range(len(factors))]
    prospects = np.full(len(groups), -np.inf)

    def look_ahead(factor: int, short: np.ndarray) -> None:
        left = factors[factor][~kept[factors[factor]]]
        candidates = terms[:, left] + short[:, None]
        for at, column in enumerate(left if factor in scorers else ()):
            candidates[:, at] = scores(factor, kept | (np.arange(len(kept)) == column))
        prospects[left] = _correlations(candidates, full[factor], training)

    for factor in range(len(factors)):
        look_ahead(factor, np.zeros(len(terms)))
    reached, tested = np.zeros((2, len(factors)))
    chosen, fidelities = [], []
    for _ in range(n_items):
        column = int(np.argmax(prospects - reached[groups]))
        factor, kept[column] = groups[column], True
        reached[factor], prospects[column] = prospects[column], -np.inf
        short = scores(factor, kept)
        tested[factor] = _correlations(short[:, None], full[factor], held_out)[0]
        look_ahead(factor, short)
        chosen.append(column)
        fidelities.append(float(tested.mean()))
    return chosen, fidelities


def _correlations(candidates: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / weights.sum()
    candidates, target = candidates - shares @ candidates, target - shares @ target
    spread = np.sqrt((shares @ candidates**2) * (shares @ target**2))
    return (shares * target) @ candidates / np.maximum(spread, 1e-300)
