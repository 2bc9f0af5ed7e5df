import numpy as np
import pandas as pd
import pytest

from corexq.influence import events_to_series


def log(times, users="abab"):
    return pd.DataFrame({"user": list(users), "timestamp": times})


def test_events_fall_in_their_steps():
    events = log([0.39, 0.1, 0.3, 0.5])
    assert events_to_series(events, 0.1).to_dict("list") == {
        "a": [0, 0, 1, 0, 0],
        "b": [1, 0, 0, 0, 1],
    }
    assert list(events_to_series(events, 0.1, counts=True).a) == [0, 0, 2, 0, 0]


def test_dates_text_and_time_zones_agree():
    text = ["2024-10-27 00:10Z", "2024-10-27 00:59Z", "2024-10-27 01:30Z", "2024-10-27 03:00Z"]
    local = pd.to_datetime(text).tz_convert("Europe/Paris")  # the clocks go back in between
    for times in (text, local, pd.to_datetime(text).tz_localize(None)):
        series = events_to_series(log(times), "1h")
        assert series.to_numpy().tolist() == [[1, 1], [1, 0], [0, 0], [0, 1]]
        assert series.index[0].minute == 0


def test_the_default_step_is_round_and_no_finer_than_the_times():
    times = np.random.default_rng(0).uniform(0, 6000, 200)
    assert np.diff(events_to_series(log(times, "ab" * 100)).index[:2]) == 10
    dated = events_to_series(log(pd.to_datetime(times, unit="s"), "ab" * 100))
    assert dated.index[1] - dated.index[0] == pd.Timedelta("10s")
    assert list(events_to_series(log([1, 2, 3, 4])).index) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("events", "step", "message"),
    [
        (log([1, 2, 3, 4]).drop(columns="user"), 1, "no column 'user'"),
        (log([1, None, 3, 4]), 1, "'timestamp' has no value in row 1"),
        (log(["2024-01-01", "2024-01-02", "soon", "2024-01-03"]), "1D", "'soon' in row 2"),
        (log(["01/02/2024", "01/03/2024", "02/03/2024", "03/03/2024"]), "1D", "two ways"),
        (log([1, 2, 3, 4]), "1h", "numbers"),
        (log(pd.date_range("2024", periods=4)), 5, "duration"),
        (log([1, 2, 3, 4]), 0, "positive"),
        (log([1, 1, 1, 1]), None, "same time"),
        (log([0, 1, 2, 1e12]), 1, "longer step"),
    ],
)
def test_errors_name_the_cause(events, step, message):
    with pytest.raises(ValueError, match=message):
        events_to_series(events, step)


@pytest.mark.parametrize("mutual", [False, True])
@pytest.mark.parametrize("delay", [20, 200])
def test_the_default_step_is_about_as_long_as_a_reaction(delay, mutual):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 1e6, (2, 300))
    answers = [times[:150] + rng.exponential(delay, 150) for times in (a, b)]
    a, b = np.r_[a, answers[1][: 150 * mutual]], np.r_[b, answers[0]]
    series = events_to_series(log(np.r_[a, b], "a" * len(a) + "b" * len(b)))
    assert delay / 2 <= series.index[1] - series.index[0] <= 5 * delay
