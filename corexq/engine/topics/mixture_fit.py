"""A whole fit of the mixture: search a bounded sample, then count all documents."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from corexq.engine.em import Progress
from corexq.engine.topics import mixture_start as start
from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.engine.topics.family import Guidance, filled_weight
from corexq.engine.topics.fit import CorpusCounts, TopicFit, search_sample, search_size
from corexq.engine.topics.known import Coder, have_one_each, with_codes, with_hints
from corexq.engine.topics.main_topics import MainTopics
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats, Weighing
from corexq.engine.topics.redundancy import blends, copies
from corexq.engine.topics.space import Space, n_landmarks, neighbours, small_clusters, smoothed
from corexq.engine.topics.units import Grain
from corexq.stream.batch import summable
from corexq.stream.rows import Rows

# A fixed number of passes keeps the fit a smooth function of the corpus. Few documents move later.
_PASSES = 12
# Until the last passes, long units count as fewer words, or each would stay where it started.
_SOFT, _SOFT_PASSES = Weighing(saturation=5.0), 9
_TRACED = (1, 4)  # the passes whose TC is recorded before the last, since it costs as much as one
# Spare axes find the small topics, but in a small corpus the later ones are noise.
_AXES_PER_TOPIC, _DOCUMENTS_PER_AXIS = 3, 20
_AXES_FOR_LONG_UNITS = 2  # which show their topics more clearly
_FEWEST_DOCUMENTS = 1.5  # one document is no topic
# However closed the corpus's vocabulary, a new text may have a name or a slip of the pen.
_LEAST_UNKNOWN = 0.05
_NARROW_ANCHORS = 1 / 3  # of the corpus; anchors that reach more were meant to cover it
_FEATURE_TOPICS = 30  # however few the codes, these are fine enough to lie within one
_MOST_RIVALS = 32  # more no longer make anchored topics narrower


def fit_mixture(
    rows: Rows[Documents],
    guidance: Guidance,
    phrases: Tensor,
    counted: CorpusCounts,
    n_topics: int,
    seed: int,
    progress: Progress,
) -> TopicFit:
    """The parts of up to `n_topics` topics, of which a document mainly has one."""
    is_sample = search_size(counted, n_topics) < counted.documents
    drawn = _drawn(rows, counted, n_topics, seed, is_sample)
    size = _n_parts(drawn, guidance, n_topics)
    parts, history, units = search_mixture(drawn, guidance, phrases, size, progress)
    parts = pruned(units, parts)
    units = (rows if is_sample else Rows.of(*drawn.pieces())).map(parts.units)
    if is_sample:
        parts = parts.with_stats(units.sum(parts.family.e_step, parts.evidence))
    tcs = units.sum(total_tcs, parts) / counted.filled
    noise = parts.sums.documents < _FEWEST_DOCUMENTS
    return TopicFit(parts, noise, [*history, float(tcs.sum())], True, tcs).ordered()


def search_mixture(
    drawn: Documents,
    guidance: Guidance,
    phrases: Tensor,
    n_topics: int,
    progress: Progress,
    shared: start.SharedAxes | None = None,
) -> tuple[MainTopics, list[float], Rows[Documents]]:
    """The topics, the TC along the way, and the units. See `_drawn` for the documents' order."""
    grain, coder = Grain.of(drawn), None
    first, units = grain.searched_units(drawn)
    space, first, centres = _placed(first, n_topics)
    units = space.projected(units)
    plain = rows = Rows.of(*units.pieces())
    weight = float(filled_weight(drawn).double().sum())
    family = MixtureFamily(guidance, phrases, space.variances)
    rate, shared = _unknown_rate(drawn, phrases), shared or start.SharedAxes()

    def searched(family: MixtureFamily, size: int) -> tuple[MainTopics, list[float]]:
        first_rows = Rows.of(*first.pieces())
        if family.guidance.n_anchored == size:
            clusters = None
        elif centres is not None:
            clusters = start.from_points(first_rows, centres, space, size)
        else:
            axes = shared.of(first_rows, phrases, _n_axes(units, size))
            clusters = start.from_words(first_rows, family.unguided, size, axes)
        evidence, history = _start(first_rows, family, clusters), []
        for done in range(1, _PASSES + 1):
            weighing = _SOFT if done <= _SOFT_PASSES else family.weighing
            stats = rows.sum(family.e_step, evidence._replace(weighing=weighing))
            evidence = family.m_step(stats)
            parts = MainTopics(family, space, stats, evidence, rate, grain, coder)
            if done in _TRACED:
                history.append(float(rows.sum(total_tcs, parts).sum()) / weight)
            progress()
        return parts, history

    if "known" in drawn.beside:
        unguided = searched(family.unguided, max(n_topics, _FEATURE_TOPICS))[0].evidence
        points = space.projected(drawn).whole
        found = Coder.of(points, guidance, unguided.weights)
        if have_one_each(drawn.beside["known"]):
            units = with_hints(units, found, n_topics)
            first = with_hints(first, found, n_topics)
        else:
            coder, (units, first) = found, (with_codes(u, points, found) for u in (units, first))
        rows = Rows.of(*units.pieces())
    return *searched(family, n_topics), plain


def pruned(units: Rows[Documents], parts: MainTopics, of_blends: bool = False) -> MainTopics:
    """The topics without copies and, if asked, without blends of others."""
    family = parts.family
    while True:
        if (groups := copies(family, parts.stats)) is not None:
            stats = parts.stats.merged(groups)
        elif of_blends and (is_blend := blends(family, parts.stats)).any():
            stats = parts.stats.take(~is_blend)
        else:
            return parts
        parts = parts.with_stats(units.sum(family.e_step, family.m_step(stats)))


def total_tcs(units: Documents, parts: MainTopics) -> Tensor:
    """(n_parts,) the nats that each explains in all."""
    return summable(units.weight @ parts.unit_tcs(units))


def _drawn(
    rows: Rows[Documents], counted: CorpusCounts, n_topics: int, seed: int, is_sample: bool
) -> Documents:
    """The documents to search. With vectors or codes, they are in the order of their hashes."""
    if not is_sample and not rows.sum(_has_more_than_words):  # only their units need an order
        return Documents.stack(rows.sum(lambda batch: [batch]))
    drawn = search_sample(rows, counted, n_topics, seed).filled
    if is_sample and "known" in drawn.beside:  # a sample would leave out most of the few known
        known = Documents.stack(rows.sum(_known)).filled
        drawn = Documents.stack([drawn.take(drawn.beside["known"][:, 0] < 0), known])
    return drawn


def _has_more_than_words(batch: Documents) -> bool:
    return "known" in batch.beside or "vectors" in batch.beside


def _n_parts(drawn: Documents, guidance: Guidance, n_topics: int) -> int:
    """Narrow anchored topics need rivals of their own size, or they swallow their neighbours."""
    is_reached = drawn.times(guidance.strengths).sum(1) >= 1
    reached = float(filled_weight(drawn)[is_reached].double().sum() / filled_weight(drawn).sum())
    if not 0 < reached < _NARROW_ANCHORS or "known" in drawn.beside:
        return n_topics
    return max(n_topics, min(round(guidance.n_anchored / reached), _MOST_RIVALS))


def _n_axes(units: Documents, n_topics: int) -> int:
    weight = units.weights.sum()
    are_long = units.weights @ np.diff(units.matrix.indptr) > SHORT_DOCUMENT * weight
    most = n_topics * (_AXES_FOR_LONG_UNITS if are_long else _AXES_PER_TOPIC)
    return min(max(int(weight / _DOCUMENTS_PER_AXIS), n_topics + 1), most)


def _placed(units: Documents, n_topics: int) -> tuple[Space, Documents, Tensor | None]:
    """The space with landmarks, the units smoothed in it, and the centres of small clusters."""
    space = Space.of(units)
    points = space.projected(units)
    if not len(space.variances):
        return space, points, None
    smooth = smoothed(points.vectors, neighbours(points.vectors, n_topics))
    centres = small_clusters(smooth, units.weight, n_landmarks(len(units), n_topics))
    space = space.with_landmarks(units, (smooth @ centres.T).argmax(1).cpu())
    return space, points.with_vectors(smooth), centres.cpu()


def _start(rows: Rows[Documents], family: MixtureFamily, clusters: MixtureStats | None) -> Evidence:
    if clusters is None:
        stats = start.guided(rows, family.guidance)
    elif family.guidance.n_anchored:
        stats = start.guided(rows, family.guidance).joined(
            start.beside_guided(rows, family, clusters)
        )
    else:
        stats = clusters
    # Smoothed points have lost the spread that whitening is about.
    return replace(family, whitens=False).m_step(stats)


def _unknown_rate(drawn: Documents, phrases: Tensor) -> float:
    passages, weights = (
        drawn.passages,
        (drawn.weights * drawn.is_filled.cpu().numpy())[drawn.owners],
    )
    known = float(weights @ passages.times(~phrases[:, None])[:, 0].cpu().numpy())
    unknown = float(weights @ passages.beside["unknown"]) if "unknown" in passages.beside else 0
    return max(unknown / max(known + unknown, 1e-9), _LEAST_UNKNOWN)


def _known(batch: Documents) -> list[Documents]:
    return [batch.take(batch.beside["known"][:, 0] >= 0)]
