"""A whole fit of topics: search a bounded sample, then converge on all documents."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.em import Progress, run_em
from corexq.engine.topics.family import TopicFamily, filled_weight
from corexq.engine.topics.parts import Parts
from corexq.engine.topics.profiles import final_profiles
from corexq.engine.topics.search import TOLERANCE, is_noise, search
from corexq.engine.topics.word_groups import WordGroups
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows
from corexq.stream.sampling import sample

# A topic's words stop changing at about a thousand documents, and rare topics need a large sample.
_SEARCH_DOCUMENTS = 50_000
_DOCUMENTS_PER_TOPIC = 1_000
_SEARCH_ENTRIES = 20_000_000  # about 200 MB
_PASSES_ON_ALL_ROWS = 4  # the sample has all but converged, and each pass may read a disk
_OVERDISPERSION = 1.25  # more than a few hundred documents of independent words show by chance


class CorpusCounts(NamedTuple):
    """What one pass says about a corpus before any topic is known."""

    word_counts: np.ndarray  # (n_words,) documents that have each word
    documents: float
    filled: float  # documents that are not blank
    squared_lengths: float

    @classmethod
    def of(cls, batch: Batch) -> "CorpusCounts":
        weights, lengths = batch.weights, np.diff(batch.matrix.indptr).astype(np.float64)
        is_filled = (filled_weight(batch) > 0).cpu().numpy()
        totals = (weights.sum(), weights @ is_filled, weights @ lengths**2)
        return cls(batch.matrix.T @ weights, *map(float, totals))

    @property
    def lengths_vary(self) -> bool:
        """Whether lengths vary more than independent words would make them.

        If not, length explains no correlation, and the exact model of plain CorEx is the better.
        """
        shares = self.word_counts / self.filled
        variance = self.squared_lengths / self.filled - shares.sum() ** 2
        return bool(variance > _OVERDISPERSION * shares @ (1 - shares))


class TopicFit(NamedTuple):
    """The topics that were found: guided ones, then the others from the strongest down."""

    parts: Parts
    noise: Tensor  # (n_topics,) True for a guided topic that the corpus does not bear out
    history: list[float]
    converged: bool
    tcs: Tensor  # (n_topics,)

    def as_noise(self) -> "TopicFit":
        """Only the guided topics, flagged."""
        guided = torch.arange(self.parts.guidance.n_anchored)
        return self._replace(noise=torch.ones_like(self.noise))._take(guided)

    def ordered(self) -> "TopicFit":
        """With the other topics in order of TC, less those that are noise."""
        n_guided = self.parts.guidance.n_anchored
        free = n_guided + self.tcs[n_guided:].argsort(descending=True, stable=True)
        return self._take(torch.cat([torch.arange(n_guided), free[~self.noise[free]]]))

    def _take(self, order: Tensor) -> "TopicFit":
        parts, noise, tcs = self.parts.take(order), self.noise[order], self.tcs[order]
        return self._replace(parts=parts, noise=noise, tcs=tcs)


def search_size(counted: CorpusCounts, n_topics: int) -> float:
    """How many documents a search for `n_topics` topics reads."""
    wanted = max(_SEARCH_DOCUMENTS, _DOCUMENTS_PER_TOPIC * n_topics) / counted.filled
    return counted.documents * min(1.0, wanted, _SEARCH_ENTRIES / counted.word_counts.sum())


def search_sample(rows: Rows[Any], counted: CorpusCounts, n_topics: int, seed: int) -> Any:
    """The documents to search, as one batch. `seed` matters only if they are not all of them."""
    size = search_size(counted, n_topics)
    # The sample comes in the order of its hashes, which makes rounding independent of batching.
    return sample(rows, size, seed if size < counted.documents else 0)


def fit_word_groups(
    rows: Rows[Any],
    family: TopicFamily,
    counted: CorpusCounts,
    n_topics: int,
    seed: int,
    progress: Progress,
) -> TopicFit:
    """Up to `n_topics` topics that a document has or lacks independently."""
    searched = Rows.of(*search_sample(rows, counted, n_topics, seed).pieces())
    run = search(searched, family, n_topics, progress)
    if search_size(counted, n_topics) == counted.documents:
        rows = searched
    else:
        final = run_em(rows, family, run.params, _PASSES_ON_ALL_ROWS, TOLERANCE, progress)
        run = final._replace(history=run.history + final.history)
    profiles = final_profiles(searched, rows, family, run.params)
    parts = WordGroups.of(family.guidance, run.params, run.sums, profiles)
    return TopicFit(parts, is_noise(run), run.history, run.converged, run.tcs).ordered()
