"""Runs of one answer down a questionnaire, which no model of the answers finds surprising."""

import numpy as np

_LEAST_SPREAD = 0.35  # of the log; runs of 2 and of 3 differ by more, and both are ordinary


def longest_runs(answers: np.ndarray) -> np.ndarray:
    """(n_rows,) the most neighbouring columns with one answer. A gap ends a run."""
    columns = np.ascontiguousarray(answers.T)
    continues, is_answered = columns[1:] == columns[:-1], ~np.isnan(columns).all(0)
    current, longest = np.zeros((2, len(answers)), np.uint16 if len(columns) < 2**16 else int)
    for step in continues:
        current += 1
        current *= step
        np.maximum(longest, current, out=longest)
    return longest.astype(int) + is_answered


def usual_runs(counts: np.ndarray) -> tuple[float, float]:
    """From the rows with each length of run, the centre and spread of the lengths' logs.

    They are quantiles, which straight-liners hardly move.
    """
    middle, upper = np.log((counts.cumsum() / counts.sum()).searchsorted([0.5, 0.84]).clip(min=1))
    return float(middle), float(max(upper - middle, _LEAST_SPREAD))


def run_surprise(runs: np.ndarray, usual: tuple[float, float]) -> np.ndarray:
    """Each run in standard deviations above the usual."""
    return (np.log(runs.clip(min=1)) - usual[0]) / usual[1]
