"""From a log of who did something when, to a series per user."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from corexq.influence.tables import find_column, require_complete, require_frame

_MOST_CELLS = 200_000_000
_STEPS_PER_GAP = 5
_ROUND_STEPS = pd.to_timedelta(
    ["1ms", "10ms", "100ms", "1s", "2s", "5s", "10s", "30s", "1min", "2min", "5min", "10min",
     "30min", "1h", "2h", "6h", "12h", "1D", "7D"]
)  # fmt: skip


def events_to_series(
    events: pd.DataFrame,
    step: Any = None,
    *,
    user: Hashable = "user",
    time: Hashable = "timestamp",
    counts: bool = False,
) -> pd.DataFrame:
    """Turn a log of events into a table with a row per time step and a column per user.

    Args:
        events: A row per event, in any order.
        step: The length of a step: a duration such as "10min" for dates, a number for numbers.
            Make it about as long as a reaction takes. The default is a round length of at most a
            fifth of the typical gap between one user's events.
        user, time: The names of the two columns. Times are numbers, dates or ISO 8601 text.
        counts: Give the number of events in each step, instead of 1 for any and 0 for none.
    """
    require_frame("events", events)
    users, times = (require_complete(find_column(events, name)) for name in (user, time))
    codes, names = pd.factorize(users, sort=True)
    times = _as_times(times)
    elapsed = (times - times.min()).to_numpy()
    dated = elapsed.dtype.kind == "m"
    step = _default_step(elapsed, codes) if step is None else _as_step(step, dated)
    first = times.min() // step * step if not dated else _floor(times.min(), step)
    # 0.3 / 0.1 is just under 3, but belongs to step 3.
    rows = np.floor(((times - first) / step).to_numpy(float) + 1e-9)
    n_steps = int(rows.max()) + 1
    if n_steps * len(names) > _MOST_CELLS:
        raise ValueError(
            f"A step of {step} makes {n_steps:,} rows for {len(names):,} users, over the limit of "
            f"{_MOST_CELLS:,} cells; use a longer step, or check the earliest and latest times "
            f"({times.min()} and {times.max()})"
        )
    table = np.zeros((n_steps, len(names)), dtype=np.int32 if counts else np.int8)
    (np.add if counts else np.maximum).at(table, (rows.astype(np.int64), codes), 1)
    index = pd.Index(first + step * pd.Index(np.arange(n_steps)), name=times.name)
    return pd.DataFrame(table, index, pd.Index(list(names), name=users.name))


def _as_times(times: pd.Series) -> pd.Series:
    if times.dtype.kind in "mM":
        return times
    numbers = pd.to_numeric(times, errors="coerce")
    if np.isfinite(numbers).all():
        return numbers
    dates = pd.to_datetime(times.astype(str), format="ISO8601", errors="coerce", utc=True)
    readable = max(dates.notna().to_numpy(), np.isfinite(numbers).to_numpy(), key=np.sum)
    if not readable.all():
        row = int(readable.argmin())
        raise ValueError(
            f"Cannot read {times.iloc[row]!r} in row {row} (counting from 0) of column "
            f"{times.name!r} as a number or an ISO 8601 date; convert it with pandas.to_datetime"
        )
    return dates


def _floor(time: Any, step: pd.Timedelta) -> Any:
    """The start of the step that holds `time`, in a way that summer time cannot make ambiguous."""
    wall = time.tz_localize(None) if isinstance(time, pd.Timestamp) else time
    return time - (wall - wall.floor(step))


def _as_step(step: Any, dated: bool) -> Any:
    if dated == pd.api.types.is_number(step) and not (dated and isinstance(step, np.timedelta64)):
        wanted = "a duration such as '10min'" if dated else "a number in their unit"
        kind = "dates" if dated else "numbers"
        raise ValueError(f"The times are {kind}, so step must be {wanted}, not {step!r}")
    length = pd.Timedelta(step) if dated else step
    if not length > 0 * length:
        raise ValueError(f"step must be positive, not {step!r}")
    return length


def _default_step(elapsed: np.ndarray, users: np.ndarray) -> Any:
    distinct = np.unique(elapsed)
    if len(distinct) < 2:
        raise ValueError("All the events have the same time, so they make no series")
    # A step finer than the timestamps would put empty steps between all events.
    finest = np.diff(distinct).min()
    wanted = distinct[-1] / (np.median(np.bincount(users)) * _STEPS_PER_GAP)
    if elapsed.dtype.kind == "m":
        return pd.Timedelta(max([finest, *_ROUND_STEPS[wanted >= _ROUND_STEPS]]))
    power = 10.0 ** np.floor(np.log10(wanted))
    return max(
        float(f"{finest:.9g}"), *(m * power for m in (1, 2, 5) if m * power <= wanted * 1.001)
    )
