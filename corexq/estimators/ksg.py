"""The Kraskov-Stögbauer-Grassberger estimator, for continuous, discrete and mixed data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import digamma

from corexq.common.options import whole_number
from corexq.estimators.axes import Axis
from corexq.estimators.base import Estimator, standard_error
from corexq.estimators.columns import Column, Variable, cell_sizes, flatten, joint_codes
from corexq.estimators.conditioning.adjustment import Conditioned, adjust
from corexq.estimators.knn_entropy import differential_entropy
from corexq.estimators.neighbours import (
    count_within,
    counts_within,
    digamma_of,
    grows_with_rows,
    nearest,
    nearest_on_lines,
    neighbour_radius,
    require_neighbours,
    rounding_slack,
)
from corexq.estimators.plugin import PlugIn
from corexq.estimators.result import Estimate

# Normal scores lie within a few units of 0. Frequent values are placed at multiples of _APART,
# so a distance over _SAME_STRATUM means that two rows differ in one of them.
_APART = 64.0
_SAME_STRATUM = _APART / 2
_FREQUENT = 50  # rows with one value: enough to find neighbours among themselves
# Past this many columns, neighbours are too far apart to show all the dependence.
NEIGHBOUR_COLUMNS = 6
SATURATED_SHARE = 0.35  # of rows at the limit of resolution; fewer still leave the mean usable


@dataclass(frozen=True)
class KSG(Estimator):
    """Mutual information from distances to the k-th neighbour, among the ranks of each column.

    With `given` it is Frenzel and Pompe's estimator, and with a discrete variable it is Ross's.
    Several continuous `given` columns are first regressed out. Its entropy is Kozachenko and
    Leonenko's.

    Parameters
    ----------
    k : int, default=4
        Neighbours per row. More gives less variance and a lower ceiling.
    algorithm : int, default=1
        1 uses one radius per row, 2 a radius per row and variable.

    References
    ----------
    Kraskov, Stögbauer and Grassberger (2004). Estimating mutual information. Physical Review E 69,
    066138.

    Frenzel and Pompe (2007). Partial mutual information for coupling analysis of multivariate time
    series. Physical Review Letters 99, 204101.

    Ross (2014). Mutual information between discrete and continuous data sets. PLoS ONE 9(2),
    e87357.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(1000, rho=0.8)
    >>> abs(cq.estimators.KSG(k=6).estimate(x, y).value - truth) < 0.1
    True
    """

    k: int = 4
    algorithm: int = 1

    name = "ksg"
    can_condition = True

    def __post_init__(self) -> None:
        whole_number("k", self.k, 1)
        whole_number("algorithm", self.algorithm, 1, 2)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        columns, sample = flatten([*variables, given]), _Sample.of(variables, given, self.k)
        estimate = self._estimate_from(sample)

        def on_rows(rows: np.ndarray) -> float:
            return self._value_from(sample.take(rows))

        if not estimate.at_ceiling and grows_with_rows(estimate.value, on_rows, columns, self.k):
            return replace(estimate, stderr=None, at_ceiling=True)
        if sum(not column.discrete for column in columns) > NEIGHBOUR_COLUMNS + bool(given):
            return replace(estimate, lower_bound=True)
        return estimate

    def value(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> float:
        return self._value_from(_Sample.of(variables, given, self.k))

    def condition(self, variables: Sequence[Variable], given: Variable) -> Conditioned:
        return Conditioned(variables, given) if self.algorithm == 2 else adjust(variables, given)

    def untied_pair(self, x: Column, y: Column, rng: np.random.Generator) -> float:
        n_rows = len(x.values)
        if self.algorithm == 2 or n_rows < max(self.min_rows, self.k + 2):
            return super().untied_pair(x, y, rng)
        points = np.array([x.scores, y.scores]).T
        radius = neighbour_radius(points, self.k)
        radius -= rounding_slack(points, radius)
        margins = (digamma_of(column.axis.within(radius).counts()).mean() for column in (x, y))
        return float(digamma(self.k) + digamma(n_rows) - sum(margins))

    def _terms(
        self, sample: "_Sample", neighbours: "_Neighbourhoods"
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The counts per variable and in the condition, and each row's term of the estimate."""
        points, ends = sample.points, sample.ends
        if self.algorithm == 1:
            *own, given = map(list, np.split(np.arange(points.shape[1]), ends))
            spaces = [*(columns + given for columns in own), given]
            *margins, in_condition = counts_within(sample.axes, neighbours.inside(points), spaces)
            pointwise = digamma_of(neighbours.size) - sum(map(digamma_of, margins))
        else:
            *parts, condition = np.split(points, ends, axis=1)
            margins, in_condition, pointwise = _rectangle_terms(parts, condition, neighbours)
        return margins, in_condition, pointwise + (len(ends) - 1) * digamma_of(in_condition)

    def _value_from(self, sample: "_Sample") -> float:
        neighbours = _neighbourhoods(sample, self.k, last_only=self.algorithm == 1)
        return float(self._terms(sample, neighbours)[-1].mean())

    def _estimate_from(self, sample: "_Sample") -> Estimate:
        neighbours = _neighbourhoods(sample, self.k)
        margins, in_condition, pointwise = self._terms(sample, neighbours)
        ceiling = (len(sample.ends) - 1) * np.mean(
            digamma_of(in_condition) - digamma_of(neighbours.size + neighbours.open)
        )
        # Where two variables each have no more neighbours than the joint, closer dependence
        # would change nothing.
        saturated = neighbours.open & (
            np.sum(np.array(margins) <= neighbours.size + 1, axis=0) >= 2
        )
        # A row with a label of its own has no neighbours, and counts as 0 whatever the truth.
        saturated |= ~neighbours.open & (neighbours.size == 1)
        at_ceiling = bool(saturated.mean() > SATURATED_SHARE)
        value = float(pointwise.mean())
        return Estimate(
            value,
            self.name,
            stderr=None if at_ceiling else _standard_error(pointwise, neighbours.rows),
            ceiling=max(float(ceiling), value),
            at_ceiling=at_ceiling,
        )

    def measure_entropy(
        self, x: Variable, given: Variable, rng: np.random.Generator, by: Estimator | None = None
    ) -> Estimate:
        """The parts' own entropies, less what they share as measured `by` this or another."""
        discrete = [column for column in x if column.discrete]
        continuous = [column for column in x if not column.discrete]
        if not x or (not continuous and not given):
            return PlugIn().measure_entropy(x, given, rng)
        value, stderr = PlugIn().measure_entropy(discrete, [], rng).value, None
        if continuous:
            pointwise = differential_entropy(continuous, self.k)
            value += float(pointwise.mean())
            stderr = None if discrete or given else standard_error(pointwise)
        pairs = [pair for pair in ([discrete, continuous], [x, given]) if all(pair)]
        shared = [(by or self).measure(pair, [], rng) for pair in pairs]
        value -= sum(estimate.value for estimate in shared)
        return Estimate(value, self.name, stderr, at_ceiling=any(e.at_ceiling for e in shared))


@dataclass(frozen=True)
class _Sample:
    """Rows as points: frequent values match exactly, and others by rank.

    Attributes
    ----------
    points : ndarray
        (n, d) their coordinates.
    axes : list of Axis
        The same, a column at a time.
    strata : ndarray
        (n,) a number for each combination of frequent values.
    ends : ndarray
        Where each variable's columns end. Those after the last are given.
    """

    points: np.ndarray
    axes: list[Axis]
    strata: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, variables: Sequence[Variable], given: Variable, k: int) -> "_Sample":
        columns = flatten([*variables, given])
        require_neighbours(len(columns[0].values), k)
        labels, strata = _labels_and_strata(columns, k)
        points = np.array([column.scores for column in columns]).T  # searched a column at a time
        for index, label in labels.items():
            points[:, index] = np.where(label > 0, label * _APART, points[:, index])
        axes = [Axis(points[:, i]) if i in labels else c.axis for i, c in enumerate(columns)]
        return cls(points, axes, strata, np.cumsum([len(variable) for variable in variables]))

    def take(self, rows: np.ndarray) -> "_Sample":
        points = self.points[rows]
        return _Sample(points, list(map(Axis, points.T)), self.strata[rows], self.ends)


def _labels_and_strata(columns: Variable, k: int) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """By column, a number above 0 for each frequent value. Strata (n,) combine those.

    Exact matching needs neighbours in every stratum, so "frequent" tightens until it leaves them.
    """
    n_rows, strictness = len(columns[0].values), 1
    while True:
        labels = {}
        for index, column in enumerate(columns):
            least = 1 if column.nominal else max(2, min(_FREQUENT, n_rows // 10))
            frequent = column.counts >= least * strictness
            if frequent.any():
                labels[index] = (np.cumsum(frequent) * frequent)[column.codes]
        strata = joint_codes(labels.values(), n_rows)
        if len(labels) <= 1 or np.mean(cell_sizes(strata) <= k) <= 0.01:
            return labels, strata
        strictness *= 2


@dataclass(frozen=True)
class _Neighbourhoods:
    """Each row's neighbours inside its stratum.

    Attributes
    ----------
    rows : ndarray
        (n, k) their row numbers, padded with the row's own.
    size : ndarray
        (n,) their number or, where `open` is False, the size of the stratum.
    radius : ndarray
        (n,) the distance to the last of them.
    open : ndarray
        (n,) False where the neighbourhood is the whole stratum.
    """

    rows: np.ndarray
    size: np.ndarray
    radius: np.ndarray
    open: np.ndarray

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Radii that leave out the rows on the edge."""
        return self.radius - rounding_slack(points, self.radius)


def _standard_error(pointwise: np.ndarray, neighbours: np.ndarray) -> float:
    """Like that of a mean, plus the covariance of rows that share a neighbourhood."""
    centred = pointwise - pointwise.mean()
    n_rows, k = neighbours.shape
    covariance = np.sum(centred @ centred[neighbours])
    # Rows further apart covary negatively. This weight matches the spread over simulated samples.
    return float(np.sqrt(centred @ centred + max(covariance, 0) / np.sqrt(4 * k)) / n_rows)


def _neighbourhoods(sample: _Sample, k: int, last_only: bool = False) -> _Neighbourhoods:
    """With `last_only`, which is quicker, the rows may be those of the last neighbours alone."""
    points, strata, n_rows = sample.points, sample.strata, len(sample.points)
    if points.max() < _SAME_STRATUM:
        distances, rows = nearest(points, k, first=k if last_only else 1)
        return _Neighbourhoods(rows, np.full(n_rows, k), distances[:, -1], np.full(n_rows, True))
    size, own = cell_sizes(strata), np.arange(n_rows)
    n_free = sum(points.T < _SAME_STRATUM) * (size > 1)  # columns in which a stratum's rows differ
    rows = np.tile(own, (k, 1)).T
    if len(searched := np.flatnonzero(n_free == 1)):
        values = points.min(axis=1).take(searched)
        rows[searched] = searched.take(nearest_on_lines(values, strata.take(searched), k))
    if len(searched := np.flatnonzero(n_free > 1)):
        distances, found = nearest(points[searched], min(k, len(searched) - 1))
        inside = np.where(distances < _SAME_STRATUM, searched.take(found), searched[:, None])
        rows[searched, : found.shape[1]] = inside
    is_open = n_free > 0
    size = np.where(is_open, np.minimum(k, size - 1), size)
    last = rows[own, np.minimum(size, k) - 1]
    radius = reduce(np.maximum, (np.abs(column.take(last) - column) for column in points.T))
    return _Neighbourhoods(rows, size, np.where(is_open, radius, _SAME_STRATUM), is_open)


def count_in_box(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The other rows in the smallest cube around each row that holds its neighbours `rows`.

    Also returns that cube's radius.
    """
    radius = np.abs(points[rows] - points[:, None]).max(axis=(1, 2), initial=0)
    return count_within(points, radius + rounding_slack(points, radius)) - 1, radius


def _rectangle_terms(
    parts: Sequence[np.ndarray], condition: np.ndarray, neighbours: _Neighbourhoods
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Algorithm 2's counts per variable and in the condition, and its terms other than the last."""
    if condition.shape[1]:
        raise ValueError("KSG's algorithm 2 cannot condition, so it takes no given=; use 1")
    margins, n_sides = [], np.zeros(len(condition))
    for part in parts:
        others, radius = count_in_box(part, neighbours.rows)
        # A side of length 0 spans a whole stratum, and has no neighbour on its edge.
        margins.append(np.where(radius > 0, others, count_within(part, neighbours.inside(part))))
        n_sides += radius > 0
    edges = np.maximum(n_sides - 1, 0) / neighbours.size
    pointwise = digamma_of(neighbours.size) - edges - sum(map(digamma_of, margins))
    return margins, np.full(len(condition), len(condition)), pointwise
