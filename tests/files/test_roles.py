import pandas as pd
import pytest

from corexq.files.roles import find_id_column, platform_columns, select_columns

NAMES = ["age", "E1", "E2", "O1", "a:b", "Rank, please: A", "Rank, please: B"]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (["E1:O1"], ["E1", "E2", "O1"]),
        (["AGE, e2:o1", "E2"], ["age", "E2", "O1"]),
        (["a:b"], ["a:b"]),
        (["Rank, please: A:Rank, please: B"], NAMES[-2:]),
    ],
)
def test_names_and_ranges(requests, expected):
    assert select_columns(requests, NAMES) == expected


def test_the_wrong_end_of_a_range_is_named():
    with pytest.raises(ValueError, match=r"no column 'O11'\. Did you mean O1"):
        select_columns(["E1:O11"], NAMES)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"q": [1, 1, 2], "Respondent ID": [9, 3, 5]}, "Respondent ID"),
        ({"school_id": [1, 1, 1], "pupil_id": [4, 2, 3]}, "pupil_id"),
        ({"name": ["Ann", "Bo", "Cy"], "q": [1, 2, 3]}, "name"),
        ({"n": [1, 2, 3], "q": [1, 1, 2]}, "n"),
        ({"income": [500, 120, 310], "paid": [1, 2, 3]}, None),
        ({"x": [0.1, 0.2, 0.3]}, None),
    ],
)
def test_the_id_column(columns, expected):
    assert find_id_column(pd.DataFrame(columns)) == expected


def test_platform_columns_are_recognised_only_in_an_export():
    names = ["StartDate", "EndDate", "Status", "Duration (in seconds)", "ResponseId"]
    assert platform_columns(pd.DataFrame(columns=[*names, "Q1"])) == names
    assert platform_columns(pd.DataFrame(columns=["Status", "Progress", "Start date"])) == []
