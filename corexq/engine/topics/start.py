"""The start for topics: sort documents into too many clusters, then merge the closest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.topics.family import Guidance, TopicStats, lengths
from corexq.engine.topics.profiles import profile_weights, refined, tempering
from corexq.engine.topics.word_axes import WordComponents
from corexq.stream.batch import Batch, summable
from corexq.stream.rows import Rows

# An anchored topic replaces a cluster when its anchors reach this share of the cluster's text.
_CLAIMED_SHARE = 0.3
_COMPANION_LIFT = 3.0  # a word this much commoner beside the anchors is always their companion
_EXTRA_SHARE = 0.1  # of spare clusters, so that TC and not the merging has the last word


class Start(NamedTuple):
    """The documents that have anchors, and what the other topics can be made from."""

    rows: Rows[Batch]
    anchored: TopicStats
    unrelated: Tensor  # (n_words, n_anchored) True where the anchors do not favour a word
    clusters: TopicStats
    axes: Tensor  # (n_words, n_axes) each word's loading on its strongest axis, else 0

    @classmethod
    def of(cls, rows: Rows[Batch], guidance: Guidance, n_topics: int) -> "Start":
        anchors = guidance.strengths.clamp(max=1)
        anchored = rows.sum(_anchored_sums, anchors)
        unrelated = _unrelated(anchored)
        if guidance.n_anchored == n_topics:
            return cls(rows, anchored, unrelated, anchored.take(slice(0)), anchors[:, :0])
        n_axes = 2 * n_topics + 1
        embedding = WordComponents.of(rows, n_axes).axes(n_axes)
        clusters = _clusters(rows, embedding)
        axes = (embedding * _one_hot(embedding)).clamp_(min=0)
        if guidance.n_anchored:
            profiles, homes = profile_weights(clusters), _homes(anchors, clusters)
            anchored = rows.sum(_housed_sums, anchors, profiles, homes)
            reached, overall = rows.sum(_anchored_text, anchors, profiles)
            shares = reached / overall.clamp(min=1e-9)
            usual = reached.sum(1, keepdim=True) / overall.sum()
            claimed = (shares > _CLAIMED_SHARE) & (shares > 1.5 * usual)
            clusters = clusters.take(~(claimed | homes).any(0))
        return cls(rows, anchored, unrelated, clusters, axes[:, anchors.sum(1) @ axes == 0])

    def from_clusters(self, n_free: int) -> TopicStats:
        """The anchored topics, then `n_free` others and a few more for TC to choose from."""
        free = _merged(self.clusters, n_free + math.ceil(n_free * _EXTRA_SHARE))
        if len(self.anchored.documents):
            return self.anchored.joined(free)
        return refined(self.rows, free)

    def from_axes(self) -> TopicStats:
        """The anchored topics, then one for the documents that lean towards each axis.

        Unlike clusters, these tell apart topics that mostly occur in the same documents.
        """
        word_counts = self.anchored.word_counts.float()
        leanings = self.axes - word_counts @ self.axes / word_counts.sum()
        return self.anchored.joined(self.rows.sum(_leaning_sums, leanings))


def _unrelated(anchored: TopicStats) -> Tensor:
    """(n_words, n_anchored) True for words that are not much commoner beside the anchors.

    A topic that fills half the corpus can only double its words' rates, so the bar is never
    above the root of the lift that the anchors' companions typically have.
    """
    expected = _expected(anchored.word_counts, anchored.counts.sum(0))
    lifts = (anchored.counts / expected).log()
    excess = (anchored.counts - expected).clamp(min=0)
    typical = (excess * lifts.clamp(min=0)).sum(0) / excess.sum(0).clamp(min=1e-9)
    return lifts <= (typical / 2).clamp(max=math.log(_COMPANION_LIFT))


def _homes(anchors: Tensor, clusters: TopicStats) -> Tensor:
    """(n_anchored, n_clusters) True for the clusters where a topic's anchors gather most."""
    found = anchors.double().T @ clusters.counts
    expected = _expected(found.sum(1), clusters.counts.sum(0) / clusters.counts.sum() * found.sum())
    surprise = (found.xlogy(found / expected) - found + expected) * (found > expected)
    leading = surprise > surprise.amax(1, keepdim=True) / 2
    return leading & (surprise == surprise.amax(0))


def _expected(row_totals: Tensor, column_totals: Tensor) -> Tensor:
    return torch.outer(row_totals / row_totals.sum(), column_totals).clamp(min=1e-9)


def _clusters(rows: Rows[Batch], embedding: Tensor) -> TopicStats:
    """A cluster per axis at most: a step of spherical k-means from them, then word profiles."""
    centres = _unit(rows.sum(_cluster_totals, embedding)).float()
    return refined(rows, rows.sum(_nearest_sums, embedding @ centres.T))


def _merged(sums: TopicStats, count: int) -> TopicStats:
    """Merge clusters in pairs, down to `count`, losing least information about the words.

    The loss is Ward's criterion on the roots of the word frequencies, which is close to the
    Jensen-Shannon divergence and needs one product.
    """
    counts, documents = sums.counts.T.float().contiguous(), sums.documents.clone()
    sizes = counts.sum(1).clamp(min=1e-9)
    roots = (counts / sizes[:, None]).sqrt()
    overlaps = roots @ roots.T
    left = torch.ones(len(counts), dtype=torch.bool)
    for _ in range(len(counts) - count):
        losses = (1 - overlaps) / (1 / sizes + 1 / sizes[:, None])
        losses[~(left & left[:, None]).triu(1)] = torch.inf
        kept, gone = divmod(int(losses.argmin()), len(counts))
        for totals in (counts, documents, sizes):
            totals[kept] += totals[gone]
        left[gone] = False
        roots[kept] = (counts[kept] / sizes[kept]).sqrt()
        overlaps[kept] = overlaps[:, kept] = roots @ roots[kept]
    return sums._replace(counts=counts.T.double(), documents=documents).take(left)


def _unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=1)


def _one_hot(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(1, scores.max(1, keepdim=True).indices, 1.0)


def _cluster_totals(batch: Batch, embedding: Tensor) -> Tensor:
    """Of the directions of the documents that are nearest to each axis."""
    points = _unit(batch.times(embedding)).mul_(batch.weight[:, None])
    return summable(_one_hot(points).T @ points)


def _nearest_sums(batch: Batch, weights: Tensor) -> TopicStats:
    return TopicStats.of(batch, _one_hot(batch.times(weights)))


def _leaning_sums(batch: Batch, leanings: Tensor) -> TopicStats:
    return TopicStats.of(batch, (batch.times(leanings) > 0).float())


def _anchoring(batch: Batch, anchors: Tensor) -> Tensor:
    # A long document may name an anchor in passing.
    return batch.times(anchors).mul_(2 * tempering(batch)).clamp_(max=1)


def _anchored_sums(batch: Batch, anchors: Tensor) -> TopicStats:
    return TopicStats.of(batch, _anchoring(batch, anchors))


def _housed_sums(batch: Batch, anchors: Tensor, profiles: Tensor, homes: Tensor) -> TopicStats:
    members = _one_hot(batch.times(profiles))
    return TopicStats.of(batch, _anchoring(batch, anchors).maximum(members @ homes.T.to(members)))


def _anchored_text(batch: Batch, anchors: Tensor, profiles: Tensor) -> tuple[Tensor, Tensor]:
    """For each cluster, the length of its documents that have a topic's anchors, and of all."""
    text = _one_hot(batch.times(profiles)) * (batch.weight * lengths(batch))[:, None]
    return summable(batch.times(anchors).clamp_(max=1).T @ text), summable(text.sum(0))
