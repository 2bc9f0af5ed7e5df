"""Errors, degrees of freedom and tests that allow for how a sample was drawn.

Every estimate is a weighted mean within groups, or is linearised into one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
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
        return (plus.T @ plus - minus.T @ minus).toarray()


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
        weights, values = sample.weights, values if values.ndim > 1 else values[:, None]
        squares = weights if sample.are_counts else weights**2

        def totals(terms: np.ndarray) -> np.ndarray:
            return np.bincount(groups, terms, n_groups)

        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = totals(weights)
            means = np.transpose([totals(weights * own) / sizes for own in values.T])
            terms = (values - means[groups]) / sizes[groups, None]
            n_rows = sizes**2 / totals(squares)
            products = np.array([[totals(squares * a * b) for a in terms.T] for b in terms.T])
            independent = (products * _bessel(n_rows)).transpose(2, 0, 1)
            n = sizes if sample.are_counts else totals(np.ones(len(groups)))
            if sample.clusters is None:
                return cls(sample, n, means, independent, n_rows, None)
            shape = n_groups, sample.clusters.max(initial=0) + 1
            by_cluster = sparse.csr_array((weights, (groups, sample.clusters)), shape)
            n_clusters = sizes**2 / (by_cluster**2).sum(1)
        return cls(
            sample, n, means, independent, n_clusters, _scatter(sample, terms, groups, sizes)
        )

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


def _scatter(sample: Sample, terms: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> _Scatter:
    """Of the weighted sums of (n_rows, n_values) `terms` within groups of these total weights."""
    (n_rows, width), rows = terms.shape, np.arange(len(terms))
    places = rows.repeat(width), (width * groups[:, None] + np.arange(width)).ravel()
    spread = sparse.csr_array((terms.ravel(), places), (n_rows, width * len(sizes)))
    if sample.replicates is not None:
        members = sparse.csr_array((np.ones(n_rows), (groups, rows)), (len(sizes), n_rows))
        replicated = members @ sample.replicates  # one that drops a whole group says nothing of it
        ratios = (sizes[:, None] / np.where(replicated > 0, replicated, np.inf)).repeat(width, 0)
        deviations = sparse.csr_array((spread.T @ sample.replicates * ratios).T)
        return _Scatter(np.sqrt(sample.scale) * deviations, deviations[:0])
    strata = sample.strata
    assert strata is not None
    counts = np.bincount(strata)
    weights = sample.weights * np.sqrt(_bessel(counts))[strata[sample.clusters]]
    totals = sparse.csr_array((weights, (sample.clusters, rows)), (len(strata), n_rows)) @ spread
    centres = sparse.csr_array((counts[strata] ** -0.5, (strata, np.arange(len(strata)))))
    return _Scatter(totals, centres @ totals)
