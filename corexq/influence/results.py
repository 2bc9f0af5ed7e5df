"""The value that a single test of influence returns."""

from dataclasses import dataclass

import numpy as np

from corexq.common.permutation import permutation_p_value, reaches

BAND = (0.05, 0.95)


@dataclass(frozen=True, repr=False)
class Influence:
    """How much one thing predicts another, beside what it would without any influence.

    Attributes
    ----------
    value : float
        The estimate in nats. It is not clipped, so noise can make it slightly negative.
    estimator : str
        The name of the estimator that produced it.
    n_rows : int
        The steps or exchanges used.
    p_value : float or None
        (1 + shuffles that reached `value`) / (1 + shuffles); None without shuffles.
    null_mean : float or None
        The mean value after shuffling: what bias, rhythm and context account for.
    band : tuple[float, float] or None
        The 5th and 95th percentiles of the value after shuffling.
    untestable : str or None
        Why the steps cannot account for what is conditioned on. There is then no `p_value`, and
        `value` may be too high.

    Examples
    --------
    >>> import numpy as np
    >>> import corexq as cq
    >>> leader = np.random.default_rng(0).integers(2, size=500)
    >>> result = cq.transfer_entropy(leader, np.roll(leader, 1))
    >>> float(result) > result.band[1]
    True
    """

    value: float
    estimator: str
    n_rows: int
    p_value: float | None = None
    null_mean: float | None = None
    band: tuple[float, float] | None = None
    untestable: str | None = None

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        parts = [f"{self.value:.4g} nats", self.estimator, f"{self.n_rows:,} rows"]
        if self.band is not None:
            parts += [f"shuffled {self.band[0]:.2g} to {self.band[1]:.2g}", f"p={self.p_value:.3g}"]
        if self.untestable:
            parts.append(f"no test: {self.untestable}")
        return f"Influence({', '.join(parts)})"


def band_and_p_value(observed: np.ndarray | float, nulls: np.ndarray) -> tuple[np.ndarray, ...]:
    """The band's two edges and the p-value, from `nulls` of shape (kinds, shuffles, ...).

    Each kind of shuffle stands for one innocent explanation, and all must be ruled out: the band
    spans them all and the p-value is their largest.
    """
    low, high = np.quantile(nulls, BAND, axis=1)
    n_reached = reaches(nulls, observed).sum(axis=1).max(axis=0)
    return low.min(axis=0), high.max(axis=0), permutation_p_value(n_reached, nulls.shape[1])


def compare_with_nulls(value: float, estimator: str, n_rows: int, nulls: np.ndarray) -> Influence:
    """`value` with its test against `nulls` (kinds, shuffles), whose first kind gives the mean."""
    if not nulls.size:
        return Influence(value, estimator, n_rows)
    low, high, p_value = map(float, band_and_p_value(value, nulls))
    return Influence(value, estimator, n_rows, p_value, float(nulls[0].mean()), (low, high))
