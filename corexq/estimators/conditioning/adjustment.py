"""Put a few columns in the place of many given ones, without changing the answer.

Neighbours in many columns lie too far apart to hold those columns fixed. But given z, a variable
says the same after any shift and scaling that depend on z. So each column loses its regression on
z, and the few functions of z that may still matter are conditioned on. Every column is regressed
on the terms that any of them needs, so an error counts only if all of them share it.

References
----------
Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection among
high-dimensional controls.

Shah and Peters (2020). The hardness of conditional independence testing and the generalised
covariance measure. Annals of Statistics 48(3), 1514-1538.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np

from corexq.estimators.columns import FEW_LEVELS, Column, Variable, flatten, joint_codes
from corexq.estimators.conditioning.leak import measure_leak
from corexq.estimators.conditioning.regression import ROWS_PER_TERM, joint_basis, select_terms
from corexq.estimators.conditioning.responses import fit_mean, in_order_of
from corexq.estimators.conditioning.terms import Terms
from corexq.estimators.linear import log_size, regress_out, standardise

FEW_COLUMNS = 3  # in the variables together; neighbours lose little among so few
_HELD_FIXED = 3  # continuous columns that neighbours can still hold about fixed
_MINOR = 0.05  # a direction with less of the fits' variance is mostly their noise
_MOST_PAIRS = 6  # of columns whose link is checked for changing with z; each costs a regression


@dataclass(frozen=True)
class Conditioned:
    """Variables and what to condition them on, as they are.

    Attributes
    ----------
    variables : Sequence[Variable]
    given : Variable
    untestable : str or None
        Why these rows cannot support a test, if they cannot.
    allowance : float
        Nats that what is given may still account for, to be added to the values under a null.
    """

    variables: Sequence[Variable]
    given: Variable
    untestable: str | None = None
    allowance: float = 0.0

    def like_last(self, columns: Variable) -> Variable:
        """The last variable, had its columns held their values in this other order."""
        return columns


@dataclass(frozen=True, kw_only=True)
class _Adjusted(Conditioned):
    """The residuals, with the summary of what was given."""

    last_responses: Sequence[np.ndarray | None]
    means: np.ndarray
    scales: np.ndarray

    def like_last(self, columns: Variable) -> Variable:
        return [
            column
            if response is None
            else _residual(column, in_order_of(column, response), self.means, self.scales)
            for column, response in zip(columns, self.last_responses, strict=True)
        ]


def loose_columns(given: Variable) -> list[Column]:
    """The given columns whose values cannot be matched exactly, for want of equal rows."""
    discrete = [column for column in given if column.discrete]
    if len(discrete) > 1:
        n_rows = len(given[0].values)
        n_strata = len(np.unique(joint_codes((c.codes for c in discrete), n_rows)))
        if n_strata > n_rows / FEW_LEVELS:
            discrete = [c for c in discrete if c.nominal and len(c.levels) > FEW_LEVELS]
    return [column for column in given if column not in discrete]


def adjust(variables: Sequence[Variable], given: Variable) -> Conditioned:
    """The same question about residuals, unless neighbours can answer it as it is."""
    loose, columns = loose_columns(given), flatten(variables)
    if len(loose) < (2 if len(columns) <= FEW_COLUMNS else 1):
        return Conditioned(variables, given)
    model = _Regressions(columns, given)
    signals = [np.array([model.signal(column) for column in variable]) for variable in variables]
    summary = model.summary(loose, signals)
    n_rows, untestable = len(given[0].values), None
    leak = measure_leak(model.terms.ranked, signals)
    if any(column not in summary for column in loose):
        if n_rows < ROWS_PER_TERM * len(given) or any(fit.cut_short for fit in model.fits):
            untestable = f"{n_rows:,} rows are too few to account for {len(given)} given columns"
        elif leak.is_clear:
            untestable = (
                f"the variables follow the {len(given)} given columns in a way that {n_rows:,} "
                "rows are too few to learn"
            )
    return _Adjusted(
        [[c if c.has_point_masses else model.residuals[c] for c in v] for v in variables],
        [column for column in given if column not in loose] + summary,
        untestable,
        leak.allowance,
        last_responses=[
            None if column.has_point_masses else np.sort(model.responses[column])
            for column in variables[-1]
        ],
        means=model.means,
        scales=model.scales,
    )


class _Regressions:
    """The mean and the scale of each column, as functions of what is given.

    Attributes
    ----------
    responses : dict of Column to ndarray
        Each column on the scale where it was regressed.
    means, scales : ndarray
        (n, m) bases of the terms that any column's mean, or its log scale, needs.
    residuals : dict of Column to Column
    """

    def __init__(self, columns: Variable, given: Variable) -> None:
        n_rows = len(given[0].values)
        self.given, self.terms = given, Terms(given)
        responses, self.fits = zip(*(fit_mean(self.terms, c) for c in columns), strict=True)
        self.responses = dict(zip(columns, responses, strict=True))
        self.means = joint_basis(self.fits, n_rows)
        self.sizes = [
            log_size(regress_out(response, self.means))
            for column, response in self.responses.items()
            if not column.has_point_masses
        ]
        self.scale_fits = [select_terms(self.terms, size, simple=True) for size in self.sizes]
        self.scales = joint_basis(self.scale_fits, n_rows)
        self.residuals = {
            column: _residual(column, response, self.means, self.scales)
            for column, response in self.responses.items()
            if not column.has_point_masses
        }

    def signal(self, column: Column) -> np.ndarray:
        """What is left of a column, with mean 0 wherever the regressions are right."""
        if column.has_point_masses:
            return standardise(regress_out(self.responses[column], self.means))
        return self.residuals[column].scores

    def summary(self, loose: list[Column], signals: Sequence[np.ndarray]) -> list[Column]:
        """The loose columns that matter if they are few, and otherwise the fits to them."""
        if len(loose) < _HELD_FIXED:  # so few cost little, whether they matter or not
            return loose
        modifiers = _modifiers(self.terms, signals)
        relevant = modifiers.union(*(fit.columns for fit in (*self.fits, *self.scale_fits)))
        if len(kept := self._among(relevant, loose)) <= _HELD_FIXED:
            return kept
        return [
            *self._among(modifiers, loose),
            *_main_fits(list(self.responses.values()), self.means, 2),
            *_main_fits(self.sizes, self.scales, 1),
        ]

    def _among(self, indices: frozenset[int], loose: list[Column]) -> list[Column]:
        return [self.given[index] for index in sorted(indices) if self.given[index] in loose]


def _residual(
    column: Column, response: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> Column:
    values = regress_out(response, means)
    if values.std() < 1e-7:  # a function of what is given, up to rounding, has nothing to add
        values = np.random.default_rng(column.seed).normal(size=len(values))
    elif scales.size:
        size = log_size(values)
        values = values / np.exp(size - regress_out(size, scales))
    return Column(column.label, values, False, column.seed)


def _main_fits(responses: Sequence[np.ndarray], basis: np.ndarray, most: int) -> list[Column]:
    """The leading principal components of the fitted values."""
    if not basis.size:
        return []
    axes, lengths, _ = np.linalg.svd(basis.T @ standardise(np.column_stack(responses)), False)
    n_kept = min(most, int(np.sum(lengths**2 > _MINOR * lengths[0] ** 2)))
    return [Column("fit", basis @ axes[:, i], False, i) for i in range(n_kept)]


def _modifiers(terms: Terms, signals: Sequence[np.ndarray]) -> frozenset[int]:
    """The given columns that change how the variables are linked, though they may move neither."""
    pairs = (pair for a, b in combinations(signals, 2) for pair in product(a, b))
    found: frozenset[int] = frozenset()
    for x, y in islice(pairs, _MOST_PAIRS):
        columns = select_terms(terms, np.tanh(x * y), simple=True).columns
        if len(found | columns) < _HELD_FIXED:
            found |= columns
    return found
