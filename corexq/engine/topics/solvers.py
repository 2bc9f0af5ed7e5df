"""The two ways to find topics, and which of them a corpus gets."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from corexq.engine.em import Progress
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, TopicFamily
from corexq.engine.topics.fit import CorpusCounts, TopicFit, fit_word_groups
from corexq.engine.topics.mixture_fit import fit_mixture, mean_tcs, pruned, search_mixture
from corexq.engine.topics.mixture_start import SharedAxes
from corexq.engine.topics.search import search
from corexq.engine.topics.space import Space
from corexq.stream.rows import Rows

# A mixture's profiles need counts. With fewer documents, groups of words make better use of them.
_FEWEST_DOCUMENTS = 100

# The TC of each topic, and the function that gives it for other documents.
Trial = tuple[Tensor, Callable[[Any], Tensor]]


class WordGroupSolver(NamedTuple):
    """For long documents, which have each topic or lack it independently."""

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

    def size_without_words(self, drawn: Any) -> int:
        return 0


class MixtureSolver(NamedTuple):
    """For short texts, embeddings and known documents: each is mainly about one topic."""

    guidance: Guidance
    phrases: Tensor

    def fit(
        self, rows: Rows[Any], counted: CorpusCounts, size: int, seed: int, progress: Progress
    ) -> TopicFit:
        return fit_mixture(rows, self.guidance, self.phrases, counted, size, seed, progress)

    def trials(self, training: Any, progress: Progress) -> Callable[[int], Trial]:
        """On the words alone, which is what TC measures."""
        words, axes = training.with_vectors(training.vectors[:, :0]), SharedAxes()

        def trial(size: int) -> Trial:
            parts, _ = search_mixture(words, self.guidance, self.phrases, size, progress, axes)
            parts = pruned(words, parts, of_blends=True)
            return mean_tcs(Rows.of(*words.pieces()), parts), parts.pointwise_tc

        return trial

    def size_without_words(self, drawn: Any) -> int:
        """Where only embeddings show topics: the usual most for k-means. Copies then merge."""
        most = min(math.ceil(math.sqrt(len(drawn) / 2)), MAX_AUTOMATIC_SIZE)
        return most if len(Space.of(drawn).variances) else 0


Solver = WordGroupSolver | MixtureSolver


def solver_for(
    rows: Rows[Documents],
    counted: CorpusCounts,
    guidance: Guidance,
    phrases: Tensor,
    size: int | None,
    given_length: bool,
) -> Solver:
    """The mixture if documents are short, or come with what only it can use."""
    is_short = given_length and counted.are_short and counted.filled >= _FEWEST_DOCUMENTS
    has_states = size != 1 or guidance.n_anchored > 0  # a mixture of one explains nothing
    if (is_short and has_states) or rows.sum(_has_more_than_words):
        return MixtureSolver(guidance, phrases)
    return WordGroupSolver(TopicFamily(guidance, given_length and counted.lengths_vary))


def _has_more_than_words(batch: Documents) -> int:
    return len(batch.beside.keys() & {"vectors", "known"})
