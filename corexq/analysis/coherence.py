"""Topic coherence: how much more often than by chance a topic's top words share a document."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse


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
    first, second = np.triu_indices(len(together), 1)
    if len(first) == 0:
        return float("nan")
    shares = together / n_documents
    joint, alone = shares[first, second], shares.diagonal()
    scores = np.where(joint > 0, 1.0, -1.0)
    between = (joint > 0) & (joint < 1)
    joint, chance = joint[between], (alone[first] * alone[second])[between]
    scores[between] = np.log(joint / chance) / -np.log(joint)
    return float(scores.mean())
