"""The p-value of a permutation test.

References
----------
Phipson and Smyth (2010). Permutation p-values should never be zero. Statistical Applications in
Genetics and Molecular Biology 9(1), article 39.
"""

import numpy as np
from numpy.typing import ArrayLike

_TIE = 1e-12  # sums of the same counts in another order differ by rounding


def reaches(null: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """Whether each value from shuffled data is at least as large as the observed one."""
    return np.greater_equal(null, np.subtract(observed, _TIE))


def permutation_p_value(n_reached: ArrayLike, n_shuffles: int) -> np.ndarray:
    """The p-value if this many shuffles reached the observed value, which counts as one more."""
    return np.add(1, n_reached) / (1 + n_shuffles)
