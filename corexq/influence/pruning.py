"""Remove the edges that a go-between, a common cause or the target's older past explains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from corexq.estimators import PlugIn
from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.influence.discoveries import Tally, run, surrogates_for
from corexq.influence.transfer import Delayed, Link, Setup

Pair = tuple[int, int]

# Each further condition thins the data, until real edges go for lack of evidence.
_MOST_COUNTED, _MOST_CONTINUOUS = 6, 3
_WORTHWHILE = 0.1  # of the edge's own strength
_MOSTLY_GONE, _TRACE = 0.5, 0.2


def prune_edges(
    setup: Setup,
    series: Sequence[Variable],
    given: Sequence[Variable],
    found: Mapping[Pair, Tally],
    level: float,
) -> dict[Pair, list[int]]:
    """The edges that conditioning explains away, each with the series that explain it.

    An edge must both lose most of its strength and fail the test at `level`, since any condition
    costs some power. The weakest go first, so that of two sources that say the same, one stays.
    """
    explained: dict[Pair, list[int]] = {}
    for edge in sorted(found, key=lambda pair: found[pair].excess):
        standing = [pair for pair in found if pair not in explained and pair != edge]
        known = setup.known(series[edge[1]], given)
        case = _Case(setup, series, known, edge, found[edge])
        try:
            chosen = case.best_conditions(case.candidates(standing))
        except TooFewRowsError:
            continue
        if chosen:
            tally = Tally(case.link(chosen), found[edge].surrogates)
            run([tally], surrogates_for(level))
            # Steps blur the timing of a go-between that acts inside one, so a trace always stays.
            blurred = any(delay == 0 for _, delay in chosen)
            allowed = _MOSTLY_GONE if tally.p_value > level else _TRACE if blurred else 0
            if tally.excess < allowed * found[edge].excess:
                explained[edge] = list(dict.fromkeys(index for index, _ in chosen))
    return explained


@dataclass(frozen=True)
class _Case:
    """The search for what explains one edge. A condition is a pair of a series and a delay."""

    setup: Setup
    series: Sequence[Variable]
    known: list[Delayed]
    edge: Pair
    tally: Tally

    def link(self, conditions: Sequence[Pair]) -> Link:
        """The edge, given these conditions too."""
        also = [(self.series[index], delay) for index, delay in conditions]
        source, target = (self.series[index] for index in self.edge)
        return Link(self.setup, source, target, self.known + also)

    def candidates(self, standing: Sequence[Pair]) -> list[Pair]:
        """The conditions that predict the target, from its other causes and the source's.

        They reach back twice as far as the source's past, since what drives it comes before it.
        """
        source, target = self.edge
        rivals = {cause for cause, effect in standing if effect == target}
        upstream = {cause for cause, effect in standing if effect == source} - rivals
        own, recent = self.setup.delays, range(1, self.setup.history + 1)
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
            if (source, index) in standing
        }
        margin = _WORTHWHILE * self.tally.excess
        # What is upstream must say more than the source does. An exact copy's original does not,
        # and would leave the target with no cause at all.
        to_beat = max(self._gain(source, delay) for delay in own) + margin if upstream else 0
        able = rivals | {index for (index, _), gain in gains.items() if gain > to_beat}
        return [pair for pair, gain in gains.items() if pair[0] in able and gain > margin]

    def best_conditions(self, candidates: list[Pair]) -> list[Pair]:
        """Add the condition that weakens the edge most, for as long as one does."""
        most = _MOST_COUNTED if isinstance(self.tally.link.estimator, PlugIn) else _MOST_CONTINUOUS
        left, margin = self.tally.link.value, _WORTHWHILE * self.tally.excess / 2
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

    def _gain(self, index: int, delay: int) -> float:
        target = self.series[self.edge[1]]
        return Link(self.setup, self.series[index], target, self.known, [delay]).value
