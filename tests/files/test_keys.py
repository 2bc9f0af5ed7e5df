import pytest

from corexq.files.keys import read_key_file


@pytest.mark.parametrize("minus", ["-1", "-", "−1", "(1)", "1-", "-1.0"])
def test_a_reversed_column_comes_last_however_its_sign_is_written(tmp_path, minus):
    (file := tmp_path / "key.csv").write_text(
        f"column,scale,sign\na,S,{minus}\nb,S,+\nc,S,\n", "utf-8"
    )
    assert read_key_file(file) == {"S": ["b", "c", "-a"]}


def test_a_sign_that_is_no_number_is_refused(tmp_path):
    (file := tmp_path / "key.csv").write_text("column,scale,sign\na,S,R\nb,S,1\n")
    with pytest.raises(ValueError, match="the sign of 'a' is 'R'"):
        read_key_file(file)
