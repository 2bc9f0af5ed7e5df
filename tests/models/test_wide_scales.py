"""Reliabilities, item statistics, means, quality and gaps, however many columns there are."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.fitted import moments, norms

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIZES = 1100, 60, 40  # one factor is long enough to pool its pairs
TRUTH = np.arange(3).repeat(SIZES)
KEYING = np.resize([1, 1, -1], len(TRUTH))


def with_gaps(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05)


def alpha_of(keyed):
    covariance, k = keyed.cov().to_numpy(), keyed.shape[1]
    return k / (k - 1) * (1 - covariance.trace() / covariance.sum())


@pytest.fixture(scope="module")
def table(plant):
    return plant(0.6 * np.eye(3)[TRUTH] * KEYING[:, None], 0.3, 300)[0]


@pytest.fixture(scope="module", params=[cq.CorEx, cq.LinearCorEx])
def model(request, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "model"
    key = {f"scale {j}": list(table.columns[j == TRUTH]) for j in range(3)}
    request.param(3, groups=key, missing=[]).fit(table).save(path)
    assert path.stat().st_size < 2e6
    return cq.load(path)


def test_reliabilities_and_item_statistics(model, table):
    summary, items, keyed = model.summary(), model.item_table(table), table * KEYING
    for j in range(3):
        own = keyed.loc[:, j == TRUTH]
        first, rest = own.iloc[:, 0], own.iloc[:, 1:]
        assert summary["alpha"][j] == pytest.approx(alpha_of(own))
        assert summary["omega"][j] == pytest.approx(alpha_of(own), abs=0.003)
        assert summary["alpha_low"][j] < summary["alpha"][j] < summary["alpha_high"][j]
        assert items["item_rest"][first.name] == pytest.approx(first.corr(rest.sum(axis=1)))
        assert items["alpha_if_deleted"][first.name] == pytest.approx(alpha_of(rest))


def test_plain_means_need_only_one_row(model, table):
    keyed = np.where(KEYING < 0, 6 - table.iloc[0], table.iloc[0])
    expected = [keyed[j == TRUTH].mean() for j in range(3)]
    means = model.scores(table[:1], means=True).iloc[0]
    first_signs = KEYING[np.searchsorted(TRUTH, range(3))]
    np.testing.assert_allclose(np.where(first_signs < 0, 6 - means, means), expected)


def test_careless_rows_are_flagged(model, table):
    rows = table[:50].copy()
    rows.iloc[0], rows.iloc[1] = 3, np.random.default_rng(0).choice([1, 5], len(TRUTH))
    quality = model.quality(rows)
    assert quality["longest_run"][0] == len(TRUTH)
    assert quality["flagged"][:2].all()
    assert quality["flagged"][2:].mean() < 0.1


def test_gaps_are_filled_from_the_factors(model, table):
    holed = with_gaps(table)
    gaps, filled = holed.isna().to_numpy(), model.impute(holed)
    pd.testing.assert_frame_equal(filled.mask(gaps), holed, check_dtype=False)
    assert filled.isin(range(1, 6)).all(axis=None)
    means = model.impute(holed, expected=True)
    error = np.sqrt(np.mean((means - table).to_numpy()[gaps] ** 2)) / table.std().mean()
    assert 0.78 < error < 0.85  # with the factors known, it would be about 0.82
    np.testing.assert_allclose(model.impute(holed[7:8], expected=True), means[7:8])


def test_a_key_of_over_a_thousand_columns_is_checked(table):
    key = {j: list(table.columns[j == TRUTH]) for j in range(3)}
    key[1].append(key[2].pop())
    checked = cq.check_key(table, key, missing=[])
    assert checked.query("not agrees")["found"].to_dict() == {table.columns[-1]: "2"}


def test_pooled_pairs_and_factors_alone_agree_with_every_pair(plant, monkeypatch):
    holed = with_gaps(plant(0.7 * np.eye(2).repeat(8, axis=0), 0.4, 1000)[0])
    paired = cq.CorEx(2).fit(holed)
    items = paired.item_table(holed)
    monkeypatch.setattr(moments, "_LONGEST_PAIRED", 2)
    monkeypatch.setattr(norms, "_MOST_PAIRED_COLUMNS", 2)
    pooled = cq.CorEx(2).fit(holed)
    pd.testing.assert_frame_equal(pooled.summary(), paired.summary(), atol=0.001)
    pd.testing.assert_frame_equal(pooled.item_table(holed), items, atol=0.003)
    filled = (model.impute(holed, expected=True) for model in (pooled, paired))
    np.testing.assert_allclose(*filled, atol=0.1)


def test_a_wide_table_with_no_factor_is_filled_with_its_means():
    noise = with_gaps(pd.DataFrame(np.random.default_rng(1).normal(size=(60, 600))))
    model = cq.LinearCorEx().fit(noise)
    assert model.n_factors_ == 0
    pd.testing.assert_frame_equal(model.impute(noise, expected=True), noise.fillna(noise.mean()))
