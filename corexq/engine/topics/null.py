"""Whether a corpus has topics at all: its documents against ones with their words swapped around.

In a small corpus, topics fitted to chance explain nearly as much as real ones, so TC cannot tell.
"""

from typing import Any

import numpy as np
from scipy import sparse

from corexq.engine.topics.fit import CorpusCounts, TopicFit
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows
from corexq.stream.sampling import sample

# Topics that explain this many nats for each word that they hold need no test.
_CERTAIN_PER_WORD = 10.0
# Fewer documents seldom prove a real topic, and their user wants the best grouping there is.
_FEWEST_DOCUMENTS = 100
# The test's cost grows with the square of its sample, and this much shows any topic worth having.
_ENTRIES = 30_000
_DOCUMENTS = (300, 4_000)
_SHUFFLES = 10  # only their mean and spread are used
_FIRST_ROUNDS, _LATER_ROUNDS = 6, 2  # the first shuffle must forget the corpus; the rest, less
# Presence and absence fit independent counts only nearly, which leaves a few per cent of excess.
_SLACK = 0.04
# Where shuffles differ among themselves by more than this, real topics could go unseen.
_MAX_SPREAD = 0.2


def is_chance(fit: TopicFit, rows: Rows[Any], counted: CorpusCounts) -> bool:
    """True if words go together no more than shuffled ones, in a corpus large enough to tell."""
    sizes = (fit.parts.parents + 1).bincount(minlength=len(fit.tcs) + 1)[1:]
    certain = fit.tcs * counted.filled > _CERTAIN_PER_WORD * sizes.clamp(min=1)
    if counted.filled < _FEWEST_DOCUMENTS or fit.noise.all() or certain.any():
        return False
    documents, words = _entries(rows, counted)
    rng, observed = np.random.default_rng(0), _shared_pairs(documents, words)
    shuffled: list[float] = []
    for _ in range(_SHUFFLES):
        for _ in range(_LATER_ROUNDS if shuffled else _FIRST_ROUNDS):
            _swap(documents, words, rng)
        shuffled.append(_shared_pairs(documents, words))
        if observed >= 1.5 * max(shuffled):
            return False
    mean, spread = np.mean(shuffled), np.std(shuffled, ddof=1)
    return bool(spread < _MAX_SPREAD * mean and observed < (1 + _SLACK) * mean + 3 * spread)


def _entries(rows: Rows[Batch], counted: CorpusCounts) -> tuple[np.ndarray, np.ndarray]:
    """The document and the word of each entry in a bounded sample."""
    wanted = np.clip(_ENTRIES * counted.filled / counted.word_counts.sum(), *_DOCUMENTS)
    drawn = sample(rows, counted.documents * wanted / counted.filled, seed=0)
    copies = np.maximum(np.rint(drawn.weights), 1).astype(int) * (np.diff(drawn.matrix.indptr) > 0)
    matrix = drawn.matrix[np.repeat(np.arange(len(drawn)), copies)[: 2 * _DOCUMENTS[1]]]
    documents, words = matrix[:, :: max(matrix.nnz // _ENTRIES, 1)].sorted_indices().nonzero()
    return documents.astype(np.int64), words.astype(np.int64)


def _shared_pairs(documents: np.ndarray, words: np.ndarray) -> float:
    """How often two documents share two words. Short documents and rare words count for more."""
    if len(words) == 0:
        return 0.0
    lengths, counts = np.bincount(documents), np.bincount(words)
    weights = 1 / (lengths[documents] * (counts[words] + counts[counts > 0].mean()))
    matrix = sparse.csr_array((np.sqrt(weights), (documents, words)))
    overlaps = matrix.T @ matrix if lengths @ lengths < counts @ counts else matrix @ matrix.T
    # The squared overlaps also pair each document, and each word, with itself.
    own = sum((np.bincount(side, weights) ** 2).sum() for side in (documents, words))
    return round(float(overlaps.data @ overlaps.data - own + weights @ weights), 9)


def _swap(documents: np.ndarray, words: np.ndarray, rng: np.random.Generator) -> None:
    """Trade words between random pairs of entries, which keeps lengths and word counts."""
    pairs = rng.permutation(len(words))[: len(words) // 2 * 2].reshape(2, -1)
    width = words.max(initial=0) + 1
    cells = [(documents[pairs] * width + words[pairs[::-1]]).ravel(), documents * width + words]
    _, cell, claims = np.unique(np.concatenate(cells), return_inverse=True, return_counts=True)
    pairs = pairs[:, (claims[cell[: pairs.size]] == 1).reshape(2, -1).all(0)]
    words[pairs] = words[pairs[::-1]]
