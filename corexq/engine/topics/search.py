"""Finding topics: a start, EM, and moves that are kept only when they raise TC."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from corexq.engine.em import EMRun, Progress, run_em
from corexq.engine.topics.family import Scorer, TopicFamily, TopicParams, TopicStats
from corexq.engine.topics.reductions import runners_up
from corexq.engine.topics.start import Start
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows

# Words stop changing topic long before TC stops rising, so EM can end early.
TOLERANCE = 0.012
_MAX_ITER = 12
_TRIAL_PASSES = 3
# Each round costs a run of EM and offers the best spares left, so later ones seldom gain.
_MAX_SWAPS = 3
_MAX_REFILLS = 3
_WEAK = 1 / 3  # of the mean topic's TC; a spare seldom beats a topic that has more
_SWAP_GAIN = 2e-3  # of TC, since the old topics would have gained a little from the same passes
# Topics fitted to independent words gain up to about this many nats for each word that they hold.
_CHANCE_PER_WORD = 3.0
_NEGLIGIBLE_SHARE = 0.2  # of the leading topics' TC: see `is_noise`
# Merging two topics that often occur together can raise TC, but relating them is the next layer's
# job. So a topic is a copy only if its words would lose less than this share of its I(X;Y)
# elsewhere, and fewer topics must gain this much more TC.
_COPY_SHARE = 0.25
_COARSER_GAIN = 0.15


class _Spares(NamedTuple):
    """Topics that could take the place of weak ones."""

    sums: TopicStats
    claims: Tensor  # (n_words, n_spares)
    unused: Tensor  # (n_spares,) boolean

    @classmethod
    def of(cls, family: TopicFamily, topics: TopicStats, spares: TopicStats) -> "_Spares":
        n_anchored = family.guidance.n_anchored
        claims = family.claims(topics.take(slice(n_anchored)).joined(spares))[:, n_anchored:]
        return cls(spares, claims, torch.ones(claims.shape[1], dtype=torch.bool))


def search(
    rows: Rows[Batch], family: TopicFamily, n_topics: int, progress: Progress
) -> EMRun[TopicParams]:
    """From 1 to `n_topics` topics, the anchored ones first. Any that add nothing are left out."""
    start = Start.of(rows, family.guidance, n_topics)
    if not family.guidance.n_anchored:
        return _searched(start, family, n_topics, progress)
    # TC alone would pull a topic with rare anchors over to any larger theme that has no topic. So
    # it grows on the anchors' companions, and takes in other words only once it has settled.
    barred = family.guidance.barred | pad(start.unrelated, (0, 1))
    tethered = replace(family, guidance=family.guidance._replace(barred=barred))
    run = _searched(start, tethered, n_topics, progress)
    freed = run_em(rows, family, family.m_step(run.sums), 1, progress=progress)
    return freed._replace(history=run.history + freed.history, converged=run.converged)


def _searched(
    start: Start, family: TopicFamily, n_topics: int, progress: Progress
) -> EMRun[TopicParams]:
    rows, n_anchored = start.rows, family.guidance.n_anchored

    def converged(sums: TopicStats, max_iter: int = _MAX_ITER) -> EMRun[TopicParams]:
        run = run_em(rows, family, family.m_step(sums), max_iter, TOLERANCE, progress)
        while not (kept := _worth_keeping(family, run, n_topics)).all():
            params = family.m_step(run.sums.take(kept))
            run = run_em(rows, family, params, max_iter, TOLERANCE, progress)
        return run

    size = n_topics - n_anchored
    run = latest = converged(start.from_clusters(size))
    if len(run.tcs) < n_topics:
        run = _better(run, converged(start.from_axes()))
    # Where many topics died, the start may have cut real ones into pieces too weak to live.
    while size > 1 and len(latest.tcs) - n_anchored <= 0.75 * size:
        size = math.ceil(size / 2)
        latest = converged(start.from_clusters(size))
        run = _better(run, latest)

    n_weak = min(
        math.ceil(n_topics / 10), int((run.tcs[n_anchored:] < _WEAK * run.tcs.mean()).sum())
    )
    if len(run.tcs) == n_topics and not n_weak:
        return run
    # A cluster leaves out documents that it shares with other topics. One step alone takes them in.
    spares = _Spares.of(family, run.sums, rows.sum(_scored_sums, family.lone_odds(start.clusters)))
    swaps, refills = _MAX_SWAPS, _MAX_REFILLS
    while spares.unused.any():
        n_vacant = n_topics - len(run.tcs)
        if n_vacant and refills:
            sums, spares = _reseeded(family, run.sums, spares, 0, n_vacant)
            trial, margin, refills = converged(sums), 0.0, refills - 1
        elif not n_vacant and swaps and n_weak:
            sums, spares = _reseeded(family, run.sums, spares, n_weak, n_weak)
            trial, margin, swaps = converged(sums, _TRIAL_PASSES), _SWAP_GAIN, swaps - 1
        else:
            break
        if _better(run, trial, margin) is trial:
            run = trial._replace(history=[*run.history, trial.history[-1]])
        else:
            n_weak //= 3
    return run


def _better(
    run: EMRun[TopicParams], rival: EMRun[TopicParams], margin: float = 0.0
) -> EMRun[TopicParams]:
    needed = _COARSER_GAIN if len(rival.tcs) < len(run.tcs) else margin
    return rival if rival.history[-1] > (1 + needed) * run.history[-1] else run


def _scored_sums(batch: Batch, odds: Scorer) -> TopicStats:
    return TopicStats.of_odds(batch, odds.of(batch))


def _worth_keeping(family: TopicFamily, run: EMRun[TopicParams], limit: int) -> Tensor:
    """(n_topics,) False for noise, for near copies of other topics, and for the excess."""
    claims, information = family.claims(run.sums), run.sums.information
    free = torch.arange(len(information)) >= family.guidance.n_anchored
    kept = ~(is_noise(run) & free)
    kept[run.tcs.argmax()] |= not kept.any()
    while (kept & free).any() and kept.sum() > 1:
        excess = kept.sum() > limit
        cost = information if excess else _COPY_SHARE * information
        topic, loss = _weakest(claims.mul_(kept), cost, kept & free)
        if loss > 1e-6 and not excess:
            break
        kept[topic] = False
    return kept


def is_noise(run: EMRun[TopicParams]) -> Tensor:
    """(n_topics,) True for topics that explain next to nothing.

    In a small corpus even real topics are no more than chance could give, yet its user wants the
    best grouping there is. So noise must also be far behind the topics that lead the corpus: the
    strongest ones that have a quarter of its documents.
    """
    nats = run.sums.tcs
    ranked, order = nats.sort(descending=True)
    leading = ranked[:-1][run.sums.documents[order].cumsum(0)[:-1] < run.sums.weight / 4]
    chance = (_CHANCE_PER_WORD * run.params.sizes).minimum(_NEGLIGIBLE_SHARE * ranked[len(leading)])
    return nats <= chance.clamp(min=1e-3)


def _weakest(claims: Tensor, information: Tensor, removable: Tensor) -> tuple[int, float]:
    """The removable topic that TC would miss least, and by how much."""
    worth = (claims - runners_up(claims)[:, None]).clamp_(min=0).sum(0) - information
    loss, topic = worth.masked_fill_(~removable, torch.inf).min(0)
    return int(topic), float(loss)


def _reseeded(
    family: TopicFamily, sums: TopicStats, spares: _Spares, n_dropped: int, n_added: int
) -> tuple[TopicStats, _Spares]:
    """The topics less the weakest and with the most promising spares, and the other spares."""
    n_topics = len(sums.documents)
    present, offered = family.claims(sums), spares.claims
    best = present.amax(1, keepdim=True)

    unused = spares.unused.clone()
    for _ in range(min(n_added, int(unused.sum()))):
        # A spare that takes part of a topic also sharpens the rest, so it pays half its cost.
        gains = (offered - best).clamp_(min=0).sum(0) - spares.sums.information / 2
        spare = gains.masked_fill_(~unused, -torch.inf).argmax()
        unused[spare] = False
        best = best.maximum(offered[:, spare, None])

    chosen, kept = spares.unused & ~unused, torch.ones(n_topics, dtype=torch.bool)
    free = torch.arange(n_topics) >= family.guidance.n_anchored
    for _ in range(min(n_dropped, int(chosen.sum()))):
        kept[_weakest(present.mul_(kept), sums.information, kept & free)[0]] = False
    return sums.take(kept).joined(spares.sums.take(chosen)), spares._replace(unused=unused)
