"""A column's extra parents: the factors that tell about it beyond what its own factor does."""

import numpy as np
from scipy.special import ndtri

from corexq.engine.tables.factor_model import ObliqueFit
from corexq.engine.tables.pattern import FactorModel

_FALSE_ALARM = 0.01  # the chance of any false edge in a table that has none
# With thousands of rows everything is significant. An edge must also explain this share of the
# column, which is a loading of 0.2 on an unrelated factor, or 0.23 on one related at 0.5.
_MIN_SHARE = 0.04
_MOST_EXTRA = 2  # a column with more parents than three belongs to none


def extra_edges(fit: ObliqueFit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, their extra factors and the partial correlations of the two.

    Each column is regressed on the factors' means given all other columns, which is free of
    attenuation. Extra parents are added one by one, so a factor that only resembles one gets none.
    """
    n_columns, n_factors = len(fit.groups), fit.n_factors
    bar = _least_evidence(n_columns * n_factors, fit.correlations.n_rows)
    every, rows = np.arange(n_factors)[None], np.arange(n_columns)[:, None]
    # All three are what the parents so far leave: of the means, and of the factors themselves.
    covariances, variances = fit.covariances_without_own, fit.scatter_without_own(every, every)
    unshared, unexplained = np.ones((n_columns, n_factors)), np.ones((n_columns, 1))
    parent, is_open = fit.groups[:, None], np.ones(n_columns, dtype=bool)
    noise = 1 - fit.loadings**2
    mean_axes: list[np.ndarray] = []
    factor_axes: list[np.ndarray] = []
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for _ in range(min(_MOST_EXTRA, n_factors - 1)):
        mean_axes.append(_next_axis(fit.scatter_without_own(parent, every), parent, mean_axes))
        factor_axes.append(_next_axis(fit.between[parent[:, 0]], parent, factor_axes))
        along = covariances[rows, parent] / mean_axes[-1][rows, parent].clip(min=1e-6)
        covariances, unexplained = covariances - along * mean_axes[-1], unexplained - along**2
        variances, unshared = variances - mean_axes[-1] ** 2, unshared - factor_axes[-1] ** 2

        slopes = np.where(variances > 1e-6, covariances / variances.clip(min=1e-6), 0)
        parent = (slopes * covariances).argmax(1)[:, None]
        evidence = (slopes * covariances / unexplained.clip(min=1e-3))[rows, parent][:, 0]
        links = (slopes * np.sqrt(unshared.clip(min=0)))[rows, parent][:, 0]
        is_open &= (evidence > bar) & (links**2 > _MIN_SHARE)
        partial = (links / np.sqrt(noise)).clip(-0.99, 0.99)
        found.append((np.flatnonzero(is_open), parent[is_open, 0], partial[is_open]))
    columns, factors, partials = map(np.concatenate, zip(*found, strict=True))
    return columns, factors, partials


def salient_edges(
    model: FactorModel, parents: np.ndarray, n_rows: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `extra_edges`, of the loadings that a model already has beside those on `parents`."""
    unshared = np.where(parents[:, None] < 0, 1, 1 - model.between[parents] ** 2)
    shares = model.pattern**2 * unshared.clip(min=0)
    evidence = shares / (shares + model.noises[:, None])
    is_salient = (shares > _MIN_SHARE) & (evidence > _least_evidence(shares.size, n_rows))
    partials = np.sign(model.pattern) * np.sqrt(evidence).clip(max=0.99)
    return *np.nonzero(is_salient), partials[is_salient]  # type: ignore[return-value]


def _least_evidence(n_edges: int, n_rows: float) -> float:
    """The squared partial correlation that chance seldom gives any of so many edges."""
    return ndtri(_FALSE_ALARM / 2 / n_edges) ** 2 / n_rows


def _next_axis(covariances: np.ndarray, parent: np.ndarray, axes: list[np.ndarray]) -> np.ndarray:
    """For each column, the next step of a Cholesky factorisation that pivots on its parents."""
    rows = np.arange(len(parent))[:, None]
    left = covariances - sum(axis * axis[rows, parent] for axis in axes)
    return left / np.sqrt(left[rows, parent].clip(min=1e-9))
