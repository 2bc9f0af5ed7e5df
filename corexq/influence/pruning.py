"""Remove the edges that a go-between, a common cause or the target's older past explains."""

from collections.abc import Mapping, Sequence

from corexq.estimators import PlugIn
from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.influence.discoveries import Tally, run, surrogates_for
from corexq.influence.transfer import Delayed, Link, Setup

Pair = tuple[int, int]

# Each further condition thins the data, until real edges go for lack of evidence.
_MOST_COUNTED, _MOST_CONTINUOUS = 6, 3
_MOST_CANDIDATES = 12
_WORTHWHILE = 0.1  # of the edge's own value


def prune_edges(
    setup: Setup,
    series: Sequence[Variable],
    given: Sequence[Variable],
    found: Mapping[Pair, Tally],
    level: float,
) -> dict[Pair, list[int]]:
    """The edges that fail at `level` once conditioned, each with the series that explain it.

    The weakest go first, so that of two sources with the same information one stays.
    """
    explained: dict[Pair, list[int]] = {}
    for edge in sorted(found, key=lambda pair: found[pair].link.value):
        source, target = edge
        standing = [pair for pair in found if pair not in explained and pair != edge]
        rivals = {cause for cause, effect in standing if effect == target}
        upstream = {cause for cause, effect in standing if effect == source} - rivals
        known = setup.known(series[target], given)
        try:
            chosen = _conditions(setup, series, known, edge, found[edge].link, rivals, upstream)
            if not chosen:
                continue
            known += [(series[index], delay) for index, delay in chosen]
            link = Link(setup, series[source], series[target], known)
        except TooFewRowsError:
            continue
        tally = Tally(link, found[edge].surrogates)
        run([tally], surrogates_for(level))
        if tally.p_value > level:
            explained[edge] = list(dict.fromkeys(index for index, _ in chosen))
    return explained


def _conditions(
    setup: Setup,
    series: Sequence[Variable],
    known: list[Delayed],
    edge: Pair,
    link: Link,
    rivals: set[int],
    upstream: set[int],
) -> list[Pair]:
    """The (series, delay) pairs that best predict the target, chosen without seeing the source.

    They come from the target's other causes (`rivals`) and the source's (`upstream`), and reach
    back twice as far as the source's past, since what drives the source comes before it.
    """
    source, target = edge

    def gain(candidate: Pair, chosen: Sequence[Pair] = ()) -> float:
        also = [(series[index], delay) for index, delay in chosen]
        return Link(setup, series[candidate[0]], series[target], known + also, [candidate[1]]).value

    recent = range(1, setup.history + 1)
    delays = {*recent, *setup.delays}
    delays |= {first + second for first in (*setup.delays, 1) for second in setup.delays}
    delays.add(max(delays) + 1)
    gains = {
        (index, delay): gain((index, delay))
        for index in sorted(rivals | upstream)
        for delay in sorted(delays)
        if index != target or delay not in recent
    }
    # What explains the source's information must hold more of it. An exact copy's original does
    # not, and would leave the target with no cause at all.
    to_beat = max(gain((source, delay)) for delay in setup.delays) + _WORTHWHILE * link.value
    able = rivals | {index for (index, _), value in gains.items() if value > to_beat}
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    candidates = [pair for pair in ranked if pair[0] in able][:_MOST_CANDIDATES]
    chosen: list[Pair] = []
    most = _MOST_COUNTED if isinstance(link.estimator, PlugIn) else _MOST_CONTINUOUS
    while candidates and len(chosen) < most:
        if chosen:
            gains = {pair: gain(pair, chosen) for pair in candidates}
        best = max(candidates, key=gains.__getitem__)
        if gains[best] < _WORTHWHILE * link.value:
            break
        chosen.append(best)
        candidates.remove(best)
    return chosen
