"""The EM loop that tables, text and continuous factors share."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

from corexq.stream.rows import Rows, add, scaled

Params = TypeVar("Params")

# Called after each pass over the data, for progress bars.
Progress = Callable[[], object]

# A cycle of steps on the sample, in lengths of EM's own. EM creeps, so some may be longer.
_GUIDED_STRIDES = (2.0, 1.0, 6.0, 1.0)
_LENGTHENING = 2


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
        converged = _has_converged(history, tolerance)
        if converged or len(history) >= max_iter:
            return EMRun(params, sums, history, converged)
        params = family.m_step(sums)


def run_overrelaxed_em(
    rows: Rows[Any],
    family: Family[Params],
    params: Params,
    max_iter: int,
    tolerance: float,
    progress: Progress,
) -> EMRun[Params]:
    """As `run_em`, with steps that lengthen while they gain (Salakhutdinov and Roweis, 2003)."""
    run = run_em(rows, family, params, 1, progress=progress)
    origin, stride = run.sums, 1.0  # the sums that gave the parameters, and the next step's length
    for _ in range(max_iter - 1):
        target = add(scaled(run.sums, stride), scaled(origin, 1 - stride))
        later = run_em(rows, family, family.m_step(target), 1, progress=progress)
        if stride > 1 and not later.history[0] >= run.history[-1]:
            stride = 1.0
            continue
        history = run.history + later.history
        run = later._replace(history=history, converged=_has_converged(history, tolerance))
        if run.converged:
            break
        origin, stride = target, stride * _LENGTHENING
    return run


def run_guided_em(
    rows: Rows[Any],
    family: Family[Params],
    run: EMRun[Params],
    sample_sums: Callable[[Params], Any],
    n_cycles: int,
    max_iter: int,
    tolerance: float,
    progress: Progress,
) -> EMRun[Params]:
    """Go on from `run` by up to `max_iter` passes, with cycles of steps on a sample between them.

    The sample says how the sums change with the parameters, and the last pass what they are
    (Chen, Zhu, Teh and Zhang, 2018). So the steps lead to the optimum of all the rows.
    """
    for done in range(1, max_iter + 1):
        anchor = sample_sums(run.params)
        ratio = run.sums.weight / anchor.weight
        offset, sums = add(run.sums, scaled(anchor, -ratio)), run.sums
        for stride in _GUIDED_STRIDES * n_cycles:
            step = add(offset, scaled(sample_sums(family.m_step(sums)), ratio))
            sums = add(scaled(step, stride), scaled(sums, 1 - stride))
        params = family.m_step(sums)
        later = run_em(rows, family, params, 1, progress=progress)
        if not later.history[0] >= run.history[-1] - 1e-7 * abs(run.history[-1]):
            # The sample misleads, as it can about rare answers. Plain steps cannot.
            later = run_em(
                rows, family, family.m_step(run.sums), max_iter - done + 1, tolerance, progress
            )
            return later._replace(history=run.history + later.history)
        history = run.history + later.history
        # The tolerance is for one step of EM, and a cycle goes as far as many.
        converged = _has_converged(history, tolerance * sum(_GUIDED_STRIDES) * n_cycles)
        run = later._replace(history=history, converged=converged)
        if run.converged:
            break
    return run


def _has_converged(history: list[float], tolerance: float) -> bool:
    return (
        len(history) > 1 and abs(history[-1] - history[-2]) <= tolerance * abs(history[-1]) + 1e-9
    )
