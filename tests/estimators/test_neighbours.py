import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial import cKDTree
from scipy.special import digamma

import corexq as cq
from corexq.estimators import KSG, LNC, lnc_threshold
from corexq.estimators.inputs import generator, read_variables
from corexq.estimators.neighbours import count_within, nearest, nearest_on_lines
from corexq.estimators.samplers import correlated_gaussians, noisy_function
from corexq.estimators.strips import sure_neighbours

NORMAL_ENTROPY = np.log(2 * np.pi * np.e) / 2
DISTORTIONS = {
    "none": lambda x, y: (x, y),
    "large": lambda x, y: (x * 1e6, y),
    "tiny": lambda x, y: (x * 1e-12, y * 1e-12),
    "outlier": lambda x, y: (np.r_[[[1e9]], x[1:]], y),
    "exponential": lambda x, y: (np.exp(5 * x), y),
    "shifted": lambda x, y: (x + 1e6, y),
    "rounded": lambda x, y: (x.round(1), y.round(2)),
    "twice": lambda x, y: (np.r_[x, x], np.r_[y, y]),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def naive(groups, condition, k, algorithm):
    """The published formulas, on full matrices of distances."""

    def distances(columns):
        gaps = [abs(c.scores[:, None] - c.scores) for c in columns] or [np.zeros((n, n))]
        return np.max(gaps, axis=0) + np.diag(np.full(n, np.inf))

    n, extra = len(groups[0][0].values), len(groups) - 1
    margins = [distances(group + condition) for group in groups]
    joint = np.max(margins, axis=0)
    if algorithm == 1:
        radius = np.sort(joint)[:, [k - 1]]
        *terms, given = (digamma((d < radius).sum(1) + 1) for d in [*margins, distances(condition)])
        return digamma(k) + np.mean(extra * given - sum(terms))
    near = np.argsort(joint)[:, :k]
    counts = [(d <= np.take_along_axis(d, near, 1).max(1, keepdims=True)).sum(1) for d in margins]
    return digamma(k) + extra * (digamma(n) - 1 / k) - digamma(counts).sum(axis=0).mean()


@pytest.mark.parametrize(("algorithm", "n_given"), [(1, 0), (1, 1), (1, 2), (2, 0)])
@pytest.mark.parametrize("widths", [(1, 1), (2, 3), (1, 1, 2)])
def test_ksg_equals_brute_force(rng, algorithm, n_given, widths):
    shared = rng.normal(size=(150, 1))
    data = {str(i): shared + rng.normal(size=(150, d)) for i, d in enumerate((*widths, 2))}
    *groups, condition = read_variables(data, generator(0))
    condition = condition[:n_given]
    value = KSG(3, algorithm).measure(groups, condition, rng).value
    assert value == pytest.approx(naive(groups, condition, 3, algorithm))


@pytest.mark.parametrize("width", [1, 2, 3, 5])
@pytest.mark.parametrize("n_rows", [1, 2, 32, 63, 64, 65, 300, 1100])
def test_counts_equal_brute_force_with_ties_and_points_on_the_edge(rng, n_rows, width):
    points, radii = (
        rng.integers(12, size=(n_rows, width)) * 1.0,
        rng.integers(13, size=n_rows) * 1.0,
    )
    distances = abs(points[:, None] - points).max(2)
    assert (count_within(points, radii) == (distances <= radii[:, None]).sum(1)).all()


CLOUDS = {
    "round": lambda x: x,
    "thin": lambda x: x[:, :1] + 1e-4 * x,
    "long tails": lambda x: x**5,
    "rounded": lambda x: x.round(2),
    "copied": lambda x: np.vstack([x[:200], x[:-200]]),
    "in groups": lambda x: np.c_[x[:, 1:], 64 * np.round(x[:, 0])],
    "all alike": lambda x: 0 * x,
}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize(("width", "k"), [(2, 1), (2, 4), (3, 4), (3, 9), (5, 4)])
def test_strips_find_the_neighbours_that_a_tree_finds(rng, cloud, width, k):
    points = CLOUDS[cloud](rng.normal(size=(2500, width)))
    distances, rows = nearest(points, k)
    assert (distances == cKDTree(points).query(points, range(2, k + 2), p=np.inf)[0]).all()
    assert (distances == abs(points[rows] - points[:, None]).max(2)).all()
    if cloud == "round":
        assert sum(len(found) for found, _ in sure_neighbours(points, k)) > 0.8 * len(points)


@pytest.mark.parametrize(("width", "radius"), [(2, 0.1), (3, 0.5)])
def test_counts_equal_a_trees_over_several_blocks_and_digits(rng, width, radius):
    points, radii = rng.normal(size=(9000, width)), rng.exponential(radius, 9000)
    points[7000:, 0] = 64  # as KSG places a frequent value
    expected = cKDTree(points).query_ball_point(points, radii, p=np.inf, return_length=True)
    assert (count_within(points, radii) == expected).all()


def test_neighbours_on_lines_equal_brute_force(rng):
    values, lines = rng.normal(size=300), rng.geometric(0.3, 300) - 1  # some have under k rows
    gaps = np.where(lines[:, None] == lines, abs(values[:, None] - values), np.inf)
    own, closest = np.arange(300)[:, None], gaps.argsort()[:, 1:5]
    expected = np.where(gaps[own, closest] < np.inf, closest, own)
    assert (expected == own).any() and (nearest_on_lines(values, lines, 4) == expected).all()


def test_fewer_rows_than_neighbours_outside_the_frequent_values(rng):
    x, y = rng.integers(2, size=(2, 2000)) * 1.0
    x[:3], y[:3] = rng.random((2, 3))
    assert abs(KSG().estimate(x, y).value) < 0.02


@pytest.mark.parametrize("n_copies", [0, 200, 2000])
@pytest.mark.parametrize("decimals", [2, 3])
def test_a_sample_of_cells_finds_the_copies_that_all_show(rng, monkeypatch, decimals, n_copies):
    rows = rng.normal(size=(4000, 2)).round(decimals)
    x, y = np.r_[rows, rows[:n_copies]].T
    estimate = KSG().estimate(x, y)
    monkeypatch.setattr("corexq.estimators.repeats._may_hold_copies", lambda *_: True)
    assert KSG().estimate(x, y) == estimate
    assert estimate.n_repeated == pytest.approx(n_copies, rel=0.2)


def test_threads_change_nothing(monkeypatch):
    x, y, _ = correlated_gaussians(4500, 0.6, 2)
    values = []
    for n_threads in (1, 2):
        monkeypatch.setattr("corexq.estimators.neighbours.allowed_threads", lambda n=n_threads: n)
        monkeypatch.setattr("corexq.stream.threads._caller.n_threads", n_threads)
        values.append(cq.mutual_information(x, y).value)
    assert values[0] == values[1]


@pytest.mark.parametrize("name", ["auto", "gaussian"])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_distortions_leave_the_information_alone(name, distortion):
    samples = [correlated_gaussians(5000, 0.6, random_state=seed) for seed in range(5)]
    distort = DISTORTIONS[distortion]
    values = [cq.mutual_information(*distort(x, y), estimator=name).value for x, y, _ in samples]
    assert np.mean(values) == pytest.approx(samples[0].information, abs=0.02)


@pytest.mark.parametrize("distortion", ["large", "tiny"])
def test_lnc_ignores_scale(distortion):
    x, y, _ = correlated_gaussians(2000, 0.999999)
    rescaled = LNC().estimate(*DISTORTIONS[distortion](x, y))
    assert rescaled.value == pytest.approx(LNC().estimate(x, y).value)


@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-7])
def test_lnc_passes_the_ceiling_that_ksg_reports(width):
    x, y, truth = noisy_function(5000, lambda x: x, width)
    assert truth == pytest.approx(-np.log(width) + width / 2, abs=0.01)
    lnc = LNC().estimate(x, y)
    assert lnc.value == pytest.approx(truth, rel=0.1)
    assert not lnc.at_ceiling
    assert KSG().estimate(x, y).at_ceiling == (width < 1e-3)


@pytest.mark.parametrize("estimator", ["auto", KSG(algorithm=2), "lnc", "gaussian"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_exact_relation_is_at_the_ceiling(rng, estimator, dtype):
    x = rng.normal(size=1000).astype(dtype)
    for y in (x, 3 * x + 1):
        estimate = cq.mutual_information(x, y, estimator=estimator)
        assert estimate.at_ceiling
        assert estimate.value == pytest.approx(estimate.ceiling, rel=0.05)


@pytest.mark.parametrize("estimator", ["auto", "ksg", KSG(algorithm=2), "lnc", "plugin"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda x: x,
        lambda x: x.round(1),
        lambda x: np.maximum(x, 0),
        lambda x: np.digitize(x, [-1, -0.3, 0.3, 1]),
        lambda x: np.digitize(x, [-1, -0.3, 0.3, 1]) + 1e6,
    ],
)
@pytest.mark.parametrize("rows", ["once", "five times", "bootstrapped"])
def test_independent_data_gives_zero(rng, estimator, shape, rows):
    picked = {
        "once": np.arange(5000),
        "five times": np.repeat(np.arange(5000), 5),
        "bootstrapped": rng.integers(5000, size=5000),
    }[rows]
    x, y = shape(rng.normal(size=(2, 5000)))[:, picked]
    estimate = cq.mutual_information(x, y, estimator=estimator)
    rounded_bootstrap = rows == "bootstrapped" and len(np.unique(x)) in range(20, 100)
    assert abs(estimate.value) < (0.06 if rounded_bootstrap else 0.03)
    assert rows != "once" or estimate.n_repeated == 0


def test_copies_are_counted_and_do_not_fool_the_shuffles(rng):
    x, y = rng.normal(size=(2, 300))
    estimate = cq.mutual_information(np.r_[x, x[:100]], np.r_[y, y[:100]], n_shuffles=39)
    assert (estimate.n_rows, estimate.n_repeated) == (300, 100)
    assert estimate.p_value > 0.05


def test_a_shared_point_mass_is_information_not_copies(rng):
    on = rng.random(4000) < 0.5
    estimate = cq.mutual_information(on * rng.normal(size=4000), on * rng.normal(size=4000))
    assert estimate.value == pytest.approx(np.log(2), abs=0.03)
    assert estimate.n_repeated == 0


@pytest.mark.parametrize("algorithm", [1, 2])
def test_continuous_with_binary(rng, algorithm):
    side = rng.random(5000) < 0.5
    grid = np.linspace(-9, 11, 4001)
    density = (stats.norm.pdf(grid) + stats.norm.pdf(grid, 2)) / 2
    truth = -np.trapezoid(density * np.log(density), grid) - NORMAL_ENTROPY
    estimate = KSG(algorithm=algorithm).estimate(2 * side + rng.normal(size=5000), side)
    assert estimate.value == pytest.approx(truth, abs=0.025)


def test_many_small_categories_with_a_continuous_variable(rng):
    group = rng.integers(200, size=2000)
    y = rng.permutation(200)[group] + rng.random(2000)
    assert cq.mutual_information(group.astype(str), y).value == pytest.approx(np.log(200), rel=0.05)


@pytest.mark.parametrize("decimals", [12, 1])
@pytest.mark.parametrize("name", ["ksg", "gaussian"])
def test_conditioning_removes_a_common_cause(rng, name, decimals):
    cause, (a, b, truth) = rng.normal(size=(4000, 2)), correlated_gaussians(4000, 0.6, 1, 1)
    common = cause.sum(axis=1, keepdims=True) / 2
    x, y, unrelated = (np.round(common + v, decimals) for v in (a, b, b[::-1]))
    options = {"given": cause.round(decimals), "estimator": name}
    assert cq.mutual_information(x, y, **options).value == pytest.approx(truth, abs=0.03)
    assert abs(cq.mutual_information(x, unrelated, **options).value) < 0.03


def test_conditional_shuffles_keep_the_common_cause(rng):
    p_values = []
    for _ in range(20):
        cause, a, b = rng.normal(size=(3, 200))
        p_values.append(KSG().estimate(cause + a, cause + b, cause, n_shuffles=19).p_value)
    assert 0.3 < np.mean(p_values) < 0.7
    assert KSG().estimate(cause + a, cause + a + b, cause, n_shuffles=19).p_value == 0.05


@pytest.mark.parametrize("name", ["ksg", "gaussian", "plugin"])
def test_standard_errors_match_the_spread(name):
    samples = [correlated_gaussians(1000, 0.6, random_state=seed) for seed in range(60)]
    shape = np.sign if name == "plugin" else np.asarray
    estimates = [cq.mutual_information(shape(x), shape(y), estimator=name) for x, y, _ in samples]
    spread = np.std([estimate.value for estimate in estimates])
    assert np.mean([estimate.stderr for estimate in estimates]) == pytest.approx(spread, rel=0.35)


@pytest.mark.parametrize(
    ("estimator", "width"), [("ksg", 3), (KSG(algorithm=2), 3), ("lnc", 3), ("auto", 20)]
)
def test_total_correlation_of_one_factor(rng, estimator, width):
    table = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, width))
    truth = -np.linalg.slogdet((np.eye(width) + 1) / 2)[1] / 2
    assert cq.total_correlation(table, estimator=estimator).value == pytest.approx(truth, rel=0.12)


@pytest.mark.parametrize("name", ["lnc", "ksg", "gaussian"])
@pytest.mark.parametrize("second", [lambda x: 2 * x, lambda x: x + 1e-6 * x[::-1], np.square])
def test_dependence_inside_a_vector_does_not_count(rng, name, second):
    x, y = rng.normal(size=(2, 4000))
    assert abs(cq.mutual_information(np.c_[x, second(x)], y, estimator=name).value) < 0.03


def test_lnc_on_vectors(rng):
    x, noise = rng.random((2, 4000, 2))
    assert LNC().estimate(x, x + 1e-5 * noise).value == pytest.approx(-2 * np.log(1e-5), rel=0.1)
    assert abs(LNC().estimate(x, noise).value) < 0.03
    with pytest.raises(ValueError, match="k=4 with 4 columns"):
        LNC(k=4).estimate(x, noise)


def test_lnc_thresholds_rise_with_neighbours_and_fall_with_columns():
    assert 0 < lnc_threshold(5, (1, 1, 1)) < lnc_threshold(5) < lnc_threshold(20) < 1


@pytest.mark.parametrize("name", ["auto", "gaussian"])
def test_entropy_of_gaussians(name):
    x, y, shared = correlated_gaussians(5000, 0.6)
    cases = [
        (x * 1e-9, None, NORMAL_ENTROPY + np.log(1e-9)),
        (x.round(1), None, NORMAL_ENTROPY),
        (np.r_[x, x, x], None, NORMAL_ENTROPY),
        (np.c_[x * 1e6, y], None, 2 * NORMAL_ENTROPY - shared + np.log(1e6)),
        (x, y, NORMAL_ENTROPY - shared),
    ]
    for values, given, truth in cases:
        assert cq.entropy(values, given, name).value == pytest.approx(truth, abs=0.04)


def test_entropy_given_many_columns_is_that_of_the_noise(rng):
    given = rng.normal(size=(400, 6))
    found = cq.entropy(given.sum(1) + rng.normal(size=400), given)
    assert found.value == pytest.approx(NORMAL_ENTROPY, abs=0.15)


def test_entropy_of_mixed_columns(rng):
    x = rng.normal(size=4000)
    assert cq.entropy(np.c_[x, x > 0]).value == pytest.approx(NORMAL_ENTROPY, abs=0.04)
    assert cq.entropy(x > 0, given=x).value == pytest.approx(0, abs=0.01)
    assert cq.entropy(np.ones(50)).value == 0
    with pytest.raises(ValueError, match="point mass at 0"):
        cq.entropy(np.maximum(x, 0))
    with pytest.raises(ValueError, match="linear relation"):
        cq.entropy(np.c_[x, 2 * x])
    with pytest.raises(ValueError, match="cannot estimate entropy"):
        cq.entropy(x, estimator="lnc")


def test_pairwise_table_of_a_mixed_frame(rng):
    x, y, noise = rng.normal(size=(3, 1500))
    frame = pd.DataFrame({"x": x, "y": (x + y).round(2), "word": np.where(x > 0, "up", "down")})
    frame = frame.assign(noise=noise, constant=1, empty=np.nan)
    frame.loc[:400, "y"] = np.nan
    table = cq.pairwise_mutual_information(frame)
    assert list(table.index) == list(table.columns) == list(frame.columns)
    pd.testing.assert_frame_equal(table, table.T)
    for a, b in [("x", "y"), ("x", "word"), ("y", "word"), ("x", "noise"), ("noise", "noise")]:
        alone = cq.mutual_information(frame[a], frame[b]).value
        assert table.loc[a, b] == pytest.approx(alone, abs=0.02)
    assert table.loc["x", "constant"] == 0
    assert table["empty"].isna().all()
    against = cq.pairwise_mutual_information(frame, frame["word"])
    assert against.loc["x", "word"] == pytest.approx(np.log(2), abs=0.01)


def test_a_table_of_pairs_agrees_with_single_estimates():
    table = np.random.default_rng(0).normal(size=(1000, 2)).cumsum(axis=1)
    expected = cq.mutual_information(*table.T).value
    assert cq.pairwise_mutual_information(table).iloc[0, 1] == pytest.approx(expected, abs=1e-3)
