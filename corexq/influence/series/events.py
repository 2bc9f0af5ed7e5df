"""From a log of who did something when, to a series per user."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.dates import ambiguous
from corexq.influence.series.step import default_step
from corexq.influence.tables import find_column, require_complete, require_frame
from corexq.influence.times import readings

_MOST_CELLS = 200_000_000  # 800 MB of counts; more usually means a stray time or too short a step


def events_to_series(
    events: pd.DataFrame,
    step: Any = None,
    *,
    user: Hashable = "user",
    time: Hashable = "timestamp",
    counts: bool = False,
) -> pd.DataFrame:
    """Turn a log of events into a table with a row per time step and a column per user.

    Parameters
    ----------
    events : DataFrame
        A row per event, in any order.
    step : duration or number, optional
        The length of a step: a duration such as "10min" for dates, a number for numbers. It should
        be about as long as a reaction takes. The default is the round length at which users most
        clearly follow one another.
    user, time : column name
        The names of the two columns. Times are numbers or dates, also as text.
    counts : bool, default=False
        Give the number of events in each step, instead of 1 for any and 0 for none.

    Returns
    -------
    DataFrame
        Indexed by the start of each step.

    Examples
    --------
    >>> import pandas as pd
    >>> from corexq.influence import events_to_series
    >>> events = pd.DataFrame({"user": ["Ann", "Bo", "Ann"], "timestamp": [0, 12, 25]})
    >>> events_to_series(events, step=10).to_dict("list")
    {'Ann': [1, 0, 1], 'Bo': [0, 1, 0]}
    """
    require_frame("events", events)
    users, times = (require_complete(find_column(events, name)) for name in (user, time))
    codes, names = pd.factorize(users, sort=True)
    times, *others = readings(times)
    if others:
        raise ambiguous(times)
    elapsed = (times - times.min()).to_numpy()
    dated = elapsed.dtype.kind == "m"
    step = default_step(elapsed, codes) if step is None else _as_step(step, dated)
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
