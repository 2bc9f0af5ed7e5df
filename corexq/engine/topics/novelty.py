"""Subjects that a fitted mixture lacks, in a further batch of documents."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import betainc
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, chances
from corexq.engine.topics.main_topics import MainTopics
from corexq.engine.topics.mixture import Evidence, MixtureStats
from corexq.engine.topics.mixture_fit import search_mixture
from corexq.engine.topics.space import STRANGE_SHARE
from corexq.engine.topics.ward import ward
from corexq.stream.rows import add

_FALSE_ALARMS = 0.01  # batches in which some word would seem to burst by chance
_BURST = 4.0  # times the rate that the old topics give a word
_UNSEEN = 1.0  # documents: the old vocabulary left out the rarest words
_FEWEST_DOCUMENTS = 3
_OLD_SUBJECT = 0.9  # of a group in one old topic, which has then only gained a word
_ALIKE = 0.65  # the cosine of the word counts of two halves of one subject
_FEW = 3  # topics, which even a small batch may add
_SPARE = 3  # groups beyond those wanted, since small ones show better what belongs together
_SURE = 0.15  # of a group's signs; the others are chance's share of any batch
_PASSES = 5


def with_new_subjects(parts: MainTopics, drawn: Documents, n_new: int | None) -> MainTopics:
    """The parts, then one for each new subject, with the counts of the old documents and of these.

    Documents with signs of a new subject are sorted into small groups. Those grow beside the old
    topics, and are then merged. `parts` must be `widened` to the vocabulary of `drawn`.
    """
    raw = parts.grain.units(drawn.take(drawn.is_filled.cpu().numpy()))
    units, n_old = parts.space.projected(raw), len(parts.evidence.bias)
    signs = _have_bursts(parts, units)
    signs[:, int(signs[:, 0].any()) :] |= _are_strange(parts, raw)[:, None]
    if units.weights @ signs[:, 0] < _FEWEST_DOCUMENTS:
        return parts
    old = _posterior(parts.evidence, units)[:, :-1]

    def grown(sides: Tensor) -> tuple[MixtureStats, Tensor]:
        before = parts.stats.with_empty(sides.shape[1])
        posterior = torch.cat([old * (1 - sides.sum(1, keepdim=True)), sides], 1)
        for _ in range(_PASSES):
            stats = add(before, MixtureStats.of(units, posterior))
            posterior = _posterior(parts.family.m_step(stats), units)[:, :-1]
        return stats, posterior[:, n_old:]

    seeded = _seeded(parts, raw, signs[:, 1], (n_new or _room(parts, units, signs[:, 1])) + _SPARE)
    totals = seeded.T * units.weight
    seeded = seeded[:, (totals @ old).amax(1) < _OLD_SUBJECT * totals.sum(1)]
    if not seeded.shape[1]:
        return parts
    stats, sides = grown(seeded)
    room = n_new or _room(parts, units, sides.sum(1).cpu().numpy())
    groups = _groups(parts, stats.take(n_old + torch.arange(sides.shape[1])), room, bool(n_new))
    members = one_hot(groups).to(sides)
    sure, signed = torch.as_tensor(units.weights * signs.T).to(sides) @ sides @ members
    is_new = (sure >= _FEWEST_DOCUMENTS) & (sure > _SURE * signed * (not n_new))
    if not is_new.any():
        return parts
    stats, sides = grown(sides @ members[:, is_new])
    space = parts.space.extended(raw.take((sides.sum(1) > 0.5).cpu().numpy()))
    return replace(parts, space=space).with_stats(stats)


def _posterior(evidence: Evidence, units: Documents) -> Tensor:
    """(n_units, n_parts + 1) with the chance of no topic last."""
    return chances(pad(evidence.of(units), (0, 1)))


def _have_bursts(parts: MainTopics, units: Documents) -> np.ndarray:
    """(n_units, 2) whether each has a word that is surely, and one that is perhaps, commoner than
    any mix of the old topics would make it.
    """
    by_words = parts.evidence._replace(directions=parts.evidence.directions[:0])
    sums, new = parts.sums, MixtureStats.of(units, _posterior(by_words, units)).words
    profiles = torch.cat([sums.counts, sums.word_counts[:, None]], 1)
    rates = new.counts.sum(0) / profiles.sum(0).clamp(min=1e-9)
    before = sums.word_counts + _UNSEEN
    expected = profiles @ rates + _UNSEEN * new.word_counts.sum() / sums.word_counts.sum()
    # Of a word's old and new documents together, so many new ones would be a binomial's tail.
    tail = new.word_counts.clamp(min=1e-9), before, expected / (expected + before)
    chance = torch.from_numpy(betainc(*(part.numpy() for part in tail)))
    # A phrase may be new only to the vocabulary.
    tested = (new.word_counts >= _FEWEST_DOCUMENTS) & ~parts.family.phrases
    bursts = tested & (new.word_counts > _BURST * expected)
    kinds = [bursts & (chance * tested.sum() < _FALSE_ALARMS), bursts]
    return (units.times(torch.stack(kinds, 1)) > 0).cpu().numpy()


def _are_strange(parts: MainTopics, units: Documents) -> np.ndarray:
    """(n_units,) True for vectors far from the old ones, if there are too many for chance."""
    if not len(parts.space.landmarks):
        return np.zeros(len(units), bool)
    are_far = (parts.space.strangeness(units) > 0).cpu().numpy()
    expected = 2 * STRANGE_SHARE * units.weights.sum()
    return are_far & (units.weights @ are_far > expected + 3 * math.sqrt(expected))


def _room(parts: MainTopics, units: Documents, are_new: np.ndarray) -> int:
    """How many topics as broad as the old ones these units would fill."""
    sizes, weight = parts.sums.documents, units.weights @ are_new
    by_share = len(sizes) * weight / max(units.weights.sum() - weight, 1e-9)
    return max(round(min(by_share, max(weight / float(sizes.mean()), _FEW), MAX_AUTOMATIC_SIZE)), 1)


def _seeded(parts: MainTopics, units: Documents, is_seed: np.ndarray, count: int) -> Tensor:
    """(n_units, count at most) the seeds, sorted into groups by a fit of their own."""
    seeds, phrases = units.take(is_seed), parts.family.phrases
    free = Guidance.none(len(phrases))
    found = search_mixture(seeds.filled, free, phrases, count, lambda: None)[0]
    own = chances(found.evidence.of(found.space.projected(seeds)))
    sides = own.new_zeros(len(units), own.shape[1])
    sides[is_seed] = own
    return sides


def _groups(parts: MainTopics, new: MixtureStats, most: int, is_asked: bool) -> Tensor:
    """The `new` parts in up to `most` groups. Unless that was asked for, no two are alike."""
    for count in range(most, 0, -1):
        groups = ward(new.subjects, new.words.documents, count)
        profiles = normalize(new.merged(groups).words.counts[~parts.family.phrases].T)
        if is_asked or (profiles @ profiles.T).fill_diagonal_(0).max() < _ALIKE:
            break
    return groups
