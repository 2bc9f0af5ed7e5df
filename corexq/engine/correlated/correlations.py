"""The correlations of columns that each have one number per cell, whatever cells are missing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.polynomial.polynomial import polyder, polyval
from torch import Tensor

from corexq.stream.rows import add

# Up to here the matrix is formed. Wider tables have groups so large that TC(Y) changes nothing.
MAX_MATRIX_COLUMNS = 1_000
# Noise added to each column. It keeps a copied column, or pairs from different rows, from making
# the matrix singular, and changes neither the groups nor the factors' correlations.
_RIDGE = 0.02
# Forming it costs rows times columns squared. This much takes about a second, and up to 128
# columns it costs no more than a few steps of EM.
_MAX_WORK = 5e10
_CHEAP_COLUMNS = 128
_NEWTON_STEPS = 4  # on a curve that is nearly straight
_PRIOR_ROWS = 5  # a pair with this few joint answers is known as well from the other pairs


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
        has_gap = gaps.any(1)
        if not has_gap.any():
            return cls._of_full_rows(values, weights)
        if has_gap.mean() < 0.5:  # a row with a gap costs seven times as much
            full = cls._of_full_rows(values[~has_gap], weights[~has_gap])
            return add(full, cls.of(values[has_gap], weights[has_gap]))
        root = np.sqrt(weights).astype(values.dtype)[:, None]
        values, answered = np.where(gaps, 0, values), ~gaps * root
        weighted = values * root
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


class Lines(Protocol):
    """A table whose columns are numbers with mean 0 and variance 1 where they are answered."""

    @property
    def weight(self) -> float: ...
    @property
    def answered(self) -> Tensor: ...
    def covariance_times(self, vectors: Tensor) -> Tensor: ...
    def pair_sums(self) -> PairSums: ...
    def shapes(self) -> np.ndarray:
        """(n_terms, n_columns) each column's Hermite series in a normal variable, from term 1."""


def is_affordable(n_columns: int, n_rows: float) -> bool:
    """Whether the matrix is formed for a table of this size."""
    is_quick = n_columns <= _CHEAP_COLUMNS or n_rows * n_columns**2 <= _MAX_WORK
    return is_quick and n_columns <= MAX_MATRIX_COLUMNS


@dataclass(frozen=True)
class Correlations:
    """A correlation matrix that is known by its products, and held only if it is small."""

    times: Callable[[np.ndarray], np.ndarray]
    n_rows: float  # that a typical correlation rests on
    matrix: np.ndarray | None = None
    trust: np.ndarray | None = None  # per pair, from 0 for no joint answer up to 1

    @classmethod
    def of(cls, lines: Lines) -> "Correlations":
        if is_affordable(len(lines.answered), lines.weight):
            return cls.of_sums(lines.pair_sums())
        # Without the pairs' own counts, gaps are taken to fall at random.
        shares = (lines.answered / lines.weight).clamp(min=1e-3).numpy()

        def times(vectors: np.ndarray) -> np.ndarray:
            products = lines.covariance_times(torch.from_numpy(vectors / shares)).numpy()
            return vectors + (products - vectors) / shares / (1 + _RIDGE)

        return cls(times, lines.weight * float(shares.mean()) ** 2)

    @classmethod
    def of_sums(cls, sums: PairSums) -> "Correlations":
        """Each pair's own Pearson correlation, so that skip logic does not distort it."""
        counts = np.broadcast_to(sums.counts, sums.products.shape).clip(min=1e-9)
        means = sums.firsts / counts
        variances = (sums.squares / counts - means**2).clip(min=1e-6)
        matrix = (sums.products / counts - means * means.T) / np.sqrt(variances * variances.T)
        return cls.of_pairs(matrix, counts)

    @classmethod
    def of_pairs(cls, matrix: np.ndarray, counts: np.ndarray) -> "Correlations":
        """From each pair's correlation, and the number of rows that it rests on."""
        trust = np.where(counts < counts.max() / 2, counts / (counts + _PRIOR_ROWS), 1.0)
        matrix = matrix.clip(-1, 1) * trust / (1 + _RIDGE)
        np.fill_diagonal(matrix, 1)
        seen = counts > 1
        n_rows = 1 / np.mean(trust[seen] ** 2 / counts[seen]) if seen.any() else 1.0
        return cls(matrix.dot, float(n_rows), matrix, None if trust.min() > 0.9 else trust)

    def among(self, columns: np.ndarray) -> "Correlations":
        """Those of the columns that a mask picks."""
        if columns.all():
            return self
        if self.matrix is not None:
            block = np.ix_(columns, columns)
            matrix, trust = self.matrix[block], None if self.trust is None else self.trust[block]
            return Correlations(matrix.dot, self.n_rows, matrix, trust)

        def times(vectors: np.ndarray) -> np.ndarray:
            padded = np.zeros((len(columns), vectors.shape[1]))
            padded[columns] = vectors
            return self.times(padded)[columns]

        return Correlations(times, self.n_rows)

    def linear_part(self, shapes: np.ndarray) -> "Correlations":
        """Without what two columns share only because they are skewed alike.

        Easy items correlate more with each other than with hard ones, which would pass for two
        factors. By Mehler's formula a correlation is a series in that of the normal variables
        behind the columns, and only the first term follows a factor model.
        """
        if self.matrix is None or len(shapes) == 1:
            return self
        series = np.stack([np.zeros_like(self.matrix), *(np.outer(term, term) for term in shapes)])
        slopes, latent = polyder(series), np.zeros_like(self.matrix)
        for _ in range(_NEWTON_STEPS):
            slope = np.maximum(polyval(latent, slopes, tensor=False), series[1] / 3 + 1e-9)
            latent += (self.matrix - polyval(latent, series, tensor=False)) / slope
            latent = latent.clip(-1, 1)
        matrix = self.matrix - polyval(latent, series, tensor=False) + series[1] * latent
        np.fill_diagonal(matrix, 1)
        return Correlations(matrix.dot, self.n_rows, matrix)

    def filled(self, expected: np.ndarray) -> "Correlations":
        """With a model's `expected` correlations for the pairs that few rows answer together."""
        assert self.matrix is not None and self.trust is not None
        matrix = self.matrix + (1 - self.trust) * expected
        np.fill_diagonal(matrix, 1)
        return Correlations(matrix.dot, self.n_rows, matrix)
