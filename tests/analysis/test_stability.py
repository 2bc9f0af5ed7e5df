import numpy as np
import pytest

import corexq as cq
from corexq.analysis.stability import aligned, support
from corexq.datasets import gaussian_groups


def test_factors_are_matched_by_their_columns():
    found, reference = np.array([1, 1, 0, 0, 2, -1]), np.array([0, 0, 1, 1, 1, 1])
    assert aligned(found, reference).tolist() == [0, 0, 1, 1, 2, -1]
    assert aligned(np.full(3, -1), np.array([0, 0, -1])).tolist() == [-1] * 3


@pytest.mark.parametrize(
    ("found", "kept", "apart"),
    [
        ([0, 0, 0, 0, 0, -1], [1, 1, 1, 1, 1, 1], [0, 0]),  # siblings join
        ([1, 1, 0, 0, 0, 0], [1, 1, 0, 1, 1, 0], [1, 1]),  # one strays, and noise is attached
        ([0, 1, 2, 3, 3, -1], [0, 0, 0, 1, 1, 1], [0, 1]),  # a factor falls apart
        ([-1] * 6, [0, 0, 0, 0, 0, 1], [0, 0]),
    ],
)
def test_a_column_is_supported_where_most_of_its_factor_goes(found, kept, apart):
    verdicts = support(np.array(found), np.array([0, 0, 0, 1, 1, -1]))
    assert verdicts[0].tolist() == kept and verdicts[1, [0, 3]].tolist() == apart


def test_a_key_holds_no_column_in_place(plant):
    table = plant(0.7 * np.eye(2)[[0] * 8 + [1] * 5], 0.2, 600)[0]
    names = table.columns
    key = {"half": names[:4], "other half": names[4:8], "rest": names[8:12]}
    key["half"] = [*key["half"], "q12"]
    found = cq.stability(cq.CorEx(groups=key).fit(table), table)
    assert found["support"]["q12"] == 0 and found["support"].drop("q12").min() >= 0.9
    assert found["distinct"]["q0"] <= 0.1 and found["distinct"]["q8"] >= 0.9


def test_only_a_column_between_two_factors_is_in_doubt():
    table = gaussian_groups(2, n_rows=1000, signal=2, n_noise=2)[0]
    # Swapping the two groups in a copy of the rows makes the column exactly even-handed.
    factors = table - gaussian_groups(2, n_rows=1000, signal=1, n_noise=2)[0]
    table["both"] = factors["g0_0"] + factors["g1_0"]
    mirrored = table.iloc[:, [*range(6, 12), *range(6), 12, 13, 14]].to_numpy()
    table = table.reindex(range(2000))
    table.iloc[1000:] = mirrored
    found = cq.stability(cq.CorExTree((2,)).fit(table), table)["support"]
    assert found.drop("both").min() >= 0.9
    assert 0.2 <= found["both"] <= 0.8


def test_too_few_resamples_or_other_columns_are_refused(ratings):
    layer = cq.CorEx(3).fit(ratings[0])
    with pytest.raises(ValueError, match="n_resamples"):
        cq.stability(layer, ratings[0], 1)
    with pytest.raises(ValueError, match="g0_0"):
        cq.stability(layer, ratings[0].drop(columns="g0_0"))


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_halves_without_states_give_the_support_that_whole_fits_do(plant, layer, monkeypatch):
    loadings = 0.7 * np.eye(3).repeat(5, axis=0)
    loadings[0], loadings[-1] = (0.45, 0.45, 0), 0
    table = plant(loadings, 0.3, 600)[0]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    fitted = layer(passive=[]).fit(table)
    quick = cq.stability(fitted, table)["support"]
    monkeypatch.setattr("corexq.models.fitting.resampling.has_back_end", lambda *_: True)
    for found in (quick, cq.stability(fitted, table)["support"]):
        assert 0.2 < found.iloc[0] < 0.8 < found.iloc[1:].min()
