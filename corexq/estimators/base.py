"""What all estimators share: clean rows, permutation tests and tables of pairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from corexq.common.options import whole_number
from corexq.common.permutation import permutation_p_value, reaches
from corexq.estimators.columns import Column, Variable, cell_sizes, flatten, take
from corexq.estimators.conditioning.adjustment import Conditioned
from corexq.estimators.inputs import RandomState, generator, read_variables
from corexq.estimators.repeats import original_rows
from corexq.estimators.result import Estimate
from corexq.estimators.shuffles import shuffle_within, similar_rows
from corexq.stream.threads import sparing_threads

# The estimators that condition and give entropies, as a message lists them.
GENERAL = "'auto', 'plugin', 'gaussian' or 'ksg'"


class TooFewRowsError(ValueError):
    """There are not enough usable rows for the estimator."""


class Estimator(ABC):
    """A configured estimator. It holds no data, so one object can be used again and again.

    A subclass supplies `name` and `measure`. Reading, cleaning and permutation tests are done here.

    Attributes
    ----------
    name : str
        What results and messages call it.
    can_condition : bool
        Whether it takes `given`.
    min_rows : int
        The fewest usable rows that it accepts.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(1000, rho=0.8)
    >>> estimator = cq.estimators.KSG(k=6)
    >>> estimator.estimate(x, y).n_rows, estimator.pair_scores(x, y).shape
    (1000, (1, 1))
    """

    name: ClassVar[str]
    can_condition: ClassVar[bool] = False
    min_rows: ClassVar[int] = 10  # fewer give noise, not an estimate

    @sparing_threads()
    def estimate(
        self, x: Any, y: Any, given: Any = None, n_shuffles: int = 0, random_state: RandomState = 0
    ) -> Estimate:
        """Estimate I(x; y | given).

        Parameters
        ----------
        x, y, given, n_shuffles, random_state
            As for `corexq.mutual_information`.

        Returns
        -------
        Estimate
        """
        rng = generator(random_state)
        variables, condition = self._read({"x": x, "y": y}, given, rng)
        return self._test(variables, condition, n_shuffles, rng)

    @sparing_threads()
    def total_correlation(
        self, x: Any, given: Any = None, n_shuffles: int = 0, random_state: RandomState = 0
    ) -> Estimate:
        """Estimate TC(columns of x | given).

        Parameters
        ----------
        x, given, n_shuffles, random_state
            As for `corexq.total_correlation`.

        Returns
        -------
        Estimate
        """
        rng = generator(random_state)
        (columns,), condition = self._read({"x": x}, given, rng)
        return self._test([[column] for column in columns], condition, n_shuffles, rng)

    @sparing_threads()
    def entropy(self, x: Any, given: Any = None, random_state: RandomState = 0) -> Estimate:
        """Estimate H(x | given).

        Parameters
        ----------
        x, given, random_state
            As for `corexq.entropy`.

        Returns
        -------
        Estimate
        """
        rng = generator(random_state)
        variables, condition = self._read({"x": x}, given, rng)
        cleaned, counts = self._clean([*variables, condition], rng, entropy=True)
        return _with_counts(self.measure_entropy(cleaned[0], cleaned[1], rng), counts)

    @sparing_threads()
    def pair_scores(self, a: Any, b: Any = None, random_state: RandomState = 0) -> np.ndarray:
        """I(a_i; b_j) in nats for every column i of `a` and j of `b`.

        Each pair uses the rows where both columns are present, and is NaN if those are too few.
        Without `b` the pairs are those within `a`, and the result is symmetric.

        Parameters
        ----------
        a, b : array-like of shape (n_rows, n_a) and (n_rows, n_b)
        random_state : int, Generator or None, default=0
            Seeds tie-breaking, training and shuffles.

        Returns
        -------
        ndarray of shape (n_a, n_b)
        """
        rng = generator(random_state)
        left, right = read_variables({"a": a, "b": a if b is None else b}, rng)
        self.require_rows(len(left[0].values))
        return self.measure_pairs(left, right, b is None, rng)

    @abstractmethod
    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        """The total correlation of two or more variables with clean rows and no constant column."""

    def value(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> float:
        """The value of `measure` alone, which is all that a shuffle needs."""
        return self.measure(variables, given, rng).value

    def condition(self, variables: Sequence[Variable], given: Variable) -> Conditioned:
        """The question in the form in which this estimator can answer it."""
        return Conditioned(variables, given)

    def choose(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> tuple["Estimator", Estimate]:
        """The estimator with all its choices made, for use on shuffled rows, and its estimate."""
        return self, self.measure(variables, given, rng)

    def statistic(
        self, estimate: Estimate, question: Conditioned, rng: np.random.Generator
    ) -> float:
        """The value to set against shuffled rows. A bound of 0 only says that nothing was clear."""
        if estimate.lower_bound and estimate.value == 0:
            return self.measure(question.variables, question.given, rng).value
        return estimate.value

    def shuffled_values(
        self, question: Conditioned, strata: np.ndarray, n_shuffles: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The values with all variables but the first shuffled inside the strata."""
        first, *others = question.variables
        values = []
        for _ in range(n_shuffles):
            shuffled = [take(variable, shuffle_within(strata, rng)) for variable in others]
            values.append(self.value([first, *shuffled], question.given, rng))
        return np.array(values) + question.allowance

    def measure_entropy(self, x: Variable, given: Variable, rng: np.random.Generator) -> Estimate:
        """The entropy of a variable with clean rows. It has no columns if it was constant."""
        raise ValueError(f"The {self.name!r} estimator cannot estimate entropy; use {GENERAL}")

    def measure_pairs(
        self, left: Variable, right: Variable, symmetric: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """The table of `pair_scores`, for columns that may have missing values."""
        for column in (*left, *right):
            _ = column.scores  # rank now: each pair's rows then inherit the ranks
        table = np.empty((len(left), len(right)))
        untied, untied_right = _untied(left), _untied(right)
        first = min(untied, default=0)
        for i, j in np.ndindex(table.shape):
            if symmetric and j < i:
                table[i, j] = table[j, i]
            elif symmetric and j == i and i in untied and i > first:
                table[i, i] = table[first, first]  # each is the same line y = x
            elif i in untied and j in untied_right:
                table[i, j] = self.untied_pair(left[i], right[j], rng)
            else:
                table[i, j] = self._pair(left[i], right[j], rng)
        return table

    def untied_pair(self, x: Column, y: Column, rng: np.random.Generator) -> float:
        """The value alone, for two columns of numbers with no ties and nothing missing."""
        return self._pair(x, y, rng)

    def keeps_repeats(self, columns: Variable, entropy: bool) -> bool:
        """Whether copied rows are to be used as they are, for entropy or for dependence."""
        return False

    def _pair(self, x: Column, y: Column, rng: np.random.Generator) -> float:
        try:
            return self._test([[x], [y]], [], 0, rng).value
        except TooFewRowsError:
            return np.nan

    def _read(
        self, inputs: dict[str, Any], given: Any, rng: np.random.Generator
    ) -> tuple[list[list[Column]], list[Column]]:
        if given is None:
            return read_variables(inputs, rng), []
        if not self.can_condition:
            raise ValueError(
                f"The {self.name!r} estimator cannot condition, so it takes no given=; "
                f"use {GENERAL}"
            )
        *variables, condition = read_variables({**inputs, "given": given}, rng)
        return variables, condition

    def _clean(
        self, variables: Sequence[Variable], rng: np.random.Generator, entropy: bool = False
    ) -> tuple[list[Variable], Estimate]:
        """Drop incomplete rows, copied rows and constant columns; count them in a zero estimate."""
        missing = np.any([np.isnan(column.values) for column in flatten(variables)], axis=0)
        n_dropped = int(missing.sum())
        n_rows = n_complete = len(missing) - n_dropped
        if n_dropped:
            variables = [take(variable, np.flatnonzero(~missing)) for variable in variables]
            self.require_rows(n_rows, f" after dropping {n_dropped:,} with missing values")
        self.require_rows(n_rows)
        varying: list[Variable] = [[c for c in v if len(c.levels) > 1] for v in variables]
        columns = flatten(varying)
        rows = None if self.keeps_repeats(columns, entropy) else original_rows(columns, rng)
        if rows is not None:
            varying, n_rows = [take(variable, rows) for variable in varying], len(rows)
            self.require_rows(n_rows, " after dropping repeated rows")
        return varying, Estimate(
            0.0, self.name, 0.0, n_rows=n_rows, n_dropped=n_dropped, n_repeated=n_complete - n_rows
        )

    def require_rows(self, n_rows: int, reason: str = "") -> None:
        """Refuse a sample too small for this estimator."""
        if n_rows < self.min_rows:
            raise TooFewRowsError(
                f"Too few rows: the {self.name!r} estimator needs at least {self.min_rows}, "
                f"and there are {n_rows}{reason}"
            )

    def _test(
        self,
        variables: Sequence[Variable],
        given: Variable,
        n_shuffles: int,
        rng: np.random.Generator,
    ) -> Estimate:
        whole_number("n_shuffles", n_shuffles, 0)
        (*variables, given), counts = self._clean([*variables, given], rng)
        variables = [variable for variable in variables if variable]
        if len(variables) < 2:
            return replace(counts, p_value=1.0 if n_shuffles else None)
        question = self.condition(variables, given)
        estimator, estimate = self.choose(question.variables, question.given, rng)
        estimate = _with_counts(estimate, counts)
        if question.untestable:
            return replace(estimate, stderr=None, untestable=question.untestable)
        if not n_shuffles:
            return estimate
        strata = similar_rows(question.given, counts.n_rows)
        if np.sum(cell_sizes(strata) > 1) < self.min_rows / 2:
            return replace(estimate, untestable="hardly any rows agree in what is given")
        observed = estimator.statistic(estimate, question, rng)
        nulls = estimator.shuffled_values(question, strata, n_shuffles, rng)
        p_value = permutation_p_value(reaches(nulls, observed).sum(), n_shuffles)
        return replace(estimate, p_value=float(p_value))


def standard_error(pointwise: np.ndarray) -> float:
    """The standard error of the mean of one value per row."""
    return float(pointwise.std() / np.sqrt(len(pointwise)))


def _untied(columns: Variable) -> set[int]:
    return {
        i for i, c in enumerate(columns) if not (c.nominal or c.tied or np.isnan(c.values).any())
    }


def _with_counts(estimate: Estimate, counts: Estimate) -> Estimate:
    return replace(
        estimate, n_rows=counts.n_rows, n_dropped=counts.n_dropped, n_repeated=counts.n_repeated
    )
