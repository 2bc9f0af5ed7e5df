import gzip
import pickle
import re
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pyreadstat
import pytest

from corexq import read_table
from corexq.files.parquet import ParquetRows


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", "008", "009"],
            "land": ["NA", "US", "US"],
            "n": [1, 2, 3],
            "x": [1.234, np.nan, 2],
        }
    )
    path = tmp_path / "export.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Wave 2"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Our survey"
    pd.testing.assert_frame_equal(read_table(path), frame)
    assert '"Data"' in read_table(path).attrs["notes"][0]
    assert list(read_table(path, sheet="Cover")) == ["About"]
    with pytest.raises(ValueError, match="only Cover, Data"):
        read_table(path, sheet="Results")


def test_a_workbook_mixes_numeric_cells_with_decimal_commas(tmp_path):
    cells = {"mixed": ["2,5", 1.234], "numeric": [1.234, 2.0], "typed": ["1.234", "950"]}
    pd.DataFrame(cells).to_excel(tmp_path / "a.xlsx", index=False)
    expected = {"mixed": [2.5, 1.234], "numeric": [1.234, 2], "typed": [1234, 950]}
    assert read_table(tmp_path / "a.xlsx").to_dict("list") == expected


def test_formulas_give_their_values_or_else_their_text(tmp_path):
    pd.DataFrame({"a": ["=1+1", 3], "b": [5, 6]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx")["a"].tolist() == ["=1+1", "3"]
    with ZipFile(tmp_path / "a.xlsx") as old, ZipFile(tmp_path / "worked.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", old.read(name)))
    assert read_table(tmp_path / "worked.xlsx")["a"].tolist() == [2, 3]


def test_spss_keeps_order_wording_and_missing_codes(tmp_path):
    answers = {1: "Never", 2: "Sometimes", 3: "Always", 9: "Refused"}
    pyreadstat.write_sav(
        pd.DataFrame(
            {"often": [3, 1, 9], "scale": [1, 4, 7], "kind": [2, 1, 1], "word": ["a", "A", ""]}
        ),
        tmp_path / "a.sav",
        column_labels={"often": "How often?"},
        variable_value_labels={
            "often": answers,
            "scale": {1: "Low", 7: "High"},
            "kind": {1: "x", 2: "x"},
        },
        missing_ranges={"often": [9]},
        variable_measure={"kind": "nominal"},
    )
    frame = read_table(tmp_path / "a.sav")
    assert frame["often"].dtype == pd.CategoricalDtype(["Never", "Sometimes", "Always"], True)
    assert frame["often"].cat.codes.tolist() == [2, 0, -1]
    assert frame["scale"].tolist() == [1, 4, 7]
    assert frame["kind"].tolist() == ["x (2)", "x (1)", "x (1)"]
    assert not frame["kind"].cat.ordered
    assert frame["word"].value_counts().to_dict() == {"a": 2}
    assert frame.attrs["labels"] == {"often": "How often?"}


def test_parquet_keeps_types_and_the_index(tmp_path):
    order = pd.CategoricalDtype(["low", "LOW", "high"], ordered=True)
    frame = pd.DataFrame(
        {"a": pd.Series(["low", "LOW", "high"], dtype=order), "b": ["Yes", "yes ", None]}
    )
    frame.set_axis(pd.Index(["x", "y", "z"], name="who")).to_parquet(tmp_path / "a.parquet")
    read = read_table(tmp_path / "a.parquet")
    assert read["who"].tolist() == ["x", "y", "z"]
    assert read["a"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert read["b"].value_counts().to_dict() == {"Yes": 2}


def test_parquet_does_not_round_long_ids(tmp_path):
    pyarrow.parquet.write_table(pa.table({"id": [2**60 + 1, None]}), tmp_path / "a.parquet")
    assert int(read_table(tmp_path / "a.parquet")["id"][0]) == 2**60 + 1


def test_a_folder_of_parquet_files_whose_columns_differ(tmp_path):
    pd.DataFrame({"a": [1, 2], "note": None}).to_parquet(tmp_path / "part-2.parquet")
    pd.DataFrame({"b": [7], "a": [2.5], "note": "x"}).to_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).to_csv(index=False).split() == [
        "a,note,b",
        "1.0,,",
        "2.0,,",
        "2.5,x,7",
    ]


def test_a_partitioned_data_set_and_a_filtered_one(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "wave": [1, 2, 2]})
    frame.to_parquet(tmp_path, partition_cols=["wave"], index=False)
    assert read_table(tmp_path).to_dict("list") == frame.to_dict("list")
    some = pyarrow.dataset.dataset(tmp_path).filter(pyarrow.dataset.field("a") > 1)
    assert ParquetRows(some).whole()["a"].tolist() == [2, 3]


def test_gzipped_parquet_with_decimals_and_wording(tmp_path):
    frame = pd.DataFrame({"id": [Decimal(2**60 + 1)], "price": [Decimal("0.07")]})
    frame.attrs["labels"] = {"price": "Paid"}
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress(frame.to_parquet()))
    read = read_table(tmp_path / "a.parquet.gz")
    assert read.to_dict("list") == {"id": [2**60 + 1], "price": [0.07]}
    assert read.attrs["labels"] == {"price": "Paid"}
    copied = pickle.loads(pickle.dumps(ParquetRows(tmp_path / "a.parquet.gz")))
    assert copied.whole()["id"].tolist() == [2**60 + 1]


def test_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, "yes")], [("n", "i1"), ("word", "U3")]))
    assert read_table(tmp_path / "a.npy").to_dict("list") == {"n": [1], "word": ["yes"]}
    for array, cause in [(np.ones(3), r"shape \(3,\)"), (np.array([[None]]), "Python objects")]:
        np.save(tmp_path / "a.npy", array)
        with pytest.raises(ValueError, match=cause):
            read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["survey.xls", "survey.ods"])
def test_other_workbooks(name):
    """The samples, written by xlwt and odfpy, have a title and a blank row above this table."""
    expected = {
        "id": ["007", "008", "009"],
        "answer": ["Café", "NA", "Café"],
        "n": [1, 2, 3],
        "x": [1.5, np.nan, 2.25],
        "ok": [True, False, True],
    }
    read = read_table(Path(__file__).parent / "samples" / name)
    pd.testing.assert_frame_equal(read, pd.DataFrame(expected))


def test_an_xls_that_holds_a_zipped_theme_is_read_as_an_xls(tmp_path):
    plain, path = Path(__file__).parent / "samples/survey.xls", tmp_path / "themed.xls"
    path.write_bytes(plain.read_bytes())
    with ZipFile(path, "a") as archive:
        archive.writestr("theme/theme/theme1.xml", "<theme/>")
    path.write_bytes(path.read_bytes().ljust(plain.stat().st_size + 512, b"\0"))  # a whole sector
    pd.testing.assert_frame_equal(read_table(path), read_table(plain))


def test_compressed_spss(tmp_path):
    frame = pd.DataFrame({"n": [1.0, 2.5], "word": ["Café", "b"]})
    pyreadstat.write_sav(frame, tmp_path / "a.zsav", column_labels={"n": "Size"}, compress=True)
    read = read_table(tmp_path / "a.zsav")
    assert (read.to_dict("list"), read.attrs["labels"]) == (frame.to_dict("list"), {"n": "Size"})


def _write_parts(folder, parts):
    for name, columns in parts.items():
        (folder / name).mkdir()
        pd.DataFrame(columns).to_parquet(folder / name / "0.parquet")


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"w=1": {"w": [1], "q": [5]}, "w=2": {"w": [2], "q": [6]}}, {"w": [1, 2], "q": [5, 6]}),
        ({"w=007": {"q": [5]}, "w=12": {"q": [6]}}, {"q": [5, 6], "w": ["007", "12"]}),
        ({"w=1": {"q": [5]}, "w=2": {"q": ["six"]}}, {"q": ["5", "six"], "w": [1, 2]}),
    ],
)
def test_a_folders_keys_are_read_as_stored(tmp_path, parts, expected):
    _write_parts(tmp_path, parts)
    assert read_table(tmp_path).to_dict("list") == expected


def test_a_stray_cell_costs_nothing_and_a_vast_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [("a", "b"), (1, 2), (3, 4)]:
        book.active.append(row)
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    frame = read_table(tmp_path / "a.xlsx")
    assert frame.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert "XFD1048576" in frame.attrs["notes"][0]
    for step in range(1, 20):
        book.active.cell(step * 50_000, step * 600, "x")
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="limit of 30,000,000 cells"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
@pytest.mark.parametrize("missing", [9, "skipped", {"q": 9}])
def test_missing_matches_a_code_or_its_label(tmp_path, suffix, missing):
    write = pyreadstat.write_sav if suffix == ".sav" else pyreadstat.write_dta
    labels = {"q": {1: "Low", 2: "High", 9: "Skipped"}}
    path = tmp_path / f"a{suffix}"
    write(
        pd.DataFrame({"q": [2, 9, 1]}), path, column_labels=["How?"], variable_value_labels=labels
    )
    frame = read_table(path, missing=missing)
    assert frame["q"].cat.categories.tolist() == ["Low", "High"]
    assert frame["q"].isna().tolist() == [False, True, False]
    assert frame.attrs["labels"] == {"q": "How?"}
    assert frame.attrs["notes"] == []


def test_spss_dates_text_codes_and_stray_bytes(tmp_path):
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"day": [13.9e9, 9e15, 5.0], "q": ["10", "2", "1"], "t": ["aXb"] * 3}),
        path,
        variable_format={"day": "DATE11"},
        variable_value_labels={"q": {"1": "one", "10": "ten", "2": "two"}},
        missing_ranges={"day": [{"lo": -np.inf, "hi": 100}]},
    )
    frame = read_table(path)
    assert frame["day"].dt.year.fillna(0).tolist() == [2023, 0, 0]
    assert frame["q"].cat.categories.tolist() == ["one", "two", "ten"]
    path.write_bytes(path.read_bytes().replace(b"aXb", b"a\xffb"))
    with pytest.raises(ValueError, match="latin1"):
        read_table(path)
    assert read_table(path, "latin1")["t"][0] == "aÿb"


@pytest.mark.parametrize("version", [10, 13, 15])
def test_statas_lettered_gaps_utf8_and_an_impossible_date(tmp_path, version):
    table = pd.DataFrame({"q": [1, "a", 2], "town": ["Zürich", "Łódź", "Ås"], "day": [1, 2e9, 3]})
    pyreadstat.write_dta(
        table,
        tmp_path / "t.dta",
        version=version,
        variable_format={"day": "%td"},
        variable_value_labels={"q": {1: "no", 2: "yes", "a": "refused"}},
        missing_user_values={"q": ["a"]},
    )
    frame = read_table(tmp_path / "t.dta")
    assert frame["q"].cat.codes.tolist() == [0, -1, 1]
    assert frame["town"].tolist() == table["town"].tolist()
    assert frame["day"].dt.day.fillna(0).tolist() == [2, 0, 4]


def test_an_old_stata_file_in_latin1(tmp_path):
    pd.DataFrame({"town": ["Zürich", "Ås"], "n": [1, 2]}).to_stata(tmp_path / "t.dta", version=117)
    assert read_table(tmp_path / "t.dta")["town"].tolist() == ["Zürich", "Ås"]


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_transport_file(tmp_path, version):
    table = pd.DataFrame({"Q1": [0, 1.5, None], "WORD": ["a", "", "b"], "DAY": [0, 366, 1]})
    options = {"column_labels": {"Q1": "Pain"}, "variable_format": {"DAY": "DATE9"}}
    pyreadstat.write_xport(table, tmp_path / "t.xpt", file_format_version=version, **options)
    frame = read_table(tmp_path / "t.xpt")
    np.testing.assert_array_equal(frame["Q1"], table["Q1"])
    assert frame["WORD"].isna().tolist() == [False, True, False]
    assert frame["DAY"].dt.year.tolist() == [1960, 1961, 1960]
    assert frame.attrs["labels"] == {"Q1": "Pain"}


@pytest.mark.parametrize("suffix", [".xpt", ".sas7bdat"])
def test_a_damaged_sas_file_is_named(tmp_path, suffix):
    (file := tmp_path / f"t{suffix}").write_bytes(b"q1,q2\n1,2\n" * 200)
    with pytest.raises(ValueError, match="as a SAS"):
        read_table(file)


def test_parquet_files_whose_ordered_categories_differ(tmp_path):
    for n, own in enumerate([["high", "top"], ["low", "mid"], ["mid", "high"]]):
        pd.DataFrame({"q": pd.Categorical(own, own, True)}).to_parquet(tmp_path / f"{n}.parquet")
    for frame in (read_table(tmp_path), ParquetRows(tmp_path).head):
        assert frame["q"].cat.categories.tolist() == ["low", "mid", "high", "top"]
    assert read_table(tmp_path)["q"].tolist() == ["high", "top", "low", "mid", "mid", "high"]


@pytest.mark.parametrize("line", ["END OF FILE", "END OF FILE,,\r\n", "\n(2 rows affected)\n"])
def test_a_closing_line_is_no_row(tmp_path, line):
    (tmp_path / "t.csv").write_text(f"a,b,c\n1,2,3\n4,5,6\n{line}")
    assert read_table(tmp_path / "t.csv")["a"].tolist() == [1, 4]
    (tmp_path / "t.csv").write_text("a,b,c\n1,2,3\n4,5,6\n7")
    with pytest.raises(ValueError, match="line 4"):
        read_table(tmp_path / "t.csv")


def test_only_a_form_that_nobody_opened_has_gaps_for_its_boxes(tmp_path):
    rows = ["1,0,0,,0", "2,0,0,,2", "3,0,1,,0", "4,0,0,7,0"]
    header = "record_id,diet___1,diet___2,meals,diet_complete"
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    assert read_table(tmp_path / "t.csv")["diet___1"].isna().tolist() == [True, *[False] * 3]
