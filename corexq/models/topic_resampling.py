"""`stability` for topics: how well each comes back in fits to halves of the documents."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.topic_support import topic_support
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.solvers import MixtureSolver, Solver, WordGroupSolver
from corexq.inputs.sources import Source
from corexq.models.topic_shares import main_topics
from corexq.stream.rows import Rows


def topic_stability(
    model: Any, source: Source, counts: np.ndarray, n_resamples: int, seed: int
) -> pd.DataFrame:
    """A row per topic. `counts` is how many observations each row of `source` stands for."""
    documents = Documents.stack(list(source.chunks.map(model._batch)))
    parts, solver = model._layer.parts, _solver(model)
    # Edits are the user's choice and no refit would repeat them, so refits are matched to parts.
    n_parts = max(len(model._layer.owners), 1)

    def refit(drawn: np.ndarray) -> np.ndarray:
        half = Rows.of(*documents.reweighted(documents.weights * drawn / counts).pieces())
        fit = solver.fit(half, half.sum(CorpusCounts.of), n_parts, seed, lambda: None)
        bar.update()
        return _main(TopicLayer.of(fit.parts, n_parts), documents)

    fitted = _main(TopicLayer.of(parts, n_parts), documents)
    with model._progress_bar() as bar:
        bar.desc, bar.unit, bar.total = "Resampling", " fits", n_resamples
        owners = model._layer.owners.numpy()
        support = topic_support(refit, fitted, owners, counts, n_resamples, seed)
    support = np.pad(support, (0, model.n_factors_ - len(support)))
    table = model.topic_info(5)[["name", "share", "top_words"]]
    table.insert(1, "support", support)
    return table


def _solver(model: Any) -> Solver:
    parts = model._layer.parts
    if parts.is_mixture:
        # Known documents are not given again, so their topics must come back unaided.
        return MixtureSolver(parts.guidance.with_anchors_only(), parts.family.phrases)
    return WordGroupSolver(TopicFamily(parts.guidance, parts.params.given_length))


def _main(layer: TopicLayer, documents: Documents) -> np.ndarray:
    scores = [layer.scores(piece).cpu().numpy() for piece in documents.pieces()]
    return np.concatenate(list(map(main_topics, scores)))
