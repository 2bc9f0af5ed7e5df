"""What the searches for a number of factors or topics share."""

import numpy as np
import pandas as pd

MAX_AUTOMATIC_SIZE = 128  # more than anyone reads, and the search for a size grows with it


def size_curve(tcs: dict[int, tuple[float, float]], chosen: int) -> pd.DataFrame:
    """The table that users see, from each size's TC and its error."""
    rows = [(size, *tcs[size], size == chosen) for size in sorted(tcs)]
    return pd.DataFrame(rows, columns=["n_factors", "tc", "error", "chosen"])


def error_of_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """The standard error of the rows' mean, where a weight counts rows."""
    total = weights.sum()
    deviations = values - (values * weights).sum() / total
    return float(np.sqrt((deviations**2 * weights).sum() / total / total))
