import pandas as pd
import pytest

from corexq.common.roles import find_id_column, platform_columns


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
    assert platform_columns([*names, "Q1"]) == names
    assert platform_columns(["Status", "Progress", "Start date"]) == []
