"""Word profiles: how often the documents mainly about a topic use each word of the vocabulary.

CorEx gives each word to one topic. Profiles let every word help to tell similar topics apart,
both while the start sorts documents into clusters and in the final scores.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from corexq.engine.topics.family import (
    Guidance,
    Scorer,
    TopicFamily,
    TopicParams,
    TopicStats,
    chances,
    lengths,
)
from corexq.engine.topics.reductions import log
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows

# Words in one document are not independent, so the longest counts as this many.
_EFFECTIVE_WORDS = 40.0
_PSEUDO_COUNT = 0.1  # so that no word rules a topic out
_PASSES = 2  # few documents move after that


def final_profiles(
    sample: Rows[Batch], everything: Rows[Batch], family: TopicFamily, topics: TopicParams
) -> TopicStats:
    """The documents divided among the topics, by scores that these profiles have helped to make."""
    own, bias = topics.odds
    scorer = Scorer(own + _boosts(topics), bias)
    for _ in range(_PASSES - 1):
        scorer = final_scorer(family.guidance, topics, sample.sum(_shared_out, scorer))
    return everything.sum(_shared_out, scorer)


def final_scorer(guidance: Guidance, topics: TopicParams, profiles: TopicStats) -> Scorer:
    """The scores that users see: the topics' log-odds, averaged with those of their profiles."""
    own, bias = topics.odds
    weights = profile_weights(profiles)
    weights = torch.where(guidance.barred_from(len(bias)), weights.clamp(max=0), weights)
    # Even a topic that most documents have needs some evidence, so a blank one gets none.
    mean_bias = ((bias + topics.priors.logit().float()) / 2).clamp(max=-0.1)
    return Scorer((own + weights) / 2 + _boosts(topics), mean_bias)


def _boosts(topics: TopicParams) -> Tensor:
    return pad(topics.boosts, (0, len(topics.priors) - topics.boosts.shape[1]))


def refined(rows: Rows[Batch], clusters: TopicStats) -> TopicStats:
    """Move documents to the clusters whose profiles fit them."""
    if not clusters.documents.all():
        clusters = clusters.take(clusters.documents > 0)
    bias = torch.zeros(len(clusters.documents))
    for _ in range(_PASSES):
        clusters = rows.sum(_shared_out, Scorer(profile_weights(clusters), bias), False)
    return clusters


def profile_weights(sums: TopicStats) -> Tensor:
    """(n_words, n_topics) log p(word | topic) / p(word), shrunk halfway to the whole corpus."""
    counts = sums.counts.float()
    overall = sums.word_counts.float()[:, None].clamp(min=1e-6)
    overall /= overall.sum()
    totals = counts.sum(0)
    prior = _PSEUDO_COUNT + overall * totals.mean()
    ratios = counts.add_(prior).div_(totals + prior.sum()).div_(overall)
    return log(ratios).mul_((sums.word_counts[:, None] > 0).float())


def tempering(batch: Batch) -> Tensor:
    """(n_documents, 1) what each word of a document counts for."""
    return (_EFFECTIVE_WORDS / (lengths(batch) + _EFFECTIVE_WORDS))[:, None]


def shares_by(batch: Batch, scorer: Scorer, or_none: bool = True) -> Tensor:
    """(n_documents, n_topics) each document divided among the topics by its scores.

    With `or_none`, a rival that always scores 0 takes the documents that fit no topic.
    """
    scores = scorer.of(batch).mul_(tempering(batch))
    return chances(pad(scores, (0, 1)))[:, :-1] if or_none else chances(scores)


def _shared_out(batch: Batch, scorer: Scorer, or_none: bool = True) -> TopicStats:
    return TopicStats.of(batch, shares_by(batch, scorer, or_none))
