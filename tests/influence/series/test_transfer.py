import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_discrete_lyapunov
from scipy.signal import lfilter

import corexq as cq
from corexq.estimators import count_information
from corexq.estimators.plugin import table_information


def value(*series, **options):
    return cq.transfer_entropy(*series, n_shuffles=0, **options).value


def coins(seed, n_steps=4000):
    return np.random.default_rng(seed).integers(2, size=n_steps)


def test_a_copy_gets_log_2_one_way_and_nothing_back():
    source = coins(0)
    forward = cq.transfer_entropy(source, np.roll(source, 1))
    assert float(forward) == pytest.approx(np.log(2), abs=0.01)
    assert forward.p_value == 1 / 201
    assert forward.band[0] <= forward.null_mean <= forward.band[1] < 0.01
    assert value(np.roll(source, 1), source) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("estimator", ["auto", "gaussian"])
def test_coupled_autoregressions_match_the_closed_form(estimator):
    noise = np.random.default_rng(1).normal(size=(2, 5000))
    source = lfilter([1], [1, -0.7], noise[0])
    target = lfilter([1], [1, -0.5], noise[1] + 0.6 * np.r_[0, source[:-1]])
    cov = solve_discrete_lyapunov(np.array([[0.7, 0], [0.6, 0.5]]), np.eye(2))
    truth = np.log(1 + 0.6**2 * (cov[0, 0] - cov[0, 1] ** 2 / cov[1, 1])) / 2
    assert value(source, target, estimator=estimator) == pytest.approx(truth, abs=0.02)
    assert value(target, source, estimator=estimator) == pytest.approx(0, abs=0.02)


def test_breath_drives_the_heart(data_dir):
    heart, breath, _ = np.loadtxt(data_dir / "santa_fe_b" / "extract.txt", comments="%").T
    assert value(heart, breath, history=2) < 0.035 < value(breath, heart, history=2) < 0.065


@pytest.mark.parametrize(
    ("history", "lag", "seen"), [(1, 1, 0), (1, 3, 1), (2, 1, 0), (2, 2, 1), (3, 1, 1), (2, 4, 0)]
)
def test_history_and_lag_choose_the_source_steps(history, lag, seen):
    source = coins(2)
    found = value(source, np.roll(source, 3), history=history, lag=lag)
    assert found == pytest.approx(seen * np.log(2), abs=0.01)


def test_a_source_that_acts_only_through_the_target_s_past_is_found():
    source = coins(3, 500)
    assert cq.transfer_entropy(source, np.roll(np.cumsum(source) % 2, 1)).p_value < 0.01


def test_conditioning_removes_a_common_cause():
    cause = coins(4)
    early = np.roll(cause, 1) ^ (np.random.default_rng(5).random(4000) < 0.1)
    late = np.roll(cause, 2)
    assert value(early, late, history=2) > 0.3
    assert value(early, late, history=2, given=cause) == pytest.approx(0, abs=0.005)


def test_vectors_and_words():
    rng = np.random.default_rng(6)
    topics = rng.normal(size=(1500, 2))
    echo = np.roll(topics, 1, axis=0) + rng.normal(size=(1500, 2))
    assert value(topics, echo, estimator="gaussian") == pytest.approx(np.log(2), abs=0.06)
    assert cq.transfer_entropy(topics[:200], echo[:200], n_shuffles=19).p_value == 0.05
    words = rng.choice(["cat", "dog", "hen"], 1500)
    result = cq.transfer_entropy(pd.Series(words), list(np.roll(words, 1)), n_shuffles=19)
    assert (result.value, result.p_value) == (pytest.approx(np.log(3), abs=0.01), 0.05)


def test_no_past_crosses_a_trial():
    source, target = coins(7), coins(8)
    target[4::4] = source[3:-1:4]  # only the first step of each trial copies
    labels = np.arange(4000) // 4
    assert value(source, target) > 0.02
    result = cq.transfer_entropy(source, target, trials=labels, n_shuffles=0)
    assert (result.n_rows, result.p_value) == (3000, None)
    assert result.value == pytest.approx(0, abs=0.003)
    assert value(np.split(source, 1000), np.split(target, 1000)) == result.value
    by_time = np.argsort(np.arange(4000) % 4, kind="stable")
    assert value(source[by_time], target[by_time], trials=labels[by_time]) == result.value


def test_missing_steps_are_skipped_not_closed_up():
    source = coins(9).astype(float)
    target = np.roll(source, 1)
    source[::10] = np.nan
    result = cq.transfer_entropy(source, target, n_shuffles=19)
    assert (result.n_rows, result.p_value) == (3599, 0.05)
    assert result.value == pytest.approx(np.log(2), abs=0.01)


def test_a_constant_series_transfers_nothing():
    for pair in ([np.ones(100), coins(0, 100)], [coins(0, 100), np.ones(100)]):
        result = cq.transfer_entropy(*pair, n_shuffles=9)
        assert (result.value, result.p_value) == (0, 1)


def test_a_seed_fixes_the_result():
    source, target = np.random.default_rng(10).normal(size=(2, 100))
    first, again, other = (
        cq.transfer_entropy(source, target, n_shuffles=9, random_state=seed) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_tables_of_counts_agree_with_rows():
    given, x, y = np.random.default_rng(11).integers([5, 2, 3], size=(40, 3)).T
    counts = np.zeros((5, 2, 3), dtype=int)
    np.add.at(counts, (given, x, y), 1)
    assert table_information(counts) == pytest.approx(count_information(x, y, given))


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        (coins(0, 50), coins(1, 40), {}, "same length.*50.*40"),
        (coins(0, 4), coins(1, 4), {"history": 5}, "too short for history=5"),
        (coins(0, 50), coins(1, 50), {"history": 0}, "history"),
        (coins(0, 50), coins(1, 50), {"lag": 0}, "lag"),
        (coins(0, 50), coins(1, 50), {"n_shuffles": -1}, "n_shuffles"),
        (coins(0, 50), coins(1, 50), {"trials": [1, 2]}, "one label for each"),
        (coins(0, 50), coins(1, 50), {"trials": np.arange(50)}, "longest trial has 1"),
        (coins(0, 50), coins(1, 50), {"estimator": "lnc"}, "'lnc' estimator cannot"),
        ([coins(0, 20), coins(1, 30)], [coins(2, 30), coins(3, 20)], {}, "in trial 0"),
        ([[0, 1]] * 30, [[1, 0]] * 30, {}, "trials or a vector"),
        (np.full(50, np.nan), coins(1, 50), {}, "no values"),
        (np.r_[0, 1, np.full(48, np.nan)], coins(1, 50), {}, "missing"),
        ([f"post {i}" for i in range(50)], coins(1, 50), {}, "hardly ever repeats"),
    ],
)
def test_errors_name_the_cause(source, target, options, message):
    with pytest.raises(ValueError, match=message):
        cq.transfer_entropy(source, target, **options)


def test_torch_is_not_imported():
    code = (
        "import sys, numpy, corexq; x = numpy.random.default_rng(0).normal(size=(600, 9));"
        "corexq.transfer_entropy(x[:, 1:], x[:, 0], n_shuffles=1); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
