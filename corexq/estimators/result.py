"""The value that every estimator returns."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Estimate:
    """An estimate of a Shannon quantity, with what is needed to judge it.

    Attributes
    ----------
    value : float
        The estimate in nats. It is not clipped, so noise can make it slightly negative.
    estimator : str
        The name of the estimator that produced it.
    stderr : float or None
        The sampling error of `value`, or None where there is no valid one. It says nothing about
        bias.
    ceiling : float
        The most this estimator can report on these rows.
    at_ceiling : bool
        Whether the estimator ran out of resolution, so the truth may be far higher.
    p_value : float or None
        The permutation p-value of "no dependence", if shuffles were asked for.
    n_rows : int
        The rows used.
    n_dropped : int
        The rows left out because a value was missing.
    n_repeated : int
        The rows left out because they were copies of other rows.
    q_value : float or None
        The held-out objective of NES or q-NWJ, which is not in nats.
    train_value : float or None
        A variational bound on its own training rows. It shows overfitting and is not an estimate.

    Examples
    --------
    >>> import corexq as cq
    >>> estimate = cq.entropy([0, 1, None] * 500)
    >>> round(float(estimate), 2), estimate.n_rows, estimate.n_dropped
    (0.69, 1000, 500)
    """

    value: float
    estimator: str
    stderr: float | None = None
    ceiling: float = math.inf
    at_ceiling: bool = False
    p_value: float | None = None
    n_rows: int = 0
    n_dropped: int = 0
    n_repeated: int = 0
    q_value: float | None = None
    train_value: float | None = None

    @property
    def bits(self) -> float:
        """The estimate in bits."""
        return self.value / math.log(2)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        error = "" if self.stderr is None else f" ± {self.stderr:.2g}"
        parts = [f"{self.value:.4g}{error} nats", self.estimator, f"{self.n_rows:,} rows"]
        if self.at_ceiling:
            parts.append("at the estimator's ceiling")
        if self.q_value is not None:
            parts.append(f"q_value={self.q_value:.4g}")
        if self.p_value is not None:
            parts.append(f"p={self.p_value:.3g}")
        if self.n_dropped:
            parts.append(f"{self.n_dropped:,} incomplete rows dropped")
        if self.n_repeated:
            parts.append(f"{self.n_repeated:,} repeated rows dropped")
        return f"Estimate({', '.join(parts)})"
