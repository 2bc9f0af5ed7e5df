import pandas as pd
import pytest

from corexq.files.codes import read_codes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a; b, c", "a|d", " None", None, ";"], [["a", "b, c"], ["a", "d"], [], None, None]),
        (["a, b", "a", "Food, drink"], [["a", "b"], ["a"], ["Food, drink"]]),
        (['["a b", "c"]', "[4, 27]", "[]", ["a"], 3], [["a b", "c"], ["4", "27"], [], ["a"], 3]),
    ],
)
def test_codes_as_people_type_them(cells, expected):
    assert read_codes(pd.Series(cells, dtype=object)).tolist() == expected
