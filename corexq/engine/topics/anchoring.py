"""Anchors that several topics share."""

from typing import Any

import torch
from torch import Tensor

from corexq.engine.topics.family import Guidance
from corexq.stream.batch import Batch, summable
from corexq.stream.rows import Rows

_LEAST_SHARE = 0.1  # so that a shared anchor always counts for something
_NEEDED = 3  # times as many documents as a topic's other anchors have
SHARED = 0.5  # in `Guidance.finds`


def with_shared_weakened(guidance: Guidance, rows: Rows[Any]) -> Guidance:
    """A word that several topics share cannot say which of them a document has.

    So it shapes them only as far as its documents have another of their anchors. That share is
    squared, since a word that mostly lies elsewhere would swamp them at any real weight.

    Shared by three or more, it finds nothing for a topic whose other anchors are rarer than it is.
    If one of those topics has no word of its own, the word is needed, and may be commoner.
    """
    anchors = (guidance.strengths > 0).float()
    shared = (anchors.sum(1) > 1).nonzero()[:, 0]
    if not len(shared):
        return guidance
    accompanied, documents, others = rows.sum(_accompanied, anchors, shared)
    strengths, finds = guidance.strengths.clone(), guidance.finds.clone()
    strengths[shared] *= (accompanied / documents).clamp(min=_LEAST_SHARE).square()[:, None]
    has_own_word = (anchors.sum(1) == 1).float() @ anchors > 0
    limits = (
        torch.where(anchors[shared][:, ~has_own_word].any(1, keepdim=True), _NEEDED, 1) * others
    )
    is_common = (documents[:, None] > limits) & (others > 0)
    is_common &= anchors[shared].sum(1, keepdim=True) > 2
    finds[shared] *= SHARED * ~is_common
    return guidance._replace(strengths=strengths, finds=finds)


def _accompanied(batch: Batch, anchors: Tensor, shared: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each shared word, its documents with another anchor of its topics, and all of them.

    Then (n_shared, n_anchored) the documents with another anchor of each topic.
    """
    own = anchors.new_zeros(len(anchors), len(shared))
    own[shared, range(len(shared))] = 1
    has_word, found = batch.times(own), batch.times(anchors)
    has_other = batch.times((anchors @ anchors[shared].T) * (1 - own)) > 0
    only = (has_word.T * batch.weight) @ (found == 1).float() * anchors[shared].to(found)
    others = batch.weight @ torch.sign(found) - only
    totals = batch.weight @ (has_word * has_other), batch.weight @ has_word, others
    return tuple(map(summable, totals))  # type: ignore[return-value]
