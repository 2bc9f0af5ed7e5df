"""What the correlations decide: each column's factor, and the factor model of those groups."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from corexq.engine.tables.correlate import correlate
from corexq.engine.tables.factor_model import ObliqueFit, renumbered
from corexq.engine.tables.quantified import Links, Quantified

_ADDED_NOISE = 0.1  # in each column when scores are formed, so that no one column is all of a score


@dataclass(frozen=True)
class Structure:
    data: Quantified
    parents: np.ndarray  # (n_columns,) each column's factor, or -1
    model: ObliqueFit | None  # of the columns that have a factor, if any does
    curve: pd.DataFrame | None = None  # the evidence for an automatic size
    runners_up: tuple[np.ndarray, ...] = ()  # the parents as searched at other sizes, best first

    def regrouped(self, parents: np.ndarray, data: Quantified | None = None) -> "Structure":
        """With other parents, under any numbers, and perhaps with other values for the answers."""
        data, attached = data or self.data, parents >= 0
        if data is self.data and np.array_equal(parents, self.parents):
            return self
        if not attached.any():
            return replace(self, data=data, parents=parents, model=None)
        groups = renumbered(parents[attached])
        correlations = correlate(data, np.flatnonzero(attached))
        model = ObliqueFit.from_groups(correlations, groups)
        return replace(self, data=data).with_model(attached, model)

    def with_model(self, attached: np.ndarray, model: ObliqueFit) -> "Structure":
        """`attached` picks the columns that `model` is of."""
        parents = np.full(len(self.parents), -1)
        parents[attached] = model.groups
        return replace(self, parents=parents, model=model)

    @property
    def n_factors(self) -> int:
        return self.model.n_factors if self.model else 0

    def at_other_sizes(self) -> np.ndarray:
        """(n_sizes, n_columns) other parents for the columns that have one, best first."""
        by_size: dict[int, np.ndarray] = {}
        for others in self.runners_up if self.model else ():
            groups = _following(self.parents, others)
            by_size.setdefault(int(groups.max()) + 1, groups)
        by_size.pop(self.n_factors, None)
        return np.array(list(by_size.values()), np.int64).reshape(-1, len(self.parents))

    @cached_property
    def members(self) -> np.ndarray:
        """(n_columns, n_factors) boolean."""
        return self.parents[:, None] == np.arange(self.n_factors)

    @cached_property
    def loadings(self) -> np.ndarray:
        """(n_columns,) each column's correlation with its factor, or 0."""
        loadings = np.zeros(len(self.parents))
        loadings[self.parents >= 0] = self.model.true_loadings if self.model else 0
        return loadings

    @cached_property
    def weights(self) -> np.ndarray:
        """(n_columns,) in its factor's score, which under the model has variance 1."""
        signals, noises = (part @ self.members for part in signals_and_noises(self.loadings))
        return score_weights(self.loadings) * (self.members @ (signals**2 + noises) ** -0.5)

    @cached_property
    def links(self) -> Links:
        """Of every column with every factor's score."""
        return self.data.links(self.weights[:, None] * self.members)


def score_weights(loadings: np.ndarray) -> np.ndarray:
    """In its factor's score, a column counts for more the less noise it has."""
    return loadings / (1 + _ADDED_NOISE - loadings**2)


def signals_and_noises(loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each column adds to a score: times its factor, and to the variance of its noise."""
    weights = score_weights(loadings)
    return weights * loadings, weights**2 * (1 - loadings**2)


def _following(parents: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Another grouping of the same columns. Any that it lacks go with most of their factor."""
    overlap = np.zeros((parents.max() + 2, others.max() + 2), dtype=np.int64)
    np.add.at(overlap, (parents, others), 1)
    groups = np.where(others < 0, overlap[:, :-1].argmax(1)[parents], others)
    groups[parents >= 0] = renumbered(groups[parents >= 0])
    return np.where(parents < 0, -1, groups)
