"""The mixture's family: a passage, or a section of them, is mainly about one topic.

That is CorEx with one factor, whose states are the topics. Unlike `family`, it lets topics share
words: "card" may matter to twenty kinds of query, and only the words beside it tell them apart.
Its rows are the `units` of documents.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, TopicStats, chances, filled_weight, lengths
from corexq.engine.topics.known import steered
from corexq.engine.topics.reductions import log
from corexq.engine.topics.space import SHARPNESS
from corexq.stream.batch import summable

# Added to a word's count and to what chance would give, so that a rare word has no lift. Else a
# document's own rare words would pin it to its cluster.
_PSEUDO_COUNT = 0.3
_BESIDE_VECTORS = 0.8  # of a word's weight, since an embedding has already read the words
_PHRASE_WEIGHT = 0.5  # its two words have had their say
_WHITENING = 0.5  # halfway from centroids to linear discriminants, which overfit
# A document without a topic's anchors shapes it this much, or it would drift to a larger theme.
_UNANCHORED_WEIGHT = 0.3
# A point speaks for a topic once it is this share of the way there from the corpus's centre.
_LEVEL = 0.25


class Weighing(NamedTuple):
    """How words count. A model keeps those that it was fitted with."""

    shrinkage: float = 0.6  # the corpus's weight in a profile, against a topic of average size
    word_weight: float = 4.1  # which makes up for that
    saturation: float = 7.0  # words of one text are not independent: the longest counts as so many
    second_topic: float = 0.5  # the nats that a further topic in one passage costs

    def tempering(self, n_words: Tensor) -> Tensor:
        """(n_rows, 1) what each word counts for."""
        return (self.saturation / (n_words + self.saturation)).reshape(-1, 1)


class MixtureStats(NamedTuple):
    """Totals over the documents, each divided among the topics."""

    words: TopicStats
    points: Tensor  # (n_axes, n_topics)

    @classmethod
    def of(cls, batch: Documents, posterior: Tensor) -> "MixtureStats":
        points = (batch.vectors.T * filled_weight(batch)) @ posterior
        return cls(TopicStats.of(batch, posterior), summable(points))

    def take(self, topics: Tensor) -> "MixtureStats":
        return MixtureStats(self.words.take(topics), self.points[:, topics])

    def joined(self, other: "MixtureStats") -> "MixtureStats":
        """These topics, then the topics that `other` counted in the same documents."""
        points = torch.cat([self.points, other.points], 1)
        return MixtureStats(self.words.joined(other.words), points)

    def with_empty(self, count: int) -> "MixtureStats":
        """These topics, then `count` that have no documents."""
        totals = (pad(part, (0, count)) for part in self.words[2:])
        return MixtureStats(TopicStats(*self.words[:2], *totals), pad(self.points, (0, count)))

    def merged(self, groups: Tensor) -> "MixtureStats":
        """A topic for each group."""
        members = one_hot(groups).double()
        totals = (part @ members for part in self.words[2:])
        return MixtureStats(TopicStats(*self.words[:2], *totals), self.points @ members)

    @property
    def centroids(self) -> Tensor:
        """(n_axes, n_topics)"""
        return self.points / (self.words.documents + 1e-6)

    @property
    def word_roots(self) -> Tensor:
        """(n_topics, n_words) unit rows, whose distances are near the Jensen-Shannon divergence."""
        counts = self.words.counts.T.float()
        return (counts / counts.sum(1, keepdim=True).clamp(min=1e-9)).sqrt()

    @property
    def subjects(self) -> Tensor:
        """(n_topics, n_axes + n_words) what each is about, by its points and its words equally."""
        return torch.cat([normalize(self.points.T.float()), self.word_roots], 1)


class Evidence(NamedTuple):
    """Each topic's log-odds against the corpus at large, linear in the words and the point."""

    weights: Tensor  # (n_words, n_topics)
    directions: Tensor  # (n_axes, n_topics)
    level: Tensor  # () what a point must reach along a direction to speak for its topic
    overlaps: Tensor  # (n_topics, n_topics) how far a topic's points reach along each direction
    bias: Tensor  # (n_topics,)
    weighing: Weighing

    def of(self, batch: Documents) -> Tensor:
        """(n_rows, n_topics)"""
        words = batch.times(self.weights).mul_(self.weighing.tempering(lengths(batch)))
        if len(self.directions):
            words += batch.vectors @ self.directions.to(batch.vectors) - float(self.level)
        return words.add_(self.bias.to(words))


@dataclass(frozen=True)
class MixtureFamily:
    """EM for a mixture of word profiles and of directions in the embeddings' space."""

    guidance: Guidance
    phrases: Tensor  # (n_words,) boolean
    variances: Tensor  # (n_axes,) of the points
    weighing: Weighing = Weighing()  # noqa: RUF009
    whitens: bool = True

    @property
    def unguided(self) -> "MixtureFamily":
        return replace(self, guidance=Guidance.none(len(self.phrases)))

    def e_step(self, batch: Documents, evidence: Evidence) -> MixtureStats:
        scores, n_guided = evidence.of(batch), self.guidance.n_anchored
        if not n_guided:
            return MixtureStats.of(batch, chances(scores))
        # Guided topics need not cover the corpus, so a rival that scores 0 takes the rest.
        posterior = chances(pad(scores, (0, 1)))[:, :-1]
        if (anchors := self.guidance.strengths).any():
            pull = batch.times(anchors).clamp_(_UNANCHORED_WEIGHT, 1)
            posterior[:, :n_guided] *= torch.where(anchors.any(0).to(pull.device), pull, 1)
        return MixtureStats.of(batch, steered(batch, scores, posterior))

    def m_step(self, sums: MixtureStats) -> Evidence:
        bias = sums.words.priors.log().float()
        weights = self._word_weights(sums.words, bias)
        return Evidence(weights, *self._directions(sums), bias, self.weighing)

    def lifts(self, sums: TopicStats) -> Tensor:
        """(n_words, n_topics) log p(word | topic) / p(word), shrunk towards the corpus."""
        counts, overall = sums.counts.float(), _overall(sums)
        totals = counts.sum(0)
        prior = overall * (self.weighing.shrinkage * totals.mean()) + _PSEUDO_COUNT
        ratios = (counts + prior).div_(overall * totals + prior)
        return log(ratios.div_((overall.T @ ratios).clamp_(min=1e-9)))

    def _word_weights(self, sums: TopicStats, bias: Tensor) -> Tensor:
        # As in CorEx, a word's say follows how well one topic explains it. Otherwise many words
        # of no subject, such as "file" and "change", outvote the one that names it.
        counts, overall = sums.counts.float(), _overall(sums)
        best_lift = (counts + 1).div_(overall * counts.sum(0) + 1).amax(1, keepdim=True)
        say = (1 - 1 / best_lift).clamp_(min=0.01).square_()
        say *= torch.where(self.phrases[:, None], _PHRASE_WEIGHT, 1) / (overall.T @ say).clamp(
            min=1e-9
        )
        say *= self.weighing.word_weight * (_BESIDE_VECTORS if len(self.variances) else 1)
        weights = self.lifts(sums).mul_(say)
        if self.guidance.barred.any():
            barred = self.guidance.barred_from(len(bias))
            weights = torch.where(barred, weights.clamp(max=0), weights)
        # An anchor of full strength is enough for its topic, whatever the counts say.
        words, topics = self.guidance.strengths.nonzero(as_tuple=True)
        strengths, own = self.guidance.strengths[words, topics], weights[words, topics]
        enough = strengths.clamp(max=1) * (1 - bias[topics])
        weights[words, topics] = own.maximum(enough) * strengths.clamp(min=1)
        return weights

    def _directions(self, sums: MixtureStats) -> tuple[Tensor, Tensor, Tensor]:
        centroids, shares = sums.centroids, sums.words.documents / sums.words.weight
        if not len(centroids):
            return centroids.float(), torch.tensor(0.0), torch.zeros(2 * shares.shape)
        directions = centroids.clone()
        if self.whitens:
            within = self.variances.double().diag() - centroids * shares @ centroids.T
            variances, axes = torch.linalg.eigh(within)
            variances = variances.clamp(min=1e-9)  # new documents may lie beyond the first ones
            spreads = _WHITENING * variances / variances.mean() + 1 - _WHITENING
            directions = axes / spreads @ (axes.T @ centroids)
        directions *= SHARPNESS / (directions * centroids).sum(0).clamp(min=1e-12).sqrt()
        reached = centroids.T @ directions
        own = reached.diagonal().clamp(min=1e-6)
        level = _LEVEL * own @ shares / shares.sum().clamp(min=1e-9)
        return directions.float(), level.float(), (reached / own[:, None]).float()


def _overall(sums: TopicStats) -> Tensor:
    """(n_words, 1) each word's share of the corpus."""
    return (sums.word_counts / sums.word_counts.sum().clamp(min=1e-9)).float()[:, None]
