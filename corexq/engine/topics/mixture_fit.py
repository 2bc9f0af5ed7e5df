"""A whole fit of the mixture: search a bounded sample, then count all documents."""

from dataclasses import replace

from torch import Tensor

from corexq.engine.em import Progress
from corexq.engine.topics import mixture_start as start
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, filled_weight
from corexq.engine.topics.fit import CorpusCounts, TopicFit, search_sample, search_size
from corexq.engine.topics.known import with_hints, with_known_weighted
from corexq.engine.topics.main_topics import MainTopics
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats
from corexq.engine.topics.redundancy import blends, copies
from corexq.engine.topics.space import Space, n_landmarks, neighbours, small_clusters, smoothed
from corexq.stream.batch import summable
from corexq.stream.rows import Rows

# A fixed number of passes keeps the fit a smooth function of the corpus. Few documents move later.
_PASSES = 10
_FEWEST_DOCUMENTS = 1.5  # one document is no topic
_SMALL_CORPUS = 1_000  # documents, for which a second start also costs next to nothing
# However closed the corpus's vocabulary, a new text may have a name or a slip of the pen.
_LEAST_UNKNOWN = 0.05
_NARROW_ANCHORS = 1 / 3  # of the corpus; anchors that reach more were meant to cover it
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
    drawn = search_sample(rows, counted, n_topics, seed)
    is_sample = search_size(counted, n_topics) < counted.documents
    if is_sample and "known" in drawn.beside:  # a sample would leave out most of the few known
        known = Documents.stack(rows.sum(_known))
        drawn = Documents.stack([drawn.take(drawn.beside["known"] < 0), known])
    parts, history = search_mixture(
        drawn, guidance, phrases, _n_parts(drawn, guidance, n_topics), progress
    )
    parts = pruned(drawn, parts)
    if is_sample:
        stats = rows.map(parts.space.projected).sum(parts.family.e_step, parts.evidence)
        parts = parts.with_stats(stats)
    tcs = mean_tcs(rows if is_sample else Rows.of(*drawn.pieces()), parts)
    noise = parts.sums.documents < _FEWEST_DOCUMENTS
    return TopicFit(parts, noise, [*history, float(tcs.sum())], True, tcs).ordered()


def search_mixture(
    drawn: Documents,
    guidance: Guidance,
    phrases: Tensor,
    n_topics: int,
    progress: Progress,
    shared: start.SharedAxes | None = None,
) -> tuple[MainTopics, list[float]]:
    """The topics of documents in the order of their hashes, and the TC after each pass."""
    drawn = drawn.take(drawn.is_filled.cpu().numpy())
    space, points, smooth, centres = _placed(drawn, guidance.n_anchored, n_topics)
    family = MixtureFamily(guidance, phrases, space.variances)
    rows, start_rows = Rows.of(*points.pieces()), Rows.of(*smooth.pieces())
    unknown_rate = _unknown_rate(drawn, phrases)

    def converged(clusters: MixtureStats | None) -> tuple[MainTopics, list[float]]:
        evidence, history = _start(start_rows, family, clusters), []
        for _ in range(_PASSES):
            parts = MainTopics.of(family, space, rows.sum(family.e_step, evidence), unknown_rate)
            evidence = parts.evidence
            history.append(float(mean_tcs(rows, parts).sum()))
            progress()
        return parts, history

    if guidance.n_anchored == n_topics:
        return converged(None)
    if centres is not None:
        return converged(start.from_points(start_rows, centres, space, n_topics))
    # Twice too many axes find the small topics, but in a small corpus the later ones are noise.
    sizes = [2 * n_topics, n_topics + 1] if drawn.weights.sum() < _SMALL_CORPUS else [2 * n_topics]
    shared = shared or start.SharedAxes()
    each_axes = (shared.of(rows, phrases, size) for size in sizes)
    runs = (converged(start.from_words(rows, family.unguided, n_topics, a)) for a in each_axes)
    return max(runs, key=lambda run: run[1][-1])


def pruned(drawn: Documents, parts: MainTopics, of_blends: bool = False) -> MainTopics:
    """The topics without copies and, if asked, without blends of others."""
    family, rows = parts.family, Rows.of(*drawn.pieces()).map(parts.space.projected)
    while True:
        if (groups := copies(family, parts.stats)) is not None:
            stats = parts.stats.merged(groups)
        elif of_blends and (is_blend := blends(family, parts.stats)).any():
            stats = parts.stats.take(~is_blend)
        else:
            return parts
        parts = parts.with_stats(rows.sum(family.e_step, family.m_step(stats)))


def mean_tcs(rows: Rows[Documents], parts: MainTopics) -> Tensor:
    """(n_parts,) the TC of each, per document that is not blank."""
    totals, weight = rows.sum(_total_tcs, parts)
    return totals / weight


def _n_parts(drawn: Documents, guidance: Guidance, n_topics: int) -> int:
    """Narrow anchored topics need rivals of their own size, or they swallow their neighbours."""
    is_reached = drawn.times(guidance.strengths).sum(1) >= 1
    reached = float(drawn.weight @ is_reached.float() / drawn.weight.sum())
    if not 0 < reached < _NARROW_ANCHORS or "known" in drawn.beside:
        return n_topics
    return max(n_topics, min(round(guidance.n_anchored / reached), _MOST_RIVALS))


def _placed(
    drawn: Documents, n_guided: int, n_topics: int
) -> tuple[Space, Documents, Documents, Tensor | None]:
    """The space, the documents in it, the same smoothed, and the centres of small clusters."""
    space, is_known = Space.of(drawn), "known" in drawn.beside
    points = space.projected(drawn)
    if is_known:
        points = with_known_weighted(points, n_topics)
    if not len(space.variances):
        return space, points, points, None
    nearest = neighbours(points.vectors, n_topics)
    if is_known:
        points = with_hints(points, nearest, n_guided)
    smooth = smoothed(points.vectors, nearest)
    centres = small_clusters(smooth, drawn.weight, n_landmarks(len(drawn), n_topics))
    space = space.with_landmarks(drawn, (smooth @ centres.T).argmax(1).cpu())
    return space, points, points.with_vectors(smooth), centres.cpu()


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
    known = float(drawn.weight @ drawn.times(~phrases[:, None])[:, 0])
    unknown = float(drawn.weights @ drawn.beside["unknown"]) if "unknown" in drawn.beside else 0
    return max(unknown / max(known + unknown, 1e-9), _LEAST_UNKNOWN)


def _known(batch: Documents) -> list[Documents]:
    return [batch.take(batch.beside["known"] >= 0)]


def _total_tcs(batch: Documents, parts: MainTopics) -> tuple[Tensor, float]:
    return summable(batch.weight @ parts.pointwise_tc(batch)), float(filled_weight(batch).sum())
