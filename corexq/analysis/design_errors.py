"""Errors, degrees of freedom and tests that allow for how a sample was drawn.

Every estimate is a weighted mean within groups, or is linearised into one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import chdtrc, fdtrc, stdtrit

from corexq.inputs.design import Sample

_ONE = 1 + 1e-9  # row or cluster, which shows nothing of how they vary
_CONSTANT = 1e-20  # a variance that is only rounding


class DesignEffect(NamedTuple):
    """Rao and Scott's (1984) second-order correction of a chi-square test of equal groups."""

    inflation: float  # of the statistic, over that of independent rows
    n_contrasts: int
    df_between: float
    df_within: float = np.inf

    def p_value(self, statistic: float) -> float:
        mean_square = statistic / self.inflation / self.n_contrasts
        if np.isinf(self.df_within):
            return float(chdtrc(self.df_between, mean_square * self.df_between))
        return float(fdtrc(self.df_between, self.df_within, mean_square))


class _Scatter(NamedTuple):
    """A covariance as `plus.T @ plus - minus.T @ minus`, which many groups leave sparse."""

    plus: Any
    minus: Any

    def variances(self) -> np.ndarray:
        return ((self.plus**2).sum(0) - (self.minus**2).sum(0)).clip(min=0)

    def covariance(self, columns: np.ndarray) -> np.ndarray:
        plus, minus = self.plus[:, columns], self.minus[:, columns]
        found = plus.T @ plus - minus.T @ minus
        return found.toarray() if sparse.issparse(found) else found


@dataclass(frozen=True)
class _Members:
    """The rows of each group, for sums over them."""

    sample: Sample
    groups: np.ndarray
    n_groups: int

    def totals(self, terms: np.ndarray) -> np.ndarray:
        if self.n_groups == 1:
            return terms.sum(keepdims=True, dtype=float)
        return np.bincount(self.groups, terms, self.n_groups)

    def by_cluster(self, terms: np.ndarray) -> sparse.csr_array:
        """(n_clusters, n_groups * n_values) sums of (n_values, n_rows) terms."""
        assert self.sample.strata is not None
        (of_rows, clusters, groups), width = self._meetings, len(terms)
        sums = np.transpose([np.bincount(of_rows, own, len(groups)) for own in terms])
        places = clusters.repeat(width), (width * groups[:, None] + np.arange(width)).ravel()
        shape = len(self.sample.strata), self.n_groups * width
        return sparse.csr_array((sums.ravel(), places), shape)

    def replicated_means(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """(n_estimates, n_replicates, n_groups, n_values) from one pass over the replicates."""
        if (replicates := self.sample.replicates) is None:
            return np.empty((len(values), 0))
        terms = np.concatenate([known[:, None], values], axis=1)  # the first sums to the weight
        flat = terms.reshape(-1, len(self.groups))
        sums = np.zeros((self.n_groups, len(flat), replicates.shape[1]))
        for group, rows in pd.Series(self.groups).groupby(self.groups).indices.items():
            sums[group] = flat.take(rows, 1) @ replicates.T.take(rows, 1).T
        sums = sums.reshape(self.n_groups, *terms.shape[:2], sums.shape[2])
        sizes, totals = np.split(np.einsum("gevr->ergv", sums), [1], axis=-1)
        return totals / np.where(sizes > 0, sizes, np.nan)

    @cached_property
    def _meetings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's number among the pairs of a cluster and a group, and those pairs."""
        assert self.sample.clusters is not None
        of_rows, pairs = pd.factorize(self.sample.clusters * self.n_groups + self.groups)
        return of_rows, *np.divmod(pairs, self.n_groups)


@dataclass(frozen=True)
class GroupErrors:
    """The weighted means of some values in each group, and how far they vary between samples.

    Most estimates have one value per row, and the properties are of the first.
    """

    sample: Sample
    n: np.ndarray  # (n_groups,) rows
    means: np.ndarray  # (n_groups, n_values)
    independent: np.ndarray  # (n_groups, n_values, n_values) covariances, if the rows were so
    n_clusters: np.ndarray  # (n_groups,) Kish's effective number. A row alone is a cluster.
    scatter: _Scatter | None  # of the flattened means, unless the rows are independent

    @classmethod
    def of(
        cls, sample: Sample, values: np.ndarray, groups: np.ndarray, n_groups: int
    ) -> "GroupErrors":
        """From (n_rows,) or (n_rows, n_values) values, which have no gaps."""
        values = values if values.ndim > 1 else values[:, None]
        return next(cls.each(sample, values.T[None], groups, n_groups))

    @classmethod
    def each(
        cls, sample: Sample, values: np.ndarray, groups: np.ndarray, n_groups: int
    ) -> Iterator["GroupErrors"]:
        """Of several estimates, from (n_estimates, n_values, n_rows). NaN leaves a row out."""
        known = ~np.isnan(values[:, 0])
        values = values if known.all() else np.where(known[:, None], values, 0)
        members = _Members(sample, groups, n_groups)
        replicated = members.replicated_means(values, known)
        for own in zip(values, known, replicated, strict=True):
            yield cls._of(members, *own)

    @classmethod
    def _of(
        cls, members: "_Members", values: np.ndarray, known: np.ndarray, replicated: np.ndarray
    ) -> "GroupErrors":
        sample, groups, totals = members.sample, members.groups, members.totals
        weights = sample.weights * known
        squares = weights if sample.are_counts else weights**2
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = totals(weights)
            means = np.transpose([totals(weights * own) / sizes for own in values])
            centred = values - np.nan_to_num(means).T.take(groups, 1)
            n, n_rows = sizes, sizes
            if not sample.are_counts:
                n, n_rows = totals(known), sizes**2 / totals(squares)
            products = np.array([[totals(squares * a * b) for a in centred] for b in centred])
            independent = (products * _bessel(n_rows) / sizes**2).transpose(2, 0, 1)
            if sample.clusters is None:
                return cls(sample, n, means, independent, n_rows, None)
            n_clusters = sizes**2 / (members.by_cluster(weights[None]) ** 2).sum(0)
        if sample.replicates is None:
            shares = weights / np.where(sizes > 0, sizes, 1)[groups]
            scatter = _between_clusters(sample, members.by_cluster(shares * centred))
        else:  # a replicate that drops a whole group says nothing of it
            deviations = np.nan_to_num(replicated - means).reshape(len(replicated), -1)
            scatter = _Scatter(np.sqrt(sample.scale) * deviations, deviations[:0])
        return cls(sample, n, means, independent, n_clusters, scatter)

    @property
    def mean(self) -> np.ndarray:
        return self.means[:, 0]

    @property
    def has_error(self) -> np.ndarray:
        """False for a group that lies in one cluster."""
        return self.n_clusters > _ONE

    @property
    def se(self) -> np.ndarray:
        """As R's survey has it."""
        if self.scatter is None:
            return np.sqrt(self.independent[:, 0, 0])
        return np.where(self.has_error, np.sqrt(self.scatter.variances()), np.nan)

    @property
    def df(self) -> np.ndarray:
        """The design's, or fewer for a group in few of its clusters."""
        return np.minimum(self.n_clusters - 1, self.sample.df)

    @property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        return stdtrit(self.df, 0.975) * self.se * np.sqrt(self._shortfall)

    @property
    def p_value(self) -> float:
        """Against equal means. Two waves of the same people get the paired t-test.

        Independent rows get Welch's (1951) test, which lets the groups differ in size and spread.
        """
        variances = self.independent[:, 0, 0]
        tested = (variances > _CONSTANT) & self.has_error
        means, precisions, count = self.mean[tested], 1 / variances[tested], int(tested.sum())
        if count < 2:
            return np.nan
        shares = precisions / precisions.sum()
        statistic = precisions @ (means - shares @ means) ** 2
        if self.scatter is not None:
            return self.design_effect(tested, precisions).p_value(statistic)
        slack = np.sum((1 - shares) ** 2 / self.df[tested]) / (count**2 - 1)
        mean_square = statistic / (count - 1) / (1 + 2 * (count - 2) * slack)
        return float(fdtrc(count - 1, 1 / (3 * slack), mean_square))

    def design_effect(self, tested: np.ndarray, precisions: np.ndarray) -> DesignEffect:
        """On the weighted sum of squares of the `tested` groups around their common mean.

        `precisions` has a number for each of them, or a matrix if there are several values.
        """
        width = self.means.shape[1]
        count, precisions = width * (len(precisions) - 1), precisions.reshape(-1, width, width)
        if self.scatter is None:
            return DesignEffect(1.0, count, count)
        stacked = precisions.reshape(-1, width)
        form = block_diag(*precisions) - stacked @ np.linalg.solve(precisions.sum(0), stacked.T)
        roots = np.sqrt(self._shortfall[tested]).repeat(width)
        covariance = self.scatter.covariance(np.flatnonzero(tested.repeat(width)))
        covariance *= roots * roots[:, None]
        actual, plain = form @ covariance, form @ block_diag(*self.independent[tested])
        if min(actual.trace(), plain.trace()) < 1e-12:  # no cluster differs from another
            return DesignEffect(np.nan, count, count)
        between = count * min(_evenness(actual) / _evenness(plain), 1)
        # Satterthwaite's, for groups with clusters of their own; the design's if they share them.
        parts = (form.diagonal() * covariance.diagonal()).reshape(-1, width).sum(1)
        within = width * parts.sum() ** 2 / np.sum(parts**2 / (self.n_clusters[tested] - 1))
        within = min(within, between * self.sample.df)
        return DesignEffect(actual.trace() / plain.trace(), count, between, within)

    @property
    def _shortfall(self) -> np.ndarray:
        """How far the design's variance is too small, for a group in few of its clusters."""
        if self.sample.strata is None:
            return np.ones(len(self.n))
        return _bessel(self.n_clusters) * (1 - 1 / len(self.sample.strata))


def _bessel(sizes: np.ndarray) -> np.ndarray:
    return sizes / np.where(sizes > _ONE, sizes - 1, np.nan)


def _evenness(matrix: np.ndarray) -> float:
    """How many equal eigenvalues would spread as this matrix's do."""
    return float(matrix.trace() ** 2 / np.vdot(matrix, matrix.T))


def _between_clusters(sample: Sample, totals: sparse.csr_array) -> _Scatter:
    """The scatter of the clusters' totals within their strata."""
    strata = sample.strata
    assert strata is not None
    counts = np.bincount(strata)
    totals = sparse.csr_array(totals * np.sqrt(_bessel(counts))[strata, None])
    centres = sparse.csr_array((counts[strata] ** -0.5, (strata, np.arange(len(strata)))))
    return _Scatter(totals, centres @ totals)
