"""Anchors that several topics share."""

from typing import Any

from torch import Tensor

from corexq.engine.topics.family import Guidance
from corexq.stream.batch import Batch, summable
from corexq.stream.rows import Rows

_LEAST_SHARE = 0.1  # so that a shared anchor always counts for something


def with_shared_weakened(guidance: Guidance, rows: Rows[Any]) -> Guidance:
    """A word that several topics share cannot say which of them a document has.

    So it counts only as far as its documents have another anchor of those topics. That share is
    squared, since a word that mostly lies elsewhere would swamp them at any real weight.
    """
    anchors = (guidance.strengths > 0).float()
    shared = (anchors.sum(1) > 1).nonzero()[:, 0]
    if not len(shared):
        return guidance
    accompanied, documents = rows.sum(_accompanied, anchors, shared)
    strengths = guidance.strengths.clone()
    strengths[shared] *= (accompanied / documents).clamp(min=_LEAST_SHARE).square()[:, None]
    return guidance._replace(strengths=strengths)


def _accompanied(batch: Batch, anchors: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
    """For each shared word, its documents with another anchor of its topics, and all of them."""
    own = anchors.new_zeros(len(anchors), len(shared))
    own[shared, range(len(shared))] = 1
    has_word = batch.times(own)
    has_other = batch.times((anchors @ anchors[shared].T) * (1 - own)) > 0
    return summable(batch.weight @ (has_word * has_other)), summable(batch.weight @ has_word)
