"""Word profiles: how often the documents mainly about a topic use each word of the vocabulary.

CorEx gives each word to one topic. Profiles let every word help to tell similar topics apart,
both while the start sorts documents into clusters and in the final scores.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from corexq.engine.topics.family import Scorer, TopicFamily, TopicParams, TopicStats, lengths
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows

# Words in one document are not independent, so the longest counts as this many.
_EFFECTIVE_WORDS = 40.0
_PSEUDO_COUNT = 0.1  # so that no word rules a topic out
_PASSES = 3  # few documents move after that


def final_scorer(
    sample: Rows[Batch], everything: Rows[Batch], family: TopicFamily, topics: TopicParams
) -> Scorer:
    """The scores that users see: the topics' log-odds, averaged with those of their profiles."""
    own, bias = topics.odds
    boosts = pad(topics.boosts, (0, len(bias) - topics.boosts.shape[1]))
    barred = family.guidance.barred_from(len(bias))
    # Even a topic that most documents have needs some evidence, so a blank one gets none.
    mean_bias = ((bias + topics.priors.logit().float()) / 2).clamp(max=-0.1)
    scorer = Scorer(own + boosts, bias)
    for rows in [sample] * (_PASSES - 1) + [everything]:
        profiles = profile_weights(rows.sum(_shared_out, scorer, True))
        profiles = torch.where(barred, profiles.clamp(max=0), profiles)
        scorer = Scorer((own + profiles) / 2 + boosts, mean_bias)
    return scorer


def refined(rows: Rows[Batch], clusters: TopicStats) -> TopicStats:
    """Move documents to the clusters whose profiles fit them."""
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
    counts += _PSEUDO_COUNT + overall * counts.sum(0).mean()
    return counts.div_(counts.sum(0)).div_(overall).log_().mul_(sums.word_counts[:, None] > 0)


def tempering(batch: Batch) -> Tensor:
    """(n_documents, 1) what each word of a document counts for."""
    return (_EFFECTIVE_WORDS / (lengths(batch) + _EFFECTIVE_WORDS))[:, None]


def _shared_out(batch: Batch, scorer: Scorer, or_none: bool) -> TopicStats:
    """Sums in which each document is divided among the topics by its scores.

    With `or_none`, a rival that always scores 0 takes the documents that fit no topic.
    """
    scores = pad(scorer.of(batch), (0, int(or_none))) * tempering(batch)
    shares = scores.sub_(scores.amax(1, keepdim=True)).clamp_(min=-30).exp_()
    shares /= shares.sum(1, keepdim=True)
    return TopicStats.of(batch, shares[:, : len(scorer.bias)])
