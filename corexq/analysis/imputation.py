"""The expected value of each missing cell, given the rest of its row."""

import numpy as np

from corexq.analysis.items import Moments

_MIN_EIGENVALUE = 0.02  # pairs from different rows need not fit together
_SOLVED_AT_ONCE = 4_000_000  # entries


def expected_cells(values: np.ndarray, moments: Moments, model: np.ndarray) -> np.ndarray:
    """`values` with each NaN replaced by its conditional mean.

    The observed correlations are drawn towards the `model`'s, by as much as the gap between the two
    could be chance. So few rows lean on the factors, and many also use what lies outside them.
    """
    spreads = np.nan_to_num(moments.spreads).clip(min=1e-12)
    residuals = moments.correlations - model
    chance = (1 - model**2) ** 2 / moments.counts.clip(min=1)
    misfit = max(np.mean(residuals**2 - chance), 1e-6)
    strengths, axes = np.linalg.eigh(model + residuals * misfit / (misfit + chance))
    precision = (axes / strengths.clip(min=_MIN_EIGENVALUE)) @ axes.T

    gaps = np.isnan(values)
    standard = np.where(gaps, 0, (values - moments.means) / spreads)
    pulls, n_gaps = standard @ precision, gaps.sum(1)
    for count in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _SOLVED_AT_ONCE):
            columns = gaps[rows].nonzero()[1].reshape(-1, count)
            blocks = precision[columns[:, :, None], columns[:, None]]
            found = np.linalg.solve(blocks, pulls[rows[:, None], columns, None])
            standard[rows[:, None], columns] = -found[:, :, 0]
    return np.where(gaps, moments.means + spreads * standard, values)
