"""Step 3: the columns in groups, for any number of them."""

import math

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from corexq.engine.spectral import above_noise, leading_eigenvectors, noise_edge
from corexq.engine.tables.correlate import Correlations
from corexq.engine.tables.factor_model import ObliqueFit, renumbered, rough_loadings

# Principal axes per group. A few spare ones let a weak group be seen past a strong group's facets.
_AXES = 1.25
# Clustering costs the square of the columns, so it takes so many, or this many for each group.
_LANDMARKS, _LANDMARKS_PER_GROUP = 600, 16
_MAX_ROUNDS = 6  # of moving columns; they stay after two or three unless they go round in a circle
_SETTLED = 0.005  # in a wide table close calls always flip; this share of moves ends the rounds


class Groupings:
    """The groups of any size that some correlations give, each fitted when it is asked for."""

    def __init__(self, correlations: Correlations, seed: int) -> None:
        self.correlations, self._seed = correlations, seed
        self.n_columns = len(correlations.communalities)
        self.edge = noise_edge(self.n_columns, correlations.n_rows)
        self.fits: dict[int, ObliqueFit] = {}
        self._values, self._axes = np.empty(0), np.empty((self.n_columns, 0))

    def __getitem__(self, size: int) -> ObliqueFit:
        if size not in self.fits:
            directions, strengths = self._directions(math.ceil(_AXES * size))
            groups = _with_two_each(_clustered(directions, self._landmarks(size), size))
            loadings = rough_loadings(directions * strengths, groups)
            self.fits[size] = reassigned(ObliqueFit.of(self.correlations, groups, loadings))
        return self.fits[size]

    def offer(self, rival: ObliqueFit) -> bool:
        """Whether a fit that was reached another way takes the place of the one of its size."""
        present = self.fits.get(rival.n_factors)
        if present and rival.gain <= present.gain:
            return False
        self.fits[rival.n_factors] = reassigned(rival)
        return True

    def retry(self, size: int) -> bool:
        """Offer the size as reached from more groups, which are less likely to have joined two."""
        more = self[min(math.ceil(_AXES * size), self.n_columns // 2)]
        return self.offer(reassigned(more.merged_down(size)))

    def scree(self) -> np.ndarray:
        """The principal axes' eigenvalues, down to some that noise could give."""
        found = above_noise(self._reduced, self.n_columns, self.edge, self._seed, _AXES)
        self._values, self._axes = found
        return self._values

    def _directions(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(n_columns, count) unit vectors among the first principal axes, and the axes' weights."""
        if min(count, self.n_columns) > len(self._values):
            ahead = max(count, 2 * len(self._values))
            found = leading_eigenvectors(self._reduced, self.n_columns, ahead, self._seed, True)
            self._values, self._axes = found
        # Halfway between loadings, where the strongest factor rules, and axes of equal weight.
        strengths = self._values[:count].clip(min=1e-6) ** 0.25
        points = self._axes[:, :count] * strengths
        return points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12), strengths

    def _landmarks(self, size: int) -> np.ndarray:
        """Columns at even steps of their weight on the first axis, whatever their order."""
        count = min(max(_LANDMARKS, _LANDMARKS_PER_GROUP * size), self.n_columns)
        return np.abs(self._axes[:, 0]).argsort()[np.arange(count) * self.n_columns // count]

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        unique = 1 - self.correlations.communalities[:, None]
        return self.correlations.times(vectors) - unique * vectors


def reassigned(fit: ObliqueFit, fixed: np.ndarray | bool = False) -> ObliqueFit:
    """Move each column that is not `fixed` to the factor with its largest pattern coefficient."""
    columns, seen = np.arange(len(fit.groups)), {fit.groups.tobytes()}
    for _ in range(_MAX_ROUNDS if fit.n_factors > 1 else 0):
        strengths, groups, sizes = np.abs(fit.pattern), fit.groups.copy(), fit.sizes.copy()
        wanted = np.where(fixed, groups, strengths.argmax(1))
        leads = strengths[columns, wanted] - strengths[columns, groups]
        for column in np.argsort(-leads)[: np.count_nonzero(leads > 0)].tolist():
            if sizes[groups[column]] > 2:
                sizes[groups[column]] -= 1
                sizes[wanted[column]] += 1
                groups[column] = wanted[column]
        if groups.tobytes() in seen:
            break
        seen.add(groups.tobytes())
        stays = groups == fit.groups
        fit = fit.refitted(groups, np.where(stays, fit.loadings, fit.affinities[columns, groups]))
        if stays.mean() > 1 - _SETTLED:
            break
    return fit


def _clustered(directions: np.ndarray, landmarks: np.ndarray, size: int) -> np.ndarray:
    """(n_columns, size) closeness to Ward's clusters of the landmarks, which keep their own."""
    count, points = len(landmarks), directions[landmarks]
    distances = np.sqrt((1 - np.abs(squareform(points @ points.T, checks=False))).clip(min=0))
    merges = linkage(distances, "ward")[: count - size, :2].astype(int).tolist()
    roots = list(range(2 * count - size))
    for node, (left, right) in reversed(list(enumerate(merges, count))):
        roots[left] = roots[right] = roots[node]
    labels = renumbered(np.array(roots[:count]))
    members = labels[:, None] == np.arange(size)
    centres = points.T @ (members * rough_loadings(points, labels)[:, None])
    closeness = np.abs(directions @ (centres / np.linalg.norm(centres, axis=0).clip(min=1e-12)))
    closeness[landmarks] += 2 * members
    return closeness


def _with_two_each(closeness: np.ndarray) -> np.ndarray:
    """Each column's closest group, except where another would be left with under two."""
    groups, size = closeness.argmax(1), closeness.shape[1]
    while (sizes := np.bincount(groups, minlength=size)).min() < 2:
        short = sizes.argmin()
        groups[np.where(sizes[groups] > 2, closeness[:, short], -1).argmax()] = short
    return groups
