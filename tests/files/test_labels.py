import pytest

from corexq.files.labels import read_labels


@pytest.mark.parametrize(
    "content",
    [
        'column,label\n01,"Yes, I do"\nE2,NA\n',
        "Scale;Label;Column\nx;Yes, I do;01\nx;NA;E2\nx;;E3\n",
        '01,"Yes, I do"\nE2,NA\n',
    ],
)
def test_labels_are_read_as_typed(tmp_path, content):
    (tmp_path / "labels.csv").write_text(content)
    labels = read_labels(tmp_path / "labels.csv")
    assert (labels["01"], labels["E2"], labels.get("E3")) == ("Yes, I do", "NA", None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,c\nx,y,z\n", "needs the columns"),
        ("column,label\nE1,\n", "no labels"),
        ("column,label\nE1,a\nE1,b\n", "'E1' two different"),
    ],
)
def test_bad_labels_name_the_cause(tmp_path, content, cause):
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        read_labels(tmp_path / "labels.csv")
