"""A whole fit of topics: search a bounded sample, then converge on all documents."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.em import EMRun, Progress, run_em
from corexq.engine.topics.family import Scorer, TopicFamily, TopicParams
from corexq.engine.topics.profiles import final_scorer
from corexq.engine.topics.search import TOLERANCE, is_noise, search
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
        totals = (weights.sum(), weights @ (lengths > 0), weights @ lengths**2)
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
    """The topics that were found: anchored ones, then the others from the strongest down."""

    topics: TopicParams
    scorer: Scorer
    tcs: Tensor  # (n_topics,)
    mis: Tensor  # (n_words, n_topics)
    noise: Tensor  # (n_topics,) True for an anchored topic that the corpus does not bear out
    history: list[float]
    converged: bool

    def take(self, order: Tensor) -> "TopicFit":
        """The topics at the positions in `order`, which must leave anchored ones in place."""
        return self._replace(
            topics=self.topics.take(order),
            scorer=Scorer(self.scorer.weights[:, order], self.scorer.bias[order]),
            tcs=self.tcs[order],
            mis=self.mis[:, order],
            noise=self.noise[order],
        )

    def as_noise(self) -> "TopicFit":
        """Only the anchored topics, flagged."""
        anchored = torch.arange(self.topics.boosts.shape[1])
        return self._replace(noise=torch.ones_like(self.noise)).take(anchored)


def search_size(counted: CorpusCounts, n_topics: int) -> float:
    """How many documents a search for `n_topics` topics reads."""
    wanted = max(_SEARCH_DOCUMENTS, _DOCUMENTS_PER_TOPIC * n_topics) / counted.filled
    return counted.documents * min(1.0, wanted, _SEARCH_ENTRIES / counted.word_counts.sum())


def fit_topics(
    rows: Rows[Batch],
    family: TopicFamily,
    counted: CorpusCounts,
    n_topics: int,
    seed: int,
    progress: Progress,
) -> TopicFit:
    """Up to `n_topics` topics. `seed` matters only if the corpus is too large to search whole."""
    size = search_size(counted, n_topics)
    # The sample comes in the order of its hashes, which makes rounding independent of batching.
    searched = Rows.of(*sample(rows, size, seed if size < counted.documents else 0).pieces())
    run = search(searched, family, n_topics, progress)
    if size == counted.documents:
        return _ordered(run, family, final_scorer(searched, searched, family, run.params))
    final = run_em(rows, family, run.params, _PASSES_ON_ALL_ROWS, TOLERANCE, progress)
    final = final._replace(history=run.history + final.history)
    return _ordered(final, family, final_scorer(searched, rows, family, final.params))


def _ordered(run: EMRun[TopicParams], family: TopicFamily, scorer: Scorer) -> TopicFit:
    n_anchored = family.guidance.n_anchored
    noise = is_noise(run)
    free = n_anchored + run.tcs[n_anchored:].argsort(descending=True, stable=True)
    order = torch.cat([torch.arange(n_anchored), free[~noise[free]]])
    mis = family.information(run.sums)[0]
    return TopicFit(run.params, scorer, run.tcs, mis, noise, run.history, run.converged).take(order)
