"""The functions of the given columns that a regression may choose from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr, ndtri

from corexq.estimators.columns import FEW_LEVELS, Column, Variable
from corexq.estimators.linear import standardise

_HALF_WAVES = 10  # across a column's ranks: enough for a curve that turns nine times
_MOST_CELLS = 2e7  # in the table of single terms; past it each column gets fewer waves
_MOST_FOR_TRIPLES = 12  # columns; the products of three grow as the cube
_KNOTS = 8  # of a curve along a direction
_NEWTON_STEPS = 4  # a direction that starts near the right one has settled by then
_MOST_TUNED = 3000  # rows that place a direction or the bumps; the fit then uses all
_MOST_FOR_BUMPS = 4  # columns; more cannot be covered by a few hundred bumps
_BUMPS = (16, 48, 144)  # each covering is about half as coarse as the last, in a plane


@dataclass(frozen=True)
class Block:
    """Terms that enter a regression together.

    Attributes
    ----------
    values : ndarray
        (n, m) their values.
    columns : frozenset of int
        The given columns that they depend on.
    n_rivals : int
        How many such blocks this one was the best of.
    n_tuned : int
        The parameters that were fitted in making it.
    """

    values: np.ndarray
    columns: frozenset[int]
    n_rivals: int = 1
    n_tuned: int = 0


class Terms:
    """Curves in one column, products of columns, curves along a direction, and local bumps.

    Attributes
    ----------
    singles : ndarray
        (n, p) the standardised terms that depend on one column.
    owner, kind : ndarray
        (p,) each one's column, and its place among that column's terms.
    raw, ranked : ndarray
        (n, w) the columns as they came and as normal scores, with categories as indicators.
    """

    def __init__(self, given: Variable) -> None:
        n_waves = min(_HALF_WAVES, int(_MOST_CELLS / (len(given[0].values) * len(given))))
        parts = [_curves(column, n_waves) for column in given]
        self.singles = standardise(np.hstack([values for values, _ in parts]))
        self.kind = np.concatenate([kinds for _, kinds in parts])
        self.owner = np.repeat(np.arange(len(given)), [len(kinds) for _, kinds in parts])
        self.n_columns = len(given)
        self._line_owner = self.owner[self.kind == 0]
        self.raw = self.singles[:, self.kind == 0]
        self.ranked = self.raw.copy()
        for index in np.flatnonzero(self.kind == 1):
            self.ranked[:, self._line_owner == self.owner[index]] = self.singles[:, [index]]

    def block(self, chosen: np.ndarray, n_rivals: int) -> Block:
        """These single terms, by number."""
        return Block(self.singles[:, chosen], frozenset(self.owner[chosen].tolist()), n_rivals)

    def families(self) -> Iterator[Block]:
        """One kind of term for all columns: effects that are each too weak to see can add up."""
        for kind in range(4):
            if np.sum(self.kind == kind) > 1:
                yield self.block(np.flatnonzero(self.kind == kind), 4)

    def products(self, residual: np.ndarray, parents: list[Block]) -> Iterator[Block]:
        """The product of a column with another, or with a chosen term, that fits best."""
        for lines in (self.raw, self.ranked):
            left = np.hstack([lines, *(parent.values for parent in parents)])
            fit = ((left * residual[:, None]).T @ lines) ** 2 / ((left**2).T @ lines**2 + 1)
            i, j = np.unravel_index(fit.argmax(), fit.shape)
            width = lines.shape[1]
            owners = parents[i - width].columns if i >= width else {int(self._line_owner[i])}
            columns = frozenset({*owners, int(self._line_owner[j])})
            yield Block(left[:, [i]] * lines[:, [j]], columns, fit.size)

    def last_resorts(self, residual: np.ndarray, active: frozenset[int]) -> Iterator[Block]:
        """Blocks that cost more to try: for when the simple ones have nothing left to give."""
        if 3 <= (width := self.raw.shape[1]) <= _MOST_FOR_TRIPLES:
            fit = [(self.raw * (residual * line)[:, None]).T @ self.raw for line in self.raw.T]
            distinct = np.sum(np.diff(np.indices((width,) * 3), axis=0) > 0, axis=0) == 2
            best = list(np.unravel_index((np.abs(fit) * distinct).argmax(), distinct.shape))
            columns = frozenset(self._line_owner[best].tolist())
            yield Block(self.raw[:, best].prod(axis=1, keepdims=True), columns, comb(width, 3))
        for columns in (active, frozenset(range(self.n_columns)))[len(active) == self.n_columns :]:
            if 1 < len(columns) <= _MOST_FOR_BUMPS:
                points = self.ranked[:, np.isin(self._line_owner, list(columns))]
                for size in _BUMPS:
                    if size <= len(points) // 8:  # so that each bump covers several rows
                        yield Block(_bumps(points, size), columns, len(_BUMPS))

    def ridges(self, target: np.ndarray) -> Iterator[Block]:
        """Curves along the direction in which `target` rises most, and that where it bends most.

        References
        ----------
        Friedman and Stuetzle (1981). Projection pursuit regression.

        Li (1992). On principal Hessian directions for data visualization and dimension reduction.
        """
        white = self._white
        if not 1 < white.shape[1] <= len(target) // 10:  # a direction needs rows to be found
            return
        slope = white.T @ target / len(target)
        bends, axes = np.linalg.eigh((white * (target - white @ slope)[:, None]).T @ white)
        for direction in (slope, axes[:, np.abs(bends).argmax()]):
            if np.linalg.norm(direction) > 1e-6:  # otherwise the slope has been taken out already
                values = _ridge(white, direction, target)
                yield Block(values, frozenset(range(self.n_columns)), 2, 2 * white.shape[1])

    @cached_property
    def _white(self) -> np.ndarray:
        variances, axes = np.linalg.eigh(self.raw.T @ self.raw / len(self.raw))
        kept = variances > 1e-10  # the rest are exact relations among the columns
        return self.raw @ axes[:, kept] / np.sqrt(variances[kept])


def _curves(column: Column, n_waves: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's terms and their kinds. Even kinds up to 4 are powers of its own values.

    Those are exact for laws in the column's units, and the terms in ranks hold under any warp.
    """
    if column.nominal or len(column.levels) == 2:
        indicators = column.indicators(min(FEW_LEVELS, len(column.levels) - 1))
        return indicators, np.zeros(indicators.shape[1], dtype=int)
    raw, scores = standardise(column.values), column.tied_scores()
    powers = [values**power for power in (1, 2, 3) for values in (raw, scores)]
    waves = np.cos(np.pi * ndtr(scores)[:, None] * np.arange(1, n_waves + 1))
    values = np.column_stack([*powers, np.abs(raw), waves])
    return values, np.arange(values.shape[1])


def _ridge(white: np.ndarray, direction: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A cubic spline along a direction, and its change with that direction.

    With the second part, a small error in the direction leaves only its square in the residual.
    """
    some = slice(None, None, -(-len(target) // _MOST_TUNED))
    for rows in [some] * (_NEWTON_STEPS - 1) + [slice(None)]:
        direction = direction / np.linalg.norm(direction)
        index = (white[rows] @ direction)[:, None]
        past_knot = np.maximum(index - np.quantile(index, np.arange(1, _KNOTS) / _KNOTS), 0)
        powers, squares = np.vander(index[:, 0], 4, increasing=True), past_knot**2
        curve = np.hstack([powers, squares * past_knot])
        slopes = np.hstack([np.arange(1, 4) * powers[:, :3], 3 * squares])
        turns = white[rows] * (slopes @ np.linalg.lstsq(curve, target[rows])[0][1:])[:, None]
        values = np.hstack([curve, turns])
        if rows is some:
            step = np.linalg.lstsq(values, target[rows], rcond=1e-8)[0][curve.shape[1] :]
            direction = direction + step - direction * (direction @ step)
    return values[:, 1:]


def _bumps(points: np.ndarray, size: int) -> np.ndarray:
    """Gaussian bumps on rows that lie far from each other, twice as wide as the gaps."""
    points = ndtri(0.05 + 0.9 * ndtr(points))  # or the centres would all lie in the tails
    some = points[:: -(-len(points) // _MOST_TUNED)]
    centres, gaps = [0], np.full(len(some), np.inf)
    while len(centres) <= size:
        gaps = np.minimum(gaps, np.sum((some - some[centres[-1]]) ** 2, axis=1))
        centres.append(int(gaps.argmax()))
    return np.exp(cdist(points, some[centres[:size]], "sqeuclidean") / -(4 * gaps.max() + 1e-12))
