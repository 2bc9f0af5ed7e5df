import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma, gammaln

import corexq as cq
from corexq.estimators import Auto, Mixture
from corexq.estimators.mixture.density import fit_density
from corexq.estimators.samplers import correlated_gaussians

QUICK = Auto(use_critic=False)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def clusters(rng, n_rows):
    label = rng.integers(8, size=n_rows)
    return 3 * rng.normal(size=(2, 8, 20))[:, label] + rng.normal(size=(2, n_rows, 20)), label


@pytest.mark.parametrize("change", ["none", "mixed", "warped"])
def test_strong_gaussian_dependence_passes_a_critics_ceiling(rng, change):
    x, y, truth = correlated_gaussians(1000, 0.8, 20)
    if change == "mixed":
        x, y = x @ rng.normal(size=(20, 20)), y @ rng.normal(size=(20, 20))
    elif change == "warped":
        x, y = np.exp(x), np.tanh(y)
    estimate = cq.mutual_information(x, y)
    assert (estimate.estimator, estimate.lower_bound) == ("mixture", False)
    assert abs(estimate.value - truth) < 3 * estimate.stderr < 0.05 * truth


def test_few_rows_leave_no_bias():
    samples = [correlated_gaussians(200, 0.8, 25, seed) for seed in range(12)]
    estimates = [Mixture(1).estimate(x, y) for x, y, _ in samples]
    assert np.mean([e.value for e in estimates]) == pytest.approx(samples[0].information, rel=0.03)


@pytest.mark.parametrize("n_rows", [499, 500])
def test_shared_clusters(rng, n_rows):
    (x, y), _ = clusters(rng, n_rows)
    assert cq.mutual_information(x, y).value == pytest.approx(np.log(8), rel=0.1)


def test_a_mixture_that_does_not_fit_is_corrected_and_marked(rng):
    (x, y), _ = clusters(rng, 1000)
    estimate = Mixture(1).estimate(x, y)
    assert cq.mutual_information(x, y, estimator="gaussian").value > 2 * np.log(8)
    assert estimate.lower_bound and estimate.stderr is None
    assert 0.5 < estimate.value < np.log(8)


def test_a_label_against_many_columns(rng):
    (x, _), label = clusters(rng, 400)
    assert cq.mutual_information(x, label.astype(str)).value == pytest.approx(np.log(8), rel=0.1)


def test_a_shared_scale_with_no_correlation(rng):
    def entropy_term(width):
        return gammaln((2 + width) / 2) - (2 + width) / 2 * digamma((2 + width) / 2)

    truth = entropy_term(0) + entropy_term(6) - 2 * entropy_term(3)
    x, y = rng.normal(size=(2, 4000, 3)) / np.sqrt(rng.chisquare(2, (4000, 1)))
    assert QUICK.estimate(x, y).value == pytest.approx(truth, rel=0.1)


def test_crossed_pairs_are_found_and_marked_as_a_bound(rng):
    x, y, _ = correlated_gaussians(2000, 0.8, 8)
    y *= rng.choice([-1, 1], y.shape)
    both = [stats.norm.pdf(y, sign * 0.8 * x, 0.6) for sign in (1, -1)]
    truth = np.log(np.mean(both, axis=0) / stats.norm.pdf(y)).sum(axis=1).mean()
    for estimate in (cq.total_correlation(np.c_[x, y]), QUICK.estimate(x, y)):
        assert estimate.value == pytest.approx(truth, rel=0.1)
        assert estimate.lower_bound and estimate.stderr is None
        assert "lower bound" in repr(estimate)


def test_total_correlation_of_noisy_copies_of_a_bit(rng):
    table = (rng.random((2000, 1)) < 0.5) ^ (rng.random((2000, 16)) < 0.2)
    ones = np.arange(17)
    chance = stats.binom.pmf(ones, 16, [[0.2], [0.8]]).mean(axis=0)
    truth = chance @ np.log(chance / stats.binom.pmf(ones, 16, 0.5))
    assert cq.total_correlation(table).value == pytest.approx(truth, rel=0.12)


def test_more_columns_than_rows():
    x, y, truth = correlated_gaussians(200, [0.8] * 2 + [0] * 198, 200)
    assert cq.mutual_information(x, y).value == pytest.approx(truth, rel=0.2)
    with pytest.raises(ValueError, match="400 columns to 200 rows"):
        cq.mutual_information(x, y, estimator="mixture")


@pytest.mark.parametrize("kind", ["groups", "squares"])
def test_many_columns_given_others(rng, kind):
    x, y, truth = correlated_gaussians(1000, 0.8, 5)
    z = rng.integers(3, size=(1000, 1)) if kind == "groups" else rng.normal(size=(1000, 4))
    shift = 2 * z**2 @ rng.normal(size=(z.shape[1], 5))
    assert cq.mutual_information(x + shift, y - shift, z).value == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("shape", [(60, 5), (150, 30), (499, 50), (100, 300)])
def test_independent_columns_give_nothing(rng, shape):
    x, y = rng.normal(size=(2, *shape))
    assert cq.mutual_information(x, y).value <= 0.03
    assert cq.total_correlation(np.c_[x, y]).value <= 0.03


def test_a_link_too_weak_to_measure_can_still_be_tested():
    x, y, _ = correlated_gaussians(300, 0.13, 8)
    estimate = cq.mutual_information(x, y, n_shuffles=19)
    assert (estimate.value, estimate.p_value) == (0, 0.05)
    assert cq.mutual_information(x, y[::-1], n_shuffles=19).p_value > 0.05


def test_redundant_columns_add_nothing_and_a_copy_is_at_the_ceiling():
    x, y, truth = correlated_gaussians(2000, 0.8, 3)
    padded = np.c_[x, x[:, 0] - x[:, 1] + 5, x[:, 2] ** 3]
    assert Mixture().estimate(padded, y).value == pytest.approx(truth, rel=0.1)
    assert Mixture().estimate(x, np.c_[y, x[:, 0]]).at_ceiling


def test_a_margin_is_the_density_that_scipy_gives(rng):
    points = stats.multivariate_t(shape=np.eye(3) + 1, df=4, seed=rng).rvs(3000)
    density = fit_density(points, np.zeros(3000), tied=True)
    margin = density.margin(np.array([0, 2]))
    law = stats.multivariate_t(margin.means[0], margin.scatters[0], density.dof)
    assert density.dof == pytest.approx(4, rel=0.3)
    assert margin.log_density(points[:, ::2]) == pytest.approx(law.logpdf(points[:, ::2]))


@pytest.mark.parametrize("settings", [{"n_components": 0}, {"tied": "yes"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Mixture(**settings)


def test_a_spiral_is_left_to_the_critic(data_dir):
    task = np.load(data_dir / "beyond_normal" / "spiral-multinormal-sparse-5-5-2-2.0.npz")
    estimate = cq.mutual_information(task["x"][:2500], task["y"][:2500])
    assert (estimate.estimator, estimate.lower_bound) == ("nce", True)
    assert 0.75 < estimate.value / task["truth"] < 1.05


def test_a_blend_of_skewed_sources_stays_under_the_truth(rng):
    x, noise = rng.exponential(size=(2000, 10)), stats.norm(scale=0.3)
    y = x + noise.rvs(x.shape, random_state=rng)
    truth = 10 * (stats.exponnorm(1 / 0.3, scale=0.3).entropy() - noise.entropy())
    estimate = Mixture(1).estimate(x @ rng.normal(size=(10, 10)), y @ rng.normal(size=(10, 10)))
    assert estimate.lower_bound and 0.85 * truth < estimate.value < 1.02 * truth


def test_ranks_that_blur_a_thin_direction_give_only_a_bound(rng):
    x, y, truth = correlated_gaussians(1500, 0.8, 10)
    x = x[:, :1] + 0.01 * np.c_[np.zeros(1500), x[:, 1:]]
    assert Mixture(1).estimate(x, y).value == pytest.approx(truth, rel=0.05)
    estimate = Mixture(1).estimate(np.exp(x), y)
    assert estimate.lower_bound and estimate.value < truth
