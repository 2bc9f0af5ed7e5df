"""The layer above the topics of short texts, which groups topics that are about like things."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from corexq.common.options import size_option
from corexq.engine.topics.subjects import Subjects
from corexq.inputs.sources import Chunk, Source, open_source
from corexq.models.base import FactorModel
from corexq.tree import Node

_BLANK_SCORE = -1.0  # any below 0 would do: a blank document has no branch


class SubjectBranches(FactorModel):
    """A document has a branch if it has any of its topics, and scores as the best of them.

    Only a `CorExTree` fits this layer. Its columns are the scores of the layer below. Each of
    `tcs_` is what a branch's topics explain. Grouping them explains no more, so `tc_` is 0.
    """

    _subjects: Subjects

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def above(cls, subjects: Subjects, size: int | str) -> Self:
        """An unfitted layer for these topics."""
        layer = cls(size)
        layer._subjects = subjects
        return layer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refused, since the scores alone do not say what topics are about."""
        raise TypeError("Fit the CorExTree that this layer belongs to.")

    def loadings(self) -> pd.DataFrame:
        """Describe each topic's link to its branch.

        Returns
        -------
        DataFrame
            A row per topic: `factor` (-1 for a dead topic), `factor_name`, `mi` and `sign`.
        """
        table = {
            "factor": self.groups_,
            "factor_name": np.array([*self.factor_names_, None], object)[self.groups_],
            "mi": self._mis,
            "sign": (self.groups_ >= 0).astype(int),
        }
        return pd.DataFrame(table, index=pd.Index(self.columns_, name="column"))

    def _check_options(self) -> None:
        size_option("n_factors", self.n_factors)

    def _fit_source(self, source: Source, names: Sequence[str]) -> None:
        groups = self._subjects.grouped(size_option("n_factors", self.n_factors))
        self._set_results(self._subjects.merged(groups).tcs.numpy(), [0.0], True, None)
        self._keep(groups.numpy(), self._subjects.information(groups).double().numpy(), names)

    def _keep(self, groups: np.ndarray, mis: np.ndarray, names: Sequence[str]) -> None:
        self.groups_, self._mis, self.n_features_in_, self.tc_ = groups, mis, len(names), 0.0
        self._rename_columns(names)

    def _rename_columns(self, names: Sequence[str]) -> None:
        self.columns_ = list(names)

    def _layer_above(self, size: Any) -> "SubjectBranches":
        return SubjectBranches.above(self._subjects.merged(torch.from_numpy(self.groups_)), size)

    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        return open_source(np.asarray(X, np.float64), sample_weight, survey_weight)

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return np.nan_to_num(self._upward(chunk), nan=_BLANK_SCORE)

    def _states(self, chunk: Chunk) -> np.ndarray:
        return self._scores(chunk) > 0

    def _upward(self, chunk: Chunk) -> np.ndarray:
        best = [chunk.data[:, self.groups_ == j].max(1) for j in range(self.n_factors_)]
        return np.column_stack([np.empty((len(chunk.weights), 0)), *best])

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return np.zeros((len(chunk.weights), self.n_factors_))

    def _leaves(self) -> tuple[Node, ...]:
        links = self.loadings()[["factor", "mi", "sign"]].itertuples()
        return tuple(Node(*link) for link in links)
