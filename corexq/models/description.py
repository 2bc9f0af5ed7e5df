"""What a fit to a table found, as plain values."""

from typing import NamedTuple

import numpy as np


class Description(NamedTuple):
    """What a fit found, for the usable columns."""

    groups: np.ndarray
    kinds: list[str]
    mis: np.ndarray  # (n_factors, n_usable)
    correlations: np.ndarray  # with the parent's score
    directed: np.ndarray  # whether the correlation's sign means anything
    second: np.ndarray  # a close second-best factor, or -1
    reliabilities: np.ndarray  # (n_factors,)
