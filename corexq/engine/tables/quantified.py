"""A table whose every answer is a number, and the products with it that all later steps need."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from corexq.stream.sampling import DenseRows

_FORMED = 4  # columns for each vector, up to which a product costs as much as the whole matrix


class Matrix(NamedTuple):
    """(n_rows, n_columns) float32, as `stored` plus a `base` in every row, which may be sparse."""

    stored: np.ndarray | sparse.csc_array
    base: np.ndarray | None = None

    def take(self, columns: np.ndarray | slice) -> "Matrix":
        return Matrix(self.stored[:, columns], None if self.base is None else self.base[columns])

    def times(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors.astype(np.float32)
        products = self.stored @ vectors
        return products if self.base is None else products + self.base @ vectors

    def totals(self, per_row: np.ndarray) -> np.ndarray:
        """The transpose times (n_rows, width) values."""
        totals = (per_row.T @ self.stored).T
        return totals if self.base is None else totals + np.outer(self.base, per_row.sum(0))

    def squared(self) -> "Matrix":
        if self.base is None:
            return Matrix(self.stored * self.stored)
        changes = self.stored * self.stored + self.stored * (2 * self.base)
        return Matrix(sparse.csc_array(changes), self.base**2)

    def gram(self, other: "Matrix", weights: np.ndarray) -> np.ndarray:
        """Each column's weighted inner product with each of `other`."""
        if self.base is None and other is self:  # which is symmetric, and so half the work
            odd = np.flatnonzero(weights != 1)
            if 4 * len(odd) < len(weights):  # a few repeated rows are not worth a copy of all
                rows = self.stored[odd]
                return self.stored.T @ self.stored + rows.T * (weights[odd] - 1) @ rows
            scaled = self.stored * np.sqrt(weights)[:, None]
            return scaled.T @ scaled
        if self.base is None:
            return other.totals(self.stored * weights[:, None]).T
        products = sparse.csr_array(self.stored.T * weights) @ other.stored
        if other.base is not None:
            products = products.toarray() + np.outer(weights @ self.stored, other.base)
        return products + np.outer(self.base, other.totals(weights[:, None]))


class Links(NamedTuple):
    """Of each column with some scores, from which its own term is left out."""

    correlations: np.ndarray  # (n_columns, n_scores)
    chi_squares: np.ndarray

    @property
    def mis(self) -> np.ndarray:
        return -np.log1p(-(self.correlations**2).clip(max=0.99)) / 2


@dataclass(frozen=True)
class Quantified:
    """Columns with mean 0 and variance 1 where they are answered, and 0 in their gaps.

    This class serves numbers that are taken as they are. `ScaledAnswers` can learn them anew.
    """

    values: Matrix
    answered: Matrix | None  # 1 or 0; None if there is no gap
    weights: np.ndarray  # (n_rows,) float32
    counts: np.ndarray  # (n_columns,) the weight of the answers, as are the next four
    entropies: np.ndarray  # about the nats that there are to explain; 0 if the column is constant
    tails: np.ndarray  # the root of the excess kurtosis
    freedom: np.ndarray  # 1, or the number of values that were fitted to the answers
    hermite: np.ndarray  # (2, n_columns) a column's series in the normal variable behind it

    @classmethod
    def of(cls, rows: DenseRows) -> "Quantified":
        """From continuous values with NaN for gaps."""
        weights, gaps = rows.weights.astype(np.float32), np.isnan(rows.values)
        answered = (~gaps).astype(np.float32)
        counts = (weights @ answered).clip(min=1e-9)
        values = np.where(gaps, 0, rows.values).astype(np.float32, copy=False)
        values = (values - weights @ values / counts) * answered
        variances = weights @ values**2 / counts
        varies = variances > 1e-9
        values *= varies / np.sqrt(variances.clip(min=1e-9))
        tails = np.sqrt((weights @ np.square(values**2) / counts - 3).clip(min=0))
        known, ones = Matrix(answered) if gaps.any() else None, np.ones(len(counts))
        hermite = _hermite_of_ties(values, gaps, weights)
        return cls(
            Matrix(values), known, weights, counts * ones, varies * ones, tails, ones, hermite
        )

    @cached_property
    def weight(self) -> float:
        return float(self.weights.sum(dtype=np.float64))

    @property
    def n_columns(self) -> int:
        return len(self.counts)

    def rescaled(self, weights: np.ndarray, allowed: np.ndarray, is_final: bool = True) -> Self:
        """With the values that best predict some scores: the cells times (n_columns, n) `weights`.

        `allowed` (n_columns, n) says which scores each column may follow. It follows all of them at
        once, or if they are the final factors, the best.
        """
        return self

    def without_order(self, columns: np.ndarray, seed: int) -> Self | None:
        """With values for these columns that ignore their order, if it leaves any to choose."""
        return None

    def with_values_of(self, trial: Self, explained: np.ndarray) -> Self:
        """With what `without_order` led to, except that columns not `explained` keep an order."""
        return trial

    def values_of(self, columns: np.ndarray) -> Matrix:
        return self.values if len(columns) == self.n_columns else self.values.take(columns)

    def scatter(self, columns: np.ndarray, scales: np.ndarray) -> "Scatter":
        """The sums of products of some columns, each times its scale."""
        return Scatter(self.values_of(columns), self.weights, scales, self.counts[columns])

    def where_answered(self, per_row: np.ndarray) -> np.ndarray:
        """(n_columns or 1, width) sums of (n_rows, width) values over the rows that answer each."""
        return (self.answered or Matrix(np.ones_like(self.weights)[:, None])).totals(per_row)

    def links(self, weights: np.ndarray) -> Links:
        """Test each column against the scores that (n_columns, n_scores) `weights` give.

        Its own term is left out, or it would vote for the score that it feeds.
        """
        scores, counts = self.values.times(weights), self.counts[:, None]
        weighted = scores * self.weights[:, None]
        cross, squares = self.values.totals(weighted), weighted * scores
        scatter, ones = self.where_answered(squares), np.ones_like(self.weights)
        overall = (ones @ squares).astype(np.float64).clip(min=1e-12)
        others = cross - weights * counts
        variances = np.maximum(scatter - weights * (cross + others), 1e-4 * scatter + 1e-12)
        correlations = (others / np.sqrt(variances * counts)).clip(-1, 1)
        kurtosis = self.weight * (ones @ (squares * scores**2)) / overall**2
        tails = np.outer(self.tails, np.sqrt((kurtosis - 3).clip(min=0)))
        return Links(correlations, chi_square(correlations, counts, tails))


@dataclass(frozen=True)
class Scatter:
    """Multiplies by sums of products, with 0 on the diagonal. A few vectors need not form them."""

    values: Matrix
    weights: np.ndarray
    scales: np.ndarray
    counts: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scaled = vectors * self.scales[:, None].astype(vectors.dtype)
        if self.values.base is None and len(vectors) <= _FORMED * vectors.shape[1]:
            products = self._gram @ scaled
        else:
            products = self.values.totals(self.values.times(scaled) * self.weights[:, None])
        return (products - scaled * self.counts[:, None]) * self.scales[:, None]

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.values.gram(self.values, self.weights)


def chi_square(correlations: np.ndarray, n_rows: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """The likelihood ratio statistic of correlations, which allows for rare answers.

    Two rare answers that meet once correlate strongly. Bennett's (1962) bound weighs that as the
    Poisson count that it is. `tails` is the product of the two variables' own.
    """
    reach = (np.abs(correlations) * tails).clip(min=1e-4).astype(np.float64)
    kept = 2 * ((1 + reach) * np.log1p(reach) - reach) / reach**2
    return -(n_rows - 2.5).clip(min=0) * np.log1p(-(kept * correlations**2).clip(max=0.99))


def normal_density(points: np.ndarray) -> np.ndarray:
    return np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)


def _hermite_of_ties(values: np.ndarray, gaps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Normal scores are skewed only by ties, and mostly by those at either end."""
    ends = np.where(gaps, np.inf, values).min(0), np.where(gaps, -np.inf, values).max(0)
    totals = (weights @ ~gaps).clip(min=1e-9).astype(np.float64)
    low, high = (weights @ ((values == end) & ~gaps) / totals for end in ends)
    cuts = ndtri(np.stack([low, 1 - high]).clip(1e-9, 1 - 1e-9))
    # A normal variable, with each end beyond its cut replaced by its mean there.
    density = normal_density(cuts)
    means = np.stack([-density[0] / low.clip(min=1e-9), density[1] / high.clip(min=1e-9)])
    sides = np.array([[-1], [1]])
    variances = (1 - low - high + (sides * (means - cuts) * density).sum(0)).clip(min=1e-9)
    second = (sides * density * ((means - cuts) * cuts - 1)).sum(0) / np.sqrt(2)
    return np.stack([variances, second]) / np.sqrt(variances)
