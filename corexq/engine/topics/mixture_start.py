"""Starts for the mixture: many small clusters, merged. No choice depends on a seed."""

from dataclasses import replace

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import normalize

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, chances
from corexq.engine.topics.known import steered
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats
from corexq.engine.topics.space import Space, memberships
from corexq.engine.topics.ward import consensus, ward
from corexq.engine.topics.word_axes import WordComponents, only_words
from corexq.stream.batch import summable
from corexq.stream.rows import Rows

# Every step is soft, so that a small change to the corpus is a small change to the topics.
_AXIS_SHARPNESS = 10.0
_ROUNDING = 1e-3  # of the largest loading; a text whose words are on no axis has no direction
_PASSES = 5
# A word's meetings with itself count half. Without them a subject that is often named in one word
# has no axis, and with all of them every common word has one.
_OWN = 0.5


class SharedAxes:
    """For several starts on the same documents: the components of many axes serve fewer too."""

    _components: WordComponents
    _count = 0

    def of(self, rows: Rows[Documents], phrases: Tensor, count: int) -> Tensor:
        """(n_words, count at most), with zeros for phrases."""
        words = (~phrases).nonzero()[:, 0]
        if count > self._count:
            single = rows.map(only_words, words).kept()
            self._components = WordComponents.of(single, count, _OWN)
            self._count = count
        axes = self._components.axes(count)
        return torch.zeros(len(phrases), axes.shape[1]).index_copy_(0, words, axes)


def from_words(
    rows: Rows[Documents], family: MixtureFamily, count: int, axes: Tensor
) -> MixtureStats:
    """A cluster for each axis of the words, merged to `count` at most."""
    stats = rows.sum(_along, axes)
    for _ in range(_PASSES):
        evidence = family.m_step(stats)
        stats = rows.sum(family.e_step, evidence._replace(bias=0 * evidence.bias))
    return stats.merged(ward(stats.word_roots, stats.words.counts.sum(0), count))


def from_points(rows: Rows[Documents], centres: Tensor, space: Space, count: int) -> MixtureStats:
    """The clusters around `centres`, merged to `count` at most."""
    stats = rows.sum(_around, centres)
    # Unlike the principal axes, the embedder's own do not turn when the corpus changes.
    centres = centres @ space.axes.T
    return stats.merged(consensus(centres, stats.word_roots, stats.words.documents, count))


def guided(rows: Rows[Documents], guidance: Guidance) -> MixtureStats:
    """A topic for the documents that have its anchors or are known to have it."""
    return rows.sum(_guided_stats, guidance)


def beside_guided(
    rows: Rows[Documents], family: MixtureFamily, clusters: MixtureStats
) -> MixtureStats:
    """The clusters, less the one that each guided topic overlaps most."""
    evidence = replace(family.unguided, whitens=False).m_step(clusters)
    overlaps = rows.sum(_overlaps, family.guidance, evidence)
    overlaps /= clusters.words.documents + 1e-9
    kept = torch.ones(overlaps.shape[1], dtype=torch.bool)
    kept[linear_sum_assignment(overlaps.numpy(), maximize=True)[1]] = False
    return clusters.take(kept)


def _along(batch: Documents, axes: Tensor) -> MixtureStats:
    points = normalize(batch.times(axes), eps=_ROUNDING * float(axes.abs().max()) + 1e-12)
    return MixtureStats.of(batch, chances(_AXIS_SHARPNESS * points))


def _around(batch: Documents, centres: Tensor) -> MixtureStats:
    return MixtureStats.of(batch, memberships(batch.vectors, centres))


def _guided_posterior(batch: Documents, guidance: Guidance) -> Tensor:
    """A document goes to the topic whose anchors it has most of."""
    found = batch.times(guidance.strengths)
    return steered(batch, found, chances(found) * found.clamp(max=1))


def _guided_stats(batch: Documents, guidance: Guidance) -> MixtureStats:
    return MixtureStats.of(batch, _guided_posterior(batch, guidance))


def _overlaps(batch: Documents, guidance: Guidance, clusters: Evidence) -> Tensor:
    seeds = _guided_posterior(batch, guidance) * batch.weight[:, None]
    return summable(seeds.T @ chances(clusters.of(batch)))
