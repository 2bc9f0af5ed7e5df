"""Finding topics: a start, EM, and moves that are kept only when they raise TC."""

import math
from collections.abc import Callable
from dataclasses import replace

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
# Each round costs a run of EM and offers the best spares left, so later ones seldom gain.
_MAX_REFILLS = 3
# Topics fitted to independent words gain up to about this many nats for each word that they hold.
_CHANCE_PER_WORD = 3.0
_NEGLIGIBLE_SHARE = 0.2  # of the leading topics' TC: see `is_noise`
# Merging two topics that often occur together can raise TC, but relating them is the next layer's
# job. So a topic is a copy only if its words would lose less than this share of its I(X;Y)
# elsewhere, and fewer topics must gain this much more TC.
_COPY_SHARE = 0.25
_COARSER_GAIN = 0.15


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

    def converged(sums: TopicStats) -> EMRun[TopicParams]:
        run = run_em(rows, family, family.m_step(sums), _MAX_ITER, TOLERANCE, progress)
        while not (kept := _worth_keeping(family, run, n_topics)).all():
            params = family.m_step(run.sums.take(kept))
            run = run_em(rows, family, params, _MAX_ITER, TOLERANCE, progress)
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

    return run if len(run.tcs) == n_topics else _refilled(run, start, family, n_topics, converged)


def _refilled(
    run: EMRun[TopicParams],
    start: Start,
    family: TopicFamily,
    n_topics: int,
    converged: Callable[[TopicStats], EMRun[TopicParams]],
) -> EMRun[TopicParams]:
    """With the most promising of the start's clusters in the vacant places, where TC gains."""
    # A cluster leaves out documents that it shares with other topics. One step alone takes them in.
    spares = start.rows.sum(_scored_sums, family.lone_odds(start.clusters))
    n_anchored = family.guidance.n_anchored
    offered = family.claims(run.sums.take(slice(n_anchored)).joined(spares))[:, n_anchored:]
    unused = torch.ones(offered.shape[1], dtype=torch.bool)
    for _ in range(_MAX_REFILLS):
        if not (count := min(n_topics - len(run.tcs), int(unused.sum()))):
            break
        best, before = family.claims(run.sums).amax(1, keepdim=True), unused.clone()
        for _ in range(count):
            # A spare that takes part of a topic also sharpens the rest, so it pays half its cost.
            gains = (offered - best).clamp_(min=0).sum(0) - spares.information / 2
            spare = gains.masked_fill_(~unused, -torch.inf).argmax()
            unused[spare], best = False, best.maximum(offered[:, spare, None])
        trial = converged(run.sums.joined(spares.take(before & ~unused)))
        if _better(run, trial) is trial:
            run = trial._replace(history=[*run.history, trial.history[-1]])
    return run


def _better(run: EMRun[TopicParams], rival: EMRun[TopicParams]) -> EMRun[TopicParams]:
    needed = _COARSER_GAIN * (len(rival.tcs) < len(run.tcs))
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
