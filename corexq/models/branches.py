"""The layer above topics, which groups topics that occur in the same documents."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from corexq.common.options import size_option
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.start import Groups
from corexq.engine.em import Progress
from corexq.engine.topics.family import Guidance, TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.size import sized_fit
from corexq.engine.topics.solvers import WordGroupSolver
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Encoder
from corexq.inputs.table.profiling import Profiles
from corexq.models.corex import CorEx
from corexq.models.description import Description
from corexq.stream.batch import Batch, joined


class Branches(CorEx):
    """A `CorEx` layer whose groups come from the search for topics, with topics as the words.

    Most topics exclude each other. The usual search would count that as a reason to group them,
    and put politics under hardware with a minus sign.
    """

    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        usable = list(profiles.usable)
        present = source.chunks.map(_present, usable, self.device).through(joined).kept()
        solver = WordGroupSolver(TopicFamily(Guidance.none(len(usable)), given_length=False))
        size, counted = size_option("n_factors", self.n_factors), present.sum(CorpusCounts.of)
        found, size, curve = sized_fit(present, solver, counted, size, source.unit, seed, progress)
        members = found.parts.parents[:, None] == torch.arange(size)

        encoder = Encoder.of(profiles, self.n_bins)
        table = self._table(source, encoder)
        groups = Groups.of(table, members[:, members.sum(0) > 1], table.ordinal_scores)
        fit = DiscreteFit.of(
            table, groups.params(table, int(self.n_states)), progress, self.max_iter, self.tol
        )
        return self._keep(fit, encoder, curve)

    def _layer_above(self, size: Any) -> CorEx:
        return layer_above_topics(size)


def layer_above_topics(size: Any) -> CorEx:
    """A root is a usual layer, since it should join branches that exclude each other too."""
    return (CorEx if size == 1 else Branches)(size, n_states=2)


def _present(chunk: Chunk, columns: list[int], device: str) -> Batch:
    return Batch(sparse.csr_array(np.asarray(chunk.data)[:, columns] == 1), chunk.weights, device)
