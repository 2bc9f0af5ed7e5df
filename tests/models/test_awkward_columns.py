"""Columns that real exports have: comments, IDs, counts, stray words, copies and weights."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.datasets import gaussian_groups


def everything_shared(model, folder):
    """The text of the saved model and of the report without rows."""
    model.save(folder / "model.corexq")
    model.report(folder / "report.html")
    return "".join(file.read_bytes().decode("latin1") for file in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("comment", lambda i, low: f"Secret{i} bullies me" if low else "none"),
        ("participant_id", lambda i, low: f"Secret{i % 20}{low}"),
        ("contact", lambda i, low: f"Secret{i % 20}{low}@example.org"),
    ],
)
def test_comments_and_text_ids_are_set_aside_and_not_kept(ratings, tmp_path, name, cells):
    table = ratings[0]
    column = [cells(i, low) for i, low in enumerate(table["g0_0"] == 1)]
    with pytest.warns(UserWarning, match=name):
        model = cq.CorEx(3).fit(table.assign(**{name: column}))
    assert "Secret" not in everything_shared(model, tmp_path)


@pytest.mark.filterwarnings("error")
def test_write_ins_share_one_level_and_are_not_kept(ratings, tmp_path):
    table = ratings[0].assign(role=np.where(ratings[0]["g0_0"] > 3, "Manager", "Staff"))
    table.loc[:5, "role"] = [f"Secret{i}" for i in range(6)]
    model = cq.CorEx(3, passive=[]).fit(table)
    assert set(model.profiles().query("column == 'role'")["answer"]) == {
        "Manager",
        "Staff",
        "(other)",
    }
    assert "Secret" not in everything_shared(model, tmp_path)
    assert "Secret" not in model.anomalies(table, len(table)).to_csv()
    scores = cq.load(tmp_path / "model.corexq").transform(table[:6].assign(role="New"))
    np.testing.assert_array_equal(scores, model.transform(table[:6]))


def test_a_count_above_any_seen_scores_as_the_highest():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(0, 0.5, (300, 1))), (300, 5))
    model = cq.CorEx(1).fit(counts)
    with pytest.warns(UserWarning, match="nearest value"):
        extreme = model.transform([[40] * 5])
    assert extreme == model.transform(counts.max(0, keepdims=True)) > 1.5


@pytest.mark.filterwarnings("error")
def test_single_precision_is_the_same_answer(ratings):
    table = ratings[0] * 0.1
    model = cq.CorEx(3).fit(table)
    np.testing.assert_array_equal(model.transform(table.astype("f")), model.transform(table))


@pytest.mark.parametrize("n_rows", [400, 3000])
def test_a_stray_word_among_numbers_is_missing_in_that_column_only(n_rows, tmp_path):
    table = gaussian_groups(2, 4, n_rows)[0]
    table["g1_0"] = np.where(table["g1_0"] > 0, "known", "unknown")
    worded, blank = table.astype({"g0_0": object}), table.copy()
    worded.loc[7, "g0_0"], blank.loc[7, "g0_0"] = "Unknown", np.nan
    with pytest.warns(UserWarning, match="'unknown' in 'g0_0'"):
        cq.CorEx(2).fit(worded).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    np.testing.assert_allclose(model.transform(worded), cq.CorEx(2).fit_transform(blank))


@pytest.mark.parametrize(
    "scale",
    [
        ["Much worse", "Worse", "The same", "Better", "Much better"],
        ["Very weak", "Weak", "Middling", "Strong", "Very strong"],
        ["Yearly", "Quarterly", "Monthly", "Weekly", "Daily"],
    ],
)
def test_common_scales_rise_the_right_way(ratings, scale):
    table = ratings[0][["g0_0", "g0_2", "g0_3", "g0_4"]]
    scores = cq.CorEx(1).fit_transform(table.map(lambda answer: scale[answer - 1]))
    assert np.corrcoef(scores[:, 0], table.sum(axis=1))[0, 1] > 0.9


def test_bins_of_large_close_numbers_have_plain_distinct_names():
    table = 94_110 + gaussian_groups(1, 4, 500)[0]
    names = cq.CorEx(1).fit(table).profiles().query("column == 'g0_0'")["answer"].unique()
    assert len(names) == 5
    assert all("941" in name for name in names)


def test_reordered_columns_named_by_numbers_are_refused(ratings):
    table = pd.DataFrame(ratings[0].to_numpy())
    with pytest.raises(ValueError, match="same order"):
        cq.CorEx(3).fit(table).transform(table.iloc[:, ::-1])


def test_the_column_of_weights_is_used_again(ratings):
    counted = (ratings[0].iloc[:, :5] > 3).value_counts().reset_index()
    model = cq.CorEx().fit(counted, sample_weight="count")
    assert model.score(counted) == pytest.approx(model.tc_, rel=1e-3)
    assert cq.stability(model, counted, 4)["support"].min() == 1
    assert len(model.transform(counted.assign(count=0))) == len(counted)


def test_a_recoded_copy_does_not_become_the_continuous_factor():
    table = gaussian_groups(2)[0]
    with_copy = table.assign(reversed=6 - table["g0_0"])
    plain, model = cq.LinearCorEx(2).fit(table), cq.LinearCorEx(2).fit(with_copy)
    assert model.groups_[-1] == model.groups_[0]
    scores = (
        plain.transform(table)[:, plain.groups_[0]],
        model.transform(with_copy)[:, model.groups_[0]],
    )
    assert abs(np.corrcoef(scores)[0, 1]) > 0.97


def test_columns_whose_answers_are_mostly_rare_ones_are_fitted():
    rng = np.random.default_rng(0)
    ward = rng.integers(4, size=5000)
    codes = {f"diagnosis {i}": ward * 50 + rng.integers(50, size=5000) for i in range(4)}
    model = cq.CorEx().fit("K" + pd.DataFrame(codes).astype(str))
    assert model.groups_.tolist() == [0] * 4


def test_decimal_commas_in_text_are_named_and_not_taken_for_choices():
    table = cq.datasets.gaussian_groups(2, 4, 3000)[0]
    table["height"] = (table.iloc[:, 0] / 3 + 1).round(2).astype(str).str.replace(".", ",")
    table["place"] = [f"Town {n % 60}, north" for n in range(3000)]
    with pytest.warns(UserWarning, match="decimal commas"):
        model = cq.CorEx().fit(table)
    assert list(model.set_aside_) == ["height"]
