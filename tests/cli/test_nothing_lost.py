"""The commands replace only their own files, and their scores line up with the input."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.cli import main


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def folder(ratings, tmp_path_factory):
    """A survey with a blank row and a repeated header, and its results in `out`."""
    folder = tmp_path_factory.mktemp("survey")
    table = ratings[0].assign(team=np.arange(800) % 3, note=[f"=n{row}" for row in range(800)])
    header, *rows = table.to_csv(index=False).splitlines()
    lines = [header, *rows[:5], "," * 16, *rows[5:9], header, *rows[9:]]
    (folder / "in.csv").write_text("\n".join(lines))
    options = ["--columns", "g?_*", "--passive", "team", "--keep", "note", "--missing", "g0_0=5"]
    assert run("tree", folder / "in.csv", "--out", folder / "out", "--no-stability", *options) == 0
    return folder


def test_scores_line_up_and_options_reach_the_model(folder):
    scores = pd.read_csv(folder / "out/scores.csv")
    assert list(scores) == ["note", "factor_0", "factor_1", "factor_2"]
    assert scores.index[scores["factor_0"].isna()].tolist() == [5, 10]
    assert scores["note"][11] == "'=n9"
    model = cq.load(folder / "out/model.corexq")
    assert (model.missing_, list(model.passive_.index)) == ({"g0_0": [5]}, ["team"])
    report = (folder / "out/report.html").read_text(encoding="utf-8")
    assert "no individual rows" in report
    assert "Passive columns" in report


@pytest.mark.parametrize("name", ["scores.csv", "groups.csv", "report.html", "model.corexq"])
def test_a_foreign_file_is_replaced_only_by_force(folder, tmp_path, name, capsys, monkeypatch):
    monkeypatch.setattr(cq.CorExTree, "report", lambda *arguments, **options: None)
    (tmp_path / name).write_text("pupil,maths\n1,17\n")
    command = ["tree", folder / "in.csv", "--out", tmp_path, "--no-stability"]
    assert run(*command) == 1
    assert "--force" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["pupil,maths\n1,17\n"]
    if name == "scores.csv":
        assert run(*command, "--force") == 0


@pytest.mark.parametrize("suffix", [".csv.gz", ".tsv", ".xlsx", ".parquet"])
def test_apply_writes_the_format_of_the_suffix(folder, tmp_path, suffix):
    out = tmp_path / f"new{suffix}"
    command = [
        "apply",
        folder / "out/model.corexq",
        folder / "in.csv",
        "--out",
        out,
        "--keep",
        "team",
    ]
    out.write_text("someone else's")
    assert [run(*command), run(*command, "--force"), run(*command)] == [1, 0, 0]
    found, expected = cq.read_table(out), pd.read_csv(folder / "out/scores.csv")
    assert found.columns[0] == "team"
    np.testing.assert_allclose(found.iloc[:, 1:], expected.iloc[:, 1:])


def test_apply_reads_marks_as_the_fit_did(ratings, tmp_path):
    """NA in several columns of words is a gap, and a dash among them is an answer."""
    words = np.array(["", "Fig", "Pear", "Plum", "-", "Lime"])
    table = ratings[0].copy()
    table[["g0_0", "g0_1"]] = words[table[["g0_0", "g0_1"]].to_numpy(int)]
    table["site"] = np.resize(["North", "South", "NA"], len(table))
    table.loc[:9, ["g0_0", "g0_1"]] = "NA"
    table.to_csv(tmp_path / "in.csv", index=False)
    options = ["--no-stability", "--given", "site"]
    assert run("tree", tmp_path / "in.csv", "--out", tmp_path, *options) == 0
    new = tmp_path / "new.csv"
    assert run("apply", tmp_path / "model.corexq", tmp_path / "in.csv", "--out", new) == 0
    assert new.read_text() == (tmp_path / "scores.csv").read_text()
