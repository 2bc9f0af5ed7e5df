"""A layer's factors as scales that sum their items: reliability, item statistics and means."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis import items
from corexq.analysis.answers import answers_of, are_unordered, weights_of
from corexq.analysis.scores import score_table
from corexq.common.options import listed
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.moments import ItemMoments, Moments
from corexq.fitted.table import TableLayer
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows
from corexq.stream.threads import sparing_threads

_UNLIKE = 5  # times the spread of another item; a common and a rare tick differ by less
_COLUMNS_AT_ONCE = 100  # beside the scores; their pairs with each other are wasted work


def reliability_coefficients(layer: TableLayer) -> pd.DataFrame:
    """Each factor's alpha and omega, with their intervals, on the rows of the fit."""
    found = np.full((layer.n_factors, 2, 3), np.nan)
    for j in range(layer.n_factors):
        # They are those of a sum of the answers, which says little of a curve.
        if layer.norms is None or j in layer.factors.part_scorers:
            continue
        moments = layer.norms.items
        own = moments.asked(layer.description.members(j))
        scale = moments.variances[own], moments.rest_covariances[own]
        values = items.alpha(*scale), items.omega(*scale)
        found[j] = [(x, *items.interval(x, len(own), moments.n_rows[j])) for x in values]
    names = [f"{name}{end}" for name in ("alpha", "omega") for end in ("", "_low", "_high")]
    return pd.DataFrame(found.reshape(-1, 6), columns=names)


def training_items(layer: TableLayer) -> pd.DataFrame:
    """The first columns of `item_table` for the rows of the fit, if the layer has norms."""
    index = layer.columns.usable_index()
    if layer.norms is None:
        return pd.DataFrame(index=index)
    moments = layer.norms.items
    return pd.DataFrame(
        {"effective_n": moments.counts.round(), **_statistics(layer, moments)}, index
    )


@sparing_threads()
def item_table(
    layer: TableLayer, X: Any, sample_weight: Any = None, survey_weight: Any = None
) -> pd.DataFrame:
    weights, are_counts = weights_of(layer, X, sample_weight, survey_weight)
    values, scores = answers_of(layer, X), score_table(Hierarchy((layer,)), X).to_numpy()
    found, n_factors = layer.description, layer.n_factors
    links = np.empty((values.shape[1], n_factors))
    for start in range(0, len(links), _COLUMNS_AT_ONCE):
        some = slice(start, start + _COLUMNS_AT_ONCE)
        both = Moments.of(np.hstack([scores, values[:, some]]), weights)
        links[some] = both.correlations[n_factors:, :n_factors]
    n = (weights if are_counts else np.sign(weights)) @ ~np.isnan(values)
    moments = ItemMoments.of(Rows.of(DenseRows(values, weights)), found)
    table = {"factor": found.groups, "sign": found.signs, "n": n, **_statistics(layer, moments)}
    index = layer.columns.usable_index()
    return pd.concat([pd.DataFrame(table, index), pd.DataFrame(links, index, layer.names)], axis=1)


@sparing_threads()
def plain_means(layer: TableLayer, X: Any) -> pd.DataFrame:
    """Each row's mean answer on each factor, with reversed ones turned. The layer needs norms."""
    found, norms, names = layer.description, layer.norms, layer.columns.usable_names
    assert norms is not None
    if odd := list(names[are_unordered(layer) & (found.groups >= 0)]):
        raise ValueError(f"Plain means need ordered answers, which {listed(odd)} lack.")
    values, words = answers_of(layer, X, raw=True), layer.factors.answer_values().words
    ends = [
        list(words[position].values()) if position in words else own[:2] if is_range else own
        for position, own, is_range in zip(
            layer.columns.usable, norms.choices, norms.is_range, strict=True
        )
    ]
    means = {}
    for j, name in enumerate(layer.names):
        own = found.members(j)
        spreads = norms.items.spreads[own]
        if spreads.max() > _UNLIKE * spreads.min():
            pair = names[own[[spreads.argmax(), spreads.argmin()]]]
            raise ValueError(f"Plain means need one scale, which {listed(pair)} do not share.")
        # An end counts if a third of the items reach it, so that one slip moves nothing.
        lows, highs = (sorted(pick(ends[c]) for c in own) for pick in (min, max))
        both_ends = lows[(len(own) - 1) // 3] + highs[-1 - (len(own) - 1) // 3]
        keyed = np.where(found.keying[own] < 0, both_ends - values[:, own], values[:, own])
        means[name] = pd.DataFrame(keyed).mean(axis=1).to_numpy()
    return pd.DataFrame(means, X.index if isinstance(X, pd.DataFrame) else range(len(values)))


def _statistics(layer: TableLayer, moments: ItemMoments) -> dict[str, np.ndarray]:
    item_rest, without = np.full((2, len(moments.means)), np.nan)
    for j in range(layer.n_factors):
        own = moments.asked(layer.description.members(j))
        scale = moments.variances[own], moments.rest_covariances[own]
        item_rest[own], without[own] = items.item_statistics(*scale)
    mean, sd = np.where(are_unordered(layer), np.nan, [moments.means, moments.spreads])
    return {"mean": mean, "sd": sd, "item_rest": item_rest, "alpha_if_deleted": without}
