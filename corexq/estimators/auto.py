"""Choose an estimator from the shape of the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corexq.estimators.base import Estimator
from corexq.estimators.columns import Column, Variable, flatten
from corexq.estimators.conditioning.adjustment import FEW_COLUMNS, Conditioned, adjust
from corexq.estimators.contest import Contest
from corexq.estimators.ksg import KSG
from corexq.estimators.plugin import SPARSE_SHARE, UNSEEN_SHARE, PlugIn, singleton_share
from corexq.estimators.result import Estimate


@dataclass(frozen=True)
class Auto(Estimator):
    """Counts for discrete data, neighbours for a few columns, and a contest for many.

    In the contest a mixture that fits the rows wins, unless a lower bound shows that it missed
    something. Otherwise the highest bound wins. All are measured on held-out rows.

    Parameters
    ----------
    use_critic : bool, default=True
        Whether a neural critic is among the bounds. It is the slowest, and imports torch.

    Examples
    --------
    >>> from corexq.estimators import Auto
    >>> Auto().estimate([0, 1] * 50, ["no", "yes"] * 50).estimator
    'plugin'
    """

    use_critic: bool = True

    name = "auto"
    can_condition = True
    min_rows = PlugIn.min_rows
    few_columns = FEW_COLUMNS  # up to this many are left to neighbours, with no contest

    def condition(self, variables: Sequence[Variable], given: Variable) -> Conditioned:
        if not given or _suits_counts(flatten([*variables, given])):
            return Conditioned(variables, given)
        KSG().require_rows(len(given[0].values))
        return adjust(variables, given)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        return self.choose(variables, given, rng)[1]

    def choose(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> tuple[Estimator, Estimate]:
        columns = flatten(variables)
        if _suits_counts([*columns, *given]):
            return PlugIn().choose(variables, given, rng)
        KSG().require_rows(len(columns[0].values))
        if len(columns) <= self.few_columns:
            return KSG().choose(variables, given, rng)
        return Contest(variables, given, rng, Auto(use_critic=False), self.use_critic).winner()

    def untied_pair(self, x: Column, y: Column, rng: np.random.Generator) -> float:
        return KSG().untied_pair(x, y, rng)

    def measure_entropy(self, x: Variable, given: Variable, rng: np.random.Generator) -> Estimate:
        unsure = [column for column in (*x, *given) if not column.discrete]
        if not x or all(c.whole and singleton_share([c.codes]) < UNSEEN_SHARE for c in unsure):
            return PlugIn().measure_entropy(x, given, rng)
        KSG().require_rows(len(x[0].values))
        return KSG().measure_entropy(x, given, rng, by=self)


def _suits_counts(columns: Variable) -> bool:
    """Whether the table of counts is full enough, or there is no order to make use of."""
    if not all(column.discrete for column in columns):
        return False
    if len(columns) <= 3 and all(c.nominal or len(c.levels) <= 5 for c in columns):
        return True  # so few levels have little order for neighbours to use
    # PlugIn measures and removes the bias of a table that is only somewhat sparse.
    return singleton_share([column.codes for column in columns]) <= 5 * SPARSE_SHARE
