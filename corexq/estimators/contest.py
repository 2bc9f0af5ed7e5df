"""Choose among a mixture and several lower bounds, when the variables have many columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from corexq.estimators.base import Estimator, TooFewRowsError
from corexq.estimators.columns import Variable, flatten, take
from corexq.estimators.conditioning.adjustment import Conditioned
from corexq.estimators.gaussian import Gaussian
from corexq.estimators.ksg import KSG, NEIGHBOUR_COLUMNS
from corexq.estimators.mixture.estimator import Mixture
from corexq.estimators.reductions import Blocks, Chain, Projections, Radii, linked_columns, radius
from corexq.estimators.result import Estimate
from corexq.estimators.shuffles import similar_rows

_ROWS_FOR_A_CRITIC = 500  # with fewer, it overfits before it learns
_WIDE_ROWS = 2000  # for neighbours among many columns, where a search visits every row
_SHUFFLES = 16  # give a standard error to about a fifth
# Standard errors. A candidate must be clear of 0, so that the best of several is 0 for independent
# data, and ahead of the leader, so that it is not chosen for its luck.
_CLEAR, _AHEAD = 4, 1


class Candidate(NamedTuple):
    """An estimator with its choices made, and what it found."""

    estimator: Estimator
    estimate: Estimate

    @property
    def is_clear(self) -> bool:
        """Whether the value is more than noise."""
        return self.estimate.value > _CLEAR * (self.estimate.stderr or 0.0)

    def is_ahead_of(self, other: "Candidate", n_errors: float) -> bool:
        """By this many standard errors."""
        error = max(self.estimate.stderr or 0.0, other.estimate.stderr or 0.0)
        return self.estimate.value - other.estimate.value > n_errors * error


@dataclass(frozen=True)
class Contest:
    """A mixture that fits wins, unless a bound shows that it missed something; else the best bound.

    Attributes
    ----------
    within_blocks : Estimator
        For a group of columns that shows no link with the rest.
    """

    variables: Sequence[Variable]
    given: Variable
    rng: np.random.Generator
    within_blocks: Estimator
    use_critic: bool

    def winner(self) -> Candidate:
        """The candidate to report, marked as a lower bound unless it can be trusted as it is."""
        mixture = self._mixture()
        fits = not mixture.estimate.lower_bound
        # The general estimator needs no evidence, so that weak dependence can still be tested.
        if not self._is_wide:
            general = self._run(KSG())
        elif self._critic_can_pass(mixture):
            general = self._run(_Critic())
        else:
            general = Candidate(_EitherTest(), Estimate(0.0, KSG.name))
        if mixture.estimate.at_ceiling or (fits and not general.is_ahead_of(mixture, _CLEAR)):
            return mixture
        leader = general
        for rival in (mixture, *map(self._run, self._reductions())):
            if rival.is_clear and rival.is_ahead_of(leader, _AHEAD):
                leader = rival
        for rival in self._last_resorts(leader):
            if rival.is_clear and rival.is_ahead_of(leader, _AHEAD):
                leader = rival
        if leader is general and not self._is_wide:
            return leader
        return Candidate(leader.estimator, replace(leader.estimate, stderr=None, lower_bound=True))

    @property
    def _n_rows(self) -> int:
        return len(self.variables[0][0].values)

    @property
    def _is_wide(self) -> bool:
        return len(flatten(self.variables)) > NEIGHBOUR_COLUMNS

    def _run(self, estimator: Estimator) -> Candidate:
        return Candidate(*estimator.choose(self.variables, self.given, self.rng))

    def _mixture(self) -> Candidate:
        with suppress(TooFewRowsError):
            Mixture().require_rows(self._n_rows)
            return self._run(Mixture())
        return Candidate(Mixture(), Estimate(0.0, Mixture.name, lower_bound=True))

    def _critic_can_pass(self, leader: Candidate) -> bool:
        suits = len(self.variables) == 2 and not self.given and self._n_rows >= _ROWS_FOR_A_CRITIC
        below_ceiling = leader.estimate.value < np.log(self._n_rows)
        return bool(self.use_critic and suits and below_ceiling)

    def _reductions(self) -> list[Estimator]:
        of_a_pair = len(self.variables) == 2
        bounds: list[Estimator] = [Projections(), Radii()] if of_a_pair else [Chain()]
        return [*bounds, Blocks(self.within_blocks)]

    def _last_resorts(self, leader: Candidate) -> Iterator[Candidate]:
        """A critic that is spared the irrelevant columns, and neighbours among all of them."""
        if leader.is_clear and self._critic_can_pass(leader):
            linked = linked_columns(self.variables)
            n_linked, n_columns = len(flatten(linked)), len(flatten(self.variables))
            # Among four columns, neighbours and a mixture leave a critic nothing to gain.
            if all(linked) and n_linked > 4 and (not self._is_wide or n_linked <= n_columns / 2):
                yield self._run(_Critic(linked_only=True))
        if self._is_wide and leader.estimate.value < np.log(self._n_rows) / 2:
            neighbours = self._run(_WideNeighbours())
            # Strongly correlated columns inflate it, so it must find far more than the others.
            if neighbours.is_clear and neighbours.estimate.value > 2 * leader.estimate.value:
                yield self._with_shuffled_error(neighbours)

    def _with_shuffled_error(self, candidate: Candidate) -> Candidate:
        """Among many columns a few rows are everyone's neighbours, which KSG's error leaves out."""
        estimator, estimate = candidate
        question = Conditioned(self.variables, self.given)
        strata = similar_rows(self.given, self._n_rows)
        nulls = estimator.shuffled_values(question, strata, _SHUFFLES, self.rng)
        error = max(float(np.sqrt(np.mean(nulls**2))), estimate.stderr or 0.0)
        return Candidate(estimator, replace(estimate, stderr=error))


@dataclass(frozen=True)
class _Critic(Estimator):
    """NCE, with each variable's radius as a further input: a perceptron is slow to learn it."""

    linked_only: bool = False

    name = "nce"

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        from corexq.estimators.variational.estimators import NCE

        kept = linked_columns(variables) if self.linked_only else variables
        inputs = [
            [*own, radius(whole)] if len(whole) > 1 else whole
            for own, whole in zip(kept, variables, strict=True)
        ]
        return NCE().measure(inputs, given, rng)


@dataclass(frozen=True)
class _WideNeighbours(Estimator):
    """KSG on a bounded number of rows, for dependence that no simple function shows."""

    name = KSG.name

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        rows = rng.permutation(len(variables[0][0].values))[:_WIDE_ROWS]
        return KSG().measure([take(v, rows) for v in variables], take(given, rows), rng)


@dataclass(frozen=True)
class _EitherTest(_WideNeighbours):
    """The larger of KSG and the Gaussian copula: no estimate, but a statistic for a weak link."""

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        estimates, columns = [super().measure(variables, given, rng)], flatten([*variables, given])
        if len(columns[0].values) >= 2 * len(columns) and not any(c.nominal for c in columns):
            estimates.append(Gaussian().measure(variables, given, rng))
        return max(estimates, key=float)
