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
