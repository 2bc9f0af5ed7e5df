"""Fitted topics of long documents: groups of words, each present or absent on its own."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import (
    Guidance,
    Scorer,
    TopicFamily,
    TopicParams,
    TopicStats,
)
from corexq.engine.topics.parts import Terms
from corexq.engine.topics.profiles import final_scorer, shares_by
from corexq.stream.rows import Rows, add


@dataclass(frozen=True)
class WordGroups:
    """The `Parts` that `TopicFamily` fits."""

    is_mixture: ClassVar[bool] = False

    guidance: Guidance
    params: TopicParams
    scorer: Scorer
    mis: Tensor
    sums: TopicStats | None  # of the documents that have each topic
    profiles: TopicStats | None  # of the documents divided among the topics

    @classmethod
    def of(
        cls, guidance: Guidance, params: TopicParams, sums: TopicStats, profiles: TopicStats
    ) -> "WordGroups":
        mis = TopicFamily(guidance, params.given_length).information(sums)[0]
        return cls(guidance, params, final_scorer(guidance, params, profiles), mis, sums, profiles)

    @property
    def parents(self) -> Tensor:
        return self.params.parents

    @property
    def members(self) -> Tensor:
        return self.parents[:, None] == torch.arange(len(self.scorer.bias))

    @property
    def n_dimensions(self) -> int:
        return 0

    @property
    def rests_on_words(self) -> bool:
        return True

    @property
    def points(self) -> Tensor:
        return torch.nn.functional.normalize(self.mis.T.sqrt())

    def scores(self, batch: Documents) -> Tensor:
        return self.scorer.of(batch)

    def passage_scores(self, batch: Documents) -> Tensor:
        return self.scores(batch)

    def terms(self, document: Documents) -> Terms:
        return Terms(
            self.scorer.weights[document.matrix.indices], None, torch.zeros(1), self.scorer.bias
        )

    def pointwise_tc(self, batch: Documents) -> Tensor:
        return self.params.pointwise_tc(batch)

    def take(self, order: Tensor) -> "WordGroups":
        scorer = Scorer(self.scorer.weights[:, order], self.scorer.bias[order])
        sums, profiles = (each.take(order) for each in self._both_sums())
        params = self.params.take(order)
        return WordGroups(self.guidance, params, scorer, self.mis[:, order], sums, profiles)

    def divided(self, part: int, members: Documents, sides: Tensor) -> "WordGroups":
        halves = TopicStats.of(members, sides)
        sums, profiles = (each.divided(part, halves) for each in self._both_sums())
        # Other topics keep their words.
        barred = self.guidance.barred_from(len(sums.documents))
        barred[:, -1] |= barred[:, part]
        parents = torch.arange(len(sums.documents)).index_fill(0, torch.tensor(-1), part)
        is_own = self.parents[:, None] == parents
        barred |= ~is_own & ((self.parents >= 0)[:, None] | (parents != part))
        strengths = torch.nn.functional.pad(
            self.guidance.strengths, (0, len(parents) - self.guidance.n_anchored)
        )
        fixed = Guidance(strengths, torch.nn.functional.pad(barred, (0, 1)), strengths)
        params = TopicFamily(fixed, self.params.given_length).m_step(sums)
        params = replace(params, boosts=params.boosts[:, : self.guidance.n_anchored])
        return WordGroups.of(self.guidance, params, sums, profiles)

    def updated(self, pairs: Rows[tuple[Documents, Documents]], phrases: Tensor) -> "WordGroups":
        old = tuple(each.widened(len(phrases)) for each in self._both_sums())
        sums, profiles = add(old, pairs.sum(_new_sums, self.params, self.scorer))
        guidance = self.guidance.widened(len(phrases))
        params = TopicFamily(guidance, self.params.given_length).m_step(sums)
        return WordGroups.of(guidance, params, sums, profiles)

    def _both_sums(self) -> tuple[TopicStats, TopicStats]:
        if self.sums is None or self.profiles is None:
            raise ValueError("This model's file, of format 1, lacks the counts. Fit it again.")
        return self.sums, self.profiles


def _new_sums(
    pair: tuple[Documents, Documents], params: TopicParams, scorer: Scorer
) -> tuple[TopicStats, TopicStats]:
    old, new = pair
    odds = params.odds.of(old)
    odds[:, : params.boosts.shape[1]] += old.times(params.boosts)
    return TopicStats.of_odds(new, odds), TopicStats.of(new, shares_by(old, scorer))
