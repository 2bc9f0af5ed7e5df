"""A fit on a pilot, refined by all rows, against a fit that reads them all throughout."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.inputs.sources import open_source
from corexq.inputs.table import pilot


@pytest.fixture(scope="module")
def table(plant):
    table = plant(0.7 * np.eye(3).repeat(5, axis=0), 0.4, 120_000)[0]
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.03)


@pytest.fixture
def small_pilot(monkeypatch):
    return lambda: monkeypatch.setattr(pilot, "PILOT_ROWS", 20_000)


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_two_passes_reach_the_fit_of_all_rows(table, small_pilot, layer):
    full = layer().fit(table)
    small_pilot()
    refined = layer().fit(table)
    assert refined.n_iter_ == 2 and ari(full.groups_, refined.groups_) == 1
    assert full.tc_ - refined.tc_ < (full.tc_ - refined.history_[0]) / 4
    assert refined.score(table) == pytest.approx(refined.tc_, rel=1e-5)
    scores = refined.scores(table)
    assert scores.mean().abs().max() < 0.03


def test_a_file_is_read_four_times_and_gives_what_memory_does(table, small_pilot, tmp_path):
    class Counted(cq.ParquetRows):
        n_rows_read = 0

        def __iter__(self):
            for part in super().__iter__():
                Counted.n_rows_read += len(part)
                yield part

    small_pilot()
    table.to_parquet(tmp_path / "rows.parquet")
    tree = cq.CorExTree().fit(Counted(tmp_path / "rows.parquet"))
    assert Counted.n_rows_read // len(table) == 4
    np.testing.assert_allclose(tree.layer_tcs_, cq.CorExTree().fit(table).layer_tcs_, rtol=1e-5)


def test_answers_codes_and_sites_outside_the_pilot_are_known(table, small_pilot, recwarn):
    small_pilot()
    drawn = pd.concat(chunk.data for chunk in pilot.with_pilot(open_source(table), 0).chunks)
    first, second, third = table.index.difference(drawn.index)[:3]
    rare = table.assign(site=np.arange(len(table)) % 2)
    rare.loc[first, "q0"], rare.loc[second, "q1"], rare.loc[third, "site"] = 6, -99, 2
    for layer in (cq.CorEx(given="site"), cq.CorEx(passive="site", missing=[-99])):
        assert layer.fit(rare).missing_["q1"] == [-99]
        assert layer.scores(rare.loc[[first, second, third]]).notna().all(axis=None)
    assert not [each for each in recwarn if "not seen" in str(each.message)]


def test_the_pilot_of_counted_rows_follows_their_counts(table, small_pilot):
    small_pilot()
    counts = np.where(table["q0"] > 3, 20, 1)
    counts[0] = 500_000
    chunks = list(pilot.with_pilot(open_source(table, counts), 0).chunks)
    values = pd.concat(chunk.data for chunk in chunks).fillna(0)
    weights = np.concatenate([chunk.weights for chunk in chunks])
    np.testing.assert_allclose(
        np.average(values, 0, weights), np.average(table.fillna(0), 0, counts), atol=0.03
    )


def test_rare_answers_that_the_pilot_lacks_still_form_factors(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_ROWS", 2_000)
    rng = np.random.default_rng(0)
    causes = rng.random((100_000, 3)).repeat(4, axis=1) < 0.001
    rare = (causes & (rng.random(causes.shape) < 0.7)) | (rng.random(causes.shape) < 0.0005)
    assert ari(np.arange(12) // 4, cq.CorEx(n_states=2).fit(rare).groups_) == 1


def test_a_pilot_of_uneven_survey_weights_counts_for_no_more_than_the_whole(table, small_pilot):
    small_pilot()
    source = open_source(table, None, np.random.default_rng(0).lognormal(0, 2.5, len(table)))
    drawn, whole = (
        sum(c.weights.sum() for c in s.chunks) for s in (pilot.with_pilot(source, 0), source)
    )
    assert 0.7 * whole < drawn <= whole * 1.0001 < 5_000
