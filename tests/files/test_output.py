import csv
import gzip

import pandas as pd

from corexq.files.output import write_csv, write_csv_parts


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


def test_parts_are_joined_and_a_late_accent_brings_the_byte_order_mark(tmp_path):
    parts = [pd.DataFrame({"who": ["a", None]}), pd.DataFrame({"who": ["\u00a0=é"]})]
    write_csv_parts(["who"], parts[:1], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes() == b'who\r\na\r\n""\r\n'
    write_csv_parts(["who"], parts, tmp_path / "a.csv.gz")
    written = gzip.decompress((tmp_path / "a.csv.gz").read_bytes())
    assert written.decode() == '\ufeffwho\r\na\r\n""\r\n\'\u00a0=é\r\n'
