"""Gaussian factors that correlate freely, with one loading per column, fitted by EM.

The gain in log-likelihood over independent columns is TC(X;Y) + TC(Y), the two-term bound of
Ver Steeg and Galstyan (arXiv:1410.7404). The loadings take Rubin and Thayer's (1982) EM step.
The factors' correlations, on which EM crawls, are maximised directly (Liu and Rubin, 1994).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from corexq.engine.correlated.correlations import Correlations

_MAX_LOADING = 0.995  # leaves each column some noise
_MIN_LOADING = _MIN_SIGNAL = 1e-3  # EM could never leave 0
_TOLERANCE = 1e-4  # nats; the gains that decide anything are fifty times that
_MANY_FACTORS = 20  # from here it pays to skip the zeros among the weights
_FILLINGS = 8  # each takes a pair that was never asked most of the way to the model's value


@dataclass(frozen=True)
class CorrelatedFit:
    """Parameters, and the moments of the factors' posterior means that they give."""

    correlations: Correlations
    groups: np.ndarray  # (n_columns,) each column's factor
    loadings: np.ndarray  # (n_columns,)
    between: np.ndarray  # (n_factors, n_factors) the factors' correlations
    gain: float  # nats per row
    doubt: np.ndarray  # (n_factors, n_factors) the posterior covariance
    with_columns: np.ndarray  # (n_columns, n_factors) the means' covariance with the columns
    with_means: np.ndarray  # (n_factors, n_factors) and with each other

    @classmethod
    def of(
        cls, correlations: Correlations, groups: np.ndarray, loadings: np.ndarray, max_iter: int = 8
    ) -> "CorrelatedFit":
        """Run EM from rough `loadings`, whose signs matter. Groups are numbered from 0."""
        n_columns, n_factors = len(groups), groups.max() + 1
        own, weights = (np.arange(n_columns), groups), np.zeros((n_columns, n_factors))
        gain = -np.inf
        for step in range(max_iter):
            loadings = np.copysign(np.abs(loadings).clip(_MIN_LOADING, _MAX_LOADING), loadings)
            noise = 1 - loadings**2
            weights[own] = loadings / noise
            roots = np.sqrt(loadings @ weights)
            if n_factors < _MANY_FACTORS or correlations.matrix is None:
                products = correlations.times(weights)
                scatter = weights.T @ products
            else:
                by_factor = sparse.csc_array((weights[own], groups, np.arange(n_columns + 1)))
                products = (by_factor @ correlations.matrix).T
                scatter = by_factor @ products
            # Given the loadings, the factors' best covariance is known in closed form.
            values, axes = np.linalg.eigh(scatter / roots / roots[:, None])
            signals, axes = (values - 1).clip(min=_MIN_SIGNAL), axes / roots[:, None]
            covariance, doubt = (axes * signals) @ axes.T, (axes * signals / (1 + signals)) @ axes.T
            cost = np.sum(np.log(noise) + 1 / noise - 1) + np.log1p(signals).sum()
            previous, gain = gain, float(np.vdot(doubt, scatter) - cost) / 2
            with_columns, with_means = products @ doubt, doubt @ scatter @ doubt
            if abs(gain - previous) < _TOLERANCE or step == max_iter - 1:
                break
            loadings = with_columns[own] / np.sqrt((doubt + with_means).diagonal())[groups]
        between = as_correlations(covariance)
        return cls(correlations, groups, loadings, between, gain, doubt, with_columns, with_means)

    @property
    def n_factors(self) -> int:
        return len(self.between)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.groups)

    @cached_property
    def precisions(self) -> np.ndarray:
        """(n_factors,) each factor's ratio of signal to noise."""
        return np.bincount(self.groups, self.loadings**2 / (1 - self.loadings**2))

    @property
    def closest(self) -> float:
        """The strongest correlation between two factors."""
        return float(np.abs(np.triu(self.between, 1)).max())

    def expected(self) -> np.ndarray:
        """(n_columns, n_columns) the model's correlations, with 0 on the diagonal."""
        expected = self.between[np.ix_(self.groups, self.groups)]
        expected *= np.outer(self.loadings, self.loadings)
        np.fill_diagonal(expected, 0)
        return expected

    def refitted(self, groups: np.ndarray, loadings: np.ndarray) -> "CorrelatedFit":
        """A fit of other groups, under any numbers, to the same correlations."""
        return self.of(self.correlations, np.unique(groups, return_inverse=True)[1], loadings)

    def with_unasked_pairs(self) -> "CorrelatedFit":
        """Refitted with the model's own values for pairs that were seldom asked together."""
        fit = self
        for _ in range(0 if self.correlations.trust is None else _FILLINGS):
            fit = self.of(self.correlations.filled(fit.expected()), fit.groups, fit.loadings)
        return fit

    @cached_property
    def _downdate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Without column i, the means become m + shift[i] * t_i (Sherman and Morrison).

        Also gives each t_i's covariance with the means, and its variance.
        """
        groups, weights = self.groups, (self.loadings / (1 - self.loadings**2))[:, None]
        precisions = self.loadings[:, None] * weights
        shift = self.doubt[groups] / (1 - precisions * self.doubt[groups, groups, None])
        with_means = precisions * self.with_means[groups] - weights * self.with_columns
        own = self.with_columns[np.arange(len(groups)), groups, None]
        variance = precisions**2 * self.with_means[groups, groups, None]
        return shift, with_means, variance - 2 * precisions * weights * own + weights**2

    @cached_property
    def covariances_without_own(self) -> np.ndarray:
        """(n_columns, n_factors) of each column with the means that all other columns give."""
        own = self.with_columns[np.arange(len(self.groups)), self.groups]
        with_column = (self.loadings * own - 1) * self.loadings / (1 - self.loadings**2)
        return self.with_columns + self._downdate[0] * with_column[:, None]

    def scatter_without_own(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """For each column, the covariance of two of those means, given by (n_columns, m) arrays."""
        shift, with_means, variance = self._downdate
        rows = np.arange(len(self.groups))[:, None]
        a, b = shift[rows, left], shift[rows, right]
        crossed = a * with_means[rows, right] + b * with_means[rows, left]
        return self.with_means[left, right] + crossed + a * b * variance

    @cached_property
    def affinities(self) -> np.ndarray:
        """(n_columns, n_factors) each column's correlation with those means."""
        every = np.arange(self.n_factors)[None]
        variances = self.scatter_without_own(every, every)
        return self.covariances_without_own / np.sqrt(variances.clip(min=1e-9))


def as_correlations(covariance: np.ndarray) -> np.ndarray:
    spread = np.sqrt(covariance.diagonal().clip(min=1e-12))
    return covariance / spread / spread[:, None]
