"""A table's factors and their columns, as tables of results that need no rows."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.item_tables import reliability_coefficients
from corexq.analysis.stability import aligned
from corexq.common.options import whole_number
from corexq.fitted.description import TOO_OLD
from corexq.fitted.factors import DiscreteFactors, GaussianFactors
from corexq.fitted.table import TableLayer
from corexq.inputs.table.codebook import PASSIVE

TOP_COLUMNS = 3
_RAREST_POLE = 0.02  # the place of a rarer answer is mostly noise


def summary(layer: TableLayer) -> pd.DataFrame:
    found, names = layer.description, layer.columns.usable_names
    order = np.argsort(-found.own_mis, kind="stable")
    members = [order[found.groups[order] == j] for j in range(layer.n_factors)]
    table = {
        "name": layer.names,
        "tc": layer.tcs,
        "n_columns": [len(places) for places in members],
        "reliability": found.reliabilities,
        "top_columns": [", ".join(map(str, names[places[:TOP_COLUMNS]])) for places in members],
    }
    parts = [pd.DataFrame(table), reliability_coefficients(layer)]
    return pd.concat(parts, axis=1).rename_axis("factor")


def table_loadings(layer: TableLayer) -> pd.DataFrame:
    found, widened = layer.description, layer.columns.widened
    unordered = (np.array(found.kinds) == "categorical") & ~found.directed
    correlations = np.where(unordered, abs(found.correlations), found.correlations)
    low, high = poles(layer)
    table = {
        "factor": layer.groups,
        "factor_name": layer.names_at(layer.groups),
        "mi": widened(found.own_mis, 0.0),
        "correlation": widened(correlations, 0.0),
        "sign": widened(found.signs, 0),
        "second_factor": widened(found.second, -1),
        "kind": widened(np.array(found.kinds, dtype=object), "set aside"),
        "low": widened(low, None),
        "high": widened(high, None),
    }
    positions, _, links = layer.passive
    table["kind"][positions] = "passive"
    if links.size:
        table["second_factor"][positions] = closest = abs(links).argmax(1)
        table["correlation"][positions] = links[np.arange(len(links)), closest]
    return pd.DataFrame(table, index=layer.columns.index())


def poles(layer: TableLayer) -> np.ndarray:
    """(2, n_usable) each column's answers at its factor's low and high end, or None."""
    found, factors = layer.description, layer.factors
    ends = np.full((2, len(found.groups)), None)
    if not isinstance(factors, DiscreteFactors):
        return ends
    weights = factors.layer.score_weights.numpy()[:, 0]
    shares, starts = factors.layer.marginal.numpy()[:, 0], factors.layer.layout.starts.tolist()
    for place in np.flatnonzero(found.groups >= 0).tolist():
        coding = factors.encoder.codings[place]
        levels = starts[place] + 1 + np.arange(coding.n_levels - bool(coding.other))
        if sign := found.directed[place] * found.correlations[place]:
            order = (factors.level_values[levels] * sign).argsort()
        else:
            order = weights[levels].argsort()
            common = order[shares[levels][order] >= _RAREST_POLE]
            order = common if len(common) > 1 else order
        ends[:, place] = np.array(coding.level_names(), dtype=object)[order[[0, -1]]]
    return ends


def factor_correlations(layer: TableLayer) -> np.ndarray | None:
    """Discrete factors that were saved in format 1 have none."""
    if isinstance(layer.factors, GaussianFactors):
        return layer.factors.layer.between.numpy().copy()
    relations = layer.description.relations
    return None if relations is None else relations.between.copy()


def passive_table(layer: TableLayer) -> pd.DataFrame:
    positions, ordered, correlations = layer.passive
    index = pd.Index([layer.columns.names[c] for c in positions], object, name="column")
    reasons = [layer.columns.reasons[name].removeprefix(PASSIVE) for name in index]
    about = pd.DataFrame({"reason": reasons, "ordered": ordered}, index)
    return pd.concat([about, pd.DataFrame(correlations, index, layer.names)], axis=1)


def cross_loadings(layer: TableLayer) -> pd.DataFrame:
    found = layer.description.relations
    if found is None:
        raise ValueError(TOO_OLD.format("cross_loadings()"))
    table = {
        "column": layer.columns.usable_names[found.extra_columns],
        "factor": found.extra_factors,
        "factor_name": layer.names_at(found.extra_factors),
        "mi": found.extra_mis,
        "sign": found.extra_signs,
    }
    return pd.DataFrame(table).sort_values("mi", ascending=False, ignore_index=True)


def solutions(layer: TableLayer, n: int) -> pd.DataFrame:
    """A column of groups for the fitted size, and for up to `n - 1` runners-up."""
    whole_number("n", n, 1)
    found, table = layer.description, {layer.n_factors: layer.groups}
    for groups in found.runners_up[: n - 1]:
        table[int(groups.max()) + 1] = layer.columns.widened(aligned(groups, found.groups), -1)
    return pd.DataFrame(table, index=layer.columns.index()).rename_axis(columns="n_factors")


def scoring_key(layer: TableLayer, signs: bool) -> dict[str, list[Any]]:
    found, names = layer.description, layer.columns.usable_names
    falls = found.correlations < 0
    order = np.lexsort((-found.own_mis, falls))
    scales = {name: order[found.groups[order] == j] for j, name in enumerate(layer.names)}
    # Only a minus can turn a scale with no rising column, and a key with one must have them all.
    is_marked = falls & (signs or any(falls[own[0]] for own in scales.values()))
    return {
        name: [f"-{names[c]}" if is_marked[c] else names[c] for c in own]
        for name, own in scales.items()
    }
