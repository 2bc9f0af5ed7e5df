"""Find the dependent pairs among many columns, with one matrix product.

References
----------
Kallenberg and Ledwina (1999). Data-driven rank tests for independence.
"""

import numpy as np
from scipy.special import chdtri

_CHANCE = 0.002  # of any false pair in a table
# Cosines of the ranks. Few see a line or a U soonest, and many see a curve that turns often.
_ORDERS = (1, 2, 4, 8)
_MOST_FEATURES = 2000  # their products take time and memory as the square
_MOST_ROWS = 10_000  # these show any pair whose information is worth adding


def pair_evidence(values: np.ndarray) -> np.ndarray:
    """(d, d) chi-squares beyond what chance gives any pair of these columns, which have no ties."""
    values = values[:: -(-len(values) // _MOST_ROWS)]
    n_rows, width = values.shape
    orders = [order for order in _ORDERS if order == 1 or order * width <= _MOST_FEATURES]
    waves = np.cos(np.pi * np.outer((np.arange(n_rows) + 0.5) / n_rows, 1 + np.arange(orders[-1])))
    ranks = values.argsort(axis=0).argsort(axis=0)
    features = waves.astype(np.float32)[ranks].reshape(n_rows, -1)
    squares = ((features.T @ features) ** 2 * (4 / n_rows)).reshape(width, -1, width, orders[-1])
    level = _CHANCE / (len(orders) * max(1, width * (width - 1) / 2))
    evidence = np.max(
        [squares[:, :m, :, :m].sum(axis=(1, 3)) - chdtri(m * m, level) for m in orders], axis=0
    )
    np.fill_diagonal(evidence, 0)
    return evidence
