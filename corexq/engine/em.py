"""The EM loop that tables, text and continuous factors share."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

from corexq.stream.rows import Rows, add, scaled, towards

Params = TypeVar("Params")

# Called after each pass over the data, for progress bars.
Progress = Callable[[], object]

# EM creeps, so each step is this many times its length, and carries on a share of the last one.
_STRIDE, _MOMENTUM = 1.3, 0.8
_GUIDED_STEPS = 6  # on the sample, between two passes
_CYCLE_REACH = 40  # a tolerance is for one step of plain EM, and those go as far as so many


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


def run_accelerated_em(
    rows: Rows[Any],
    family: Family[Params],
    params: Params,
    max_iter: int,
    tolerance: float,
    progress: Progress,
) -> EMRun[Params]:
    """As `run_em`, with momentum that is dropped whenever a step loses."""
    run, heading = run_em(rows, family, params, 1, progress=progress), None
    for _ in range(max_iter - 1):
        is_plain, heading = heading is None, _Heading.after(heading, run.sums)
        later = run_em(rows, family, family.m_step(heading.sums), 1, progress=progress)
        if not is_plain and not later.history[0] >= run.history[-1]:
            heading = None
            continue
        history = run.history + later.history
        # One step may gain little only because it turns, so two are judged together.
        converged = _has_converged(history[-3::2], 2 * tolerance)
        run = later._replace(history=history, converged=converged)
        if run.converged:
            break
    return run


def run_guided_em(
    rows: Rows[Any],
    family: Family[Params],
    run: EMRun[Params],
    sample_sums: Callable[[Params], Any],
    max_iter: int,
    tolerance: float,
    progress: Progress,
) -> EMRun[Params]:
    """Go on from `run` by up to `max_iter` passes, with steps on a sample between them.

    The sample says how the sums change with the parameters, and the last pass what they are
    (Chen, Zhu, Teh and Zhang, 2018). So the steps lead to the optimum of all the rows.
    """
    heading = None
    for done in range(1, max_iter + 1):
        anchor = sample_sums(run.params)
        ratio = run.sums.weight / anchor.weight
        offset, heading = add(run.sums, scaled(anchor, -ratio)), _Heading.after(heading, run.sums)
        for _ in range(_GUIDED_STEPS):
            own = sample_sums(family.m_step(heading.sums))
            heading = _Heading.after(heading, add(offset, scaled(own, ratio)))
        later = run_em(rows, family, family.m_step(heading.sums), 1, progress=progress)
        if not later.history[0] >= run.history[-1] - 1e-7 * abs(run.history[-1]):
            # The sample misleads, as it can about rare answers. All the rows cannot.
            params, n_left = family.m_step(run.sums), max_iter - done + 1
            later = run_accelerated_em(rows, family, params, n_left, tolerance, progress)
            return later._replace(history=run.history + later.history)
        history = run.history + later.history
        converged = _has_converged(history, tolerance * _CYCLE_REACH)
        run = later._replace(history=history, converged=converged)
        if run.converged:
            break
    return run


class _Heading(NamedTuple):
    """Nesterov's (1983) momentum, on the sums."""

    sums: Any  # that give the next parameters
    reached: Any  # where the last step ended, before its momentum

    @classmethod
    def after(cls, last: "_Heading | None", sums: Any) -> "_Heading":
        """`sums` are what the parameters of the `last` heading gave."""
        if last is None:
            return cls(sums, sums)
        reached = towards(last.sums, sums, _STRIDE)
        return cls(towards(last.reached, reached, 1 + _MOMENTUM), reached)


def _has_converged(history: list[float], tolerance: float) -> bool:
    return (
        len(history) > 1 and abs(history[-1] - history[-2]) <= tolerance * abs(history[-1]) + 1e-9
    )
