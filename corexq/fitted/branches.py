"""The layer above the topics of short texts, which groups topics that are about like things."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from corexq.fitted.layer import Layer
from corexq.inputs.sources import Chunk, Source, open_source

_BLANK_SCORE = -1.0  # any below 0 would do: a blank document has no branch


@dataclass(frozen=True, eq=False, kw_only=True)
class SubjectLayer(Layer):
    """A document has a branch if it has any of its topics, and scores as the best of them.

    Each of `tcs` is what a branch's topics explain. Grouping them explains no more, so `tc` is 0.
    """

    topics: list[str]  # the names in the layer below, whose scores are this one's columns
    parents: np.ndarray  # (n_topics,) with -1 for a topic that is dead or like no others
    own_mis: np.ndarray  # (n_topics,) with their branches
    shares: np.ndarray | None = None  # (n_branches,) of the fitted documents; none before format 3

    @property
    def tc(self) -> float:
        return 0.0

    @property
    def column_names(self) -> list[str]:
        return self.topics

    @property
    def groups(self) -> np.ndarray:
        return self.parents

    @property
    def mis(self) -> np.ndarray:
        return self.own_mis * (self.parents == np.arange(self.n_factors)[:, None])

    def with_column_names(self, names: list[str]) -> Self:
        return replace(self, topics=names)

    def open(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        return open_source(np.asarray(X, np.float64), sample_weight, survey_weight)

    def scores(self, chunk: Chunk) -> np.ndarray:
        return np.nan_to_num(self.upward(chunk), nan=_BLANK_SCORE)

    def states(self, chunk: Chunk) -> np.ndarray:
        return self.scores(chunk) > 0

    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        return np.zeros((len(chunk.weights), self.n_factors))

    def upward(self, chunk: Chunk) -> np.ndarray:
        best = [chunk.data[:, self.parents == j].max(1) for j in range(self.n_factors)]
        return np.column_stack([np.empty((len(chunk.weights), 0)), *best])
