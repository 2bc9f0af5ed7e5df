"""The value that every estimator returns."""

import math
from collections.abc import Sequence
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
        The permutation p-value of "no dependence", if shuffles were asked for and the rows can
        support a test.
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
    lower_bound : bool
        Whether `value` is only a lower bound, so the truth may be far higher.
    untestable : str or None
        Why the rows cannot account for what is given. There is then no `p_value`, and `value` may
        be too high.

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
    lower_bound: bool = False
    untestable: str | None = None

    @classmethod
    def weighted_sum(
        cls, estimator: str, terms: Sequence["Estimate"], weights: Sequence[float] | None = None
    ) -> "Estimate":
        """The sum of estimates whose errors are independent.

        Parameters
        ----------
        estimator : str
            The name to give it.
        terms : sequence of Estimate
        weights : sequence of float, optional
            The default is 1 for each.

        Returns
        -------
        Estimate
        """
        pairs = list(zip(weights or [1.0] * len(terms), terms, strict=True))
        errors = [weight * term.stderr for weight, term in pairs if term.stderr is not None]
        return cls(
            float(sum(weight * term.value for weight, term in pairs)),
            estimator,
            stderr=math.hypot(*errors) if len(errors) == len(pairs) else None,
            at_ceiling=any(term.at_ceiling for term in terms),
            lower_bound=any(term.lower_bound for term in terms),
        )

    @property
    def bits(self) -> float:
        """The estimate in bits."""
        return self.value / math.log(2)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        error = "" if self.stderr is None or self.lower_bound else f" ± {self.stderr:.2g}"
        parts = [f"{self.value:.4g}{error} nats", self.estimator, f"{self.n_rows:,} rows"]
        if self.lower_bound:
            parts.append("a lower bound")
        if self.at_ceiling:
            parts.append("at the estimator's ceiling")
        if self.q_value is not None:
            parts.append(f"q_value={self.q_value:.4g}")
        if self.p_value is not None:
            parts.append(f"p={self.p_value:.3g}")
        if self.untestable:
            parts.append(f"no test: {self.untestable}")
        if self.n_dropped:
            parts.append(f"{self.n_dropped:,} incomplete rows dropped")
        if self.n_repeated:
            parts.append(f"{self.n_repeated:,} repeated rows dropped")
        return f"Estimate({', '.join(parts)})"
