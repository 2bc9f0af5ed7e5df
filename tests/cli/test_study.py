"""A whole study from the command line."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.cli import main


@pytest.fixture(scope="module")
def survey(plant, tmp_path_factory):
    table = plant(0.75 * np.eye(2).repeat(5, axis=0), 0.3, 600)[0]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    table.insert(0, "id", range(100, 700))
    table["wave"] = np.where(table["q0"].fillna(3) + np.arange(600) % 4 > 4, "late", "early")
    path = tmp_path_factory.mktemp("study") / "survey.csv"
    table.to_csv(path, index=False)
    return path


def tree(survey, folder, *options):
    return main(["tree", str(survey), "--out", str(folder), "--no-stability", *map(str, options)])


def test_a_key_groups_and_further_columns(survey, tmp_path, capsys):
    key = "Item;Scale\n" + "".join(
        f"Q{i};{('Worry' if i < 3 else 'WORRY ') if i < 6 else 'Drive'}\n" for i in range(10)
    )
    (tmp_path / "key.csv").write_text(key)
    options = ["--key", tmp_path / "key.csv", "--by", "wave", "--flip", "Drive", "--impute"]
    assert tree(survey, tmp_path / "a", *options, "--errors", "--means", "--quality") == 0
    assert "q5 is keyed to Worry, but fits Drive" in capsys.readouterr().out
    groups = pd.read_csv(tmp_path / "a/groups.csv", index_col="column")
    assert groups["sign"][["q0", "q9"]].tolist() == [1, -1]
    assert groups["item_rest"].idxmin() == "q5" and groups["bias_flagged"]["q0"]
    scores, table = pd.read_csv(tmp_path / "a/scores.csv"), pd.read_csv(survey)
    assert {"Worry", "Worry_se", "Drive_mean", "carelessness", "flagged"} < set(scores)
    comparison = pd.read_csv(tmp_path / "a/comparison.csv").query("name == 'Worry'")
    np.testing.assert_allclose(
        comparison["mean"], scores.groupby(table["wave"])["Worry"].mean(), atol=1e-5
    )
    imputed = pd.read_csv(tmp_path / "a/imputed.csv")
    assert imputed.notna().all(axis=None)
    assert imputed["n_imputed"].tolist() == table.isna().sum(axis=1).tolist()

    assert tree(survey, tmp_path / "a", *options) == 0  # its own results are not in the way
    assert tree(survey, tmp_path / "b", "--key", tmp_path / "a/groups.csv") == 0
    assert tree(survey, tmp_path / "a") == 0 and not (tmp_path / "a/imputed.csv").exists()
    assert pd.read_csv(tmp_path / "b/scores.csv")["Worry"].corr(scores["Worry"]) > 0.999


def test_names_covariates_and_segments(survey, tmp_path, capsys):
    assert tree(survey, tmp_path, "--names", "q7=Drive,Q0=Worry", "--given", "wave") == 0
    model = cq.load(tmp_path / "model.corexq")
    assert model.given == ["wave"] and model.layers_[0].loadings()["factor_name"]["q9"] == "Drive"
    assert tree(survey, tmp_path, "--names", "a", "b", "c") == 1
    assert "3 names for 2 factors" in capsys.readouterr().err
    assert tree(survey, tmp_path, "--layers", 1, "--states", "auto") == 0
    model, scores = cq.load(tmp_path / "model.corexq"), pd.read_csv(tmp_path / "scores.csv")
    assert (
        scores["factor_0_segment"].tolist() == model.predict(cq.read_table(survey))[:, 0].tolist()
    )


def test_a_design_an_outcome_and_a_wrong_sign(survey, tmp_path, capsys):
    table, rows = pd.read_csv(survey), np.arange(600)
    table = table.assign(school=rows // 10, area=rows // 100, w=1 + rows % 3, text="fine")
    table.assign(wave=table["wave"].mask(rows < 4)).to_csv(path := tmp_path / "in.csv", index=False)
    key = "".join(f"q{i},{'AB'[i // 5]},{-1 if i == 2 else 1}\n" for i in range(10))
    (tmp_path / "key.csv").write_text(f"column,scale,sign\n{key}")
    design = ["--weights", "w", "--strata", "AREA", "--cluster", "school"]
    study = ["--by", "wave", "--outcome", "q9", "--key", tmp_path / "key.csv"]
    out = tmp_path / "out"
    assert tree(path, out, *design, *study) == 0
    said, model = capsys.readouterr(), cq.load(out / "model.corexq")
    assert "q2 is keyed to A, but should not be reversed" in said.out and "RMSEA" in said.out
    assert "no group: 4 rows" in said.err and model.codebook_["role"]["q9"] == "passive"
    assert model.design == cq.Design("w", "area", "school")
    written = pd.read_csv(out / "drivers.csv", index_col="factor")
    pd.testing.assert_frame_equal(written, model.drivers(table, "q9"))
    page = (out / "report.html").read_text("utf-8")
    for text in (
        "6 strata, 60 clusters",
        "no group: 4 rows",
        "should not be",
        'id="drivers"',
        "CFI",
    ):
        assert text in page
    assert tree(path, out, "--replicates", "rep*") == 1
    assert "replicates match no column" in capsys.readouterr().err
    assert tree(path, out) == 0 and not (out / "drivers.csv").exists()


def test_topics_take_replicates(tmp_path):
    rng, school = np.random.default_rng(0), np.arange(400) // 20
    texts = np.where(rng.random(400) < rng.random(20)[school], "late parcel van", "rude staff desk")
    replicates = pd.DataFrame(20 / 19 * (1 - np.eye(20))[school]).add_prefix("r")
    replicates.assign(text=texts, school=school, arm=school % 2).to_csv(tmp_path / "in.csv")
    errors = []
    for design in (["--replicates", "r*", "--stability"], ["--cluster", "school"], []):
        options = ["--topics", "2", "--by", "arm", "--out", str(tmp_path / "out"), *design]
        assert main(["topics", str(tmp_path / "in.csv"), *options]) == 0
        errors.append(pd.read_csv(tmp_path / "out/comparison.csv")["se"][0])
    assert errors[0] == pytest.approx(errors[1], rel=0.15) and errors[1] > 2 * errors[2]


def test_a_deep_tree_gives_synthetic_rows(survey, tmp_path, capsys):
    assert tree(survey, tmp_path, "--layers", "deep", "--states", "auto") == 0
    command = ["sample", str(tmp_path / "model.corexq"), "--out", str(tmp_path / "drawn.csv")]
    assert main([*command, "-n", "3000", "--given", "Q0=5"]) == 0
    drawn, table = pd.read_csv(tmp_path / "drawn.csv"), pd.read_csv(survey)
    assert "id" not in drawn and len(drawn) == 3000 and (drawn["q0"] == 5).all()
    assert drawn["q1"].mean() == pytest.approx(table.query("q0 == 5")["q1"].mean(), abs=0.3)
    assert main(command) == main([*command, "--force", "--given", "q0=9"]) == 1
    errors = capsys.readouterr().err
    assert "--force" in errors and "whose answers are 1, 2, 3, 4, 5" in errors
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "drawn.csv"), drawn)


def test_columns_may_have_several_parents(survey, tmp_path):
    assert tree(survey, tmp_path, "--max-parents", "any") == 0
    assert (cq.load(tmp_path / "model.corexq").pattern_ != 0).all(axis=None)


def test_an_unordered_item_costs_only_its_own_factor_its_mean(survey, tmp_path, capsys):
    table = pd.read_csv(survey)
    table["q0"] = table["q0"].map({1: "fig", 2: "fig", 3: "yam", 4: "pear", 5: "pear"})
    table.drop(columns="wave").to_csv(tmp_path / "mixed.csv", index=False)
    assert tree(tmp_path / "mixed.csv", tmp_path / "a", "--means", "--type", "q0=categorical") == 0
    assert capsys.readouterr().err.count("no plain mean: there is no order in 'q0'") == 1
    means = pd.read_csv(tmp_path / "a/scores.csv").filter(like="_mean").dropna(axis=1, how="all")
    np.testing.assert_allclose(means.squeeze(), table.loc[:, "q5":"q9"].mean(axis=1), atol=1e-5)
