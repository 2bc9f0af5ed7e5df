import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corexq.common.cells import MARKS, answer_key, find_marks, is_among, spellings, trimmed
from corexq.common.dates import are_dates
from corexq.common.numbers import as_number, as_texts, number_column, read_numbers


@pytest.mark.parametrize(
    ("texts", "marks"),
    [
        (["1", "2", "?", " -- ", "N.A."], {"?", "--", "n.a."}),
        (["1,5", "2,5", "."], {"."}),
        (["1", "2", "3+", "?"], {"?"}),
        (["TRUE", "FALSE", "NA"], {"na"}),
        (["13/01/2024", "14/01/2024", "-"], {"-"}),
        (["Agree", "#DIV/0!", "", "?"], {"#div/0!", ""}),
        (["None", "1", "2", "3"], set()),
        (["--", "-", "0", "+", "++"], set()),
        ([".", "-"], set()),
        (["NA", "Europe"], set()),
    ],
)
def test_the_rest_of_a_column_tells_a_mark_from_an_answer(texts, marks):
    assert find_marks({"q": texts}) == {"q": marks}


def test_na_in_several_columns_is_missing_but_not_among_countries():
    columns = {"age": ["31", "NA"], "agrees": ["Yes", "NA"], "country": ["US", "NA", "DE"]}
    assert find_marks(columns) == {"age": {"na"}, "agrees": {"na"}, "country": set()}


def test_spellings_of_one_answer_share_a_key():
    assert len(set(map(answer_key, ["Yes", " YES", "\uff59es"]))) == 1
    assert len(set(map(answer_key, [3, 3.0, "3.00"]))) == 1


def test_numbers_as_people_write_them():
    texts = ["1.5", " $1,200 ", "12%", "(4)", "\u0663", "1e3", "1,5", "1_2", "3+", ""]
    np.testing.assert_array_equal(read_numbers(texts), [1.5, 1200, 12, -4, 3, 1000, *[np.nan] * 4])
    np.testing.assert_array_equal(read_numbers(["1.234", "1.5"], ","), [1234, np.nan])
    assert [as_number(text) for text in ("1,5", "0", "nan", "Q1")] == [1.5, 0, None, None]


def test_long_whole_numbers_keep_their_digits():
    assert number_column(pd.Series([str(2**60 + 1)])).tolist() == [2**60 + 1]


@pytest.mark.parametrize("texts", [["May", "June"], ["1990-1999"], ["2020", "2021"], ["1.2.3"]])
def test_months_bands_years_and_versions_are_not_dates(texts):
    assert not are_dates(texts)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text("aA1 0.-'’é\t\x1c\xa0", max_size=4), min_size=1, max_size=9, unique=True))
def test_many_texts_at_once_are_read_as_each_is_alone(texts):
    keys = list(map(answer_key, texts))
    commonest = [None if key == "1" else texts[keys.index(key)].strip() for key in keys]
    assert spellings("q", as_texts(texts), np.ones(len(texts)), {"1"}).to_pylist() == commonest
    many = as_texts(["7", *texts * 501])[1:]
    assert trimmed(many).to_pylist() == [text.strip() for text in texts] * 501
    assert is_among(many, MARKS).tolist() == [key in MARKS for key in keys] * 501
