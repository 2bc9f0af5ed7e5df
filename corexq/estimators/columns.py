"""The typed columns that estimators work on."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from corexq.common.binning import mid_quantiles
from corexq.estimators.axes import Axis
from corexq.estimators.linear import standardise

FEW_LEVELS = 20  # covers rating scales; also the rows per level that make counting safe
# What a Gaussian sample's squared gaps to its normal scores add up to, almost whatever its size:
# as a rule, and hardly ever.
RANK_NOISE, _NORMAL_GAP = 2.5, 9
_MOST_CATEGORIES = 100  # each is a feature to be weighted, so the rare ones are left out


@dataclass(frozen=True, eq=False)
class Column:
    """One value per row, with what is derived from it computed once.

    Attributes
    ----------
    label : Hashable
        The column's name or position in its table.
    values : ndarray
        (n,) floats, NaN where missing. Categories are numbered.
    nominal : bool
        Whether the numbers stand for categories without an order.
    seed : int
        Breaks this column's ties, independently of every other column's.
    """

    label: Hashable
    values: np.ndarray
    nominal: bool
    seed: int

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = self.values
        if values.min(initial=0) >= 0 and values.max(initial=0) < len(values):
            numbers = values.astype(np.int64)
            if np.array_equal(numbers, values):  # symbols can be counted without a sort
                counts = np.bincount(numbers)
                seen = np.flatnonzero(counts)
                return seen.astype(values.dtype), (np.cumsum(counts > 0) - 1)[numbers], counts[seen]
        return np.unique(values, return_inverse=True, return_counts=True)

    @property
    def levels(self) -> np.ndarray:
        """The distinct values, ascending."""
        return self._distinct[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `levels`."""
        return self._distinct[1]

    @property
    def counts(self) -> np.ndarray:
        """The number of rows at each level."""
        return self._distinct[2]

    @property
    def tied(self) -> bool:
        """Whether any value occurs twice."""
        return len(self.levels) < len(self.values)

    @cached_property
    def whole(self) -> bool:
        """Whether every value is a whole number, whatever type it came in."""
        return bool(np.all(self.levels == np.round(self.levels)))

    @property
    def discrete(self) -> bool:
        """Whether the values recur often enough to be counted as symbols."""
        n_rows, n_levels = len(self.values), len(self.levels)
        few = n_levels <= min(FEW_LEVELS, n_rows / 2)
        return self.nominal or few or (n_levels <= n_rows / FEW_LEVELS and self.whole)

    @property
    def has_point_masses(self) -> bool:
        """Whether it is discrete, or one value holds too many rows to be shifted by a residual."""
        counts = self.counts[~np.isnan(self.levels)]
        return bool(self.discrete or counts.max() > counts.sum() / FEW_LEVELS + 1)

    @cached_property
    def scores(self) -> np.ndarray:
        """Normal scores of the ranks, ties broken at random, which keeps mutual information."""
        rng = np.random.default_rng(self.seed)
        n_rows = len(self.values)
        ranks = self.codes
        if self.tied:
            ranks = np.empty(n_rows)
            ranks[np.argsort(self.codes + rng.random(n_rows))] = np.arange(n_rows)
        # All columns would otherwise share one grid, and distances would tie across them.
        return ndtri((ranks + rng.uniform(0.499, 0.501, n_rows)) / n_rows)

    @cached_property
    def looks_normal(self) -> bool:
        """Whether the values are as close to their normal scores as a Gaussian sample's are."""
        return bool(np.sum((standardise(self.values) - self.scores) ** 2) < _NORMAL_GAP)

    @property
    def normalised(self) -> np.ndarray:
        """Values with a standard normal margin. Ranks add noise, so those that have one stay."""
        return standardise(self.standardised()[0]) if self.looks_normal else self.scores

    def indicators(self, most: int) -> np.ndarray:
        """(n, at most `most`) 1 where a row has each of the commonest levels."""
        return 1.0 * (self.codes[:, None] == np.argsort(-self.counts, kind="stable")[:most])

    @cached_property
    def order(self) -> np.ndarray:
        """The row numbers by ascending score."""
        return np.argsort(self.scores)

    @cached_property
    def axis(self) -> Axis:
        """The scores, sorted once for all the pairs and surrogates that they are counted with."""
        return Axis(self.scores)

    def tied_scores(self) -> np.ndarray:
        """Normal scores of the ranks, equal values sharing their middle rank."""
        return ndtri(mid_quantiles(self.counts))[self.codes]

    def standardised(self) -> tuple[np.ndarray, float]:
        """The values, centred and divided by a robust scale, and that scale.

        Rounding is undone by spreading equal values evenly over the step they were rounded to.
        """
        values = self.values - np.median(self.values)
        if self.tied:
            gaps = np.diff(self.levels)
            nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
            widths = np.where(self.counts > 1, nearest, gaps.min())[self.codes]
            values += widths * np.random.default_rng(self.seed).uniform(-0.5, 0.5, len(values))
        low, high = np.quantile(self.levels, [0.25, 0.75])
        return values / (high - low), float(high - low)

    def take(self, rows: np.ndarray) -> "Column":
        """The column at these row numbers, keeping any ranks that are already known."""
        taken = replace(self, values=self.values[rows])
        if "scores" in self.__dict__:
            taken.__dict__["scores"] = self.scores[rows]
        return taken


Variable = Sequence[Column]
"""A scalar or a vector per row."""


def flatten(variables: Iterable[Variable]) -> list[Column]:
    """All the columns of these variables."""
    return [column for variable in variables for column in variable]


def chain_rule(variables: Sequence[Variable]) -> list[tuple[Variable, Variable]]:
    """Pairs whose mutual informations add up to the total correlation of the variables."""
    if len(variables) < 2:
        return []
    left, right = variables[: len(variables) // 2], variables[len(variables) // 2 :]
    return [(flatten(left), flatten(right)), *chain_rule(left), *chain_rule(right)]


def features(variable: Variable) -> np.ndarray:
    """Normal scores of ordered columns, and indicators of the commonest categories of others."""
    return np.column_stack(
        [2 * c.indicators(_MOST_CATEGORIES) if c.nominal else c.tied_scores() for c in variable]
    )


def take(variable: Variable, rows: np.ndarray) -> list[Column]:
    """The variable at these row numbers."""
    return [column.take(rows) for column in variable]


def joint_codes(codes: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """One small non-negative integer per distinct combination of non-negative integer codes.

    Parameters
    ----------
    codes : iterable of ndarray of shape (n_rows,)
    n_rows : int

    Returns
    -------
    ndarray of shape (n_rows,)
        In the lexical order of the combinations, perhaps with gaps.

    Examples
    --------
    >>> import numpy as np
    >>> from corexq.estimators import joint_codes
    >>> joint_codes([np.array([0, 0, 1, 0]), np.array([0, 1, 1, 0])], 4).tolist()
    [0, 1, 3, 0]
    """
    joint, size = np.zeros(n_rows, dtype=np.int64), 1
    for column in codes:
        width = int(column.max()) + 1
        if width > 4 * n_rows:
            column, width = np.unique(column, return_inverse=True)[1], n_rows
        joint, size = joint * width + column, size * width
        if size > 4 * n_rows:
            seen, joint = np.unique(joint, return_inverse=True)
            size = len(seen)
    return joint


def cell_sizes(codes: np.ndarray) -> np.ndarray:
    """For each row, the number of rows with its code."""
    return np.bincount(codes)[codes]
