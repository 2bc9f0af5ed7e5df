import numpy as np
import pytest
from scipy.signal import lfilter

import corexq as cq
from corexq.influence.series.inputs import read_series
from corexq.influence.series.seasonality import DeterministicTerms, find_terms
from corexq.influence.series.surrogates import Surrogates, find_trial_terms

STEPS = np.arange(600)


def memory(rng, n_steps=600, strength=0.95):
    return lfilter([1], [1, -strength], rng.normal(size=n_steps + 100))[100:]


def surrogate(series, trials=None):
    rng = np.random.default_rng(0)
    (variable,), timeline = read_series({"source": series}, trials, rng)
    return Surrogates(variable, timeline, find_trial_terms(variable, timeline), [], rng).draw()[0]


UNRELATED = {
    "memory": memory,
    "sticky": lambda rng: memory(rng) > 0,
    "trend": lambda rng: STEPS / 50 + rng.normal(size=600),
    "wave": lambda rng: np.sin(STEPS * 0.37) + 0.3 * rng.normal(size=600),
    "office hours": lambda rng: rng.random(600) < np.where(STEPS % 24 < 8, 0.6, 0.03),
    "joining late": lambda rng: rng.random(600) < 0.5 * (STEPS > 250),
    "short trials": lambda rng: [np.arange(n) + memory(rng, n) for n in range(4, 16)],
    "trial levels": lambda rng: [rng.random(10) < level for level in np.linspace(0, 1, 30)],
}


@pytest.mark.parametrize("kind", UNRELATED)
def test_unrelated_series_are_rarely_significant(kind):
    p_values = []
    for seed in range(30):
        source, target = (UNRELATED[kind](np.random.default_rng([seed, i])) for i in (0, 1))
        estimator = "plugin" if np.asarray(source[0]).dtype == bool else "gaussian"
        p_values.append(cq.transfer_entropy(source, target, 1, 1, 9, estimator=estimator).p_value)
    assert np.sum(np.array(p_values) <= 0.1) <= 7  # 3 are expected


@pytest.mark.parametrize("kind", ["memory", "trend", "wave", "office hours", "joining late"])
def test_influence_is_found_on_top_of_trend_and_seasons(kind):
    rng = np.random.default_rng(1)
    source, own = UNRELATED[kind](rng), UNRELATED[kind](rng)
    target = np.where(rng.random(600) < 0.6, np.roll(source, 1), own)
    assert cq.transfer_entropy(source, target, n_shuffles=19).p_value == 0.05


def test_a_surrogate_keeps_values_gaps_memory_and_rhythm():
    rng = np.random.default_rng(2)
    wave = 8 * np.sin(STEPS * 0.3)
    series = wave + memory(rng, strength=0.8)
    series[::50] = np.nan
    drawn, present = surrogate(series), ~np.isnan(series)
    assert np.array_equal(np.isnan(drawn), ~present)
    assert np.array_equal(np.sort(drawn[present]), np.sort(series[present]))
    rest, original = (drawn - wave)[present], (series - wave)[present]
    assert rest.std() == pytest.approx(original.std(), rel=0.15)
    assert np.corrcoef(rest[1:], rest[:-1])[0, 1] > 0.65
    assert abs(np.corrcoef(np.diff(rest), np.diff(original))[0, 1]) < 0.2


def test_trials_of_any_length_trade_steps_at_the_same_place():
    lengths = np.random.default_rng(3).integers(2, 12, 30)
    places = np.concatenate([np.arange(length) for length in lengths])
    series = np.random.default_rng(4).normal(size=len(places))
    drawn = surrogate(series, np.repeat(np.arange(30), lengths))
    assert np.mean(drawn == series) < 0.4
    for place in range(11):
        assert sorted(drawn[places == place]) == sorted(series[places == place])


def test_trend_and_seasons_are_found_and_not_invented():
    noise = np.random.default_rng(5).normal(size=600)
    assert find_terms(noise) == DeterministicTerms()
    assert find_terms(noise + 5 * (STEPS % 30 == 0)).periods == (30,)
    assert find_terms(noise + np.sin(STEPS)).frequencies == pytest.approx([0.5 / np.pi], abs=2e-4)
    course = STEPS / 100 + 2 * np.sin(STEPS / 3)
    assert np.std(find_terms(course + noise).fit(course + noise) - course) < 0.25


def test_rare_events_have_no_long_rhythm_by_chance():
    events = np.random.default_rng(0).random((8, 40_000)) < 0.008
    assert not any(find_terms(series.astype(float)).periods for series in events)
