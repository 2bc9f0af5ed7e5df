"""Whether a mixture describes the rows well enough for its information to be theirs."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from corexq.estimators.columns import RANK_NOISE, Variable
from corexq.estimators.linear import log_stretch
from corexq.estimators.mixture.density import Density, log_sum_exp
from corexq.estimators.screen import pair_evidence

_LEVEL = 0.001  # of the test of distances, so that a true model is seldom doubted
# Many overlapping components are tiles on a curved density, and their errors hide each other.
_MOST_OVERLAPPING, _SEPARATE = 3, 0.9
_MOST_CELLS = 4e6  # pairs of rows times components, which bounds time and memory
_BLUR = 0.1  # of what the other columns leave of one, at which it loses 0.05 nats
_ICA_STEPS = 50  # real sources are found in far fewer, and Gaussian ones never
_MOST_SCORED = 400  # rows; a misfit worth correcting shows in that many


def fits(density: Density, points: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the rows, each whitened by a component drawn for it, look like independent noise."""
    n_rows, width = points.shape
    squares = density.squared_distances(points)
    log_joint = density.log_joint(squares)
    certainty = np.exp(log_joint.max(axis=1) - log_sum_exp(log_joint)).mean()
    if len(density.weights) > _MOST_OVERLAPPING and certainty < _SEPARATE:
        return False
    drawn = np.argmax(log_joint + rng.gumbel(size=squares.shape), axis=1)
    white, roots = points - density.means[drawn], density.inverse_roots()
    for index, root in enumerate(roots):
        rows = (drawn == index) | (len(roots) == 1)
        white[rows] = white[rows] @ root.T
    own = squares[np.arange(n_rows), drawn]
    law = stats.chi2(width) if np.isinf(density.dof) else stats.f(width, density.dof, scale=width)
    if stats.kstest(own, law.cdf).pvalue < _LEVEL:
        return False
    # A Student's columns share their scale. At a Gaussian's distance they would not.
    quantiles = np.clip(law.cdf(own), 1 / n_rows**2, 1 - 1 / n_rows**2)
    white *= np.sqrt(stats.chi2.ppf(quantiles, width) / (own + 1e-300))[:, None]
    if stats.kstest(white.ravel(), "norm").pvalue < _LEVEL:
        return False
    return not np.any(pair_evidence(white) > 0)


def blurred_by_ranks(density: Density, points: np.ndarray, columns: Variable) -> bool:
    """Whether the noise in normal scores is felt beside the density's thinnest directions."""
    ranked = [np.array_equal(own, c.scores) for own, c in zip(points.T, columns, strict=True)]
    precisions = np.diagonal(np.linalg.inv(density.scatters), axis1=1, axis2=2).mean(axis=0)
    return bool(RANK_NOISE / len(points) * precisions[ranked].max(initial=0) > _BLUR)


def margin_excess(
    density: Density, scored: np.ndarray, others: np.ndarray, parts: Sequence[np.ndarray]
) -> float:
    """The nats by which a badly fitted margin inflates the information, or 0.

    The model's q(x | y), averaged over the y of `others`, is a second density for x. Where it beats
    the model's own q(x), the gap was counted as information: one Gaussian over many clusters finds
    several times the truth that way. Past the log of the rows this sees nothing.

    References
    ----------
    Poole et al. (2019). On variational bounds of mutual information. The leave-one-out bound.
    """
    scored = scored[:_MOST_SCORED]
    others = others[: max(1, int(_MOST_CELLS / (len(scored) * len(density.weights))))]
    gaps = [0.0]
    for part in parts:
        rest = np.setdiff1d(np.arange(scored.shape[1]), part)
        conditional = _log_density_of_pairs(density, scored, others, part)
        conditional -= density.margin(rest).log_density(others[:, rest])
        averaged = log_sum_exp(conditional) - np.log(len(others))
        gaps.append(float(np.mean(averaged - density.margin(part).log_density(scored[:, part]))))
    return max(gaps)


def source_excess(
    density: Density, scored: np.ndarray, others: np.ndarray, parts: Sequence[np.ndarray]
) -> float:
    """The same as `margin_excess`, where independent components give the second density.

    It works at any strength of dependence, but only for linear blends of sources that are not
    Gaussian. One right margin makes a bound, so the smaller gap is enough.
    """
    # Slow to import, and seldom needed.
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    gaps = []
    for part in parts:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # any rotation gives a density
            ica = FastICA(max_iter=_ICA_STEPS, random_state=0).fit(others[:, part])
        entropy = log_stretch(ica.transform(scored[:, part])).sum()
        entropy -= np.linalg.slogdet(ica.components_)[1]
        gaps.append(float(-density.margin(part).log_density(scored[:, part]).mean() - entropy))
    return max(0.0, min(gaps))


def _log_density_of_pairs(
    density: Density, first: np.ndarray, second: np.ndarray, part: np.ndarray
) -> np.ndarray:
    """(n, m) for the columns `part` of each row of `first` with the rest of each of `second`."""
    inside = np.isin(np.arange(first.shape[1]), part)
    roots = density.inverse_roots()
    squares = np.empty((len(density.means), len(first), len(second)))
    for index, mean in enumerate(density.means):
        root = roots[index % len(roots)]
        left, right = ((first - mean) * inside) @ root.T, ((mean - second) * ~inside) @ root.T
        squares[index] = cdist(left, right, "sqeuclidean")
    return log_sum_exp(density.log_joint(np.moveaxis(squares, 0, -1)))
