"""Missing codes, passive columns, idle rows and poles, as the models report and save them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import spearmanr

import corexq as cq
from corexq.files.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FINNISH = np.array(["", "Ei koskaan", "Harvoin", "Joskus", "Usein", "Aina"])


@pytest.fixture(scope="module")
def export(ratings):
    """With skipping coded 9, straight-liners, a total and two background columns; and without."""
    table, rng = ratings[0], np.random.default_rng(0)
    clean = table.mask((rng.random((800, 1)) < 0.1) & (rng.random(table.shape) < 0.7))
    lines = pd.DataFrame(np.tile([[1], [5]], (30, 15)), columns=table.columns)
    raw = pd.concat([clean.fillna(9), lines], ignore_index=True)
    raw["age"] = 30 + 3 * raw["g1_0"].clip(upper=5) + rng.normal(0, 6, len(raw))
    raw["region"] = rng.choice(["North", "South", "West"], len(raw))
    return raw, clean


@pytest.mark.parametrize("kind", [cq.CorEx, cq.LinearCorEx, cq.CorExTree])
def test_a_raw_table_scores_as_the_clean_one_and_is_saved_so(export, kind, tmp_path):
    raw, clean = export
    with pytest.warns(UserWarning) as said:
        kind().fit(raw).save(tmp_path / "model")
    messages = " ".join(str(each.message) for each in said)
    assert all(part in messages for part in ("9 in 'g0_0'", "'age', 'region' (back", "60 rows"))
    model = cq.load(tmp_path / "model")
    assert model.missing_ == {name: [9] for name in clean}
    scores = model.scores(raw)
    np.testing.assert_allclose(scores[:800], kind().fit(clean).scores(clean), atol=1e-3)
    expected = spearmanr(scores[:800], raw["age"][:800], nan_policy="omit")[0][-1, :-1]
    np.testing.assert_allclose(model.passive_.iloc[0, 2:].astype(float), expected, atol=0.04)
    assert model.passive_["ordered"].to_dict() == {"age": True, "region": False}


def test_parquet_and_dask_give_the_same(export, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    raw = pd.concat([export[0], export[0][:100]], ignore_index=True)
    raw["g0_0"] = pd.Categorical.from_codes(raw["g0_0"].astype(int) % 9 - 1, FINNISH[1:], True)
    raw.to_parquet(tmp_path / "a.parquet", row_group_size=300)
    expected = cq.CorEx(3).fit(raw)
    in_parts = dd.read_parquet(tmp_path / "a.parquet", split_row_groups=True)
    as_arrow = pa.Table.from_pandas(raw).to_pandas(types_mapper=pd.ArrowDtype)
    for rows in (tmp_path / "a.parquet", in_parts, as_arrow):
        model = cq.CorEx(3).fit(rows)
        assert (model.missing_, model.set_aside_) == (expected.missing_, expected.set_aside_)
        assert model.loadings().loc["g0_0", "kind"] == "ordinal"
        np.testing.assert_allclose(model.transform(raw), expected.transform(raw), atol=1e-3)


def test_codes_by_column_and_one_that_matches_nothing(ratings):
    with pytest.warns(UserWarning, match="No cell holds the missing code 7 in 'g0_1'"):
        model = cq.CorEx(missing={"g0_0": [5], "g0_1": 7}).fit(ratings[0])
    assert model.missing_ == {"g0_0": [5]}
    assert model.profiles().groupby("column")["answer"].nunique()[:2].tolist() == [4, 5]


def test_noise_pasted_in_three_times_gives_no_factor():
    noise = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 20)))
    assert cq.CorEx().fit(pd.concat([noise] * 3)).n_factors_ == 0
    assert cq.CorEx().fit(noise, sample_weight=3).n_factors_ > 0


def test_without_known_words_poles_are_named_and_no_sign_is_claimed(ratings):
    table = ratings[0].map(FINNISH.__getitem__)
    model = cq.CorEx().fit(table)
    found = model.loadings()
    assert (found["sign"] == 0).all()
    for name, row in found.iterrows():
        means = model.scores(table).iloc[:, row["factor"]].groupby(table[name]).mean()
        assert (row["low"], row["high"]) == (means.idxmin(), means.idxmax())
    assert "↑ Aina" in model.draw().svg()


def test_a_model_of_words_refuses_their_numbers(ratings):
    model = cq.CorEx(3).fit(ratings[0].map(FINNISH.__getitem__))
    with pytest.raises(ValueError, match=r"'g0_0' has '\d', but had 'Aina'"):
        model.transform(ratings[0])


def test_a_comment_among_numbers_is_not_saved(ratings, tmp_path):
    hours = pd.Series(np.arange(800) % 40, dtype=object)
    hours[3] = "ask my wife Ann"
    cq.CorEx(3).fit(table := ratings[0].assign(hours=hours)).save(tmp_path / "model")
    assert b"wife" not in (tmp_path / "model").read_bytes()
    assert len(cq.load(tmp_path / "model").transform(table)) == 800


@pytest.mark.parametrize("kind", [cq.CorEx, cq.LinearCorEx])
def test_any_array_cut_short_is_refused_on_load(export, kind, tmp_path):
    kind(3).fit(export[0]).save(tmp_path / "model")
    content = read_archive(tmp_path / "model")[0]
    state = content["state"]
    for part in [state, *(each for each in state.values() if isinstance(each, dict))]:
        for key, array in part.items():
            if isinstance(array, np.ndarray) and array.size and key != "history":
                part[key] = array[..., :-1]
                write_archive(tmp_path / "cut", content)
                part[key] = array
                with pytest.raises(ValueError, match="whole corexq model"):
                    cq.load(tmp_path / "cut")
