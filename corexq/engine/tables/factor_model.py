"""An oblique, congeneric factor model: factors that correlate, and one loading per column.

The gain in log-likelihood over independent columns is TC(X;Y) + TC(Y), the two-term bound of
Ver Steeg and Galstyan (arXiv:1410.7404). The loadings take Rubin and Thayer's (1982) EM step.
The factors' correlations, on which EM crawls, are maximised directly (Liu and Rubin, 1994).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from corexq.engine.tables.correlate import Correlations

LEAST_RELATED = 0.3  # the usual bar for a link that can put two things on one scale
# Scales closer than this are not told apart (Henseler, Ringle and Sarstedt, 2015).
MOST_RELATED = 0.9
_START_LOADING = 0.6  # EM moves quickly from here, and slowly from 0 or 1
_MAX_LOADING = 0.9999  # leaves each column some noise
_MIN_LOADING = _MIN_SIGNAL = 1e-3  # EM could never leave 0
_TOLERANCE = 1e-4  # nats; the gains that decide anything are fifty times that
_ROUGHLY = 0.1  # of what chance adds to a group's gain, which in a wide table is far more
_MANY_FACTORS = 20  # from here it pays to skip the zeros among the weights
_POWER_STEPS = 6  # only the signs are used
_PATTERN_RIDGE = 0.3  # without it, two close factors would get large coefficients of opposite sign


@dataclass(frozen=True)
class ObliqueFit:
    """Parameters, and the moments of the factors' posterior means that they give."""

    correlations: Correlations
    groups: np.ndarray  # (n_columns,) each column's factor
    loadings: np.ndarray  # (n_columns,)
    between: np.ndarray  # (n_factors, n_factors) the factors' correlations
    gain: float  # nats per row
    uncertainty: np.ndarray  # (n_factors, n_factors) the posterior covariance
    with_columns: np.ndarray  # (n_columns, n_factors) the means' covariance with the columns
    with_means: np.ndarray  # (n_factors, n_factors) and with each other

    @classmethod
    def of(
        cls, correlations: Correlations, groups: np.ndarray, loadings: np.ndarray, max_iter: int = 8
    ) -> "ObliqueFit":
        """Run EM from rough `loadings`, whose signs matter. Groups are numbered from 0."""
        n_columns, n_factors = len(groups), groups.max() + 1
        own, weights = (np.arange(n_columns), groups), np.zeros((n_columns, n_factors))
        gain, tolerance = (
            -np.inf,
            max(_TOLERANCE, _ROUGHLY * n_columns / n_factors / correlations.n_rows),
        )
        # No column has less noise than the ridge adds. Correlations from different rows need not
        # fit together, and columns without noise would then gain without limit.
        most = _MAX_LOADING / np.sqrt(1 + correlations.ridge)
        for step in range(max_iter):
            loadings = np.copysign(np.abs(loadings).clip(_MIN_LOADING, most), loadings)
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
            signals, axes = np.maximum(values - 1, _MIN_SIGNAL), axes / roots[:, None]
            uncertainty = (axes * (signals / (1 + signals))) @ axes.T
            cost = (np.log(noise) + 1 / noise).sum() - n_columns + np.log1p(signals).sum()
            previous, gain = gain, float(np.vdot(uncertainty, scatter) - cost) / 2
            with_columns, with_means = products @ uncertainty, uncertainty @ scatter @ uncertainty
            if abs(gain - previous) < tolerance or step == max_iter - 1:
                break
            loadings = with_columns[own] / np.sqrt((uncertainty + with_means).diagonal())[groups]
        between = as_correlations((axes * signals) @ axes.T)
        return cls(
            correlations, groups, loadings, between, gain, uncertainty, with_columns, with_means
        )

    @classmethod
    def from_groups(cls, correlations: Correlations, groups: np.ndarray) -> "ObliqueFit":
        """Run EM from the signs of each group's first principal component."""
        members = groups[:, None] == np.arange(groups.max() + 1)
        leaders = np.where(members, correlations.communalities[:, None], -1).argmax(0)
        vectors = (np.arange(len(groups))[:, None] == leaders) * 1.0
        for _ in range(_POWER_STEPS):
            vectors = correlations.times(vectors) * members
            vectors /= np.abs(vectors).max(0).clip(min=1e-12)
        loadings = rough_loadings(vectors.sum(1, keepdims=True), groups)
        return cls.of(correlations, groups, np.where(members.sum(0)[groups] > 1, loadings, 1))

    @property
    def true_loadings(self) -> np.ndarray:
        """Without the noise that the ridge adds. A lone column is its factor."""
        loadings = (self.loadings * np.sqrt(1 + self.correlations.ridge)).clip(-0.999, 0.999)
        return np.where(self.sizes[self.groups] > 1, loadings, np.sign(loadings))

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

    @property
    def error(self) -> float:
        """The standard error of the gain."""
        communal = np.bincount(self.groups, self.loadings**2)
        variance = (communal @ self.between**2 @ communal - np.sum(self.loadings**4)) / 2
        return float(np.sqrt(max(variance, 0) / self.correlations.n_rows))

    @property
    def rows_between(self) -> np.ndarray:
        """The rows that each of `between` is worth, allowing for the noise in the factors."""
        reliabilities = self.precisions / (1 + self.precisions)
        return self.correlations.n_rows * np.outer(reliabilities, reliabilities)

    def shrunk_between(self) -> np.ndarray:
        """The factors' correlations, less the share of them that chance would give.

        Two factors whose columns were never answered together show none.
        """
        is_shown = ~np.eye(self.n_factors, dtype=bool)
        if (known := self.correlations.known) is not None:
            members = (self.groups[:, None] == np.arange(self.n_factors)).astype(np.float32)
            is_shown &= members.T @ known @ members > 0
        raw = self.between.clip(-1, 1) * is_shown
        chance = np.sum((1 - raw**2) ** 2 * is_shown)
        kept = max(1 - chance / max(np.sum(self.rows_between * raw**2), 1e-12), 0)
        return invertible(np.eye(self.n_factors) + kept * raw)

    def merge_losses(self) -> np.ndarray:
        return merge_losses(self.between, self.precisions, self.sizes)

    def merged(self, *pairs: Sequence[int]) -> "ObliqueFit":
        """The fit with the second group of each pair joined to the first."""
        numbers, turns = np.arange(self.n_factors), np.ones(self.n_factors)
        for a, b in pairs:
            numbers[b], turns[b] = a, -1 if self.between[a, b] < 0 else 1
        return self.refitted(numbers[self.groups], self.loadings * turns[self.groups])

    def merged_down(self, size: int, apart: int = 0) -> "ObliqueFit":
        """Join the groups that lose least down to `size`, but no two of the first `apart`."""
        if (spare := self.n_factors - max(size, apart)) <= 0:
            return self
        losses = self.merge_losses()
        losses[:apart, :apart] = np.inf
        return self.merged(*cheapest_pairs(losses)[: (spare + 1) // 2]).merged_down(size, apart)

    def refitted(self, groups: np.ndarray, loadings: np.ndarray) -> "ObliqueFit":
        """A fit of other groups, under any numbers, to the same correlations."""
        return self.of(self.correlations, renumbered(groups), loadings)

    @cached_property
    def _downdate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Without column i, the means become m + shift[i] * t_i (Sherman and Morrison).

        Also gives each t_i's covariance with the means, and its variance.
        """
        groups, weights = self.groups, (self.loadings / (1 - self.loadings**2))[:, None]
        precisions = self.loadings[:, None] * weights
        shift = self.uncertainty[groups] / (1 - precisions * self.uncertainty[groups, groups, None])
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
        shift, with_means, variance = self._downdate
        variances = self.with_means.diagonal() + shift * (2 * with_means + shift * variance)
        return self.covariances_without_own / np.sqrt(variances.clip(min=1e-9))

    @property
    def pattern(self) -> np.ndarray:
        """(n_columns, n_factors) the coefficients of each column's regression on those means."""
        ridge = _PATTERN_RIDGE * np.eye(self.n_factors)
        return self.affinities @ np.linalg.inv(as_correlations(self.with_means) + ridge)


def renumbered(groups: np.ndarray) -> np.ndarray:
    """The same groups in the same order, numbered from 0 without a gap."""
    return (np.bincount(groups) > 0).cumsum()[groups] - 1


def rough_loadings(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Loadings to start EM from, for columns whose correlations are about those of `points`."""
    order, sizes = np.lexsort(((points**2).sum(1), groups)), np.bincount(groups)
    longest = order[sizes.cumsum() - 1]
    signs = np.sign(np.einsum("cd,cd->c", points, points[longest[groups]]))
    centres = np.add.reduceat((points * signs[:, None])[order], sizes.cumsum() - sizes)
    along = np.einsum("cd,cd->c", points, centres[groups])
    return _START_LOADING * np.where(along < 0, -1, 1)


def merge_losses(between: np.ndarray, precisions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n_factors, n_factors) about the gain that is lost if two groups share one factor.

    Their signal has two principal axes. One factor keeps the first, and the second becomes noise.
    """
    a, b = precisions, precisions[:, None]
    minor = (a + b) / 2 - np.sqrt((a - b) ** 2 / 4 + between**2 * a * b)
    minor, others = minor.clip(min=0), sizes + sizes[:, None] - 1
    return (others * np.log1p(minor / others) - np.log1p(minor)) / 2


def cheapest_pairs(losses: np.ndarray) -> list[tuple[int, int]]:
    """Pairs that share no factor, from the least of the finite `losses` up."""
    first, second = np.nonzero(np.triu(losses < np.inf, 1))
    order, pairs, taken = losses[first, second].argsort(kind="stable"), [], set[int]()
    for pair in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return pairs


def invertible(correlations: np.ndarray) -> np.ndarray:
    """The nearest correlations with no eigenvalue at 0 or below."""
    values, vectors = np.linalg.eigh(correlations)
    return as_correlations((vectors * values.clip(min=_MIN_SIGNAL)) @ vectors.T)


def as_correlations(covariance: np.ndarray) -> np.ndarray:
    spread = np.sqrt(covariance.diagonal().clip(min=1e-12))
    return covariance / spread / spread[:, None]
