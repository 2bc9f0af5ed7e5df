"""Runs of one answer down a questionnaire, which no model of the answers finds surprising."""

import numpy as np

_LEAST_SPREAD = 0.35  # of the log; runs of 2 and of 3 differ by more, and both are ordinary


def longest_runs(answers: np.ndarray) -> np.ndarray:
    """(n_rows,) the most neighbouring columns with one answer. A gap ends a run."""
    runs = (answers[:, 1:] == answers[:, :-1]).astype(np.min_scalar_type(answers.shape[1]))
    reach = 1  # each cell counts the repeats that end there, up to so many
    while (is_longer := runs[:, reach:] == reach).any():
        runs[:, reach:] += runs[:, :-reach] * is_longer
        reach *= 2
    return runs.max(1, initial=0).astype(int) + ~np.isnan(answers).all(1)


def usual_runs(counts: np.ndarray) -> tuple[float, float]:
    """From the rows with each length of run, the centre and spread of the lengths' logs.

    They are quantiles, which straight-liners hardly move.
    """
    middle, upper = np.log((counts.cumsum() / counts.sum()).searchsorted([0.5, 0.84]).clip(min=1))
    return float(middle), float(max(upper - middle, _LEAST_SPREAD))


def run_surprise(runs: np.ndarray, usual: tuple[float, float]) -> np.ndarray:
    """Each run in standard deviations above the usual."""
    return (np.log(runs.clip(min=1)) - usual[0]) / usual[1]
