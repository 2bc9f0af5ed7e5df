"""The groups that gain most at one size, and the steps from one size to the next."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch

from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.significance import FACTOR_MARGIN
from corexq.engine.spectral import halves, rough_loadings, varimax

_MAX_ROUNDS = 8  # of moving columns; they stay after two or three unless they go round in a circle
_ALWAYS_ROTATED = 32  # beyond this a rotation costs ten times as much as a step from the next size
_ROUGHLY = 2e-4  # a rotation has only to say where each column is strongest
_SHORTLIST = 2  # merges that get a fit of their own, since their losses are only estimated
# A rotation's groups are taken unless others gain this share more. They are the ones that
# simple structure gives, and near ties otherwise go to whichever splits off a pair of synonyms.
_TIE = 0.005
# Scales closer than this are not told apart (Henseler, Ringle and Sarstedt, 2015).
MOST_RELATED = 0.9
_SAME_FACTOR = 0.95  # not even on request: with many rows, any slight misfit gives such a pair


class Search:
    """Fits of any size to the columns of `start`."""

    def __init__(self, start: CorrelatedFit, seed: int) -> None:
        self._start, self._seed = start, seed
        self.correlations = start.correlations
        self.most = len(start.groups) // 2

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix's eigenvalues, falling, and its eigenvectors."""
        assert self.correlations.matrix is not None
        values, vectors = np.linalg.eigh(self.correlations.matrix)
        return values[::-1], vectors[:, ::-1]

    def best(self, size: int, *rivals: CorrelatedFit | None) -> CorrelatedFit:
        """The best of a rotation and of `rivals` of that size, once their columns have moved."""
        starts = [fit for fit in rivals if fit and fit.n_factors == size]
        if not starts or size <= _ALWAYS_ROTATED:
            starts.insert(0, self.rotated(size))
        fits = [reassigned(fit) for fit in _distinct(starts)]
        leader = max(fit.gain for fit in fits)
        fit = next(fit for fit in fits if fit.gain >= leader - _TIE * abs(leader))
        # Where two factors are one, another group may hold two.
        while fit.closest > MOST_RELATED and (rival := self.split(merged(fit))):
            if (rival := reassigned(rival)).gain <= fit.gain * (1 + _TIE):
                break
            fit = rival
        return fit

    def rotated(self, size: int) -> CorrelatedFit:
        """Groups from the leading eigenvectors.

        Rotating them at equal strength is an oblique rotation of the loadings, made for columns
        that each have one factor (Harris and Kaiser, 1964).
        """
        vectors = self.spectrum[1][:, :size]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        rotated = varimax(torch.from_numpy(vectors / lengths), tolerance=_ROUGHLY).numpy()
        groups = _with_two_each(np.abs(rotated))
        own = torch.from_numpy(rotated * lengths * (groups[:, None] == np.arange(size)))
        return self._start.refitted(groups, rough_loadings(own).sum(1).numpy())

    def split(self, fit: CorrelatedFit) -> CorrelatedFit | None:
        """The fit with one group cut in two: that whose halves would lose most by merging."""
        members = torch.from_numpy(fit.groups[:, None] == np.arange(fit.n_factors))
        sides, cut = halves(
            torch.from_numpy(fit.loadings)[:, None] * members,
            members,
            lambda vectors: torch.from_numpy(self.correlations.times(vectors.numpy())),
            self._seed,
        )
        if not cut:
            return None
        seconds, rough = (sides[:, 1::2] != 0).numpy(), rough_loadings(sides).sum(1).numpy()
        loadings = np.where(np.isin(fit.groups, cut), rough, fit.loadings)
        finer = fit.refitted(
            np.where(seconds.any(1), fit.n_factors + seconds.argmax(1), fit.groups), loadings
        )
        losses = merge_losses(finer.between, finer.precisions, finer.sizes)
        best = losses[cut, fit.n_factors + np.arange(len(cut))].argmax()
        loadings = np.where(fit.groups == cut[best], finer.loadings, fit.loadings)
        return fit.refitted(np.where(seconds[:, best], fit.n_factors, fit.groups), loadings)

    def is_real(self, fit: CorrelatedFit, smaller: CorrelatedFit) -> bool:
        """Whether a fit gains more over one with a factor less than a search would find in noise.

        That is about a nat for each column of the group that is cut, and for each new correlation.
        """
        overlap = np.zeros((smaller.n_factors, fit.n_factors))
        np.add.at(overlap, (smaller.groups, fit.groups), 1)
        cut = (smaller.sizes - overlap.max(1)).argmax()
        bar = smaller.sizes[cut] + smaller.n_factors + FACTOR_MARGIN
        evidence = (fit.gain - smaller.gain) * self.correlations.n_rows
        return bool(evidence > bar) and fit.closest < _SAME_FACTOR


def reassigned(fit: CorrelatedFit, fixed: np.ndarray | bool = False) -> CorrelatedFit:
    """Move each column that is not `fixed` to the factor that predicts it best from all others."""
    best, seen, columns = fit, {fit.groups.tobytes()}, np.arange(len(fit.groups))
    for _ in range(_MAX_ROUNDS):
        strengths, groups, sizes = np.abs(fit.affinities), fit.groups.copy(), fit.sizes.copy()
        wanted = np.where(fixed, groups, strengths.argmax(1))
        leads = strengths[columns, wanted] - strengths[columns, groups]
        for column in np.argsort(-leads)[: np.count_nonzero(leads > 0)]:
            if sizes[groups[column]] > 2:
                sizes[groups[column]] -= 1
                sizes[wanted[column]] += 1
                groups[column] = wanted[column]
        if groups.tobytes() in seen:
            break
        seen.add(groups.tobytes())
        loadings = np.where(groups == fit.groups, fit.loadings, fit.affinities[columns, groups])
        fit = fit.refitted(groups, loadings)
        best = max(best, fit, key=lambda each: each.gain)
    return best


def merged(fit: CorrelatedFit, apart: int = 0) -> CorrelatedFit:
    """The fit with the two groups joined that lose least by it, but no two of the first `apart`."""
    first, second = np.triu_indices(fit.n_factors, 1)
    first, second = first[second >= apart], second[second >= apart]
    fits = []
    for pair in np.argsort(merge_losses(fit.between, fit.precisions, fit.sizes)[first, second])[
        :_SHORTLIST
    ]:
        a, b = first[pair], second[pair]
        turned = np.where((fit.groups == b) & (fit.between[a, b] < 0), -1, 1)
        fits.append(fit.refitted(np.where(fit.groups == b, a, fit.groups), fit.loadings * turned))
    return max(fits, key=lambda each: each.gain)


def merge_losses(between: np.ndarray, precisions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n_factors, n_factors) about the gain that is lost if two groups share one factor.

    Their signal has two principal axes. One factor keeps the first, and the second becomes noise.
    """
    a, b = precisions, precisions[:, None]
    minor = (a + b) / 2 - np.sqrt((a - b) ** 2 / 4 + between**2 * a * b)
    minor, others = minor.clip(min=0), sizes + sizes[:, None] - 1
    return (others * np.log1p(minor / others) - np.log1p(minor)) / 2


def _distinct(fits: list[CorrelatedFit]) -> Iterable[CorrelatedFit]:
    """The first of each set of fits whose groups differ only in their numbers."""
    by_groups: dict[bytes, CorrelatedFit] = {}
    for fit in fits:
        first_members = np.unique(fit.groups, return_index=True)[1]
        by_groups.setdefault(first_members[fit.groups].tobytes(), fit)
    return by_groups.values()


def _with_two_each(strengths: np.ndarray) -> np.ndarray:
    """Each column's strongest factor, except where another would be left with under two."""
    groups, size = strengths.argmax(1), strengths.shape[1]
    while (sizes := np.bincount(groups, minlength=size)).min() < 2:
        short = sizes.argmin()
        groups[np.where(sizes[groups] > 2, strengths[:, short], -1).argmax()] = short
    return groups
