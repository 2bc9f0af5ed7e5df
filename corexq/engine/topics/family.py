"""The family for text: words are present or absent, and so are topics.

Given length, a word's presence is Poisson with mean (distinct words in the document) x (the
word's rate in the topic's state). In plain CorEx it is a coin with one chance per state. The
*exposure* of a document is its length in the first case and 1 in the second. Either way a topic's
log-odds are linear in the document's words. Plain CorEx for sparse words, and its anchors, are from
Gallagher, Reing, Kale and Ver Steeg, arXiv:1611.10277.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus
from torch.special import entr

from corexq.engine.topics.documents import Documents, n_words
from corexq.engine.topics.reductions import by_topic, log, row_maxima
from corexq.stream.batch import Batch, summable

# Each state gets this many made-up occurrences of every word, at the word's overall rate.
_PSEUDO_COUNT = 0.5
# A topic must make its words this many times as frequent. Function words, in any language, are
# too frequent everywhere to pass.
_MIN_LIFT = 2.0
_BITS_PER_NAT = 1 / math.log(2)  # torch finds powers of 2 several times as fast as those of e


class Scorer(NamedTuple):
    """A linear score per topic."""

    weights: Tensor  # (n_words, n_topics)
    bias: Tensor  # (n_topics,)

    def of(self, batch: Batch) -> Tensor:
        """(n_documents, n_topics) float32, on the batch's device."""
        scores = batch.times(self.weights)
        return scores.add_(self.bias.to(scores))


class Guidance(NamedTuple):
    """The user's say about the first topics, and about words that no topic may have."""

    strengths: Tensor  # (n_words, n_anchored) an anchor's weight, else 0
    barred: Tensor  # (n_words, n_anchored + 1) boolean; the last column is for all other topics
    finds: Tensor  # (n_words, n_anchored) 1 where a word is enough for a topic; see `anchoring`

    @classmethod
    def none(cls, n_words: int) -> "Guidance":
        nothing = torch.zeros(n_words, 0)
        return cls(nothing, torch.zeros(n_words, 1, dtype=torch.bool), nothing)

    @property
    def n_anchored(self) -> int:
        return self.strengths.shape[1]

    def with_anchors_only(self) -> "Guidance":
        """Without the topics that only known documents guide, which come last."""
        count = int(self.strengths.any(0).sum())
        barred = self.barred[:, [*range(count), -1]]
        return Guidance(self.strengths[:, :count], barred, self.finds[:, :count])

    def widened(self, n_words: int) -> "Guidance":
        """The same, for a vocabulary that has grown to `n_words`."""
        return Guidance(*(with_rows(part, n_words) for part in self))

    def barred_from(self, n_topics: int) -> Tensor:
        """(n_words, n_topics) boolean."""
        others = self.barred[:, -1:].expand(-1, n_topics - self.n_anchored)
        return torch.cat([self.barred[:, :-1], others], 1)


class TopicStats(NamedTuple):
    """Totals over the documents that are not blank. Topics are on the last axis."""

    word_counts: Tensor  # (n_words,)
    weight: float
    counts: Tensor  # (n_words, n_topics) documents that have the word and the topic
    documents: Tensor  # (n_topics,)
    doubt: Tensor  # (n_topics,) the entropy of the topic given the document
    tcs: Tensor  # (n_topics,)

    @classmethod
    def of(cls, batch: Batch, posterior: Tensor) -> "TopicStats":
        """From each document's chance of having each topic. `doubt` and `tcs` stay 0."""
        weighted = pad(posterior, (0, 1), value=1.0).mul_(filled_weight(batch)[:, None])
        counts, documents = batch.transposed_times(weighted), summable(weighted.sum(0))
        return cls(
            summable(counts[:, -1]),
            float(documents[-1]),
            summable(counts[:, :-1]),
            documents[:-1],
            *torch.zeros(2, len(documents) - 1, dtype=torch.float64),
        )

    @classmethod
    def of_odds(cls, batch: Batch, odds: Tensor) -> "TopicStats":
        """From each document's log-odds. `tcs` has only their part of log Z."""
        # The floor keeps denormal numbers, which are slow, out of the products.
        odds = odds.clamp(min=-30)
        posterior, normalisers = odds.sigmoid(), softplus(odds)
        tcs = _total(batch, normalisers)
        entropy = normalisers.addcmul_(posterior, odds, value=-1)
        doubt = summable(filled_weight(batch) @ entropy)
        return cls.of(batch, posterior)._replace(doubt=doubt, tcs=tcs)

    def take(self, topics: Tensor | slice) -> "TopicStats":
        return TopicStats(self.word_counts, self.weight, *(part[..., topics] for part in self[2:]))

    def joined(self, other: "TopicStats") -> "TopicStats":
        """These topics, then the topics that `other` counted in the same documents."""
        parts = (torch.cat(pair, -1) for pair in zip(self[2:], other[2:], strict=True))
        return TopicStats(self.word_counts, self.weight, *parts)

    def widened(self, n_words: int) -> "TopicStats":
        """The same, for a vocabulary that has grown to `n_words`."""
        word_counts, counts = (with_rows(part, n_words) for part in (self.word_counts, self.counts))
        return self._replace(word_counts=word_counts, counts=counts)

    def divided(self, topic: int, halves: "TopicStats") -> "TopicStats":
        """With `topic` shared between itself and a new last one, as the two `halves` share it."""
        sizes = halves.documents / halves.documents.sum()
        shares = (halves.counts + 1e-3 * sizes) / (halves.counts.sum(1, keepdim=True) + 1e-3)
        sums = self.take(torch.tensor([*range(len(self.documents)), topic]))
        sums.counts[:, [topic, -1]] *= shares
        for totals in (sums.documents, sums.doubt, sums.tcs):
            totals[[topic, -1]] *= sizes
        return sums

    @property
    def priors(self) -> Tensor:
        return (self.documents + 0.5) / (self.weight + 1)

    @property
    def information(self) -> Tensor:
        """(n_topics,) I(X;Y), which TC takes off the information in a topic's words."""
        share = (self.documents / self.weight).clamp(0, 1)
        return entr(share) + entr(1 - share) - self.doubt / self.weight


def chances(scores: Tensor) -> Tensor:
    """A softmax of each row. Its floor keeps denormal numbers, which are slow, out of products."""
    shares = (scores - scores.amax(1, keepdim=True)).clamp_(min=-30).mul_(_BITS_PER_NAT).exp2_()
    return shares.div_(shares.sum(1, keepdim=True))


def with_rows(values: Tensor, n_rows: int) -> Tensor:
    """`values`, then zeros."""
    return torch.cat([values, values.new_zeros(n_rows - len(values), *values.shape[1:])])


def lengths(batch: Batch) -> Tensor:
    """`n_words`, which documents remember."""
    return batch.lengths if isinstance(batch, Documents) else n_words(batch)


def filled_weight(batch: Batch) -> Tensor:
    """The documents' weights, with 0 for a blank one: it is evidence of nothing."""
    return batch.weight * (batch.is_filled if isinstance(batch, Documents) else lengths(batch) > 0)


@dataclass(frozen=True)
class TopicParams:
    """Parameters. Apart from `boosts`, a word has at most one parent and anchors are plain words.

    The last axis of `log_ratios` and `absence_costs` is the topic's state: absent, then present.
    """

    parents: Tensor  # (n_words,) -1 for none
    log_ratios: Tensor  # (n_words, 2) what a word's presence adds to log p(x|y) / p(x)
    absence_costs: Tensor  # (n_topics, 2) what each unit of exposure takes off it
    priors: Tensor  # (n_topics,)
    boosts: Tensor  # (n_words, n_anchored) the anchors' further evidence
    given_length: bool

    @cached_property
    def odds(self) -> Scorer:
        """The log-odds of each topic, without the anchors' weight."""
        lifts = self._spread(self.log_ratios.diff())
        return _scorer(
            lifts, self.absence_costs.diff()[:, 0], self.priors.logit(), self.given_length
        )

    @property
    def sizes(self) -> Tensor:
        """(n_topics,) the number of words in each."""
        return torch.bincount(self.parents + 1, minlength=len(self.priors) + 1)[1:]

    def pointwise_tc(self, batch: Batch) -> Tensor:
        """(n_documents, n_topics) log Z, and 0 for a blank document."""
        log_z = softplus(self.odds.of(batch)).add_(self.if_absent.of(batch))
        return log_z.mul_((lengths(batch) > 0)[:, None])

    @property
    def if_absent(self) -> Scorer:
        """log p(x, y) / p(x) for the absent state. With the softplus of the odds, it is log Z."""
        log_ratios, log_priors = self._spread(self.log_ratios[:, :1]), (-self.priors).log1p()
        return _scorer(log_ratios, self.absence_costs[:, 0], log_priors, self.given_length)

    def take(self, order: Tensor) -> "TopicParams":
        """The topics at the positions in `order`, which must leave anchored ones in place."""
        places = torch.full((len(self.priors) + 1,), -1)
        places[order] = torch.arange(len(order))
        parents = places[self.parents]
        log_ratios = self.log_ratios * (parents >= 0)[:, None]
        absence_costs, priors = self.absence_costs[order], self.priors[order]
        return TopicParams(
            parents, log_ratios, absence_costs, priors, self.boosts, self.given_length
        )

    def _spread(self, values: Tensor) -> Tensor:
        """(n_words, 1) values as (n_words, n_topics), each in its word's parent."""
        table = torch.zeros(len(self.parents), len(self.priors) + 1)
        return table.scatter_(1, self.parents[:, None] + 1, values)[:, 1:]


@dataclass(frozen=True)
class TopicFamily:
    """EM in which every step also gives each word to the topic that says most about it."""

    guidance: Guidance
    given_length: bool

    def e_step(self, batch: Batch, params: TopicParams) -> TopicStats:
        odds = params.odds.of(batch)
        if n_anchored := params.boosts.shape[1]:  # TC leaves out the anchors' weight
            tcs = _total(batch, softplus(odds))
            odds[:, :n_anchored] += batch.times(params.boosts)
            sums = TopicStats.of_odds(batch, odds)._replace(tcs=tcs)
        else:
            sums = TopicStats.of_odds(batch, odds)
        # `if_absent` is linear, so its total needs no product.
        tcs = sums.tcs + sums.weight * (-params.priors).log1p()
        tcs -= self._total_exposure(sums) * params.absence_costs[:, 0].double()
        absent = sums.word_counts * params.log_ratios[:, 0]
        return sums._replace(tcs=tcs.index_add_(0, params.parents.clamp(min=0), absent))

    def m_step(self, sums: TopicStats) -> TopicParams:
        best, parents = row_maxima(self.claims(sums))
        attached = best > 0
        own = sums.counts.gather(1, parents[:, None])[:, 0]
        states = self._states(sums, own, self._exposures(sums)[parents], sums.word_counts)
        log_ratios = torch.stack([state.log_ratio for state in states], 1) * attached[:, None]
        absence_costs = torch.stack([state.absence_cost for state in states], 1) * attached[:, None]
        absence_costs = absence_costs.new_zeros(len(sums.documents), 2).index_add_(
            0, parents, absence_costs
        )
        priors = sums.priors

        # An anchor speaks for its topic even where the topic's other words point elsewhere.
        strengths, n_anchored = self.guidance.strengths, self.guidance.n_anchored
        lifts = log_ratios.diff() * (parents[:, None] == torch.arange(n_anchored))
        evidence = strengths * lifts.maximum(1 - priors[:n_anchored].log())
        boosts = (evidence - lifts) * (strengths > 0)
        parents = torch.where(attached, parents, -1)
        return TopicParams(
            parents,
            log_ratios.float(),
            absence_costs.float(),
            priors,
            boosts.float(),
            self.given_length,
        )

    def information(self, sums: TopicStats) -> tuple[Tensor, Tensor]:
        """(n_words, n_topics) each word's MI with each topic, and the log of its lift there."""
        absent, present = self._all_states(sums)
        gain = (absent.counts * absent.log_ratio).addcmul_(present.counts, present.log_ratio)
        if self.given_length:  # the states' absence costs cancel, but for the made-up occurrences
            gain.add_(absent.ratio.add_(present.ratio).sub_(2), alpha=_PSEUDO_COUNT)
        else:
            for state in (absent, present):
                gain.addcmul_(state.absence_cost, state.exposure, value=-1)
        return gain.clamp_(min=0).div_(sums.weight), present.log_ratio.sub_(absent.log_ratio)

    def claims(self, sums: TopicStats) -> Tensor:
        """(n_words, n_topics) the MI where the word may join the topic, and else 0."""
        information, log_lifts = self.information(sums)
        claims = log_lifts.gt_(math.log(_MIN_LIFT)).mul_(information)
        if self.guidance.barred.any():
            claims.masked_fill_(self.guidance.barred_from(len(sums.documents)), 0)
        words, topics = self.guidance.strengths.nonzero(as_tuple=True)
        claims[words] = 0
        claims[words, topics] = information[words, topics] + 1e-12
        return claims

    def lone_odds(self, sums: TopicStats) -> Scorer:
        """Each topic's log-odds if it had no rival, and so took every word that it lifts."""
        absent, present = self._all_states(sums)
        lifts = present.log_ratio - absent.log_ratio
        taken = lifts.clone().gt_(math.log(_MIN_LIFT))
        absence_costs = ((present.absence_cost - absent.absence_cost) * taken).sum(0)
        return _scorer(lifts.mul_(taken), absence_costs, sums.priors.logit(), self.given_length)

    def _all_states(self, sums: TopicStats) -> tuple["_State", "_State"]:
        exposures, word_counts = self._exposures(sums).float(), sums.word_counts.float()[:, None]
        return self._states(sums, by_topic(sums.counts), exposures, word_counts)

    def _total_exposure(self, sums: TopicStats) -> float:
        return float(sums.word_counts.sum()) if self.given_length else sums.weight

    def _exposures(self, sums: TopicStats) -> Tensor:
        return sums.counts.sum(0) if self.given_length else sums.documents

    def _states(
        self, sums: TopicStats, counts: Tensor, exposures: Tensor, word_counts: Tensor
    ) -> tuple["_State", "_State"]:
        """Absent, then present, from the words' counts and exposures where a topic is present."""
        total = self._total_exposure(sums)
        overall = word_counts / total

        def state(counts: Tensor, exposure: Tensor) -> _State:
            expected = torch.mul(overall, exposure, out=torch.empty_like(counts))
            ratio = (counts + _PSEUDO_COUNT).div_(expected.add_(_PSEUDO_COUNT))
            return _State(counts, exposure, ratio, overall, self.given_length)

        elsewhere = state((word_counts - counts).clamp_(min=0), (total - exposures).clamp(min=0))
        return elsewhere, state(counts, exposures)


@dataclass(frozen=True)
class _State:
    counts: Tensor
    exposure: Tensor
    ratio: Tensor  # of each word's rate in this state to its `overall` rate
    overall: Tensor
    given_length: bool

    @cached_property
    def log_ratio(self) -> Tensor:
        return log(self.ratio) if self.given_length else log(self.ratio) + self.absence_cost

    @cached_property
    def absence_cost(self) -> Tensor:
        if self.given_length:
            return (self.ratio - 1).mul_(self.overall)
        return _log_absent(self.overall) - _log_absent(self.ratio * self.overall)


def _total(batch: Batch, values: Tensor) -> Tensor:
    return summable((values * filled_weight(batch)[:, None]).sum(0))


def _scorer(lifts: Tensor, absence_costs: Tensor, bias: Tensor, given_length: bool) -> Scorer:
    bias = bias.float()
    return (
        Scorer(lifts - absence_costs, bias) if given_length else Scorer(lifts, bias - absence_costs)
    )


def _log_absent(chance: Tensor) -> Tensor:
    return (-chance.clamp(max=1 - 1e-6)).log1p()
