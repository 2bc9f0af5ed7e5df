"""The two ways to find topics. The mixture serves all that can be read in passages."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from corexq.engine.em import Progress
from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.engine.topics.family import Guidance, TopicFamily
from corexq.engine.topics.fit import CorpusCounts, TopicFit, fit_word_groups
from corexq.engine.topics.mixture_fit import fit_mixture, pruned, search_mixture, total_tcs
from corexq.engine.topics.mixture_start import SharedAxes
from corexq.engine.topics.search import search
from corexq.stream.rows import Rows

# The TC of each topic, and the function that gives it for other documents.
Trial = tuple[Tensor, Callable[[Any], Tensor]]


class WordGroupSolver(NamedTuple):
    """The original CorEx: a whole document has each group of words, or lacks it, independently."""

    family: TopicFamily

    @property
    def guidance(self) -> Guidance:
        return self.family.guidance

    def fit(
        self, rows: Rows[Any], counted: CorpusCounts, size: int, seed: int, progress: Progress
    ) -> TopicFit:
        return fit_word_groups(rows, self.family, counted, size, seed, progress)

    def trials(self, training: Any, progress: Progress) -> Callable[[int], Trial]:
        rows = Rows.of(*training.pieces())

        def trial(size: int) -> Trial:
            run = search(rows, self.family, size, progress)
            return run.tcs, run.params.pointwise_tc

        return trial


class MixtureSolver(NamedTuple):
    """The default: each passage is mainly about one topic."""

    guidance: Guidance
    phrases: Tensor

    def fit(
        self, rows: Rows[Any], counted: CorpusCounts, size: int, seed: int, progress: Progress
    ) -> TopicFit:
        return fit_mixture(rows, self.guidance, self.phrases, counted, size, seed, progress)

    def trials(self, training: Any, progress: Progress) -> Callable[[int], Trial]:
        """On the words alone, which is what TC measures."""
        words, axes = training.unembedded.filled, SharedAxes()

        def trial(size: int) -> Trial:
            parts, _, units = search_mixture(
                words, self.guidance, self.phrases, size, progress, axes
            )
            parts = pruned(units, parts, of_blends=True)
            return units.sum(total_tcs, parts) / words.weights.sum(), parts.pointwise_tc

        return trial


Solver = WordGroupSolver | MixtureSolver


def have_long_passages(rows: Rows[Documents]) -> bool:
    """Whether most rows are long and cannot be cut, as are the counts of whole articles.

    Each passage has one vote, however long it is.
    """
    return rows.sum(_long_less_short) > 0


def _long_less_short(batch: Documents) -> float:
    lengths = np.diff(batch.passages.matrix.indptr)
    return batch.passages.weights @ (np.sign(lengths - SHORT_DOCUMENT - 0.5) * (lengths > 0))
