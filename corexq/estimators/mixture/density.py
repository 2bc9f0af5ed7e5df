"""Mixtures of Gaussian or Student components, whose margins are mixtures of the same kind.

scikit-learn's mixtures are Gaussian only, and one far row on held-out data would decide the mean.

References
----------
Peel and McLachlan (2000). Robust mixture modelling using the t distribution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import gammaln, softmax

# Degrees of freedom, from Cauchy's to Gaussian, so close that the nearest is as good as the best.
_TAILS = np.array([*2 ** np.arange(0, 7.1, 1 / 3), np.inf])
_MOST_STEPS = 60  # by then EM gains less than held-out rows can tell
_GAIN = 1e-3  # nats per row and step; a tenth of the usual standard error
FLOOR = 1e-12  # added to each variance, so that an exact relation has a density


@dataclass(frozen=True)
class Density:
    """A fitted mixture.

    Attributes
    ----------
    weights : ndarray
        (k,)
    means : ndarray
        (k, d)
    scatters : ndarray
        (k, d, d), or (1, d, d) if the components share one.
    dof : float
        The components' degrees of freedom; infinite for Gaussian ones.
    """

    weights: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    dof: float

    def margin(self, columns: np.ndarray) -> "Density":
        """The density of these columns alone."""
        scatters = self.scatters[:, columns[:, None], columns]
        return Density(self.weights, self.means[:, columns], scatters, self.dof)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(n,) for points (n, d)."""
        return log_sum_exp(self.log_joint(self.squared_distances(points)))

    def log_joint(self, squares: np.ndarray) -> np.ndarray:
        """The log probability of a point and a component, from squared distances (..., k)."""
        constants = np.log(self.weights) - np.linalg.slogdet(self.scatters)[1] / 2
        return constants + _log_kernel(squares, self.means.shape[1], self.dof)

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        """(n, k) Mahalanobis's, to each component."""
        roots = self.inverse_roots()
        if len(roots) == 1:
            return cdist(points @ roots[0].T, self.means @ roots[0].T, "sqeuclidean")
        white = ((points - mean) @ root.T for mean, root in zip(self.means, roots, strict=True))
        return np.column_stack([np.einsum("ij,ij->i", each, each) for each in white])

    def inverse_roots(self) -> list[np.ndarray]:
        """For each scatter, the lower triangular matrix that whitens it."""
        identity = np.eye(self.means.shape[1])
        roots = np.linalg.cholesky(self.scatters)
        return [solve_triangular(root, identity, lower=True, check_finite=False) for root in roots]


def fit_density(points: np.ndarray, labels: np.ndarray, tied: bool) -> Density:
    """EM from a component for each label. Components that lose all their rows are dropped."""
    n_rows, width = points.shape
    shares = (labels[:, None] == np.unique(labels)) * 1.0
    # Far rows start with less weight, or one of them would set the whole scatter.
    radii = np.sum(points**2, axis=1, keepdims=True)
    trust, dof, last = np.minimum(1, 10 * np.median(radii) / (radii + FLOOR)), np.inf, -np.inf
    for _ in range(_MOST_STEPS):
        density = _m_step(points, shares, trust, tied, dof)
        squares = density.squared_distances(points)
        dof = _best_dof(squares[np.arange(n_rows), shares.argmax(axis=1)], width)
        density = Density(density.weights, density.means, density.scatters, dof)
        log_joint = density.log_joint(squares)
        if (likelihood := log_sum_exp(log_joint).mean()) < last + _GAIN:
            break
        last, shares = likelihood, softmax(log_joint, axis=1)
        kept = shares.sum(axis=0) > 0.5
        shares = shares[:, kept]
        trust = np.ones((n_rows, 1)) if np.isinf(dof) else (dof + width) / (dof + squares[:, kept])
    return density


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Over the last axis, for finite values; several times as fast as scipy's."""
    top = values.max(axis=-1)
    return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


def _m_step(
    points: np.ndarray, shares: np.ndarray, trust: np.ndarray, tied: bool, dof: float
) -> Density:
    """Dividing by the sum of the weights has the usual fixed point, and gets there sooner."""
    width = points.shape[1]
    weighted = shares * trust
    totals, sizes = weighted.sum(axis=0), shares.sum(axis=0)
    means = weighted.T @ points / totals[:, None]
    if tied:
        sums = (points * weighted.sum(axis=1, keepdims=True)).T @ points
        scatters = (sums - (means * totals[:, None]).T @ means)[None] / totals.sum()
    else:
        sums = np.array([(points * own[:, None]).T @ points for own in weighted.T])
        sums -= totals[:, None, None] * means[:, :, None] * means[:, None]
        # As if each component also had a few rows like the rest, so that none can collapse.
        prior = (width / 2 + 1) / sizes[:, None, None]
        scatters = (sums / totals[:, None, None] + prior * sums.sum(axis=0) / totals.sum()) / (
            1 + prior
        )
    floor = FLOOR * np.maximum(np.sum(means**2 * (totals / totals.sum())[:, None], axis=0), 1)
    floor = floor + FLOOR * np.diagonal(scatters, axis1=1, axis2=2).max(axis=0)
    return Density(sizes / sizes.sum(), means, scatters + np.diag(floor), dof)


def _best_dof(squares: np.ndarray, width: int) -> float:
    """Gaussian, unless heavier tails gain more than BIC's price of a parameter."""
    gains = np.array([_log_kernel(squares, width, dof).sum() for dof in _TAILS])
    gains[-1] += np.log(len(squares)) / 2
    return float(_TAILS[gains.argmax()])


def _log_kernel(squares: np.ndarray, width: int, dof: float) -> np.ndarray:
    if np.isinf(dof):
        return -(squares + width * np.log(2 * np.pi)) / 2
    constant = gammaln((dof + width) / 2) - gammaln(dof / 2) - width / 2 * np.log(dof * np.pi)
    return constant - (dof + width) / 2 * np.log1p(squares / dof)
