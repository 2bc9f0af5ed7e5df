"""A model of a table as a probability distribution, against brute force and closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import corexq as cq

WORDS = np.array(["Never", "Sometimes", "Often"])
MODELS = {
    "layer": lambda: cq.CorEx(2),
    "tree": lambda: cq.CorExTree((2, 1)),
    "deep": lambda: cq.CorExTree("deep", n_states="auto"),
    "linear": lambda: cq.LinearCorEx(2),
}


def hidden(n_rows, seed=0, n_each=3):
    """Two traits that correlate at 0.5, and then a column of noise."""
    rng = np.random.default_rng(seed)
    traits = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n_rows).repeat(n_each, 1)
    traits = np.column_stack([traits, rng.normal(size=n_rows)])
    return 0.8 * traits + 0.6 * rng.normal(size=traits.shape)


def ratings(n_rows=2000):
    z = hidden(n_rows)
    frame = pd.DataFrame(np.digitize(z, [-0.3, 0.8]) + 1, columns=list("abcdefg"))
    return frame.assign(b=z[:, 1] > 0.5, e=(z[:, 4] < 0) * 2.5)


def every_row(frame):
    rows = itertools.product(*(np.unique(column) for _, column in frame.items()))
    return pd.DataFrame(rows, columns=frame.columns)


@pytest.fixture(scope="module", params=MODELS)
def tiny(request):
    frame = ratings()
    if request.param != "linear":
        frame["c"] = WORDS[frame["c"] - 1]
    model, rows = MODELS[request.param]().fit(frame), every_row(frame)
    return model, frame, rows, np.exp(model.score_samples(rows))


def test_the_probabilities_of_all_rows_add_up_to_one(tiny):
    assert tiny[3].sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("gaps", ["a", "bd", "abc", "cdefg", "abcdefg"])
def test_gaps_are_summed_out(tiny, gaps):
    model, _, rows, chances = tiny
    kept = rows.drop(columns=list(gaps)).astype(str).assign(all="").agg("|".join, axis=1)
    expected = pd.Series(chances).groupby(kept).transform("sum")
    found = model.score_samples(rows.assign(**dict.fromkeys(gaps, np.nan)))
    np.testing.assert_allclose(np.exp(found), expected, rtol=1e-5)


@pytest.mark.parametrize("column", "abceg")
def test_a_conditional_is_a_ratio_of_probabilities(tiny, column):
    model, _, rows, chances = tiny
    rows = rows.set_axis(rows.index + 100)
    rest = rows.drop(columns=column).astype(str).agg("|".join, axis=1)
    expected = chances / pd.Series(chances, rows.index).groupby(rest).transform("sum")
    found = model.conditional(rows, column)
    own = [found.at[row, answer] for row, answer in rows[column].items()]
    np.testing.assert_allclose(own, expected, rtol=1e-5)
    assert list(found) in (sorted(set(rows[column])), list(WORDS))


@pytest.mark.parametrize("given", [{}, {"a": 3, "e": 2.5}])
def test_draws_follow_the_probabilities(tiny, given):
    model, frame, rows, chances = tiny
    drawn = model.sample(40_000, given=given)
    assert [own.kind for own in drawn.dtypes] == [own.kind for own in frame.dtypes]
    chances = chances * np.all([rows[c] == own for c, own in given.items()], axis=0)
    counts = drawn.value_counts().reindex(pd.MultiIndex.from_frame(rows), fill_value=0).to_numpy()
    expected = chances / chances.sum() * len(drawn)
    is_common = expected > 5
    assert counts.sum() == len(drawn) and not counts[expected == 0].any()
    misfit = ((counts - expected)[is_common] ** 2 / expected[is_common]).sum()
    assert stats.chi2.sf(misfit, is_common.sum()) > 1e-3


def test_draws_keep_the_correlations_and_repeat_by_seed(tiny):
    model, frame, *_ = tiny
    numbers = list("abdefg")
    apart = (model.sample(20_000)[numbers].corr() - frame[numbers].corr()).abs()
    # One layer's factors are independent, so only those within a factor are kept.
    assert (apart.loc["a", "b"] if type(model) is cq.CorEx else apart.max(axis=None)) < 0.06
    pd.testing.assert_frame_equal(model.sample(9), model.sample(9))
    assert not model.sample(9).equals(model.sample(9, random_state=1))


@pytest.mark.parametrize("kind", ["layer", "tree", "deep"])
def test_tc_is_the_exact_gain_over_independent_columns(kind):
    frame = ratings().astype(float).mask(np.random.default_rng(1).random((2000, 7)) < 0.1)
    model = MODELS[kind]().fit(frame)
    shares = (column.map(column.value_counts(normalize=True)) for _, column in frame.items())
    gain = model.score_samples(frame).mean() - sum(np.log(own).sum() for own in shares) / len(frame)
    assert [model.tc_, model.score(frame)] == pytest.approx([gain, gain], abs=2e-4)
    assert model.pointwise_tc(frame, "all").sum(1).mean() == pytest.approx(gain, abs=2e-4)


@pytest.fixture(scope="module", params=MODELS)
def measured(request):
    z = hidden(3000, 2)
    frame = pd.DataFrame(
        {
            "height": 170 + 10 * z[:, 0],
            "spend": np.exp(z[:, 1]) * (z[:, 1] > -0.3),
            "visits": np.floor(np.exp(2 + z[:, 2])).astype(int),
            **{f"q{c}": z[:, c] for c in range(3, 7)},
        }
    )
    return MODELS[request.param]().fit(frame), frame


def joint(model, frame, column, cells):
    """The chances of these cells beside the first row's others."""
    rows = frame.iloc[[0] * (len(cells) + 1)].assign(**{column: [*cells, np.nan]})
    logs = model.score_samples(rows)
    return np.exp(logs[:-1] - logs[-1])


def test_a_measurement_has_a_density_with_tails(measured):
    model, frame = measured
    points = np.linspace(90, 250, 16_001)
    density = joint(model, frame, "height", points)
    assert density.sum() * 0.01 == pytest.approx(1, abs=1e-3)
    assert (np.diff(density[points > frame["height"].max()]) < 0).all()
    assert np.isfinite(model.score_samples(frame[:2].assign(height=[1e300, -1e300]))).all()
    ranges = model.conditional(frame[:1], "height").iloc[0]
    cut = float(ranges.index[0].split()[1])
    assert density[points < cut].sum() * 0.01 == pytest.approx(ranges.iloc[0], abs=3e-3)


def test_a_tied_value_keeps_its_own_probability(measured):
    model, frame = measured
    points = np.arange(-20, 150, 0.002) + 0.001
    total = joint(model, frame, "spend", points).sum() * 0.002 + joint(model, frame, "spend", [0])
    assert total == pytest.approx(1, abs=2e-3)
    zeros = (model.sample(20_000)["spend"] == 0).mean()
    assert zeros == pytest.approx((frame["spend"] == 0).mean(), abs=0.015)


def test_whole_numbers_stay_whole(measured):
    model, frame = measured
    counts = np.setdiff1d(np.arange(-900, 990), [-99])
    assert joint(model, frame, "visits", counts).sum() == pytest.approx(1, abs=1e-5)
    drawn = model.sample(5000)
    assert drawn["visits"].dtype.kind == "i" and drawn["visits"].min() == 0
    assert all(stats.ks_2samp(drawn[c], frame[c]).statistic < 0.04 for c in frame)
    assert drawn["height"].isin(frame["height"]).mean() < 0.002


def test_linear_factors_reach_the_true_gaussian_density():
    values, new = hidden(20_000), hidden(5000, 1)
    loadings = 0.8 * np.repeat(np.eye(3), [3, 3, 1], 0)
    between = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    truth = stats.multivariate_normal(cov=loadings @ between @ loadings.T + 0.36 * np.eye(7))
    model = cq.LinearCorEx().fit(values)
    assert model.score_samples(new).mean() == pytest.approx(truth.logpdf(new).mean(), abs=0.02)
    drawn = model.sample(30_000, given={0: 1.5})
    np.testing.assert_allclose(drawn.mean(), 1.5 * truth.cov[0], atol=0.05)
    assert np.isfinite(model.score_samples(drawn[:5])).all()


def test_a_saved_model_is_the_same_distribution(measured, tmp_path):
    model, frame = measured
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    np.testing.assert_array_equal(loaded.score_samples(frame), model.score_samples(frame))
    pd.testing.assert_frame_equal(loaded.sample(20), model.sample(20))


def test_turning_a_factor_changes_no_probability():
    frame = ratings()
    tree = cq.CorExTree((2, 1)).fit(frame)
    before = tree.score_samples(frame)
    np.testing.assert_allclose(
        tree.flip(1).flip(0, level=2).score_samples(frame), before, atol=1e-5
    )


def test_columns_that_were_set_aside_are_neither_drawn_nor_scored():
    frame = ratings().assign(id=np.arange(2000), age=np.arange(2000) % 60 + 18)
    with pytest.warns(UserWarning, match="an ID"):
        tree = cq.CorExTree(passive=["age"]).fit(frame)
    assert list(tree.sample(3)) == list("abcdefg")
    np.testing.assert_array_equal(tree.score_samples(frame), tree.score_samples(frame.iloc[:, :7]))
    with pytest.raises(ValueError, match="'age' is not in the model"):
        tree.conditional(frame, "age")


def test_slips_get_a_clear_error_or_count_as_gaps(tiny):
    model, frame, *_ = tiny
    with pytest.warns(UserWarning, match="not seen in training"):
        unseen = model.score_samples(frame[:3].assign(a=7))
    np.testing.assert_array_equal(unseen, model.score_samples(frame[:3].assign(a=np.nan)))
    assert model.conditional(frame.drop(columns="a"), "a").equals(model.conditional(frame, "a"))
    for call, message in (
        (
            lambda: model.score_samples(frame.rename(columns={"a": "A1"})),
            "unseen at fit time:\n- A1",
        ),
        (lambda: model.conditional(frame, "z"), "no column 'z'"),
        (lambda: model.sample(5, given={"z": 1}), "no column 'z'"),
        (lambda: model.sample(5, given={"a": 7}), "7 for 'a', whose answers are 1, 2, 3"),
        (lambda: model.sample(5, given={"a": [1, 2]}), "for 'a'"),
        (lambda: model.sample(0), "n_samples"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("kind", ["tree", "linear"])
def test_a_check_box_that_is_not_given_is_not_taken_as_unticked(kind):
    z = hidden(2000, n_each=6)
    frame = pd.DataFrame(np.digitize(z[:, :3], [-0.5, 0.5]) + 1, columns=list("abc"))
    frame = frame.assign(**{n: np.where(z[:, 3 + c] > 0, 1, np.nan) for c, n in enumerate("xyz")})
    model = (cq.CorExTree() if kind == "tree" else cq.LinearCorEx()).fit(frame)
    ticked = frame["x"].notna()
    assert model.sample(5000, {"a": 3})["x"].mean() == pytest.approx(
        ticked[frame["a"] == 3].mean(), abs=0.04
    )
    assert model.sample(5000, {"x": 1})["a"].mean() == pytest.approx(
        frame["a"][ticked].mean(), abs=0.05
    )
    odds = np.exp(model.score_samples(frame.assign(x=1)) - model.score_samples(frame.assign(x=0)))
    np.testing.assert_allclose(model.conditional(frame, "x")[1], odds / (1 + odds), atol=1e-5)


def test_cells_are_drawn_and_given_as_they_came():
    frame = ratings()
    frame = frame.assign(a=frame["a"].astype("category"), c=WORDS[frame["c"] - 1], same=1)
    frame["n"] = np.floor(np.exp(2 + hidden(2000)[:, 0]))
    with pytest.warns(UserWarning, match="constant"):
        tree = cq.CorExTree(passive=[]).fit(frame)
    drawn = tree.sample(50, given={"c": " often", "b": "TRUE", "n": "12"})
    assert drawn.loc[0, ["c", "b", "n"]].tolist() == ["Often", True, 12]
    assert set(drawn["a"]) <= {1, 2, 3} == set(tree.conditional(frame, "a"))
    assert np.isfinite([*tree.surprise(drawn), tree.score(drawn)]).all()
    for given in ({"n": 2.5}, {"n": "many"}, {"b": "perhaps"}, {"c": "Seldom"}):
        with pytest.raises(ValueError, match=f"for {next(iter(given))!r}"):
            tree.sample(1, given)


def test_a_model_with_covariates_is_no_distribution_of_rows():
    model = cq.CorEx(given=["site"]).fit(ratings().assign(site=np.arange(2000) % 2))
    with pytest.raises(ValueError, match="'site'"):
        model.sample(5)


def test_independent_columns_are_drawn_from_their_margins():
    values = np.random.default_rng(0).choice(3, (500, 4), p=[0.6, 0.3, 0.1])
    for model in (cq.CorExTree("deep", "auto"), cq.LinearCorEx()):
        with pytest.warns(UserWarning, match="No factor"):
            model.fit(values)
        np.testing.assert_allclose(model.sample(20_000).mean(), values.mean(0), atol=0.02)
        assert model.conditional(values, 0).iloc[0, 0] == pytest.approx(0.6, abs=0.05)
        assert np.isfinite(model.score_samples(values)).all()
