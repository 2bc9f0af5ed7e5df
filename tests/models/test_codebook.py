"""The codebook as users see it, multiple choices in a model, and what stays out of its files."""

import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.analysis.findings import study_of
from corexq.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WORDS = np.array(["", "No pain", "Mild", "Moderate", "Severe", "Very severe"], dtype=object)


@pytest.fixture(scope="module")
def survey(ratings):
    table, rng = ratings[0].iloc[:, :10].copy(), np.random.default_rng(0)
    table.iloc[:, :5] = table.iloc[:, :5].mask(rng.random((800, 5)) < 0.04, -99)
    table["g1_0"] = WORDS[table["g1_0"]]
    options, ticks = np.array(["Bus", "Tram, old or new", "Train"]), ratings[0].iloc[:, 12:] > 3
    table["travel"] = [", ".join(options[row]) or "None of these" for row in ticks.to_numpy()]
    table.loc[:9, "travel"] = [None] * 5 + [f"Bus, secret{n}" for n in range(5)]
    table["team"] = ["Aardvarks"] * 3 + rng.choice(["North", "South"], 797).tolist()
    table["mobile"] = 447_700_900_000 + rng.permutation(800)
    return table.assign(id=range(800))


@pytest.fixture(scope="module")
def model(survey):
    return cq.CorExTree().fit(survey)


def test_the_codebook_has_each_decision_and_is_saved(model, tmp_path):
    book = model.codebook_
    assert book.loc["g0_0"].tolist()[:4] == ["item", "ordinal", [1, 2, 3, 4, 5], [-99]]
    assert book.at["g0_0", "why"] == "Missing: -99 (off the scale)."
    assert book.at["g1_0", "answers"] == WORDS[1:].tolist()
    assert book.loc["team"].tolist()[:3] == [
        "passive",
        "categorical",
        ["North", "South", "(other)"],
    ]
    assert book.loc[["travel", "mobile", "id"], "role"].tolist() == ["split", *["set aside"] * 2]
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(cq.load(tmp_path / "model").codebook_, book)


def test_one_short_warning_points_to_it(survey):
    with pytest.warns(UserWarning, match="See codebook_") as said:
        cq.CorEx().fit(survey.add_suffix(", as it was asked of everyone in the second wave"))
    assert len(said) == 1
    assert len(str(said[0].message)) < 250


@pytest.mark.parametrize("kind", [cq.CorEx, cq.LinearCorEx, cq.CorExTree])
def test_without_inference_every_column_is_an_item_as_it_is(survey, kind):
    book = kind(infer=False).fit(survey.select_dtypes("number")).codebook_
    assert set(book["role"]) == {"item"}
    assert not book["missing"].any()


def test_a_multiple_choice_is_a_factor_and_scores_new_rows(model, survey, tmp_path):
    factors = model.loadings()["factor"]
    own = factors[[f"travel - {option}" for option in ("Bus", "Tram, old or new", "Train")]]
    assert (model.n_factors_, own.nunique(), own.min() >= 0) == (3, 1, True)
    assert model.feature_names_in_.tolist() == list(survey)
    scores = model.scores(survey)
    assert scores.iloc[:6, own.iloc[0]].isna().tolist() == [True] * 5 + [False]
    survey.to_parquet(tmp_path / "rows.parquet")
    for rows in (survey, survey.to_numpy(), tmp_path / "rows.parquet"):
        np.testing.assert_allclose(model.transform(rows)[5:], scores[5:], atol=1e-6)
    np.testing.assert_allclose(
        model.scores(survey[["travel"]][7:8]).sum(axis=1), scores.iloc[7, own.iloc[0]]
    )
    assert cq.stability(model, survey, 2)["support"][own.index].min() == 1
    assert cq.check_key(survey, {"travel": list(own.index), "a": ["g0_0", "g0_2"]})["agrees"].all()


def test_the_command_writes_it_and_leaks_nothing(survey, tmp_path, capsys):
    warnings.simplefilter("default")
    survey.to_csv(file := tmp_path / "survey.csv", index=False)
    out = tmp_path / "out"
    assert (
        main(["tree", str(file), "--out", str(out), "--by", "team", "--impute", "--no-stability"])
        == 0
    )
    assert "See codebook.csv." in capsys.readouterr().err
    book = pd.read_csv(out / "codebook.csv", index_col="column")
    assert book.loc["g0_0", ["answers", "missing"]].tolist() == ["1; 2; 3; 4; 5", -99]
    written = [path.read_bytes() for path in out.iterdir()]
    text = b"".join([*written, zipfile.ZipFile(out / "model.corexq").read("header.npy")])
    assert not any(secret in text for secret in (b"secret", b"4477009", b"Aardvarks"))
    compared = pd.read_csv(out / "comparison.csv")
    assert compared.query("group == 'North'")["effect_size"].tolist() == [0, 0, 0]
    assert pd.read_csv(out / "imputed.csv")["g1_0"].tolist() == survey["g1_0"].tolist()
    assert (
        main(["apply", str(out / "model.corexq"), str(file), "--out", str(tmp_path / "new.csv")])
        == 0
    )
    assert (tmp_path / "new.csv").read_text() == (out / "scores.csv").read_text()
    assert pd.read_csv(out / "scores.csv")["id"].tolist() == list(range(800))


def test_the_command_reshapes_long_data_and_does_so_again(ratings, tmp_path, capsys):
    long = ratings[0].reset_index(names="id").melt("id", var_name="item")
    long.to_csv(file := tmp_path / "long.csv", index=False)
    command = ["tree", str(file), "--out", str(out := tmp_path / "out"), "--no-stability"]
    assert main(command) == 1
    assert "--one-row-per id" in capsys.readouterr().err
    assert main([*command, "--one-row-per", "id", "--no-infer"]) == 0
    assert pd.read_csv(out / "scores.csv").shape == (800, 4)
    assert (
        main(["apply", str(out / "model.corexq"), str(file), "--out", str(tmp_path / "new.csv")])
        == 0
    )
    assert (tmp_path / "new.csv").read_text() == (out / "scores.csv").read_text()


def test_people_with_no_symptom_are_not_flagged(plant):
    table = plant(0.7 * np.eye(3).repeat(10, axis=0), 0.3, 600)[0]
    table.iloc[:60], table.iloc[60:65] = 1, 3
    worded = table.map(["", "Never", "Rarely", "Sometimes", "Often", "Always"].__getitem__)
    flagged = cq.CorEx(3).fit(worded).quality(worded)["flagged"]
    assert flagged[:65].tolist() == [False] * 60 + [True] * 5


def test_records_of_what_is_present_are_no_survey(plant):
    present = (plant(0.8 * np.eye(3).repeat(10, axis=0), 0.0, 600)[0] > 3).to_numpy()
    items = pd.DataFrame(present).add_prefix("q")
    for table, is_survey in ((present, False), (items, True)):
        study = study_of(cq.CorEx(3).fit(table).hierarchy_, table)
        assert (study.n_flagged is not None) is is_survey


@pytest.mark.parametrize("kind", [cq.CorEx, cq.LinearCorEx])
def test_a_column_of_bytes_is_set_aside(ratings, kind, tmp_path):
    ratings[0].assign(blob=[bytes([255, n % 3]) for n in range(800)]).to_parquet(tmp_path / "t.pq")
    assert kind(3).fit(tmp_path / "t.pq").set_aside_ == {"blob": "lists, records or bytes"}


@pytest.mark.parametrize("kind", [cq.CorEx, cq.LinearCorEx])
def test_999_in_new_rows_of_a_slider_is_missing(kind, tmp_path):
    sliders = (cq.datasets.gaussian_groups(1, 4, 400)[0] * 12 + 50).clip(0, 100)
    kind().fit(sliders).save(tmp_path / "model")
    model, rows = cq.load(tmp_path / "model"), sliders[:3]
    with pytest.warns(UserWarning, match="999 in 'g0_0'"):
        found = model.transform(rows.assign(g0_0=[999, -99, 99]))
    blank = model.transform(rows.assign(g0_0=np.nan))
    assert (found == blank).ravel().tolist() == [True, True, False]
