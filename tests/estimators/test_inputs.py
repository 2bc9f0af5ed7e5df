import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import corexq as cq
from corexq.estimators import KSG, LNC, resolve_estimator
from corexq.estimators.samplers import correlated_gaussians

X, Y = (values[:, 0] for values in correlated_gaussians(600, 0.7)[:2])
LEVELS = np.digitize(X, [-1, 0, 1])


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        pd.Index,
        lambda x: x[:, None],
        lambda x: x.astype(object),
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: pd.Series(x, dtype="double[pyarrow]"),
        lambda x: pd.DataFrame({"x": x, "constant": 3.0, "word": "a"}),
        lambda x: torch.tensor(x, requires_grad=True) * 2,
        lambda x: [Decimal(value) for value in x],
        lambda x: sparse.csr_array(x[:, None]),
        lambda x: pd.to_datetime(x * 1e6, unit="s", utc=True),
        lambda x: pd.to_timedelta(x, unit="D"),
        lambda x: np.argsort(np.argsort(x)) + 2**60,
    ],
)
def test_every_container_gives_the_same_value(convert):
    expected = cq.mutual_information(X, Y).value
    assert cq.mutual_information(convert(X), Y).value == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(float),
        lambda x: x.astype(np.uint8),
        lambda x: x + 1e6,
        lambda x: np.array(["low", "NA", "None", "high"])[x],
        lambda x: pd.Series(x.astype(str), dtype="string"),
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pd.Categorical(x, categories=[9, 3, 2, 1, 0]),
        lambda x: pd.Categorical(x, ordered=True),
        lambda x: [[1, "two", 3.5, "4"][level] for level in x],
        lambda x: torch.tensor(x).bfloat16(),
    ],
)
def test_every_spelling_of_a_discrete_column_gives_the_same_value(convert):
    for other in (Y, Y > 0):
        expected = cq.mutual_information(LEVELS, other).value
        assert cq.mutual_information(convert(LEVELS), other).value == pytest.approx(expected)


def test_missing_rows_are_dropped_and_counted():
    x = np.ma.masked_array(X, np.arange(600) < 10)
    y = pd.Series(Y > 0, dtype="boolean").mask(np.arange(600) >= 580)
    words = [None if row == 300 else "ab"[row % 2] for row in range(600)]
    kept = np.setdiff1d(np.arange(10, 580), 300)
    estimate = cq.mutual_information(x, y, given=words)
    assert (estimate.n_rows, estimate.n_dropped) == (569, 31)
    clean = cq.mutual_information(X[kept], Y[kept] > 0, given=kept % 2)
    assert estimate.value == pytest.approx(clean.value)
    assert "31 incomplete rows dropped" in repr(estimate)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": Y[:-1]}, ValueError, "x has 600 rows, y has 599"),
        ({"given": Y[:5]}, ValueError, "given has 5"),
        ({"x": X[:3], "y": Y[:3]}, ValueError, "Too few rows"),
        ({"x": X[:6], "y": Y[:6]}, ValueError, "Too few rows"),
        ({"x": X * np.nan}, ValueError, "600 with missing values"),
        ({"x": [None] * 600}, ValueError, "600 with missing values"),
        ({"x": [], "y": []}, ValueError, "x is empty"),
        ({"y": pd.DataFrame({"age": np.r_[Y[:-1], np.inf]})}, ValueError, "'age' of y.*row 599"),
        ({"x": np.zeros((600, 2, 2))}, ValueError, "one or two dimensions"),
        ({"x": X * 1j}, TypeError, "complex"),
        ({"x": "age"}, TypeError, "per row"),
        ({"x": pd.Series([[1, 2]] * 600)}, TypeError, "one number or label"),
        ({"estimator": "kgs"}, ValueError, "Unknown estimator 'kgs'"),
        ({"estimator": 3}, TypeError, "estimate"),
        ({"estimator": KSG(k=600)}, ValueError, "k=600"),
        ({"estimator": KSG(algorithm=2), "given": Y}, ValueError, "given="),
        ({"estimator": "lnc", "given": Y}, ValueError, "given="),
        ({"estimator": "nce", "given": Y}, ValueError, "given="),
        ({"estimator": "gaussian", "x": LEVELS.astype(str)}, ValueError, "without an order"),
        ({"n_shuffles": -1}, ValueError, "n_shuffles"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        cq.mutual_information(**{"x": X, "y": Y, **arguments})


@pytest.mark.parametrize("make", [lambda: KSG(k=0), lambda: KSG(algorithm=3), lambda: LNC(alpha=2)])
def test_bad_settings_are_refused_at_once(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize("name", ["auto", "plugin", "gaussian", "ksg", "lnc", "nes"])
def test_a_constant_carries_no_information(name):
    estimate = cq.mutual_information(np.ones(600), Y, estimator=name, n_shuffles=5)
    assert (estimate.value, estimate.p_value) == (0, 1)


def test_an_estimate_converts_itself():
    estimate = cq.mutual_information(X, Y)
    assert float(estimate) == estimate.value == pytest.approx(estimate.bits * np.log(2))


def test_input_and_global_seed_are_untouched():
    x, before = X.round(1), np.random.get_state()[1].copy()  # noqa: NPY002
    for name in ("ksg", "lnc"):
        assert cq.mutual_information(x, Y, estimator=name) == resolve_estimator(name).estimate(x, Y)
    assert np.array_equal(x, X.round(1))
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


class Pearson:
    def estimate(self, x, y):
        return -np.log(1 - np.corrcoef(x, y)[0, 1] ** 2) / 2


def test_a_users_class_works_wherever_a_built_in_one_does():
    x = np.r_[np.nan, X[1:]]
    expected = Pearson().estimate(X[1:], Y[1:])
    estimate = cq.mutual_information(x, Y, estimator=Pearson(), n_shuffles=19)
    assert (estimate.value, estimate.estimator, estimate.p_value) == (expected, "Pearson", 0.05)
    assert cq.total_correlation(np.c_[x, Y], estimator=Pearson).value == expected
    assert resolve_estimator(Pearson()).pair_scores(x, Y)[0, 0] == expected
    with pytest.raises(ValueError, match="'Pearson' estimator cannot condition"):
        cq.mutual_information(X, Y, given=LEVELS, estimator=Pearson())


def test_neighbours_and_counts_do_not_import_torch():
    script = """
import sys, numpy as np, corexq as cq
from corexq.estimators import *
x = np.random.default_rng(0).normal(size=(200, 3))
for name in ("auto", "plugin", "gaussian", "ksg", "lnc"):
    cq.mutual_information(x[:, :2], x[:, 2], estimator=name)
cq.entropy(x), cq.total_correlation(x), cq.pairwise_mutual_information(x)
qalgebra.log_q(2, 0.5)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
