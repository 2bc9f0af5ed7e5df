"""States of a mixture that are no topics: copies of another, and blends of two others."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize
from torch.special import entr

from corexq.engine.topics.mixture import MixtureFamily, MixtureStats

_DISTINCT = 0.9  # of its cost, so that a split that about pays for itself stays
_LEAST_LIKENESS = 0.5  # copies have at least half of their words in common
_SAME_DIRECTION = 0.9  # the cosine of two halves of one cluster of embeddings
_SUBJECT_SHARE = 0.2  # of a pair's words, which must be typical of it to show one subject
_CHANCE_PER_WORD = 0.7  # nats that EM gains from a word when it splits documents that are alike
_OWN_SHARE = 0.1  # of its typical words, below which a state only repeats other topics


def copies(family: MixtureFamily, stats: MixtureStats) -> Tensor | None:
    """Groups that join each pair of topics that is really one, or None if there is no such pair.

    A split explains TC only if it tells more about the words than it costs to state.
    """
    documents, topics = stats.words.documents, torch.arange(len(stats.words.documents))
    if len(topics) < 2:
        return None
    subjects, has_points = stats.subjects, len(stats.points) > 0
    if not has_points:  # weak topics all resemble the corpus, and would merge into one
        counts = stats.words.word_counts.float()
        subjects = normalize(subjects - (counts / counts.sum()).sqrt())
    likeness, nearest = (subjects @ subjects.T).fill_diagonal_(-1).max(1)
    # Only pairs that choose each other merge, into the earlier of the two.
    is_copy = (likeness > _LEAST_LIKENESS) & (nearest[nearest] == topics) & (nearest < topics)
    is_copy[: family.guidance.n_anchored] = False
    if has_points:
        is_copy &= cosine_similarity(stats.points, stats.points[:, nearest], 0) > _SAME_DIRECTION
    own = topics[is_copy]
    told = _told(stats.words.counts[~family.phrases], own, nearest[own], has_points)
    is_copy[own] = told < _DISTINCT * _split_entropy(documents[own], documents[nearest[own]])
    return nearest.where(is_copy, topics).unique(return_inverse=True)[1] if is_copy.any() else None


def blends(family: MixtureFamily, stats: MixtureStats) -> Tensor:
    """(n_topics,) True where nearly all typical words are more typical of other topics.

    Such a state holds the documents that have two topics.
    """
    counts = stats.words.counts[~family.phrases]
    totals = counts.sum(0)
    typical = counts * _is_typical(counts, totals, counts.sum(1))
    rates = counts / totals.clamp(min=1e-9)
    is_blend = (typical * (rates == rates.amax(1, keepdim=True))).sum(0) < _OWN_SHARE * typical.sum(
        0
    )
    is_blend[: family.guidance.n_anchored] = False
    return is_blend


def _told(table: Tensor, topics: Tensor, others: Tensor, has_points: bool) -> Tensor:
    """The nats that the words gain from telling each of `topics` from its other."""
    counts, rivals = table[:, topics], table[:, others]
    totals, both = counts.sum(0), counts + rivals
    pooled = both.sum(0)
    share = (totals / pooled.clamp(min=1e-9)).clamp(1e-9, 1 - 1e-9)
    gains = -counts * share.log() - rivals * (-share).log1p()
    gains -= _split_entropy(counts, rivals)
    # Halves of one subject differ by chance in the words that are not typical of it.
    is_typical = _is_typical(both, pooled, table.sum(1))
    n_others = (both.clamp(max=1) * ~is_typical).sum(0)
    chance = (gains * ~is_typical).sum(0).minimum(_CHANCE_PER_WORD * n_others)
    # So do the weak topics of a small corpus. Only typical words, or points, can show one subject.
    return gains.sum(0) - chance * (
        has_points | ((both * is_typical).sum(0) > _SUBJECT_SHARE * pooled)
    )


def _is_typical(counts: Tensor, totals: Tensor, word_counts: Tensor) -> Tensor:
    """True where a count is three standard errors above chance, and more than one or two."""
    expected = torch.outer(word_counts / word_counts.sum().clamp(min=1e-9), totals)
    return counts > expected + 3 * expected.sqrt().clamp(min=1)


def _split_entropy(first: Tensor, second: Tensor) -> Tensor:
    """The nats that it takes to say, of all that is counted, which of the two it belongs to."""
    return entr(first) + entr(second) - entr(first + second)
