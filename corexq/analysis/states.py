"""The states of discrete factors: how each answers, and which rows are in it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.layer import Layer
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk


def has_states(layer: Layer) -> bool:
    return isinstance(layer, TableLayer) and isinstance(layer.factors, DiscreteFactors)


def state_probabilities(hierarchy: Hierarchy, X: Any, level: Level = 1) -> Any:
    """(n_rows, n_factors, n_states) with 0 for the states that only another layer has."""
    depths = hierarchy.depths(level)
    most = max(_discrete(hierarchy.layers[depth]).n_states for depth in depths)

    def posterior(layer: Layer, chunk: Chunk) -> np.ndarray:
        found = _discrete(layer).posterior(chunk)
        return np.pad(found, ((0, 0), (0, 0), (0, most - found.shape[2])))

    return hierarchy.open(X).gather(partial(hierarchy.side_by_side, posterior, depths))


def profiles(layer: TableLayer) -> pd.DataFrame:
    """A row per attached column, answer and state."""
    factors = _discrete(layer)
    layout, parents, n_states = factors.layer.layout, layer.description.groups, factors.n_states
    column = layout.column.numpy()
    levels = np.flatnonzero((parents[column] >= 0) & (layout.rank.numpy() > 0))
    levels = levels[np.lexsort((factors.level_values[levels], column[levels]))]
    answers = [name for coding in factors.encoder.codings for name in ("", *coding.level_names())]
    table = {
        "factor": parents[column[levels]].repeat(n_states),
        "column": layer.columns.usable_names[column[levels]].repeat(n_states),
        "answer": np.array(answers)[levels].repeat(n_states),
        "state": np.tile(np.arange(n_states), len(levels)),
        "probability": factors.layer.conditionals.numpy()[levels].ravel(),
    }
    return pd.DataFrame(table).sort_values("factor", kind="stable", ignore_index=True)


def segments(layer: TableLayer, X: Any) -> pd.DataFrame:
    """A row per factor and state, about the rows that it is likeliest for."""
    source = layer.open_weighted(layer.by_name(X))
    n, certainty, entropy = source.chunks.sum(_state_sums, _discrete(layer))
    factors, states = np.indices(n.shape).reshape(2, -1)
    totals = n.sum(1, keepdims=True).clip(min=1e-12)
    table = {
        "factor": factors,
        "state": states,
        "n": n.ravel(),
        "share": (n / totals).ravel(),
        "certainty": (certainty / np.where(n > 0, n, np.nan)).ravel(),
        "separation": (1 - entropy / totals[:, 0] / np.log(n.shape[1]))[factors],
    }
    return pd.DataFrame(table)


def _state_sums(chunk: Chunk, factors: DiscreteFactors) -> tuple[np.ndarray, ...]:
    posterior, states = factors.posterior_and_states(chunk)
    own = (states[:, :, None] == np.arange(factors.n_states)) * chunk.weights[:, None, None]
    return own.sum(0), (own * posterior).sum(0), (own.sum(2) * entr(posterior).sum(2)).sum(0)


def _discrete(layer: Layer) -> DiscreteFactors:
    if not isinstance(layer, TableLayer) or not isinstance(layer.factors, DiscreteFactors):
        raise ValueError("The factors of that layer are continuous, so they have no states.")
    return layer.factors
