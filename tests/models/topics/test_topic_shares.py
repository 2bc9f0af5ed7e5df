import numpy as np
import pandas as pd
import pytest

LOST, LATE = "stolen card lost", "late parcel waiting"


@pytest.fixture(scope="module")
def lost(queries, short):
    return short.topic_info()["name"][queries.topic_of(short, "lost")]


@pytest.fixture
def frame():
    texts = (
        [LOST] * 30 + [LATE] * 10 + [LOST] * 10 + [LATE] * 20 + ["hello"] * 10 + [None, " "] * 10
    )
    columns = {"site": ["a"] * 40 + ["b"] * 60, "wave": [1, 2] * 50, "weight": [1, 3] * 50}
    return pd.DataFrame({"body": texts} | columns, index=np.arange(100) * 2 + 5)


def test_blank_answers_are_not_counted(short, lost, frame):
    table = short.compare(frame["body"], frame["site"]).set_index(["name", "group"]).loc[lost]
    assert table[["n", "count"]].to_numpy().tolist() == [[40, 30], [40, 10]]
    assert table[["share", "no_topic"]].to_numpy().tolist() == [[0.75, 0], [0.25, 0.25]]
    assert (table["p_value"] < table["q_value"]).all()
    assert table["q_value"].max() < 1e-3
    assert short.compare(frame["body"]).set_index("name").loc[lost, "share"] == 0.5


def test_several_groupings_in_any_form(short, lost, frame, tmp_path):
    expected = short.compare(frame.drop(columns="weight"), ["site", "wave"])
    assert expected.query("name == @lost")[["site", "wave", "count"]].to_numpy().tolist() == [
        ["a", 1, 15], ["a", 2, 15], ["b", 1, 5], ["b", 2, 5],
    ]  # fmt: skip
    for by in (frame[["site", "wave"]][::-1], [frame["site"], frame["wave"]]):
        pd.testing.assert_frame_equal(short.compare(frame["body"], by), expected)
    frame.drop(columns="weight").to_parquet(tmp_path / "a.parquet", index=False)
    from_file = short.compare(tmp_path / "a.parquet", ["site", "wave"])
    pd.testing.assert_frame_equal(from_file, expected, check_dtype=False)
    shares = short.prevalence(frame["body"], frame[["site", "wave"]])
    assert shares.loc[("b", 2), f"topic_{short.fitted_.position(lost)}"] == 0.25


def test_weights(short, frame):
    frame = frame.drop(columns="wave").assign(weight=[0, 2, 1, 5] * 25)
    repeated = frame.loc[frame.index.repeat(frame["weight"])].drop(columns="weight")
    counted = short.compare(frame, "site", sample_weight="weight")
    pd.testing.assert_frame_equal(counted, short.compare(repeated, "site"))
    survey = short.compare(frame["body"], frame["site"], survey_weight=frame["weight"][::-1] * 99)
    np.testing.assert_allclose(survey["share"], counted["share"])
    assert survey["n"][0] == 30
    assert (survey["high"] > counted["high"]).all()


def test_groups_go_by_label_or_are_refused(short, frame):
    expected = short.prevalence(frame["body"], frame["site"].to_numpy())
    assert short.prevalence(frame["body"], frame["site"][::-1]).equals(expected)
    with pytest.raises(ValueError, match="different indexes"):
        short.prevalence(frame["body"], frame["site"].rename(index=str))
    with pytest.raises(ValueError, match="by='town' is not a column"):
        short.compare(frame, "town")
    with pytest.raises(ValueError, match="nothing to count"):
        short.compare([None, ""], ["a", "b"])


@pytest.mark.parametrize(
    "days",
    [
        ["01/03/2024", "25/03/2024", "01/04/2024", ""],
        ["03/01/2024", "03/25/2024", "04/01/2024", None],
        ["2024-03-01T00:10+01:00", "2024-03-25T09:00:00+01:00", "2024-04-01T00:30:00+02:00", None],
        pd.to_datetime(["2024-03-01", "2024-03-25", "2024-04-01", None]).tz_localize(
            "Europe/Paris"
        ),
    ],
)
def test_months_as_their_writers_meant_them(short, lost, days):
    months = short.prevalence([LOST, LATE, LOST, LATE], days, freq="M").iloc[
        :, short.fitted_.position(lost)
    ]
    assert months.to_dict() == {pd.Timestamp("2024-03-01"): 0.5, pd.Timestamp("2024-04-01"): 1}


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["01/03/2024", "02/04/2024"], "two ways"),
        (["2024-03-01", "soon"], "row 1 has 'soon'"),
        ([1, 2], "not numbers"),
    ],
)
def test_times_that_cannot_be_read(short, days, message):
    with pytest.raises(ValueError, match=message):
        short.compare([LOST, LATE], days, freq="M")
