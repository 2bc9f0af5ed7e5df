"""Fitting topics to encoded documents, at a given size or at one chosen on held-out documents."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from corexq.engine.em import Progress
from corexq.engine.size import HeldOut, choose_size
from corexq.engine.topics.family import TopicFamily, filled_weight
from corexq.engine.topics.fit import CorpusCounts, TopicFit, fit_topics, search_size
from corexq.engine.topics.search import search
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows
from corexq.stream.sampling import folds, sample


def sized_fit(
    rows: Rows[Batch],
    family: TopicFamily,
    counted: CorpusCounts,
    size: int | None,
    unit: float,
    seed: int,
    progress: Progress,
) -> tuple[TopicFit, int, pd.DataFrame | None]:
    """The fit, its number of topics and, if `size` is None, the evidence for that number."""
    curve = None
    if size is None:
        drawn = sample(rows, search_size(counted, 0), seed)
        size, curve = _chosen_size(drawn, family, unit, seed, progress)
    fit = fit_topics(rows, family, counted, max(size, 1), seed, progress)
    return fit, size if curve is None else min(size, len(fit.tcs)), curve


def _chosen_size(
    drawn: Batch, family: TopicFamily, unit: float, seed: int, progress: Progress
) -> tuple[int, pd.DataFrame]:
    drawn = drawn.reweighted(filled_weight(drawn).double().cpu().numpy())
    fewest = family.guidance.n_anchored

    def fold(held: np.ndarray) -> Callable[[int], HeldOut]:
        training = Rows.of(*drawn.reweighted(drawn.weights - held).pieces())
        held_out = drawn.reweighted(held)

        def attempt(size: int) -> HeldOut:
            run = search(training, family, max(size, fewest), progress)
            pointwise = run.params.pointwise_tc(held_out).sum(1).double().cpu().numpy()
            return HeldOut(run.tcs.numpy(), pointwise, held_out.weights)

        return attempt

    limit = max(drawn.matrix.shape[1] // 2, 1)
    size, curve = choose_size([fold(held) for held in folds(drawn.weights, seed, unit)], limit)
    return max(size, fewest), curve
