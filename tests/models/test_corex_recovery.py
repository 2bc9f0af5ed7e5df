"""CorEx against answer keys, planted structure and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.datasets import erasure_tree, gaussian_groups

pytestmark = pytest.mark.filterwarnings("ignore:No factor was found", "ignore:.* were asked for")


@pytest.mark.parametrize("seed", range(3))
def test_big5_key_and_signs(big5, seed):
    items, key = big5
    layer = cq.CorEx(5, missing=0, random_state=seed).fit(items)
    assert ari(key["scale"], layer.groups_) == 1
    agreement = pd.Series(layer.loadings()["sign"].to_numpy() * key["sign"])
    assert (agreement.groupby(key["scale"]).nunique() == 1).all()


def test_big5_in_words_that_give_no_order_away(big5):
    items, key = big5
    words = np.array([None, "pear", "fig", "yam", "date", "kiwi"], dtype=object)
    layer = cq.CorEx(5).fit(pd.DataFrame(words[items.to_numpy()], columns=items.columns))
    assert ari(key["scale"], layer.groups_) == 1
    order = layer.profiles().query("column == 'E1' and state == 0")["answer"].tolist()
    assert order in (words[1:].tolist(), words[:0:-1].tolist())


def test_big5_with_cells_blanked(big5):
    items, key = big5
    blanked = items.mask(np.random.default_rng(0).random(items.shape) < 0.3)
    assert ari(key["scale"], cq.CorEx(5, missing=0).fit(blanked).groups_) == 1


@pytest.mark.parametrize("seed", range(3))
def test_bfi_key(bfi, seed):
    items, key = bfi
    assert ari(key["scale"], cq.CorEx(5, random_state=seed).fit(items).groups_) == 1


def test_stock_sectors(data_dir):
    returns = np.log(pd.read_csv(data_dir / "sp500/prices.csv.gz")).diff().iloc[1:]
    sectors = pd.read_csv(data_dir / "sp500/sectors.csv")["sector"]
    assert ari(sectors, cq.CorEx(10).fit(returns).groups_) >= 0.5


@pytest.mark.parametrize("n_columns", [32, 256, 2048])
def test_erasure_tree(n_columns):
    table, groups = erasure_tree(n_columns)
    assert ari(groups, cq.CorEx(8, n_states=2).fit(table).groups_) >= 0.98


@pytest.mark.parametrize("copies", [2, 3, 10])
@pytest.mark.parametrize("n_states", [2, 3])
def test_copies_of_a_coin(copies, n_states):
    coins = np.tile(np.arange(400)[:, None] % 2, copies)
    layer = cq.CorEx(1, n_states).fit(coins)
    assert layer.tc_ == pytest.approx((copies - 1) * np.log(2), rel=0.01)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_factors", [1, 2, 9, "auto"])
def test_one_duplicated_coin_among_four(n_factors, seed):
    coins = np.random.default_rng(seed).integers(0, 2, (500, 4))
    layer = cq.CorEx(n_factors).fit(coins[:, [0, 1, 2, 3, 1]])
    assert layer.groups_.tolist() == [-1, 0, -1, -1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_lie_on_no_line(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(3), 5)
    hidden = rng.integers(0, 4, (1500, 3))
    shown = np.where(
        rng.random((1500, 15)) < 0.25, rng.integers(0, 4, (1500, 15)), hidden[:, groups]
    )
    table = np.column_stack([rng.permutation(list("abcd"))[column] for column in shown.T])
    layer = cq.CorEx(3, n_states=4).fit(table)
    assert ari(groups, layer.groups_) == 1
    states = layer.predict(table)[:, layer.groups_[::5]]
    assert min(ari(*pair) for pair in zip(hidden.T, states.T, strict=True)) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_spare_factors_go_unused_and_noise_stays_unattached(seed):
    table, groups = gaussian_groups(3, n_rows=600, n_noise=12, random_state=seed)
    layer = cq.CorEx(8).fit(table)
    assert layer.n_factors_ == 3
    assert ari(groups, layer.groups_) == 1
    assert (layer.groups_[groups < 0] == -1).all()


def test_a_small_survey_is_not_dismissed_as_noise():
    scores = [
        ari(groups, cq.CorEx(3).fit(table).groups_)
        for table, groups in (gaussian_groups(3, 5, 80, random_state=seed) for seed in range(5))
    ]
    assert np.mean(scores) > 0.9


def test_a_weak_pair_is_found_beside_strong_groups():
    table, groups = gaussian_groups(2, 20, signal=2)
    pair = gaussian_groups(1, 2, signal=0.7, random_state=1)[0].add_prefix("weak_")
    for n_factors in (3, "auto"):
        assert ari([*groups, 2, 2], cq.CorEx(n_factors).fit(table.join(pair)).groups_) == 1


def test_noise_gives_no_factor_and_empty_results():
    noise = np.random.default_rng(0).normal(size=(400, 20))
    with pytest.warns(UserWarning, match="No factor was found"):
        layer = cq.CorEx(4).fit(noise)
    assert (layer.n_factors_, layer.tc_) == (0, 0)
    assert (layer.groups_ == -1).all()
    assert layer.transform(noise).shape == layer.predict(noise).shape == (400, 0)
    assert layer.predict_proba(noise).shape == (400, 0, 3)
    assert np.isfinite(layer.surprise(noise)).all()
    assert layer.summary().empty and layer.profiles().empty and len(layer.loadings()) == 20
