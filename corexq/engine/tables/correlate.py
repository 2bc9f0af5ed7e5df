"""Step 2: the correlations of the related columns, whatever cells are missing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from corexq.engine.spectral import leading_eigenvectors, noise_edge
from corexq.engine.tables.quantified import Quantified

# Up to here the matrix is formed. Past it, products with the data stand in for it, unless some
# pairs need a value of their own and the matrix still fits in about a gigabyte of workspace.
_MATRIX_COLUMNS, _MATRIX_COLUMNS_IF_NEEDED = 1_000, 5_000
# Noise is added to every column, as this share of the usual column's own. So near copies cannot
# outweigh whole scales, and neither the groups nor the factors' correlations change.
_RIDGE = 0.15
_SKEWED = 0.05  # of the usual column's variance; with less in its skew, no difficulty factor shows
_FEW_GAPS = 0.05  # of the cells; so few are quicker taken off than multiplied through
_COLUMNS_AT_ONCE = 256
_PRIOR_ROWS = 5  # a pair with this few joint answers is known as well from the other pairs
_COMPLETION_STEPS, _MOST_RANK = 8, 40


class PairSums(NamedTuple):
    """Entry (i, j) adds over the rows that answer both columns. One row if all rows do."""

    counts: np.ndarray
    firsts: np.ndarray  # of column j
    squares: np.ndarray  # of column j
    products: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "PairSums":
        """From (n_rows, n_columns) values with NaN for gaps."""
        gaps = np.isnan(values)
        if not gaps.any():
            return cls._of_full_rows(values, weights)
        values = np.where(gaps, 0, values)
        if np.count_nonzero(gaps) < _FEW_GAPS * gaps.size:
            return cls._of_full_rows(values, weights)._less(gaps, values, weights)
        root = np.sqrt(weights).astype(values.dtype)[:, None]
        answered, weighted = ~gaps * root, values * root
        firsts, squares = answered.T @ weighted, answered.T @ (weighted * values)
        sums = answered.T @ answered, firsts, squares, weighted.T @ weighted
        return cls(*(part.astype(np.float64) for part in sums))

    @classmethod
    def _of_full_rows(cls, values: np.ndarray, weights: np.ndarray) -> "PairSums":
        own = weights.astype(values.dtype)
        weighted = values if (own == 1).all() else values * np.sqrt(own)[:, None]
        products = (weighted.T @ weighted).astype(np.float64)
        counts, firsts = np.full((1, values.shape[1]), weights.sum()), own @ values
        return cls(counts, firsts[None].astype(np.float64), products.diagonal()[None], products)

    def _less(self, gaps: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "PairSums":
        """Without each column's rows of `gaps`, which these sums took for answers of 0."""
        rows = np.flatnonzero(gaps.any(1))
        blank, values = sparse.csr_array(gaps[rows]), np.ascontiguousarray(values[rows])
        lacking = sparse.csc_array(blank.T * weights[rows])
        both = (lacking @ blank).toarray()
        counts = self.counts - both.diagonal() - both.diagonal()[:, None] + both
        is_known = counts > 1e-9 * self.counts  # or rounding would pass for rows
        firsts, squares = self.firsts - lacking @ values, self.squares - lacking @ values**2
        return PairSums(counts * is_known, firsts * is_known, squares * is_known, self.products)

    @property
    def n_rows(self) -> float:
        return _typical_rows(self.counts)

    def shrunk(self) -> np.ndarray:
        """The correlations, drawn towards 0 where few rows answer both columns."""
        matrix = self.pearson() * _trust(self.counts)
        np.fill_diagonal(matrix, 1)
        return matrix

    def pearson(self) -> np.ndarray:
        """Each pair's own correlation, so that skip logic does not distort it."""
        counts = self.counts.clip(min=1e-9)
        means = self.firsts / counts
        scales = (self.squares / counts - means**2).clip(min=1e-6) ** -0.5
        return ((self.products / counts - means * means.T) * scales * scales.T).clip(-1, 1)


@dataclass(frozen=True)
class Correlations:
    """A correlation matrix that is known by its products, and held unless it is too large."""

    times: Callable[[np.ndarray], np.ndarray]
    n_rows: float  # that a typical correlation rests on
    communalities: np.ndarray  # a first guess at what each column shares with the others
    ridge: float = 0.0
    matrix: np.ndarray | None = None
    known: np.ndarray | None = None  # which pairs were answered together; None if all were

    @classmethod
    def of_pairs(cls, matrix: np.ndarray, counts: np.ndarray) -> "Correlations":
        """From each pair's correlation, and the rows that it rests on, in one row if all alike."""
        trust, seen, n_rows = _trust(counts), counts > 2, _typical_rows(counts)
        matrix = matrix * seen
        np.fill_diagonal(matrix, 0)
        strongest = np.abs(matrix * trust).max(1)
        if trust.min() < 0.9:
            matrix = _completed(matrix, trust * seen, n_rows)
        ridge = _RIDGE * float(np.median(1 - strongest))
        matrix /= 1 + ridge
        np.fill_diagonal(matrix, 1)
        known = None if seen.all() else np.broadcast_to(seen, matrix.shape)
        return cls(matrix.dot, n_rows, strongest / (1 + ridge), ridge, matrix, known)

    @property
    def total(self) -> float:
        """The TC of Gaussians with these correlations, or infinity if that is not to be had."""
        if self.matrix is None or len(self.matrix) > _MATRIX_COLUMNS:
            return np.inf
        try:
            return -float(np.log(np.linalg.cholesky(self.matrix).diagonal()).sum())
        except np.linalg.LinAlgError:  # pairs from different rows need not fit together
            return np.inf

    def formed(self) -> np.ndarray:
        """The matrix, however large."""
        if self.matrix is not None:
            return self.matrix
        every = np.arange(len(self.communalities))
        blocks = np.array_split(every, len(every) // _COLUMNS_AT_ONCE + 1)
        return np.hstack([self.times((every[:, None] == own).astype(np.float32)) for own in blocks])


def correlate(data: Quantified, columns: np.ndarray) -> Correlations:
    """Those of some columns. Any two that were never answered together get a value inferred."""
    shares = data.counts[columns] / data.weight
    if not len(columns):
        return Correlations(np.eye(0).dot, data.weight, shares)
    has_unasked_pairs = np.sort(shares)[:2].sum() <= 1
    is_needed = has_unasked_pairs or np.mean(data.hermite[1, columns] ** 2) > _SKEWED
    if len(columns) > (_MATRIX_COLUMNS_IF_NEEDED if is_needed else _MATRIX_COLUMNS):
        scatter = data.scatter(columns, 1 / (shares * np.sqrt(data.weight)))
        n_rows = data.weight * float(shares.mean()) ** 2
        return Correlations(lambda vectors: scatter(vectors) + vectors, n_rows, 0 * shares)
    sums = _pair_sums(data, columns)
    matrix = _without_difficulty(sums.pearson(), data.hermite[:, columns])
    return Correlations.of_pairs(matrix, sums.counts)


def _trust(counts: np.ndarray) -> np.ndarray:
    """For each pair, from 0 for no joint answer up to 1."""
    return np.where(counts < counts.max() / 2, counts / (counts + _PRIOR_ROWS), 1.0)


def _typical_rows(counts: np.ndarray) -> float:
    seen = counts[counts > 2]
    return float(1 / np.mean(_trust(seen) ** 2 / seen)) if len(seen) else 1.0


def _pair_sums(data: Quantified, columns: np.ndarray) -> PairSums:
    values = data.values_of(columns)
    products = values.gram(values, data.weights).astype(np.float64)
    if not data.answered:
        counts = data.counts[None, columns]
        return PairSums(counts, 0 * counts, products.diagonal()[None], products)
    answered = data.answered.take(columns)
    sums = (answered.gram(each, data.weights) for each in (answered, values, values.squared()))
    return PairSums(*(part.astype(np.float64) for part in sums), products)  # type: ignore[call-arg]


def _without_difficulty(matrix: np.ndarray, hermite: np.ndarray) -> np.ndarray:
    """Correlations that hold no difficulty factors.

    Easy items correlate more with each other than with hard ones, which would pass for two
    factors. By Mehler's formula a correlation is a series in the polychoric one. Its first term
    follows a factor model, and its second is what skew adds. So that is solved for and taken off.
    """
    first, second = (np.outer(term, term) for term in hermite)
    roots = np.sqrt((1 + 4 * matrix * second / first.clip(min=1e-9) ** 2).clip(min=0))
    return matrix - (matrix - 2 * matrix / (1 + roots)).clip(-abs(second), abs(second))


def _completed(matrix: np.ndarray, trust: np.ndarray, n_rows: float) -> np.ndarray:
    """The matrix, with a low-rank fit to the pairs that are known in place of the others.

    The rank rises by a third at a time. Started all at once, the fit would follow the gaps.
    """
    size, weights = len(matrix), trust.copy()
    np.fill_diagonal(weights, 0)
    known, loadings = weights * matrix, np.zeros((size, 0))
    edge, most = noise_edge(weights.sum(1).max(), n_rows), min(_MOST_RANK, size // 2)
    while (rank := loadings.shape[1]) < most:
        residuals = known - weights * (loadings @ loadings.T)
        count = min(1 + rank // 3, most - rank)
        values, vectors = leading_eigenvectors(residuals.dot, size, count, 0)
        if not (is_real := values >= edge).any():
            break
        loadings = np.hstack([loadings, vectors[:, is_real] * np.sqrt(values[is_real])])
        penalty = np.eye(loadings.shape[1]) / np.sqrt(n_rows)
        left, right = np.triu_indices(len(penalty))
        scatters = np.empty((size, *penalty.shape))
        for _ in range(_COMPLETION_STEPS):
            halves = weights @ (loadings[:, left] * loadings[:, right])
            scatters[:, left, right] = scatters[:, right, left] = halves
            best = np.linalg.solve(scatters + penalty, (known @ loadings)[:, :, None])[:, :, 0]
            loadings = (loadings + best) / 2
    # Between parts that no chain of pairs links, there is nothing to infer from.
    parts = connected_components(weights > 0, directed=False)[1]
    inferred = (loadings @ loadings.T).clip(-1, 1) * (parts == parts[:, None])
    return known + (1 - weights) * inferred
