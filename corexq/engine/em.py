"""The EM loop that tables, text and continuous factors share."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

from corexq.stream.rows import Rows

Params = TypeVar("Params")

# Called after each pass over the data, for progress bars.
Progress = Callable[[], object]


class Family(Protocol[Params]):
    """What differs between kinds of data."""

    def e_step(self, batch: Any, params: Params) -> Any:
        """One batch's float64 sums. They have `tcs`, the sum of log Z, and `weight`."""

    def m_step(self, sums: Any) -> Params:
        """The parameters that best explain the sums."""


class EMRun(NamedTuple, Generic[Params]):
    """Parameters, the sums that they give, and the total TC at each step towards them."""

    params: Params
    sums: Any
    history: list[float]
    converged: bool

    @property
    def tcs(self) -> Tensor:
        return self.sums.tcs / self.sums.weight


def run_em(
    rows: Rows[Any],
    family: Family[Params],
    params: Params,
    max_iter: int,
    tolerance: float = 0.0,
    progress: Progress = lambda: None,
) -> EMRun[Params]:
    """Make up to `max_iter` passes, stopping once TC moves by less than `tolerance` of itself."""
    history: list[float] = []
    while True:
        sums = rows.sum(family.e_step, params)
        history.append(float(sums.tcs.sum() / sums.weight))
        progress()
        converged = len(history) > 1 and (
            abs(history[-1] - history[-2]) <= tolerance * abs(history[-1]) + 1e-9
        )
        if converged or len(history) >= max_iter:
            return EMRun(params, sums, history, converged)
        params = family.m_step(sums)
