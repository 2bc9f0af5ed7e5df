"""A whole layer's fit: choose the size and search on a sample, then converge on all rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic

import numpy as np
import pandas as pd

from corexq.engine.size import HeldOut, choose_size
from corexq.engine.structure.assignment import reassign_by_affinity, reassign_by_mi
from corexq.engine.structure.fit import AnyFit
from corexq.engine.structure.search import search
from corexq.stream.sampling import folds

# So few rows cannot spare any to hold out, but together they may still show a few factors.
_FEW_ROWS = 100
_FEW_ROWS_FACTORS = 4
_ROUNDS_ON_ALL_ROWS = 3  # each costs several passes, and the sample has placed most columns


class Sample(ABC, Generic[AnyFit]):
    """The rows that a search reads, and the way from them to one family's fits."""

    weights: np.ndarray
    is_everything: bool
    max_folds: int | None = None

    @abstractmethod
    def blank(self, weights: np.ndarray) -> AnyFit:
        """A fit with no factor to the sampled rows, under these weights."""

    @abstractmethod
    def pointwise_tc(self, fit: AnyFit, weights: np.ndarray) -> np.ndarray:
        """The TC that a fit explains in each sampled row whose weight is above 0."""

    @abstractmethod
    def on_all_rows(self, fit: AnyFit) -> AnyFit:
        """The same parameters, after one pass over the whole table."""

    @abstractmethod
    def require_memory(self, size: int) -> None:
        """Refuse a number of factors that the machine cannot hold."""


def fit_layer(
    sample: Sample[AnyFit], size: int | None, unit: float, seed: int, max_iter: int, tol: float
) -> tuple[AnyFit, pd.DataFrame | None]:
    """The converged fit and, if `size` is None, the evidence for the size that was chosen.

    `unit` is the most weight that one observation can have.
    """
    blank, curve = sample.blank(sample.weights), None
    if size is None:
        size, curve = _held_out_size(sample, len(blank.parents) // 2, unit, seed)
    fit = search(blank, size, seed)
    if size == 0 and sample.weights.sum() < _FEW_ROWS:
        fit = search(blank, _FEW_ROWS_FACTORS, seed)
        curve = None if fit.n_factors else curve
    if sample.is_everything:
        fit = fit.restarted(fit.run.params, 1)
    else:
        fit = reassign_by_affinity(sample.on_all_rows(fit), _ROUNDS_ON_ALL_ROWS)
    fit = fit.continued(max_iter, tol)
    final = reassign_by_mi(fit)
    return fit if final is fit else final.continued(max_iter, tol), curve


def _held_out_size(
    sample: Sample[AnyFit], limit: int, unit: float, seed: int
) -> tuple[int, pd.DataFrame]:
    def fold(held: np.ndarray) -> Callable[[int], HeldOut]:
        training = sample.blank(sample.weights - held)

        def attempt(size: int) -> HeldOut:
            sample.require_memory(size)
            fit = search(training, size, seed)
            return HeldOut(fit.run.tcs.numpy(), sample.pointwise_tc(fit, held), held[held > 0])

        return attempt

    parts = folds(sample.weights, seed, unit)[: sample.max_folds]
    return choose_size([fold(held) for held in parts], limit)
