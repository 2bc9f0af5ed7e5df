"""Choose an estimator from the shape of the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corexq.estimators.base import Estimator
from corexq.estimators.columns import Column, Variable, flatten
from corexq.estimators.gaussian import Gaussian
from corexq.estimators.ksg import KSG
from corexq.estimators.plugin import SPARSE_SHARE, UNSEEN_SHARE, PlugIn, singleton_share
from corexq.estimators.result import Estimate

# Past this many columns, neighbours are too far apart to show all the dependence.
_NEIGHBOUR_COLUMNS = 6
_ROWS_FOR_A_CRITIC = 500  # with fewer, it overfits before it learns


@dataclass(frozen=True)
class Auto(Estimator):
    """Counts for discrete data, neighbours for a few columns, and a critic for many.

    Examples
    --------
    >>> from corexq.estimators import Auto
    >>> Auto().estimate([0, 1] * 50, ["no", "yes"] * 50).estimator
    'plugin'
    """

    name = "auto"
    can_condition = True
    min_rows = PlugIn.min_rows

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        columns = flatten([*variables, given])
        n_rows = len(columns[0].values)
        if _suits_counts(columns):
            return PlugIn().measure(variables, given, rng)
        KSG().require_rows(n_rows)
        if given or len(columns) <= _NEIGHBOUR_COLUMNS:
            return KSG().measure(variables, given, rng)
        if len(variables) == 2 and n_rows >= _ROWS_FOR_A_CRITIC:
            from corexq.estimators.variational.estimators import NCE

            return NCE().measure(variables, given, rng)
        # Both fall short here, each in its own way, so the larger is the better.
        estimates = [KSG().measure(variables, given, rng)]
        if n_rows >= 2 * len(columns) and not any(column.nominal for column in columns):
            estimates.append(Gaussian().measure(variables, given, rng))
        return max(estimates, key=lambda estimate: estimate.value)

    def untied_pair(self, x: Column, y: Column, rng: np.random.Generator) -> float:
        return KSG().untied_pair(x, y, rng)

    def measure_entropy(self, x: Variable, given: Variable, rng: np.random.Generator) -> Estimate:
        unsure = [column for column in (*x, *given) if not column.discrete]
        if not x or all(c.whole and singleton_share([c.codes]) < UNSEEN_SHARE for c in unsure):
            return PlugIn().measure_entropy(x, given, rng)
        KSG().require_rows(len(x[0].values))
        return KSG().measure_entropy(x, given, rng)


def _suits_counts(columns: Variable) -> bool:
    """Whether the table of counts is full enough, or there is no order to make use of."""
    if not all(column.discrete for column in columns):
        return False
    if len(columns) <= 3 and all(c.nominal or len(c.levels) <= 5 for c in columns):
        return True  # so few levels have little order for neighbours to use
    # PlugIn measures and removes the bias of a table that is only somewhat sparse.
    return singleton_share([column.codes for column in columns]) <= 5 * SPARSE_SHARE
