"""An upper layer's scores, as weighted sums of the graded scores below it."""

from typing import NamedTuple

import numpy as np
import torch

from corexq.engine.tables.measures import equated
from corexq.engine.tables.structure import score_weights, signals_and_noises


class Composite(NamedTuple):
    loadings: np.ndarray  # (n_below,) of each score below on its parent, or 0
    spreads: np.ndarray  # (n_factors,) which bring the sums to variance 1

    def scores_and_errors(self, groups: np.ndarray, below: np.ndarray) -> np.ndarray:
        """Both as (2, n_rows, n_factors), from the same of the layer below."""
        members, is_known = _members(groups), ~np.isnan(below[1])
        terms = (
            below[0] * score_weights(self.loadings),
            *(is_known * part for part in signals_and_noises(self.loadings)),
        )
        sums, signals, noises = (torch.from_numpy(part @ members) for part in terms)
        scores, errors = equated(sums, signals, noises, torch.from_numpy(is_known @ members))
        return np.stack([scores.numpy() / self.spreads, errors.numpy()])

    def turned(self, columns: np.ndarray) -> "Composite":
        """With the scores below that a mask picks counting the other way."""
        return self._replace(loadings=np.where(columns, -self.loadings, self.loadings))


def _members(groups: np.ndarray) -> np.ndarray:
    return groups[:, None] == np.arange(groups.max() + 1)
