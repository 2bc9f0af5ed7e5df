"""A fitted mixture, and how it lets a document have a second topic, or none."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, TopicFamily, TopicStats, chances, lengths
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats, tempering
from corexq.engine.topics.parts import Terms
from corexq.engine.topics.space import Space
from corexq.stream.rows import Rows, add

_BLOCK_CELLS = 1_000_000  # of words by topics, so that a block stays in the cache
_SHARED_WORD = 0.5  # of the MI of a topic's best word: a reader would miss a word this telling
_SECOND_TOPIC_COST = 2.0  # nats: most short texts have one subject
# The share of unknown words in a text on another subject.
_FOREIGN_UNKNOWN = 0.6
_FOREIGN_WEIGHT = 2.0  # as words count for a topic


@dataclass(frozen=True)
class MainTopics:
    """The `Parts` that `MixtureFamily` fits."""

    is_mixture: ClassVar[bool] = True

    family: MixtureFamily
    space: Space
    stats: MixtureStats
    evidence: Evidence
    unknown_rate: float  # the share of the corpus's words that the vocabulary lacks

    @classmethod
    def of(
        cls, family: MixtureFamily, space: Space, stats: MixtureStats, unknown_rate: float
    ) -> "MainTopics":
        return cls(family, space, stats, family.m_step(stats), unknown_rate)

    @property
    def guidance(self) -> Guidance:
        return self.family.guidance

    @property
    def sums(self) -> TopicStats:
        return self.stats.words

    @cached_property
    def parents(self) -> Tensor:
        return pad(self._claims, (1, 0)).argmax(1) - 1

    @property
    def members(self) -> Tensor:
        is_own = self.parents[:, None] == torch.arange(self._claims.shape[1])
        return is_own | (self._claims > _SHARED_WORD * self._claims.amax(0))

    @cached_property
    def mis(self) -> Tensor:
        return TopicFamily(self.guidance, given_length=True).information(self.sums)[0]

    @property
    def n_dimensions(self) -> int:
        return len(self.space.mean)

    @property
    def rests_on_words(self) -> bool:
        return not len(self.space.variances) and bool(self.guidance.strengths.any(0).all())

    @property
    def points(self) -> Tensor:
        return self.stats.subjects

    def scores(self, batch: Documents) -> Tensor:
        n_parts = len(self.evidence.bias)
        scores = torch.zeros(len(batch), n_parts, device=batch.device)
        step = max(_BLOCK_CELLS * len(batch) // max(batch.matrix.nnz * n_parts, 1), 1)
        for start in range(0, len(batch) * (n_parts > 0), step):
            block = batch.take(slice(start, start + step))
            words, points, bias = self._explained_away(self.space.projected(block))
            totals = (points + bias).index_add_(0, _rows(block), words)
            scores[start : start + step] = totals - self._strangeness(block)[:, None]
        return scores

    def terms(self, document: Documents) -> Terms:
        words, points, bias = self._explained_away(self.space.projected(document))
        embedding = points[0].cpu() if len(self.evidence.directions) else None
        return Terms(words.cpu(), embedding, float(self._strangeness(document)), bias[0].cpu())

    def pointwise_tc(self, batch: Documents) -> Tensor:
        """log Z of the one factor, divided among its states by their chances."""
        priors = self.sums.documents / self.sums.weight
        # Documents of no topic are a further state, whose words are those of the whole corpus.
        log_priors = pad(priors, (0, 1), value=1 - float(priors.sum())).clamp(min=1e-9).log()
        joint = pad(batch.times(self._word_lifts), (0, 1)) + log_priors.to(batch.weight)
        log_z = joint.logsumexp(1) * (lengths(batch) > 0)
        return chances(joint)[:, :-1] * log_z[:, None]

    def take(self, order: Tensor) -> "MainTopics":
        if len(order):
            return self.with_stats(self.stats.take(order))
        weights, directions, level, overlaps, bias = self.evidence
        nothing = Evidence(weights[:, :0], directions[:, :0], level, overlaps[:0, :0], bias[:0])
        return replace(self, stats=self.stats.take(order), evidence=nothing)

    def divided(self, part: int, members: Documents, sides: Tensor) -> "MainTopics":
        halves = MixtureStats.of(self.space.projected(members), sides)
        words, points = self.sums.divided(part, halves.words), pad(self.stats.points, (0, 1))
        points[:, [part, -1]] = halves.centroids * words.documents[[part, -1]]
        return self.with_stats(MixtureStats(words, points))

    def updated(self, pairs: Rows[tuple[Documents, Documents]], phrases: Tensor) -> "MainTopics":
        old = self.stats._replace(words=self.sums.widened(len(phrases)))
        family = replace(self.family, guidance=self.guidance.widened(len(phrases)), phrases=phrases)
        stats = add(old, pairs.sum(self._new_stats))
        return MainTopics.of(family, self.space, stats, self.unknown_rate)

    def with_stats(self, stats: MixtureStats) -> "MainTopics":
        return MainTopics.of(self.family, self.space, stats, self.unknown_rate)

    def _new_stats(self, pair: tuple[Documents, Documents]) -> MixtureStats:
        old, new = pair
        # A text on a new subject has no topic, so it changes none.
        scores = self.evidence.of(self.space.projected(old)) - self._strangeness(old)[:, None]
        posterior = chances(scores) * (scores.amax(1, keepdim=True) > 0)
        return MixtureStats.of(self.space.projected(new), posterior)

    @cached_property
    def _claims(self) -> Tensor:
        return TopicFamily(self.guidance, given_length=True).claims(self.sums)

    @cached_property
    def _word_lifts(self) -> Tensor:
        """Without phrases, which would count their words twice."""
        return self.family.lifts(self.sums) * ~self.family.phrases[:, None]

    def _explained_away(self, batch: Documents) -> tuple[Tensor, Tensor, Tensor]:
        """The evidence of each entry of the matrix, of each point, and of the priors.

        A further topic must explain what the main one does not. In turn, the main topic is not
        blamed for the words of the runner-up.
        """
        evidence, rows = self.evidence, _rows(batch)
        columns = torch.as_tensor(batch.matrix.indices, device=batch.device)
        words = evidence.weights.to(batch.device)[columns].mul_(tempering(batch)[rows])
        points = words.new_zeros(len(batch), words.shape[1])
        if len(evidence.directions):
            points = evidence.of_points(batch)
        bias = evidence.bias.to(points).expand_as(points)
        main = (points + bias).index_add_(0, rows, words).argmax(1, keepdim=True)

        own = words.gather(1, main[rows])
        left = torch.where(own > 0, (words - own).clamp_(min=0), words)
        if len(evidence.directions):
            own_points = points.gather(1, main)
            overlaps = evidence.overlaps.to(points)[main[:, 0]].clamp(min=0)
            points = points - (own_points + float(evidence.level)).clamp(min=0) * overlaps
            points.scatter_(1, main, own_points)
        bias = bias - torch.full_like(points, _SECOND_TOPIC_COST).scatter_(1, main, 0.0)
        rivals = (points + bias).index_add_(0, rows, left).scatter_(1, main, -torch.inf)
        is_runner_ups = words.gather(1, rivals.argmax(1, keepdim=True)[rows]) > 0
        left.scatter_(1, main[rows], torch.where(is_runner_ups, own.clamp(min=0), own))
        return left, points, bias

    def _strangeness(self, batch: Documents) -> Tensor:
        """(n_documents,) the log-odds, if above 0, that a text is on another subject."""
        odds = torch.zeros_like(batch.weight)
        if "unknown" in batch.beside and self.unknown_rate < _FOREIGN_UNKNOWN:
            unknown = torch.as_tensor(batch.beside["unknown"]).to(odds)
            odds += unknown * math.log(_FOREIGN_UNKNOWN / self.unknown_rate)
            odds += batch.times(self._foreign_odds)[:, 0]
        if len(self.space.landmarks):  # a vector well inside the corpus outweighs unknown words
            return (odds + self.space.strangeness(batch)).clamp(min=0)
        return _FOREIGN_WEIGHT * odds.clamp(min=0)

    @cached_property
    def _foreign_odds(self) -> Tensor:
        """(n_words, 1) how much likelier each known word is in a text on another subject.

        Such a text does not favour this corpus's common words, so its profile is much flatter.
        """
        counts = (self.sums.word_counts * ~self.family.phrases)[:, None]
        own, flatter = (each / each.sum() for each in (counts, counts.sqrt()))
        ratios = flatter * (1 - _FOREIGN_UNKNOWN) / (own * (1 - self.unknown_rate))
        return ratios.log().where(counts > 0, 0).float()


def _rows(batch: Documents) -> Tensor:
    """The document of each entry of the matrix."""
    rows = np.arange(len(batch)).repeat(np.diff(batch.matrix.indptr))
    return torch.as_tensor(rows, device=batch.device)
