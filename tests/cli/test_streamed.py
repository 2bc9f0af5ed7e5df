"""Parquet and .npy files through the commands, held in memory or left on disk."""

import re

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.cli import main
from corexq.files.parquet import ParquetRows

QUICK = ("--layers", 2, "--no-stability")


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def survey():
    """Two groups of three items, with gaps, an order of answers, and one very odd row."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(600, 2)).repeat(3, axis=1)
    levels = np.digitize(traits + 0.4 * rng.normal(size=traits.shape), [-0.8, 0, 0.8])
    levels[432] = [0, 3, 0, 3, 0, 3]
    frame = pd.DataFrame(levels, columns=["a1", "a2", "a3", "b1", "b2", "b3"])
    frame["a1"] = frame["a1"].astype("Int64").mask(frame.index == 500)
    frame["b1"] = np.array(["Never", "Rarely", "Often", "Always"])[levels[:, 3]]
    return frame.assign(id=[*(f"r{row}" for row in range(598)), "=1+1", 'Zoë, "Z"'])


@pytest.fixture
def leave_on_disk(monkeypatch):
    def refuse(self):
        raise AssertionError("The whole table was read.")

    def start():
        monkeypatch.setattr("corexq.files.streams._MOST_CELLS_HELD", 2000)
        monkeypatch.setattr("corexq.files.file_rows._MAX_ROWS_PER_READ", 100)
        monkeypatch.setattr(ParquetRows, "whole", refuse)

    return start


def write_parts(frame, folder):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(frame.index, 12)):
        frame.loc[rows].to_parquet(folder / f"part.{number}.parquet")
    (folder / "README.md").write_text("About these data")
    return folder


def assert_same_scores(path, expected):
    pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(expected), atol=1e-3)


def odd_rows(folder):
    report = (folder / "report.html").read_text(encoding="utf-8")
    return re.findall(r'data-th="id">(.*?)<', report)


def test_parquet_gives_what_the_csv_gives(survey, tmp_path, leave_on_disk):
    survey.to_csv(tmp_path / "a.csv", index=False)
    parts = write_parts(survey, tmp_path / "parts")
    (tmp_path / "labels.csv").write_text("column,label\na1,The first item\n")
    options = (*QUICK, "--rows", "--labels", tmp_path / "labels.csv", "--out")
    assert run("tree", tmp_path / "a.csv", *options, tmp_path / "csv") == 0
    assert run("tree", parts, *options, tmp_path / "held") == 0
    for name in ("groups.csv", "scores.csv", "tree.svg"):
        assert (tmp_path / "held" / name).read_bytes() == (tmp_path / "csv" / name).read_bytes()

    leave_on_disk()
    disk, scores = tmp_path / "disk", tmp_path / "csv" / "scores.csv"
    assert run("tree", parts, *options, disk) == 0
    assert_same_scores(disk / "scores.csv", scores)
    assert pd.read_csv(scores)["id"].tolist()[-3:] == ["r597", "'=1+1", 'Zoë, "Z"']
    assert "The first item" in (disk / "tree.svg").read_text(encoding="utf-8")
    assert odd_rows(disk) == odd_rows(tmp_path / "csv")
    assert odd_rows(disk)[0] == "r432"
    assert run("apply", disk / "model.corexq", parts, "--out", tmp_path / "again.csv") == 0
    assert (tmp_path / "again.csv").read_bytes() == (disk / "scores.csv").read_bytes()


def test_neither_support_nor_unicode_forms_depend_on_where_the_rows_are(
    survey, tmp_path, leave_on_disk
):
    rng = np.random.default_rng(0)
    frame = survey.assign(weak=(survey["a2"] + 7 * rng.normal(size=600) > 1.5) * 1)
    frame.loc[::3, "b1"] = frame["b1"].replace({"Always": "Ａlways"})
    frame.to_parquet(file := tmp_path / "a.parquet")
    assert run("tree", file, "--stability", "--out", tmp_path / "held") == 0
    leave_on_disk()
    assert run("tree", file, "--stability", "--out", tmp_path / "disk") == 0
    for name in "groups.csv", "codebook.csv":
        held, disk = (pd.read_csv(tmp_path / folder / name) for folder in ("held", "disk"))
        pd.testing.assert_frame_equal(held, disk, atol=1e-3)


def test_options_hold_for_rows_on_disk(survey, tmp_path, leave_on_disk, monkeypatch, capsys):
    monkeypatch.setattr("corexq.cli.tree_results.pilot_rows", lambda n_columns: 200)
    order = pd.CategoricalDtype(["Never", "Rarely", "Often", "Always"], ordered=True)
    frame = survey.astype({"b1": order}).assign(n=np.arange(600) % 3).drop(columns="id")
    frame.set_axis(pd.RangeIndex(7, 607, name="case")).to_parquet(tmp_path / "a.parquet")
    leave_on_disk()
    options = ("--layers", 2, "--counts", "n", "--exclude", "a3", "--stability")
    assert run("tree", tmp_path / "a.parquet", *options, "--out", tmp_path) == 0
    groups = pd.read_csv(tmp_path / "groups.csv", index_col="column").drop("case")
    assert sorted(map(list, groups.groupby("factor").groups.values())) == [
        ["a1", "a2"],
        ["b1", "b2", "b3"],
    ]
    assert groups.loc["b1", "kind"] == "ordinal"
    assert groups["support"].min() > 0.9
    assert "Support is measured on a random" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "scores.csv")["case"].tolist() == list(range(7, 607))


def test_lists_records_and_bytes_are_set_aside(survey, tmp_path):
    odd = {"tags": [["a"], []] * 300, "record": [{"a": 1}] * 600, "image": [b"\xff", None] * 300}
    frame = pd.DataFrame(odd).join(survey.drop(columns="id").astype({"a2": "float16"}))
    frame.to_parquet(tmp_path / "a.parquet")
    assert run("tree", tmp_path / "a.parquet", *QUICK, "--out", tmp_path) == 0
    groups = pd.read_csv(tmp_path / "groups.csv", index_col="column")
    assert groups["set_aside"].dropna().to_dict() == dict.fromkeys(odd, "lists, records or bytes")


def test_an_array_on_disk(survey, tmp_path, leave_on_disk, capsys):
    values = survey[["a2", "a3", "b2", "b3"]].to_numpy()
    np.save(tmp_path / "a.npy", np.asfortranarray(values, ">i2"))
    assert run("tree", tmp_path / "a.npy", *QUICK, "--out", tmp_path / "held") == 0
    leave_on_disk()
    assert run("tree", tmp_path / "a.npy", *QUICK, "--out", tmp_path) == 0
    assert_same_scores(tmp_path / "scores.csv", tmp_path / "held" / "scores.csv")
    assert pd.read_csv(tmp_path / "groups.csv")["factor"].tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])

    # Every part of the file has an unseen answer of its own.
    values = values.copy()
    values[::100, 0] = range(10, 16)
    np.save(tmp_path / "b.npy", values)
    command = ("apply", tmp_path / "model.corexq", tmp_path / "b.npy", "--out", tmp_path / "s.csv")
    assert run(*command) == 0
    assert len(capsys.readouterr().err.splitlines()) == 4


def test_a_damaged_last_file_leaves_the_earlier_scores(survey, tmp_path, leave_on_disk, capsys):
    parts = write_parts(survey, tmp_path / "parts")
    assert run("tree", parts, *QUICK, "--no-rows", "--out", tmp_path / "out") == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    last = parts / "part.11.parquet"
    last.write_bytes(b"PAR1" + bytes(100) + last.read_bytes()[104:])
    leave_on_disk()
    model, scores = tmp_path / "out" / "model.corexq", tmp_path / "out" / "scores.csv"
    assert run("apply", model, parts, "--out", scores) == 1
    assert "as Parquet" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_topics_from_a_folder_of_parquet_files(tmp_path, leave_on_disk, capsys):
    rng = np.random.default_rng(0)
    themes = ["nasa orbit moon rocket launch shuttle", "hockey goal puck season team league"]
    texts = [" ".join(rng.choice(themes[row % 2].split(), 4)) for row in range(240)]
    texts[3] = None
    posts = pd.DataFrame({"post_id": np.arange(240) + 2**60, "body": texts})
    posts.to_csv(tmp_path / "a.csv", index=False)
    assert run("topics", tmp_path / "a.csv", "--topics", 2, "--out", tmp_path / "csv") == 0
    leave_on_disk()
    parts, disk = write_parts(posts, tmp_path / "parts"), tmp_path / "disk"
    assert run("topics", parts, "--topics", 2, "--rows", "--out", disk) == 0
    assert capsys.readouterr().out.count("240 documents (1 blank)") == 2
    assert_same_scores(disk / "scores.csv", tmp_path / "csv" / "scores.csv")
    assert pd.read_csv(disk / "scores.csv")["post_id"].equals(posts["post_id"])
    report = (disk / "report.html").read_text(encoding="utf-8")
    examples = cq.load(disk / "model.corexq").layers_[0].examples(texts)
    assert f'"documents":[["post_id {2**60 + int(examples["document"][0])}",' in report
    assert run("apply", disk / "model.corexq", parts, "--out", tmp_path / "again.csv") == 0
    assert (tmp_path / "again.csv").read_bytes() == (disk / "scores.csv").read_bytes()
