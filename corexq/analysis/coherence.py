"""Topic coherence: how much more often than by chance a topic's top words share a document."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

_DOUBT = 20  # meetings of its commonest pair at which a topic gets half of its score


def co_occurrence(
    matrix: sparse.csr_array, weights: np.ndarray, topics: Sequence[np.ndarray]
) -> tuple[np.ndarray, ...]:
    """For each topic's columns, the weight of the documents that have each pair of them.

    These counts add up over batches of documents.
    """
    columns = np.concatenate([np.empty(0, int), *topics])
    present = matrix[:, columns].astype(bool).astype(np.float64)
    together = (present.T @ (sparse.diags_array(weights) @ present)).tocsr()
    ends = np.cumsum([0, *map(len, topics)])
    return tuple(together[start:end, start:end].toarray() for start, end in pairwise(ends))


def npmi(together: np.ndarray, n_documents: float) -> float:
    """Normalised pointwise mutual information, averaged over the pairs of one topic's words.

    A pair scores -1 if it never meets, 0 if it meets by chance and 1 if it is never apart.
    The result is NaN for fewer than two words.
    """
    scores = _pair_scores(together, n_documents)[1]
    return float(scores.mean()) if len(scores) else float("nan")


def short_text_coherence(together: np.ndarray, n_documents: float) -> float:
    """NPMI over the meetings of one topic's words, shrunk towards 0 where those are few.

    A short text has one word for a thing, so a good topic's synonyms never meet, and `npmi` would
    score them -1. The words of a few near copies always meet, and would score 1.
    """
    meetings, scores = _pair_scores(together, n_documents)
    if not meetings.any():
        return 0.0 if len(meetings) else float("nan")
    return float(meetings @ scores / meetings.sum() * meetings.max() / (meetings.max() + _DOUBT))


def _pair_scores(together: np.ndarray, n_documents: float) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(len(together), 1)
    shares = together / n_documents
    joint, alone = shares[first, second], shares.diagonal()
    scores = np.where(joint > 0, 1.0, -1.0)
    between = (joint > 0) & (joint < 1)
    joint, chance = joint[between], (alone[first] * alone[second])[between]
    scores[between] = np.log(joint / chance) / -np.log(joint)
    return together[first, second], scores
