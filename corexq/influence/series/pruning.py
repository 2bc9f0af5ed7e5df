"""Remove the edges that a go-between, a common cause or the target's older past explains."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from corexq.estimators import PlugIn
from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.influence.series.sequential import SequentialTest, run_tests, surrogates_for
from corexq.influence.series.transfer import Delayed, Link, LinkSettings

Pair = tuple[int, int]

# Each further condition thins the data, until real edges go for lack of evidence.
_MOST_COUNTED, _MOST_CONTINUOUS = 6, 3
_LEAST_GAIN = 0.1  # of the edge's own strength; a weaker condition cannot explain it
_MOST_LEFT = 0.5  # of its strength, as any condition takes some from a real edge too


def prune_edges(
    settings: LinkSettings,
    series: Sequence[Variable],
    given: Sequence[Variable],
    found: Mapping[Pair, SequentialTest],
    level: float,
) -> dict[Pair, list[int]]:
    """The edges that conditioning explains away, each with the series that explain it.

    An edge must both lose most of its strength and fail the test at `level`, since any condition
    costs some power. The weakest go first, so that of two sources that say the same, one stays.
    """
    explained: dict[Pair, list[int]] = {}
    for edge in sorted(found, key=lambda pair: found[pair].excess):
        remaining = [pair for pair in found if pair not in explained and pair != edge]
        known = settings.known(series[edge[1]], given)
        search = _EdgeSearch(settings, series, known, edge, found[edge])
        with suppress(TooFewRowsError):
            chosen = search.best_conditions(search.candidates(remaining))
            if chosen and search.explained_by(chosen, level):
                explained[edge] = list(dict.fromkeys(index for index, _ in chosen))
    return explained


@dataclass(frozen=True)
class _EdgeSearch:
    """The search for what explains one edge. A condition is a pair of a series and a delay."""

    settings: LinkSettings
    series: Sequence[Variable]
    known: list[Delayed]
    edge: Pair
    test: SequentialTest

    def link(self, conditions: Sequence[Pair], silent: Variable = ()) -> Link:
        """The edge given these conditions too, at the steps when the `silent` columns just were."""
        also = [(self.series[index], delay) for index, delay in conditions]
        source, target = (self.series[index] for index in self.edge)
        for column in silent:
            active = column.values != column.levels[column.counts.argmax()]
            lately = np.convolve(active, np.ones(self.settings.delays[-1] + 1))[: len(active)] > 0
            target = [replace(c, values=np.where(lately, np.nan, c.values)) for c in target]
        return Link(self.settings, source, target, self.known + also)

    def explained_by(self, conditions: Sequence[Pair], level: float) -> bool:
        """Whether the edge loses most of its strength and fails the test at `level`."""
        test = self._run_test(self.link(conditions), level)
        if test.excess >= _MOST_LEFT * self.test.excess:
            return False
        # The source hints at when inside a step a quick go-between acted, so a trace of the edge
        # outlives conditioning. A real shortcut also shows while the go-between is silent.
        quick = [c for i, delay in conditions if not delay for c in self.series[i] if c.discrete]
        if quick and test.p_value <= level:
            test = self._run_test(self.link(conditions, silent=quick), level)
        return test.p_value > level

    def candidates(self, remaining: Sequence[Pair]) -> list[Pair]:
        """The conditions that predict the target, from its other causes and the source's.

        They reach back twice as far as the source's past, since what drives it comes before it.
        """
        source, target = self.edge
        rivals = {cause for cause, effect in remaining if effect == target}
        upstream = {cause for cause, effect in remaining if effect == source} - rivals
        own, recent = self.settings.delays, range(1, self.settings.history + 1)
        delays = {*recent, *own, *(first + second for first in (1, *own) for second in own)}
        gains = {
            (index, delay): self._gain(index, delay)
            for index in sorted(rivals | upstream)
            for delay in sorted({*delays, max(delays) + 1})
            if index != target or delay not in recent
        }
        # A quick go-between passes the influence on within the step that is predicted.
        gains |= {
            (index, 0): self._gain(index, 0)
            for index in sorted(rivals)
            if (source, index) in remaining
        }
        margin = _LEAST_GAIN * self.test.excess
        # What is upstream must say more than the source does. An exact copy's original does not,
        # and would leave the target with no cause at all.
        to_beat = max(self._gain(source, delay) for delay in own) + margin if upstream else 0
        able = rivals | {index for (index, _), gain in gains.items() if gain > to_beat}
        return [pair for pair, gain in gains.items() if pair[0] in able and gain > margin]

    def best_conditions(self, candidates: list[Pair]) -> list[Pair]:
        """Add the condition that weakens the edge most, for as long as one does."""
        most = _MOST_COUNTED if isinstance(self.test.link.estimator, PlugIn) else _MOST_CONTINUOUS
        left, margin = self.test.link.value, _LEAST_GAIN * self.test.excess / 2
        chosen: list[Pair] = []
        while len(chosen) < most:
            values = {pair: self.link([*chosen, pair]).value for pair in candidates}
            candidates = sorted(
                (p for p in values if values[p] < left - margin), key=lambda p: values[p]
            )
            if not candidates:
                break
            chosen.append(candidates.pop(0))
            left = values[chosen[-1]]
        return chosen

    def _run_test(self, link: Link, level: float) -> SequentialTest:
        test = SequentialTest(link, self.test.surrogates)
        run_tests([test], surrogates_for(level))
        return test

    def _gain(self, index: int, delay: int) -> float:
        target = self.series[self.edge[1]]
        return Link(self.settings, self.series[index], target, self.known, [delay]).value
