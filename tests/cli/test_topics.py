import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.cli import main

THEMES = {
    "lost": "card lost stolen missing wallet",
    "declined": "card declined refused till shop",
    "late": "parcel late waiting delayed slow",
    "broken": "parcel broken damaged cracked wet",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command beside tickets.csv and its vectors."""
    rng, kinds = np.random.default_rng(0), np.resize(list(THEMES), 240)
    texts = [" ".join(["Acme", *rng.choice(THEMES[k].split(), 4, replace=False)]) for k in kinds]
    columns = {
        "body": [None, *texts[1:]],
        "label": np.where(np.arange(240) < 12, kinds, None),
        "plan": np.where((kinds == "late") | (rng.random(240) < 0.3), "free", "paid"),
        "day": np.repeat(["20/01/2024", "02/03/2024"], 120),
        "weight": rng.integers(1, 4, 240),
    }
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(columns).to_csv("tickets.csv", index=False)
    np.save("vectors.npy", rng.normal(size=(4, 32))[np.arange(240) % 4] + rng.random((240, 32)))
    return lambda command: main(command.split())


def test_known_topics_with_vectors_by_group_and_month(run, tmp_path, capsys):
    (tmp_path / "skip.txt").write_bytes(b"\xef\xbb\xbfAcme, shops\r\n")
    fitting = "--topics 4 --known label --embeddings vectors.npy --stop-words skip.txt --layers 2"
    shares = "--by plan day --freq M --weights weight"
    assert run(f"topics tickets.csv {fitting} {shares} --rows --out out") == 0
    printed = capsys.readouterr().out
    assert "of the answers have no topic" in printed
    assert "late" in printed.partition("shares differ")[2]
    main_topics = pd.read_csv("out/scores.csv")["main_topic"]
    assert (main_topics == np.resize(list(THEMES), 240))[1:].mean() > 0.95
    assert pd.isna(main_topics[0])
    assert not {"acme", "shop"} & set(cq.load("out/model.corexq").layers_[0].vocabulary_)
    table = pd.read_csv("out/comparison.csv")
    assert table.groupby("layer").size().tolist() == [16, 8]
    assert table.query("name == 'late'")["n"].sum() == 239
    assert table["day"].str[:7].unique().tolist() == ["2024-01", "2024-03"]

    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "240 documents from tickets.csv" in report
    assert "By “plan” and “day”, the groups differ" in report and "free, 2024-03-01" in report

    assert run("apply out/model.corexq tickets.csv --out new.csv") == 1
    assert "--embeddings" in capsys.readouterr().err
    assert run("apply out/model.corexq tickets.csv --embeddings vectors.npy --out new.csv") == 0
    assert (tmp_path / "new.csv").read_bytes() == (tmp_path / "out/scores.csv").read_bytes()


def test_editing_a_saved_model(run, tmp_path):
    assert run("topics tickets.csv --topics 4 --stability --out first") == 0
    assert pd.read_csv("first/factors.csv")["support"].min() > 0.8
    assert "every topic comes back" in (tmp_path / "first/report.html").read_text("utf-8")
    edits = "--merge 0,2 --drop 1 --names 3=Last"
    assert run(f"topics tickets.csv --model first/model.corexq {edits} --out second") == 0
    before, after = pd.read_csv("first/scores.csv"), pd.read_csv("second/scores.csv")
    assert list(after) == ["topic_0", "Last", "main_topic", "has_topic_0", "has_Last"]
    assert after["Last"].equals(before["topic_3"])
    assert after["topic_0"].equals(before[["topic_0", "topic_2"]].max(axis=1))

    pd.read_csv("tickets.csv").replace("slow", "tardy", regex=True).to_csv("new.csv", index=False)
    assert run("topics new.csv --model first/model.corexq --update --out third") == 0
    assert "tardy" in pd.read_csv("third/groups.csv")["column"].tolist()

    pd.DataFrame({"body": ["mortgage rate rose"] * 30}).to_csv("new.csv", index=False)
    assert run("topics new.csv --model first/model.corexq --update --out third") == 0
    assert pd.read_csv("third/factors.csv")["label"][4] in ("mortgage", "rate", "rose")


def test_several_codes_in_a_cell_and_a_column_for_each_topic(run, capsys):
    table = pd.read_csv("tickets.csv")[4:].reset_index(drop=True)
    kinds = np.resize(list(THEMES), len(table))
    table["body"] += np.where(table.index % 3 == 0, "; the app is slow to load", "")
    codes = [[kind] * (kind != "broken") + ["app"] * (i % 3 == 0) for i, kind in enumerate(kinds)]
    table["label"] = pd.Series(["; ".join(own) or "none" for own in codes[:60]])
    table.loc[len(table) - 1, "body"] = "No comment."
    table.to_csv("coded.csv", index=False)
    assert run("topics coded.csv --topics 5 --known label --passages --out out") == 0
    assert "(1 with no answer)" in capsys.readouterr().out
    scores = pd.read_csv("out/scores.csv")
    for code in ("app", "lost", "declined", "late"):
        assert scores[f"has_{code}"][:-1].tolist() == [int(code in own) for own in codes[:-1]]
    assert scores.filter(like="has_").iloc[-1].isna().all()
    passages = pd.read_csv("out/passages.csv").query("name == 'app'")
    assert set(passages["text"]) == {"the app is slow to load"}
    assert passages["document"].tolist() == list(range(1, len(table), 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--update", "--update needs --model"),
        ("--model tickets.csv --topics 3", "--topics is for a new fit"),
        ("--by town", "no column 'town'"),
        ("--embeddings tickets.csv", "as a NumPy array"),
        ("--topics 4 --drop 9", "no topic '9'"),
    ],
)
def test_mistakes(run, options, message, capsys, tmp_path):
    assert run(f"topics tickets.csv {options} --out out") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
