import csv

import pandas as pd

from corexq.files.output import write_csv


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "+x", "\tx", "-1.5", 'a\r"b", 身高', None]
    frame = pd.DataFrame({"=name": texts, "kind": pd.Categorical(texts), "x": -0.5})
    write_csv(frame, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    expected = [f"'{text}" for text in texts[:5]] + texts[5:7] + [""]
    assert header == ["'=name", "kind", "x"]
    assert rows == [[text, text, "-0.5"] for text in expected]
    assert frame["=name"][0] == "=1+1"
