import csv
import gzip
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corexq import read_table

CLEAN = pd.DataFrame(
    {
        "id": [f"{number:03d}" for number in range(12)],
        "country": ["NA", "US", "DE"] * 4,
        "drink": ["None", "Café, black", 'Tea "to go"', "None"] * 3,
        "rating": [1, 5, 3, 2, 4, 4] * 2,
        "größe": [1.5, np.nan, -2.25, 1234.125] * 3,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = TEXT.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="survey.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


SAVED_AS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "sep line": "sep=|\n" + CLEAN.to_csv(index=False, sep="|"),
    "all quoted": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "cp1252": TEXT.encode("cp1252"),
    "utf-16": TEXT.encode("utf-16"),
    "CR": TEXT.replace("\n", "\r"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "title": lines("Drinks, wave 2", "", TEXT),
    "padded title": lines("Drinks,,,,", "Exported,2024,,,", ",,,,", TEXT),
    "group headings": lines("Who,Who,What,What,What", TEXT),
    "units": lines(HEADER, ",,,points,cm", *ROWS),
    "empty lines": lines("", HEADER, "", *ROWS[:5], "", "  ", *ROWS[5:], "", ",,,,"),
    "double spaced": TEXT.replace("\n", "\r\r\n"),
    "header again": lines(HEADER, *ROWS[:5], HEADER, *ROWS[5:]),
    "total": lines(HEADER, *ROWS, "Total,,,38,3700.125"),
    "footnote": lines(HEADER, *ROWS, "", "Source: our panel"),
    "separator after every line": TEXT.replace("\n", ",\n"),
    "separator after data only": lines(HEADER, *(row + "," for row in ROWS)),
    "R's NA": CLEAN.to_csv(index=False, na_rep="NA"),
    "case and spaces": lines(HEADER, *ROWS[:-1], ROWS[-1].replace("None", " NONE ")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    pd.testing.assert_frame_equal(read(SAVED_AS[form]), CLEAN)


def test_gzip_and_suffixes_in_capitals(read):
    pd.testing.assert_frame_equal(read(gzip.compress(TEXT.encode()), "SURVEY.CSV.GZ"), CLEAN)


def test_notes_say_what_was_inferred_and_nothing_else(read):
    assert read(TEXT).attrs["notes"] == []
    messy = lines("Drinks", "", SAVED_AS["semicolons and decimal commas"]).encode("cp1252")
    notes = " ".join(read(messy).attrs["notes"])
    assert all(word in notes for word in ("cp1252", "semicolons", '"Drinks"', "größe"))


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Иногда Редко", "cp1251"),
        ("Ποτέ Συχνά", "cp1253"),
        ("ma³o du¿o", "cp1252"),
        ("同意 不同意", "gbk"),
    ],
)
def test_a_legacy_encoding_is_refused_not_garbled(read, words, encoding):
    with pytest.raises(ValueError, match="encoding"):
        read(lines("a,b", *[words.replace(" ", ",")] * 5).encode(encoding))


def test_someone_who_answered_nothing_keeps_their_row(read):
    frame = read(lines(HEADER, ",,,,", *ROWS[:5], ",,,,", *ROWS[5:], ",,,,"))
    assert frame.index[frame.isna().all(axis=1)].tolist() == [0, 6, 14]


def test_ticks_in_one_cell_are_no_decimals(read):
    ticks = ["1,3", "1,10", "2", "2,3"]
    for separator in ",;":
        text = pd.DataFrame({"ticks": ticks, "n": range(4)}).to_csv(index=False, sep=separator)
        assert read(text)["ticks"].tolist() == ticks
    assert read("a;b\n1,5;1,10\n2,5;2,30\n").to_numpy().tolist() == [[1.5, 1.1], [2.5, 2.3]]


def test_numbered_questions_are_a_header(read):
    names = [f"{section}.{item}" for section in (1, 2) for item in range(1, 11)]
    values = np.random.default_rng(0).integers(1, 6, size=(30, 20))
    assert list(read(pd.DataFrame(values, columns=names).to_csv(index=False))) == names


def test_a_last_respondent_who_says_average_is_no_total(read):
    rows = ["Good,Poor,3", "Poor,Good,4"] * 5
    assert len(read(lines("a,b,c", *rows, "Average,Good,3"))) == 11
    assert len(read(lines("a,b,c", *rows, "Average,,3.5"))) == 10


def test_stray_quotes_in_a_tsv_swallow_no_rows(read):
    texts = ['"Never again', "fine", 'a screen of 15"', "good"]
    frame = read(lines("n\ttext", *(f"{n}\t{text}" for n, text in enumerate(texts))), "a.tsv")
    assert frame["text"].tolist() == texts


def test_cells_between_spaces(read):
    assert read("a b c\n3 272 487\n 4  100 200 \n").to_numpy().tolist() == [
        [3, 272, 487],
        [4, 100, 200],
    ]
    assert read("people\n3 272 487\n4 100 200\n")["people"].tolist() == [3272487, 4100200]


def test_missing_codes_by_column(read):
    frame = read("a,b\n9,9\n1,skip\n", missing=[{"a": 9, "b": "Skip"}, 77])
    assert frame.isna().to_numpy().tolist() == [[True, False], [False, True]]
    assert frame.attrs["missing"] == {"a": [9], "b": ["skip"]}
    assert frame.attrs["notes"] == ["No cell holds the missing code: 77."]
    with pytest.raises(ValueError, match="no column 'c'"):
        read("a,b\n9,9\n", missing={"c": 9})


def test_a_gzip_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("corexq.files.text.MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(ValueError, match="limit of 1 MB"):
        read(gzip.compress(b"1,2\n" * 10**6), "a.csv.gz")


def test_another_encoding_is_an_option(read):
    frame = read("имя,ответ\nОля,да\n".encode("cp1251"), encoding="cp1251")
    assert frame.to_dict("list") == {"имя": ["Оля"], "ответ": ["да"]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1 200"], [1234.5, 1200]),
        (["1,234", "950"], [1234, 950]),
        (["$1,200.50", "($3)", "−4"], [1200.5, -3, -4]),
        (["12%", "5.5 %"], [12, 5.5]),
        (["1e-3", "+2", "-inf", "n/a", "#DIV/0!"], [0.001, 2, -np.inf, np.nan, np.nan]),
        (["12345678901234567890", "2"], ["12345678901234567890", "2"]),
        (["02134", "10001"], ["02134", "10001"]),
        (["1,2,3", "1,2"], ["1,2,3", "1,2"]),
        (["None", "1", "2"], ["None", "1", "2"]),
        (["TRUE", "false"], [True, False]),
    ],
)
def test_cells(read, cells, expected):
    frame = read(lines("x,y", *(f'"{cell}",a' for cell in cells)))
    np.testing.assert_equal(frame["x"].tolist(), expected)


def test_a_number_with_two_readings_is_settled_by_the_file_or_the_user(read):
    assert read("a;b\n1,234;0,5\n2;1\n")["a"][0] == 1.234
    assert read("a;b\n1,234;0.5\n2;1\n")["a"][0] == 1234
    with pytest.raises(ValueError, match=r"'a', 1,234 .*decimal"):
        read("a;b\n1,234;5\n2;1\n")
    assert read("a;b\n1,234;5\n2;1\n", decimal=",")["a"][0] == 1.234


def test_na_among_words_is_missing_where_the_file_uses_it_so(read):
    frame = read("q1,q2,land\nYes,NA,NA\nNA,No,US\n")
    assert frame.isna().sum().tolist() == [1, 1, 0]
    assert read("region,x\nNA,1\nEurope,2\n")["region"][0] == "NA"


def test_a_word_among_numbers_is_named_and_can_be_a_missing_code(read):
    text = lines("a,b", *(f"{number},99" for number in range(9)), "Don't know,1")
    assert '"Don\'t know" in a' in read(text).attrs["notes"][0]
    frame = read(text, missing=["don't know", 99])
    assert (frame["a"].sum(), frame["b"].sum()) == (36, 1)


def test_ids_that_differ_in_case_or_zeros_stay_apart(read):
    frame = read("ResponseId,case_id\nR_aB,1.1\nR_Ab,1.10\n")
    assert frame.nunique().tolist() == [2, 2]


def test_names(read):
    assert list(read(",a,a,a (2), b \n1,x,x,x,x\n")) == ["column 1", "a", "a (3)", "a (2)", "b"]
    assert list(read("0,1,2\n0,1,2\n2,1,0\n")) == ["0", "1", "2"]
    assert read('"a","b","c"\n"r1",1,2,3\n"r2",4,5,6\n"r3",7,8,9\n')["a"].tolist() == [1, 4, 7]


def test_a_table_without_a_header_keeps_its_first_row(read):
    values = np.random.default_rng(0).integers(1, 6, size=(30, 6))
    frame = read(pd.DataFrame(values).to_csv(index=False, header=False))
    np.testing.assert_array_equal(frame, values)


@pytest.mark.parametrize(
    ("first", "others"),
    [
        ("Refused,Refused,Refused", ["1,2,3", "3,2,1"]),
        (",Refused,Refused", ["1,2,3", "3,2,1"]),
        ("Refused,Don't know,Refused", ["1,2,3", "3,2,1"]),
        ("rare,rarer,rarest", ["x,y,x", "y,x,y"]),
        (",Response,1", ["x,Request,1", "y,Response,2"]),
    ],
)
def test_an_unusual_first_respondent_is_not_a_header(read, first, others):
    assert len(read(lines("a,b,c", first, *others * 9))) == 19


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ('Title\n\na,b,c\n1,"x\ny",3\n1,2\n1,2,3\n1,2,3,\n', r"line 6: 2 cells where 3 .* 8\."),
        ('a,b\n1,"open\n2,x\n3,y\n', "line 2: a quote"),
        ('a,b\n1,"open\n2,x\n3,"again\n4,z\n', "line 2: a quote"),
        (b"\x89PNG\x81\x8d\x00", "not text"),
        (TEXT.encode("utf-16-le"), "UTF-16"),
    ],
)
def test_bad_files_name_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.sav", "a.csv.gz", "a.dta"])
def test_a_file_that_is_not_what_its_suffix_says(read, name):
    with pytest.raises(ValueError, match=name):
        read(TEXT, name)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text('ab ,;\t|"\n\ré', max_size=8), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_any_text_cell_survives(texts, separator):
    cells = [f"<{position}{text}>" for position, text in enumerate(texts)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("n", "text"), *enumerate(cells)])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        path.write_bytes(buffer.getvalue().encode())
        assert read_table(path)["text"].tolist() == cells


@st.composite
def small_tables(draw):
    n_rows = draw(st.integers(3, 8))
    cells = [
        st.integers(-5, 2000),
        st.integers(-9999, 9999).map(lambda hundredths: hundredths / 100),
        st.sampled_from(["Agree", "so, so", 'a "b"', "x; y", "two\nlines", "é|è", None]),
    ]
    kinds = draw(st.lists(st.sampled_from(cells), min_size=1, max_size=4))
    columns = [
        draw(st.lists(kind, min_size=n_rows, max_size=n_rows)) for kind in [cells[0], *kinds]
    ]
    return pd.DataFrame(dict(zip(["count", "b", "c d", "é", "e, f"], columns, strict=False)))


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    small_tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(".,"),
    st.sampled_from([[], ["Wave 2"], ["Our survey", ""]]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_small_table_reads_back_or_is_refused(table, separator, quoting, mark, title, end):
    buffer = io.StringIO()
    rows = [
        [str(c).replace(".", mark) if isinstance(c, float) and c == c else c for c in row]
        for row in table.astype(object).where(table.notna(), None).itertuples(index=False)
    ]
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows([table.columns, *rows])
    text = "".join(line + end for line in title) + buffer.getvalue().replace("\r\n", end)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        path.write_bytes(text.encode())
        try:
            frame = read_table(path)
        except ValueError as error:
            assert "decimal" in str(error)
            return
    found, saved = (each.astype(object).where(each.notna(), None) for each in (frame, table))
    assert found.to_dict("list") == saved.to_dict("list")


def test_surveymonkey(read):
    frame = read(
        lines(
            "Respondent ID,Age,Which pets?,,,How good is...,",
            ",Response,Cat,Dog,Other (please specify),Food,Service",
            "11,Young,Cat,,,Good,",
            "12,Old,,,Newt,Bad,Good",
            "13,Old,,,,,Good",
        )
    )
    assert list(frame)[:3] == ["Respondent ID", "Age", "Which pets? - Cat"]
    assert frame["Which pets? - Cat"].tolist() == [True, False, pd.NA]
    assert frame["Which pets? - Dog"].tolist() == [False, False, pd.NA]
    assert frame["How good is... - Service"].isna().tolist() == [True, False, False]
    assert frame.attrs["labels"]["How good is... - Food"] == "How good is... - Food"


@pytest.mark.parametrize("import_ids", [True, False])
def test_qualtrics(read, import_ids):
    header = ["ResponseId,Q1,Q2_1,Q2_2,Q3", "Response ID,How old?,Pets - Cat,Pets - Dog,Happy?"]
    header += [",".join(['"{""ImportId"":""QID1""}"'] * 5)] * import_ids
    frame = read(lines(*header, *["1,30,Cat,,Yes", "2,41,,Dog,No"] * 5))
    assert frame.iloc[:2, 1:].to_numpy().tolist() == [
        [30, True, False, "Yes"],
        [41, False, True, "No"],
    ]
    assert frame[["Q1"]].attrs["labels"]["Q1"] == "How old?"
    assert frame.attrs["labels"]["Q2_2"] == "Pets - Dog"


def test_the_star_wars_export(data_dir):
    frame = read_table(data_dir / "surveymonkey_starwars" / "StarWars.csv")
    assert frame.shape == (1186, 38)
    assert frame.iloc[:, 3].value_counts().to_dict() == {True: 673, False: 162}
    assert frame.attrs["labels"][frame.columns[15]].endswith("with him/her. - Han Solo")


def test_real_files_match_pandas(data_dir):
    for name in ("big5/sample_cr_line_ends.csv", "bfi/data.csv"):
        pd.testing.assert_frame_equal(read_table(data_dir / name), pd.read_csv(data_dir / name))


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("a,b,\n1,2,3\n4,5,6\n", ["a", "b", "column 3"], 2),
        ("a,\n1,2\n3,4\n5,6\n", ["a", "column 2"], 3),
        ("name,score,\nAnn,3,ok\nBo,4,late\nCy,5,ok\n", ["name", "score", "column 3"], 3),
        ("a,,c\n1,2,3\n4,5,6\n2,2,1\n", ["a", "column 2", "c"], 3),
        ("Sales,\nregion,total\nNorth,5\nSouth,7\n", ["region", "total"], 2),
        ("Sales,March,\nregion,2019,2020\nNorth,5,6\nSouth,7,8\n", ["region", "2019", "2020"], 2),
        ("Source:,Lab,\nmouse,10,20\nA,5,6\nB,7,8\n", ["mouse", "10", "20"], 2),
    ],
)
def test_a_narrow_header_with_a_blank_cell_is_told_from_a_title(read, text, names, n_rows):
    frame = read(text)
    assert (list(frame.columns), len(frame)) == (names, n_rows)


def test_apostrophes_of_any_shape_are_one_answer(tmp_path):
    rows = "q,n\nI don't,1\nI don’t,2\nI don't,Don’t know\nI do,3\n"
    (file := tmp_path / "survey.csv").write_text(rows, "utf-8")
    frame = read_table(file, missing="don't know")
    assert frame["q"].tolist() == ["I don't"] * 3 + ["I do"]
    assert frame["n"].sum() == 6


def test_long_columns_that_hardly_repeat_are_read_like_short_ones(tmp_path):
    rows = [f"{i / 8},k{i},{i + 1}" for i in range(2500)] + ["NA, k1 ,007", " 0.5 ,,2"]
    (tmp_path / "t.csv").write_text("\n".join(["size,word,code", *rows, "Total,x,9"]))
    frame = read_table(tmp_path / "t.csv")
    assert frame["size"].fillna(-1).tolist() == [i / 8 for i in range(2500)] + [-1, 0.5]
    assert frame["word"].fillna("gap").tolist()[-3:] == ["k2499", "k1", "gap"]
    assert frame["code"].tolist()[-3:] == ["2500", "007", "2"]
    assert "joined in: word" in " ".join(frame.attrs["notes"]).replace('"', "")


@pytest.mark.parametrize(("n_answers", "is_joined"), [(3000, True), (5000, True), (5001, False)])
def test_spellings_are_joined_up_to_the_same_point_in_a_long_column(read, n_answers, is_joined):
    texts = [f"{'aA'[row // n_answers % 2]}nswer {row % n_answers}" for row in range(10_000)]
    frame = read(lines("reply,n", *(f"{text},1" for text in texts)))
    assert frame["reply"].nunique() == (n_answers if is_joined else len(set(texts)))


@pytest.mark.parametrize("cell", ['"two\nlines"', ' "a, b"', '"say ""so"""', "5'11\""])
def test_an_unusual_cell_far_down_is_read_as_it_is_at_the_top(read, cell):
    rows = [f"{'word ' * 200},{number}" for number in range(5000)]  # more than Arrow's block
    top, far = (read(lines("a,b", *rows[:row], f"{cell},0", *rows[row:])) for row in (5, 4900))
    assert far["a"][4900] == top["a"][5] == next(csv.reader([cell], skipinitialspace=True))[0]
    assert len(far) == len(top) == 5001


def test_a_cell_of_two_lines_across_the_end_of_a_block_keeps_its_row(read):
    rows = [f"{'w' * 97},1"] * (2**22 // 100 - 1)  # the block ends in the cell's second line
    cell = f"{'x' * 90}\n{'y' * 40},2\nz"
    frame = read(lines("a,b", *rows, f'"{cell}",3', *rows[:50]))
    assert len(frame) == len(rows) + 51 and frame.iloc[len(rows)].tolist() == [cell, 3]


def test_every_column_can_be_changed_in_place(read):
    frame = read(lines("a,b,c", *(f"{row},{row / 8},{row % 3}" for row in range(3000))))
    frame.iloc[0] = [7, 7.5, 7]
    assert frame.iloc[0].tolist() == [7, 7.5, 7]
