import numpy as np
import pytest

import corexq as cq
from corexq.estimators.samplers import correlated_gaussians

DRIVES = {
    "sum": lambda z: z.sum(axis=1),
    "squares": lambda z: (z**2).sum(axis=1),
    "square of the sum": lambda z: z.sum(axis=1) ** 2 / 2,
    "products": lambda z: (z * np.roll(z, 1, axis=1)).sum(axis=1),
    "waves": lambda z: 2 * np.sin(2 * z).sum(axis=1),
}
COUPLED = np.log(1 + 0.6**2) / 2


def driven(seed, drive=DRIVES["squares"], n_drivers=6, coupling=0.0, n_rows=500):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_rows, n_drivers))
    own, other = rng.normal(size=(2, n_rows))
    return drive(z) + own, drive(z) + other + coupling * own, z


@pytest.mark.parametrize("drive", DRIVES)
@pytest.mark.parametrize("coupling", [0, 0.6])
def test_shared_drivers_leave_only_the_coupling(drive, coupling):
    values = [cq.mutual_information(*driven(s, DRIVES[drive], 6, coupling)).value for s in range(5)]
    assert np.mean(values) == pytest.approx(COUPLED if coupling else 0, abs=0.05)


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y, z: (np.exp(x / 3), np.exp(y / 3), np.exp(z)),
        lambda x, y, z: (x > 0, y > 0, z),
        lambda x, y, z: (np.maximum(x, 0), np.digitize(y, [-1, 1]).astype(str), z),
        lambda x, y, z: (x.round(1), y.round(1), z),
        lambda x, y, z: (*((v - z.sum(axis=1)) * np.exp(z.sum(axis=1) / 3) for v in (x, y)), z),
    ],
    ids=["warped", "binary", "mixed", "rounded", "volatility"],
)
def test_other_forms_of_a_common_cause_are_removed(change):
    x, y, z = change(*driven(0, DRIVES["sum"], n_rows=1500))
    assert cq.mutual_information(x, y).value > 0.08
    assert abs(cq.mutual_information(x, y, z).value) < 0.03


@pytest.mark.parametrize("estimator", ["auto", "ksg", "plugin"])
def test_the_conditional_test_keeps_its_level_and_its_power(estimator):
    def p_value(seed, coupling):
        data = driven(seed, coupling=coupling, n_rows=300)
        return cq.mutual_information(*data, estimator, n_shuffles=19).p_value

    assert np.mean([p_value(seed, 0) for seed in range(4)]) > 0.3
    assert p_value(0, 1) == 0.05


def test_irrelevant_columns_hide_nothing():
    x, y, truth = correlated_gaussians(3000, 0.8)
    noise = np.random.default_rng(1).normal(size=(3000, 20))
    assert cq.mutual_information(x, y, noise).value == pytest.approx(truth, rel=0.1)


def test_a_column_that_only_turns_the_link_around_is_kept():
    x, y, truth = correlated_gaussians(2000, 0.8)
    z = np.random.default_rng(1).normal(size=(2000, 10))
    assert cq.mutual_information(x, y * np.sign(z[:, [3]]), z).value == pytest.approx(
        truth, rel=0.1
    )


def test_a_function_of_what_is_given_says_nothing_more():
    _, y, z = driven(0, DRIVES["sum"])
    assert abs(cq.mutual_information(z.sum(axis=1), y, z).value) < 0.06


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (driven(0, n_drivers=30, n_rows=60), "60 rows are too few to account for 30"),
        (driven(0, lambda z: 9 * z.max(axis=1), 5), "too few to learn"),
        ((*driven(0)[:2], [f"id {row}" for row in range(500)]), "hardly any rows agree"),
    ],
)
def test_rows_that_cannot_support_a_test_give_a_reason_and_no_p_value(data, reason):
    estimate = cq.mutual_information(*data, n_shuffles=19)
    assert estimate.p_value is None
    assert reason in estimate.untestable and reason in repr(estimate)
