"""A fitted mixture: the topics of each passage, of which it may have several or none."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from corexq.engine.topics.anchoring import SHARED
from corexq.engine.topics.documents import Documents, totals_at, totals_by
from corexq.engine.topics.family import (
    Guidance,
    TopicFamily,
    TopicStats,
    chances,
    lengths,
    with_rows,
)
from corexq.engine.topics.known import Coder
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats
from corexq.engine.topics.parts import Terms
from corexq.engine.topics.space import Space
from corexq.engine.topics.units import Grain
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows, add

_BLOCK_CELLS = 1_000_000  # of words by topics, so that a block stays in the cache
_SHARED_WORD = 0.5  # of the MI of a topic's best word: a reader would miss a word this telling
_DIGRESSIONS = 2  # passages that leave the main topic of a long section, on average
_AGAINST_SHARED = 4.0  # nats by which other words must speak against a topic to overrule its anchor
# The share of unknown words in a text on another subject.
_FOREIGN_UNKNOWN = 0.6
_FOREIGN_WEIGHT = 1 / 1.2  # of what words count for a topic


@dataclass(frozen=True)
class MainTopics:
    """The `Parts` that `MixtureFamily` fits."""

    is_mixture: ClassVar[bool] = True

    family: MixtureFamily
    space: Space
    stats: MixtureStats
    evidence: Evidence
    unknown_rate: float  # the share of the corpus's words that the vocabulary lacks
    grain: Grain = Grain()  # noqa: RUF009
    coder: Coder | None = None  # has the last word on its topics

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
        """The whole document's evidence, as far as its passages bear it out.

        They say which topics it has, but all its words together tell best which is the main one.
        """
        points = self.space.projected(batch)
        scores, whole = self._uncoded(points, self._strangeness(batch))
        if len(scores) > len(batch):
            best = _most_by(scores, batch.owners)
            scores = torch.where(best > 0, whole.maximum(best.tanh()), whole.minimum(best))
        return scores if self.coder is None else self._with_codes(scores, self._coded(points.whole))

    def passage_scores(self, batch: Documents) -> Tensor:
        points = self.space.projected(batch)
        scores = self._uncoded(points, self._strangeness(batch))[0]
        if self.coder is None:
            return scores
        # People code whole documents. A code lies in its best passage, and any that suffices.
        codes = self._coded(points.whole)[batch.owners]
        own = self._coded(points.joined(np.arange(len(scores))))
        is_best = own == _most_by(own, batch.owners)[batch.owners]
        return self._with_codes(scores, codes.where(is_best, own.minimum(codes)))

    def terms(self, document: Documents) -> Terms:
        """Of the document as a whole."""
        whole = self.space.projected(document).whole
        _, words, points, bias = self._explained_away(whole, *self._reached(whole), np.arange(1))
        words = words * self.evidence.weighing.tempering(lengths(whole))
        strangeness = self._strangeness(document).amin(0).repeat(words.shape[1])
        terms = [part.cpu().clone() for part in (words, points[0], strangeness, bias[0])]
        if self.coder is not None:
            of_words, of_points = self.coder.terms(whole)
            own = of_words, of_points[0].cpu(), 0 * self.coder.bias, self.coder.bias
            terms = [self._with_codes(*pair) for pair in zip(terms, own, strict=True)]
        return Terms(terms[0], terms[1] if len(self.evidence.directions) else None, *terms[2:])

    def pointwise_tc(self, batch: Documents) -> Tensor:
        units = self.grain.units(batch.unembedded)
        return self.grain.by_document(self.unit_tcs(units), units, len(batch))

    def unit_tcs(self, units: Documents) -> Tensor:
        """log Z of the one factor, divided among its states by their chances."""
        priors = self.sums.documents / self.sums.weight
        # Documents of no topic are a further state, whose words are those of the whole corpus.
        log_priors = pad(priors, (0, 1), value=1 - float(priors.sum())).clamp(min=1e-9).log()
        joint = pad(units.times(self._word_lifts), (0, 1)).add_(log_priors.to(units.weight))
        shares = chances(joint)
        log_z = (joint.amax(1) - shares.amax(1).log()) * (lengths(units) > 0)
        return shares[:, :-1] * log_z[:, None]

    def units(self, batch: Documents) -> Documents:
        """The rows that `family` takes."""
        return self.space.projected(self.grain.units(batch))

    def take(self, order: Tensor) -> "MainTopics":
        if len(order):
            return self.with_stats(self.stats.take(order))
        weights, directions, level, overlaps, bias, weighing = self.evidence
        nothing = weights[:, :0], directions[:, :0], level, overlaps[:0, :0], bias[:0], weighing
        return replace(self, stats=self.stats.take(order), evidence=Evidence(*nothing))

    def divided(self, part: int, members: Documents, sides: Tensor) -> "MainTopics":
        halves = MixtureStats.of(self.space.projected(members), sides)
        words, points = self.sums.divided(part, halves.words), pad(self.stats.points, (0, 1))
        points[:, [part, -1]] = halves.centroids * words.documents[[part, -1]]
        coder = self.coder  # which would go on giving the first half to all
        coder = coder and coder._replace(
            topics=coder.topics & (torch.arange(len(coder.bias)) != part)
        )
        return replace(self, coder=coder).with_stats(MixtureStats(words, points))

    def updated(self, rows: Rows[Documents], grown: "MainTopics") -> "MainTopics":
        """With these documents counted too, in the parts that `grown` gives them."""
        before = self.stats.with_empty(len(grown.evidence.bias) - len(self.evidence.bias))
        return grown.with_stats(add(before, rows.sum(grown._new_stats)))

    def widened(self, phrases: Tensor) -> "MainTopics":
        """The same, for a vocabulary that has grown."""
        n_words, coder = len(phrases), self.coder
        family = replace(self.family, guidance=self.guidance.widened(n_words), phrases=phrases)
        coder = coder and coder._replace(weights=with_rows(coder.weights, n_words))
        stats = self.stats._replace(words=self.sums.widened(n_words))
        return replace(self, family=family, coder=coder).with_stats(stats)

    def with_stats(self, stats: MixtureStats) -> "MainTopics":
        return replace(self, stats=stats, evidence=self.family.m_step(stats))

    def _new_stats(self, batch: Documents) -> MixtureStats:
        # A text that fits no topic changes none.
        units = self.units(batch)
        scores = self.evidence.of(units)
        return MixtureStats.of(units, chances(scores) * (scores.amax(1, keepdim=True) > 0))

    def _uncoded(self, points: Documents, strangeness: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of the passages and of the whole documents, by the mixture and the anchors."""
        scores, finds, owners = (
            self._explained(points).sub_(strangeness),
            self.guidance.finds,
            points.owners,
        )
        if finds.any():
            own = scores[:, : finds.shape[1]]
            own.copy_(own.maximum(self._by_anchors(points.passages)))
        if len(scores) == len(points) or not scores.shape[1]:
            return scores, scores[: len(points)]
        # The main topic of the whole lies in its best passage, even if no passage suffices for it.
        whole = self._explained(points.whole) + _most_by(-strangeness, owners)
        top, main = (part[owners] for part in whole.max(1, keepdim=True))
        own = scores.gather(1, main)
        is_raised = (own == _most_by(own, owners)[owners]) & (own <= 0) & (top > 0)
        return scores.scatter_(1, main, own.where(~is_raised, top.tanh())), whole

    def _by_anchors(self, passages: Documents) -> Tensor:
        """(n_passages, n_guided) above 0 where a search for the anchors finds a topic.

        A shared anchor finds it unless the other words speak clearly against it.
        """
        finds = self.guidance.finds
        others = self.evidence.weights[:, : finds.shape[1]] * (self.guidance.strengths == 0)
        leaning = passages.times(others).mul_(self.evidence.weighing.tempering(lengths(passages)))
        shared = (leaning + _AGAINST_SHARED).clamp_(max=SHARED)
        shared.masked_fill_(passages.times(finds) == 0, -torch.inf)
        return shared.masked_fill_(passages.times(finds == 1) > 0, 1.0)

    def _coded(self, rows: Documents) -> Tensor:
        """(n_rows, n_guided) by the coder, for rows without a cut. An anchor is still enough."""
        assert self.coder is not None
        odds = self.coder.odds(rows).maximum(self._by_anchors(rows))
        return odds.where(rows.is_filled[:, None], odds.clamp(max=-1))

    def _with_codes(self, values: Tensor, codes: Tensor) -> Tensor:
        assert self.coder is not None
        topics = self.coder.topics.nonzero()[:, 0]
        values[..., topics] = codes[..., topics]
        return values

    def _explained(self, points: Documents) -> Tensor:
        """(n_passages, n_parts) the totals of `_explained_away`."""
        n_parts, passages, sections = len(self.evidence.bias), points.passages, points.sections
        scores = torch.empty(len(passages), n_parts, device=points.device)
        if not scores.numel():
            return scores
        step = max(_BLOCK_CELLS * len(passages) // max(passages.matrix.nnz * n_parts, 1), 1)
        starts = np.unique(sections.searchsorted(sections[::step]))
        reached, level = self._reached(points)
        for rows in starmap(slice, pairwise([*starts.tolist(), len(passages)])):
            block = Batch(passages.matrix[rows], passages.weights[rows], points.device)
            own = sections[rows] - sections[rows.start]
            scores[rows] = self._explained_away(block, reached[rows], level[rows], own)[0]
        return scores

    def _reached(self, points: Documents) -> tuple[Tensor, Tensor]:
        """How far each passage's point reaches towards each topic, and the level that it must."""
        evidence, level = self.evidence, torch.zeros(len(points.passages), 1, device=points.device)
        if not len(evidence.directions):
            return level, level
        vectors = points.vectors if points.passage_vectors is None else points.passage_vectors
        reached, level = vectors @ evidence.directions.to(level), level + evidence.level
        if len(reached) < len(level):  # they share their document's vector
            shares = torch.tensor(1 / np.bincount(points.owners)).to(level)[:, None]
            reached, level = (reached * shares)[points.owners], level * shares[points.owners]
        return reached, level

    def _priors(
        self, words: Tensor, n_words: Tensor, points: Tensor, sections: np.ndarray
    ) -> Tensor:
        """For each passage, the log-priors that the evidence of the rest of its section gives."""
        bias, places = self.evidence.bias.to(words), torch.as_tensor(sections, device=words.device)
        if sections[-1] + 1 == len(sections):
            return bias.expand_as(words)

        def others(values: Tensor) -> Tensor:
            return totals_by(values, sections).index_select(0, places).sub_(values)

        main = others(words).mul_(self.evidence.weighing.tempering(others(n_words))).add_(bias)
        if len(self.evidence.directions):
            main += others(points)
        # A passage takes its section's main topic, if that has one, or else draws its own.
        free = _DIGRESSIONS / (_DIGRESSIONS + others(torch.ones_like(n_words)))
        free = free.clamp_(min=self.grain.apart)
        main = chances(pad(main, (0, 1)))[:, :-1]
        return (main * (1 - free)).addcmul_(free, bias.exp()).log_()

    @cached_property
    def _claims(self) -> Tensor:
        return TopicFamily(self.guidance, given_length=True).claims(self.sums)

    @cached_property
    def _word_lifts(self) -> Tensor:
        """Without phrases, which would count their words twice."""
        return self.family.lifts(self.sums) * ~self.family.phrases[:, None]

    def _explained_away(
        self, rows: Batch, reached: Tensor, level: Tensor, sections: np.ndarray
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The scores, and their terms: each entry's before tempering, the points' and the priors'.

        A further topic must explain what the main one does not. In turn, the main topic is not
        blamed for the words of the runner-up.
        """
        evidence, weighing, owners = self.evidence, self.evidence.weighing, _rows(rows)
        weights, n_words = evidence.weights.to(rows.device), lengths(rows)[:, None]
        columns = torch.as_tensor(rows.matrix.indices, device=rows.device).long()
        words, points, tempering = rows.times(weights), reached - level, weighing.tempering(n_words)
        bias = self._priors(words, n_words, points, sections)
        main = torch.addcmul(points + bias, words, tempering).max(1, keepdim=True).indices

        left, mains = weights.index_select(0, columns), main.index_select(0, owners)
        own = left.gather(1, mains)
        left.sub_(own.clamp(min=0)).clamp_(min=torch.where(own > 0, 0, -torch.inf))
        if len(evidence.directions):
            overlaps = evidence.overlaps.to(points)[main[:, 0]].clamp(min=0).scatter_(1, main, 0.0)
            points = points - reached.gather(1, main).clamp(min=0) * overlaps
        bias = (bias - weighing.second_topic).scatter_(1, main, bias.gather(1, main))
        rest = points + bias
        scores = torch.addcmul(rest, totals_at(left, rows.matrix.indptr), tempering)
        rivals = scores.scatter_(1, main, -torch.inf).max(1).indices.index_select(0, owners)
        is_runner_ups = weights.take(columns * weights.shape[1] + rivals)[:, None] > 0
        own = torch.where(is_runner_ups, own.clamp(min=0), own)
        best = totals_at(own, rows.matrix.indptr).mul_(tempering).add_(rest.gather(1, main))
        return (
            scores.scatter_(1, main, best),
            left.scatter_(1, mains, own),
            points.expand_as(bias),
            bias,
        )

    def _strangeness(self, batch: Documents) -> Tensor:
        """(n_passages, 1) the log-odds, if above 0, that a passage is on another subject."""
        passages = batch.passages
        odds = torch.zeros_like(passages.weight)
        if "unknown" in passages.beside and self.unknown_rate < _FOREIGN_UNKNOWN:
            unknown = torch.as_tensor(passages.beside["unknown"]).to(odds)
            odds += unknown * math.log(_FOREIGN_UNKNOWN / self.unknown_rate)
            odds += passages.times(self._foreign_odds)[:, 0]
            # Strange neighbours add to the doubt, but cannot overrule a familiar passage.
            around = totals_by(odds[:, None], batch.sections)[batch.sections, 0] - odds
            odds += around.clamp_(0, 1)
        if not len(self.space.landmarks):
            return _FOREIGN_WEIGHT * self.evidence.weighing.word_weight * odds.clamp(min=0)[:, None]
        # A vector well inside the corpus outweighs unknown words.
        return (odds + self.space.strangeness(batch)[batch.owners]).clamp(min=0)[:, None]

    @cached_property
    def _foreign_odds(self) -> Tensor:
        """(n_words, 1) how much likelier each known word is in a text on another subject.

        Such a text does not favour this corpus's common words, so its profile is much flatter.
        """
        counts = (self.sums.word_counts * ~self.family.phrases)[:, None]
        own, flatter = (each / each.sum() for each in (counts, counts.sqrt()))
        ratios = flatter * (1 - _FOREIGN_UNKNOWN) / (own * (1 - self.unknown_rate))
        return ratios.log().where(counts > 0, 0).float()


def _most_by(values: Tensor, owners: np.ndarray) -> Tensor:
    """(n_documents, width) the largest of each document's passages."""
    places = torch.as_tensor(owners, device=values.device).long()[:, None].expand_as(values)
    most = values.new_full((int(owners.max(initial=-1)) + 1, values.shape[1]), -torch.inf)
    return most.scatter_reduce_(0, places, values, "amax")


def _rows(batch: Batch) -> Tensor:
    """The row of each entry of the matrix."""
    rows = np.arange(len(batch)).repeat(np.diff(batch.matrix.indptr))
    return torch.as_tensor(rows, device=batch.device)
