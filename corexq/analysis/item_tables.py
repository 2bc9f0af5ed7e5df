"""A layer's factors as scales that sum their items: reliability, item statistics and means."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis import items
from corexq.analysis.answers import answers_of, are_unordered, weights_of
from corexq.analysis.scores import score_table
from corexq.common.options import listed
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.norms import Moments
from corexq.fitted.table import TableLayer
from corexq.stream.threads import sparing_threads

_UNLIKE = 5  # times the spread of another item; a common and a rare tick differ by less


def keyed_covariance(
    layer: TableLayer, moments: Moments, factor: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of a factor's columns, and their covariance with reversed ones turned."""
    places = layer.description.members(factor)
    return places, moments.keyed(places, layer.description.keying[places])


def reliability_coefficients(layer: TableLayer) -> pd.DataFrame:
    """Each factor's alpha and omega, with their intervals, on the rows of the fit."""
    found = np.full((layer.n_factors, 2, 3), np.nan)
    for j in range(layer.n_factors):
        # They are those of a sum of the answers, which says little of a curve.
        if layer.norms is None or j in layer.factors.part_scorers:
            continue
        places, covariance = keyed_covariance(layer, layer.norms.moments, j)
        n_rows = layer.norms.moments.counts[np.ix_(places, places)].mean()
        values = items.alpha(covariance), items.omega(covariance)
        found[j] = [(value, *items.interval(value, len(places), n_rows)) for value in values]
    names = [f"{name}{end}" for name in ("alpha", "omega") for end in ("", "_low", "_high")]
    return pd.DataFrame(found.reshape(-1, 6), columns=names)


def training_items(layer: TableLayer) -> pd.DataFrame:
    """The first columns of `item_table` for the rows of the fit, if the layer has norms."""
    index = layer.columns.usable_index()
    if layer.norms is None:
        return pd.DataFrame(index=index)
    moments, unordered = layer.norms.moments, are_unordered(layer)
    item_rest, without = np.full((2, len(index)), np.nan)
    for j in range(layer.n_factors):
        places, covariance = keyed_covariance(layer, moments, j)
        item_rest[places], without[places] = items.item_statistics(covariance)
    table = {
        "effective_n": moments.counts.diagonal().round(),
        "mean": np.where(unordered, np.nan, moments.means),
        "sd": np.where(unordered, np.nan, moments.spreads),
    }
    return pd.DataFrame(table | {"item_rest": item_rest, "alpha_if_deleted": without}, index)


@sparing_threads()
def item_table(
    layer: TableLayer, X: Any, sample_weight: Any = None, survey_weight: Any = None
) -> pd.DataFrame:
    weights, are_counts = weights_of(layer, X, sample_weight, survey_weight)
    values, scores = answers_of(layer, X), score_table(Hierarchy((layer,)), X).to_numpy()
    found, n_factors = layer.description, layer.n_factors
    mean, sd, item_rest, without = np.full((4, values.shape[1]), np.nan)
    links = np.full((values.shape[1], n_factors), np.nan)
    for j in range(-1, n_factors):
        own = found.members(j)
        for places in [own] if j >= 0 else np.array_split(own, 1 + len(own) // 100):
            both = Moments.of(np.hstack([scores, values[:, places]]), weights)
            mean[places], sd[places] = both.means[n_factors:], both.spreads[n_factors:]
            links[places] = both.correlations[n_factors:, :n_factors]
        if j >= 0:
            is_asked = ~np.isnan(sd[own])
            own, places = own[is_asked], n_factors + np.flatnonzero(is_asked)
            keyed = both.keyed(places, found.keying[own])
            item_rest[own], without[own] = items.item_statistics(keyed)
    unordered = are_unordered(layer)
    mean[unordered] = sd[unordered] = np.nan
    n = (weights if are_counts else np.sign(weights)) @ ~np.isnan(values)
    table = {"factor": found.groups, "sign": found.signs, "n": n, "mean": mean}
    table |= {"sd": sd, "item_rest": item_rest, "alpha_if_deleted": without}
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
        spreads = norms.moments.spreads[own]
        if spreads.max() > _UNLIKE * spreads.min():
            pair = names[own[[spreads.argmax(), spreads.argmin()]]]
            raise ValueError(f"Plain means need one scale, which {listed(pair)} do not share.")
        # An end counts if a third of the items reach it, so that one slip moves nothing.
        lows, highs = (sorted(pick(ends[c]) for c in own) for pick in (min, max))
        both_ends = lows[(len(own) - 1) // 3] + highs[-1 - (len(own) - 1) // 3]
        keyed = np.where(found.keying[own] < 0, both_ends - values[:, own], values[:, own])
        means[name] = pd.DataFrame(keyed).mean(axis=1).to_numpy()
    return pd.DataFrame(means, X.index if isinstance(X, pd.DataFrame) else range(len(values)))
