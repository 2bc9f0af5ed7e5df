import numpy as np
import pandas as pd
import pytest

from corexq.estimators import NWJ, mutual_information, total_correlation

X, NOISE, Z = np.random.default_rng(0).normal(size=(3, 2000))
Y = X + NOISE
TIMES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(X * 1e7, unit="s"))


@pytest.mark.parametrize(
    "written",
    [X.astype(str), TIMES.astype(str), TIMES.dt.date, TIMES.dt.to_period("h")],
    ids=["numbers", "times", "dates", "periods"],
)
def test_measurements_as_text_or_objects_keep_their_order(written):
    truth = mutual_information(X, Y).value
    assert mutual_information(written, Y).value == pytest.approx(truth, abs=0.02)


def test_text_among_numbers_is_missing_or_refused():
    column = pd.Series(X, dtype=object)
    column[[3, 5]] = ["n/a", " "]
    assert mutual_information(column, Y).n_dropped == 2
    column[7] = "<0.1"
    with pytest.raises(ValueError, match=r"row 7 .* '<0.1'"):
        mutual_information(column, Y)


def test_recurring_codes_stay_labels():
    codes = np.random.default_rng(1).integers(100, size=2000)
    as_names = mutual_information([f"c{code}" for code in codes], Y)
    assert mutual_information(codes.astype(str), Y) == as_names


def test_labels_that_never_recur_are_not_a_sure_zero():
    estimate = mutual_information([f"id{row}" for row in range(2000)], Y)
    assert estimate.at_ceiling and estimate.stderr is None


@pytest.mark.parametrize(
    ("x", "y", "estimator"),
    [
        (X, X**2, "ksg"),
        (X, np.sin(3 * X), "lnc"),
        (np.c_[X, NOISE], Y, "ksg"),
        (X, X, NWJ(n_folds=1, max_steps=30)),
    ],
)
def test_exact_relations_are_at_the_ceiling(x, y, estimator):
    estimate = mutual_information(x, y, estimator=estimator)
    assert estimate.at_ceiling and estimate.stderr is None


def test_the_ceiling_tells_exact_from_strong_dependence():
    assert total_correlation(np.c_[X, X, Z]).at_ceiling
    assert mutual_information(X, X + Z, given=Z).at_ceiling
    for estimator in ("ksg", "lnc"):
        assert not mutual_information(X, X + 0.05 * NOISE, estimator=estimator).at_ceiling


def test_a_bootstrap_of_rounded_rows_is_independent():
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(20_000, 2)).round(2)[rng.integers(20_000, size=20_000)]
    assert abs(mutual_information(*rows.T).value) < 0.02


def test_rounded_rows_on_a_line_are_not_taken_for_copies():
    assert mutual_information(X.round(2), X.round(2)).n_rows > 0.85 * len(X)
