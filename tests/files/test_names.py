import pytest

from corexq.files.names import select_columns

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
