"""Fitting topics to encoded documents, at a given size or at one chosen on held-out documents."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from corexq.engine.em import Progress
from corexq.engine.size import MAX_AUTOMATIC_SIZE, error_of_mean, size_curve
from corexq.engine.topics.family import filled_weight
from corexq.engine.topics.fit import CorpusCounts, TopicFit, search_size
from corexq.engine.topics.held_out import HeldOut, choose_size
from corexq.engine.topics.solvers import MixtureSolver, Solver
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows
from corexq.stream.sampling import folds, sample

_NOISY = 0.1  # of TC: an error this large hides a whole topic of ten
_CLEAR_ERRORS = 3  # above 0, for the best of several sizes


def sized_fit(
    rows: Rows[Any],
    solver: Solver,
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
        size, curve = _chosen_size(drawn, solver, unit, seed, progress)
    fit = solver.fit(rows, counted, max(size, 1), seed, progress)
    return fit, size if curve is None else min(size, len(fit.tcs)), curve


def _chosen_size(
    drawn: Batch, solver: Solver, unit: float, seed: int, progress: Progress
) -> tuple[int, pd.DataFrame]:
    drawn = drawn.reweighted(filled_weight(drawn).double().cpu().numpy())
    fewest = solver.guidance.n_anchored

    def fold(held: np.ndarray) -> Callable[[int], HeldOut]:
        trial = solver.trials(drawn.reweighted(drawn.weights - held), progress)
        held_out = drawn.reweighted(held)

        def attempt(size: int) -> HeldOut:
            tcs, pointwise_tc = trial(max(size, fewest))
            pointwise = pointwise_tc(held_out).sum(1).double().cpu().numpy()
            return HeldOut(tcs.numpy(), pointwise, held_out.weights)

        return attempt

    limit = max(drawn.matrix.shape[1] // 2, 1)
    attempts = [fold(held) for held in folds(drawn.weights, seed, unit)]
    size, curve = choose_size(attempts, limit)
    # Held-out words may show nothing, in a few hundred answers or where only vectors have topics.
    # Then the usual most for k-means is tried. Copies merge, and the test of chance has its say.
    usual = min(math.ceil(math.sqrt(drawn.weights.sum() / 2)), MAX_AUTOMATIC_SIZE)
    if isinstance(solver, MixtureSolver) and (middle := _middle_of_equals(curve) or usual) != size:
        size, tried = middle, {int(n): (tc, error) for n, tc, error, _ in curve.to_numpy()}
        if size not in tried:
            tried[size] = _mean_and_error([attempt(size) for attempt in attempts])
        curve = size_curve(tried, size)
    return max(size, fewest), curve


def _middle_of_equals(curve: pd.DataFrame) -> int:
    """The chosen size, unless noise decided it: then the middle of the sizes that do as well.

    A few hundred short answers cannot tell many sizes apart, and the smallest misses subjects.
    """
    several = curve[curve["n_factors"] > 1]  # a single state explains nothing
    clear = several[several["tc"] > _CLEAR_ERRORS * several["error"]].nlargest(1, "tc")
    candidates = pd.concat([several[several["chosen"]], clear])
    if candidates.empty:
        return 0
    chosen = candidates.iloc[0]
    if chosen["error"] < _NOISY * chosen["tc"]:
        return int(chosen["n_factors"])
    largest = curve["n_factors"][curve["tc"] >= chosen["tc"] - chosen["error"]].max()
    return round(math.sqrt(chosen["n_factors"] * largest))


def _mean_and_error(trials: list[HeldOut]) -> tuple[float, float]:
    tcs = np.concatenate([trial.pointwise for trial in trials])
    weights = np.concatenate([trial.weights for trial in trials])
    return np.average(tcs, weights=weights), error_of_mean(tcs, weights)
