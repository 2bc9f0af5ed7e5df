"""A Gaussian factor model in which a column may load on any factor, and its fit from a tree's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corexq.engine.tables.correlate import Correlations
from corexq.engine.tables.factor_model import MOST_RELATED, as_correlations

_STEPS = 20  # of each of the three iterations; the scores stay after about ten
_SALIENT = 0.2  # a cross-loading from here on is taken to be real
_LEAST_NOISE = 1e-7  # spectra have hardly more, and what is left above it predicts well
_SOLVED_AT_ONCE = 4_000_000  # entries


@dataclass(frozen=True)
class FactorModel:
    """Standardised columns are the pattern times the factors, plus noise."""

    pattern: np.ndarray  # (n_columns, n_factors)
    between: np.ndarray  # (n_factors, n_factors) the factors' correlations
    noises: np.ndarray  # (n_columns,) variances

    @classmethod
    def congeneric(
        cls, parents: np.ndarray, loadings: np.ndarray, between: np.ndarray, least_noise: float = 0
    ) -> "FactorModel":
        """With one loading for each column, on its parent if it has one."""
        pattern = loadings[:, None] * (parents[:, None] == np.arange(len(between)))
        return cls(pattern, between, (1 - pattern.sum(1) ** 2).clip(min=least_noise))

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The factors' posterior covariance, given a whole row."""
        return np.linalg.inv(self._precision)

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors' (n_rows, n_factors) means and variances, given values with NaN for gaps."""
        gaps = np.isnan(values)
        evidence = np.where(gaps, 0, values) @ self._weights
        means = evidence @ self.uncertainty
        variances = np.full(means.shape, self.uncertainty.diagonal())
        partial = np.flatnonzero(gaps[:, self.pattern.any(1)].any(1))
        for rows in np.array_split(
            partial, 1 + len(partial) * self.pattern.size // _SOLVED_AT_ONCE
        ):
            told = (self.pattern.T * ~gaps[rows, None]) @ self._weights
            covariances = np.linalg.inv(self._prior + told)
            means[rows] = (covariances @ evidence[rows, :, None])[:, :, 0]
            variances[rows] = covariances.diagonal(axis1=1, axis2=2)
        return means, variances

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Each cell's term in its row's squared Mahalanobis distance. Its expectation is 1."""
        return values * (values - self.posterior(values)[0] @ self.pattern.T) / self.noises

    def covariance(self) -> np.ndarray:
        covariance = self.pattern @ self.between @ self.pattern.T
        covariance[np.diag_indices_from(covariance)] += self.noises
        return covariance

    def precision(self) -> np.ndarray:
        """The inverse of `covariance`, by Woodbury's identity."""
        precision = self._weights @ -self.uncertainty @ self._weights.T
        precision[np.diag_indices_from(precision)] += 1 / self.noises
        return precision

    def without_ridge(self, ridge: float) -> "FactorModel":
        """For correlations that had so much noise added to every column."""
        pattern = self.pattern * np.sqrt(1 + ridge)
        least = np.maximum(self.noises / 2, _LEAST_NOISE)  # the ridge is there to keep some
        return FactorModel(
            pattern, self.between, (self.noises * (1 + ridge) - ridge).clip(min=least)
        )

    def turned(self, factor: int) -> "FactorModel":
        turns = np.where(np.arange(len(self.between)) == factor, -1, 1)
        return FactorModel(self.pattern * turns, self.between * turns * turns[:, None], self.noises)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.pattern / self.noises[:, None]

    @cached_property
    def _prior(self) -> np.ndarray:
        return np.linalg.inv(self.between)

    @cached_property
    def _precision(self) -> np.ndarray:
        return self._prior + self.pattern.T @ self._weights


def with_several_parents(
    tree: FactorModel, correlations: Correlations, most: int | None
) -> FactorModel:
    """The model whose columns have up to `most` loadings each, or any number, near the `tree`'s."""
    model = _rotated_towards(tree, *_unrestricted(tree, correlations))
    if most and most < len(tree.between):
        strengths = np.where(tree.pattern != 0, np.inf, np.abs(model.pattern))
        parents = np.argsort(-strengths, axis=1)[:, :most]
        model = _restricted(model, parents)
    return model


def _unrestricted(tree: FactorModel, correlations: Correlations) -> tuple[np.ndarray, np.ndarray]:
    """Loadings on uncorrelated factors, and noises.

    The likeliest loadings are the leading eigenvectors of the correlations in units of each
    column's noise (Lawley, 1940). So steps towards those take turns with new noises.
    """
    loadings, noises = tree.pattern, np.ones(len(tree.noises))
    for _ in range(_STEPS):
        units = np.sqrt(noises)[:, None]
        basis = np.linalg.qr(loadings / units).Q
        images = correlations.times(basis / units) / units
        values, axes = np.linalg.eigh(basis.T @ images)
        values = values.clip(min=_LEAST_NOISE)
        loadings = images @ axes / values * np.sqrt((values - 1).clip(min=0.01 * values)) * units
        noises = (1 - (loadings**2).sum(1)).clip(min=_LEAST_NOISE)
    return loadings, noises


def _rotated_towards(tree: FactorModel, loadings: np.ndarray, noises: np.ndarray) -> FactorModel:
    """By oblique Procrustes rotation to the tree's zeros, but for those that prove to be none.

    Factors stay as far apart as two that can be told apart. Closer ones would make poor features.
    """
    pattern = tree.pattern
    for _ in range(_STEPS):
        target = pattern * ((tree.pattern != 0) | (np.abs(pattern) > _SALIENT))
        turn = np.linalg.lstsq(loadings, target)[0]
        values, axes = np.linalg.eigh(as_correlations(np.linalg.pinv(turn.T @ turn)))
        root = axes * np.sqrt(values.clip(min=1 - MOST_RELATED))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        left, _, right = np.linalg.svd(loadings.T @ target @ root)
        pattern = loadings @ left @ right @ np.linalg.inv(root)
    return FactorModel(pattern, root @ root.T, noises)


def _restricted(free: FactorModel, parents: np.ndarray) -> FactorModel:
    """The closest with loadings only on each column's (n_columns, n) `parents`, by EM."""
    model, columns = free, np.arange(len(parents))[:, None]
    variances = (free.pattern @ free.between * free.pattern).sum(1) + free.noises
    for _ in range(_STEPS):
        weights = model.pattern / model.noises[:, None] @ model.uncertainty
        shared = free.pattern @ (free.between @ (free.pattern.T @ weights))
        with_means = shared + free.noises[:, None] * weights
        moments = model.uncertainty + weights.T @ with_means
        own, pattern = moments[parents[:, :, None], parents[:, None]], np.zeros_like(weights)
        pattern[columns, parents] = np.linalg.solve(own, with_means[columns, parents, None])[
            :, :, 0
        ]
        noises = (variances - (pattern * with_means).sum(1)).clip(min=_LEAST_NOISE)
        model = FactorModel(pattern * np.sqrt(moments.diagonal()), as_correlations(moments), noises)
    return model
