"""Choose the length of a step from a log of events: about as long as a reaction takes.

A step much longer holds cause and effect together, and one much shorter puts them many steps
apart. Either way, the step before says little about the next and the network comes out empty.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

_ROUND_DURATIONS = pd.to_timedelta(
    ["1ms", "10ms", "100ms", "1s", "2s", "5s", "10s", "30s", "1min", "2min", "5min", "10min",
     "30min", "1h", "2h", "6h", "12h", "1D", "2D", "7D"]
)  # fmt: skip
_STEPS_PER_GAP = 5  # so that two events of one user seldom share a step
_MOST_STEPS = 100_000  # bounds the length of the series that are tried
_MOST_USERS = 100  # the busiest hold most of the evidence, and pairs grow as the square
_LATER_LAGS = (3, 4, 5)  # past a reaction, yet close enough to share its time of day
# In log-likelihood past the log of the number of pairs: where evidence starts, and is ample.
_DOUBTFUL, _AMPLE = 6, 30


def default_step(elapsed: np.ndarray, users: np.ndarray) -> Any:
    """The longest round step that shows about all the reactions that any step shows.

    Without clear reactions it is a fifth of the typical gap between one user's events.

    Parameters
    ----------
    elapsed : ndarray
        (n,) numbers or durations since the first event.
    users : ndarray
        (n,) codes from 0.
    """
    distinct = np.unique(elapsed)
    if len(distinct) < 2:
        raise ValueError("All the events have the same time, so they make no series")
    span, sizes = distinct[-1], np.bincount(users)
    gap = span / np.median(sizes)
    steps = _round_steps(np.diff(distinct).min(), gap)
    usual = max([steps[0], *(step for step in steps if step <= gap / _STEPS_PER_GAP * 1.001)])
    steps = [step for step in steps if step >= min(span / _MOST_STEPS, usual)]
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))[users]
    busy = ranks < _MOST_USERS
    counts = [_followers(elapsed[busy] / step, ranks[busy]) for step in steps]
    # A shared rhythm makes everyone follow everyone. So do two people who answer each other, and
    # they are looked for second, at steps too short for a rhythm to matter.
    for scores in (
        [_evidence(soon, later, _shared_excess(soon, later)) for soon, later in counts],
        [_evidence(*pair, 1.0) * (step <= usual) for step, pair in zip(steps, counts, strict=True)],
    ):
        if (best := max(scores)) > 0:
            return max(s for s, score in zip(steps, scores, strict=True) if score >= 0.9 * best)
    return usual


def _round_steps(finest: Any, longest: Any) -> Sequence[Any]:
    """Ascending from `finest`: a step finer than the timestamps would leave gaps between all."""
    if isinstance(finest, np.timedelta64):
        finest, rounded = pd.Timedelta(finest), list(_ROUND_DURATIONS)
    else:
        finest, top = float(f"{finest:.9g}"), int(np.floor(np.log10(longest)))
        rounded = [float(f"{m}e{power}") for power in range(top - 7, top + 1) for m in (1, 2, 5)]
    return [finest, *(step for step in rounded if finest < step <= longest)]


def _followers(places: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each user acts one step after each other one, and a few steps after."""
    rows = np.floor(places.astype(float) + 1e-9).astype(np.int64)
    shape = rows.max() + 1 + max(_LATER_LAGS), users.max() + 1
    active = sparse.csr_array((np.ones(len(rows)), (rows, users)), shape).sign()
    soon, *later = ((active[:-lag].T @ active[lag:]).toarray() for lag in (1, *_LATER_LAGS))
    others = 1 - np.eye(shape[1])
    return soon * others, sum(later) * others


def _shared_excess(soon: np.ndarray, later: np.ndarray) -> float:
    """How many times likelier the next step is than a later one, in each pair's weaker way."""
    expected = np.minimum(later, later.T).sum() / len(_LATER_LAGS)
    return max(1.0, (np.minimum(soon, soon.T).sum() + 1) / (expected + 1))


def _evidence(soon: np.ndarray, later: np.ndarray, excess: float) -> float:
    """About the number of pairs whose followers crowd into the next step, beyond `excess`."""
    total = soon + later
    expected = total * excess / (excess + len(_LATER_LAGS))
    surprise = (rel_entr(soon, expected) + rel_entr(later, total - expected)) * (soon > expected)
    return float(np.clip((surprise - np.log(soon.size) - _DOUBTFUL) / _AMPLE, 0, 1).sum())
