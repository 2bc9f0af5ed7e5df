import pandas as pd
import pytest

from corexq.common.personal import is_personal
from corexq.common.platforms import platform_columns
from corexq.common.roles import find_id_column, is_background_name


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"q": [1, 1, 2], "Respondent ID": [9, 3, 5]}, "Respondent ID"),
        ({"school_id": [1, 1, 1], "pupil_id": [4, 2, 3]}, "pupil_id"),
        ({"code": ["a7", "b2", "c5"], "q": [1, 2, 3]}, "code"),
        ({"Name": ["Ann Lee", "Bo Ek", "Cy Orr"], "q": [1, 2, 3]}, None),
        ({"participant": ["Ann Lee", "Ek, Bo", "Cy J. Orr"], "q": [1, 2, 3]}, None),
        ({"who": ["a@x.org", "b@x.org", "c@x.org"], "q": [1, 2, 3]}, None),
        ({"n": [1, None, 3, None], "q": [1, None, 2, None]}, "n"),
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
    assert platform_columns(["start_date", "end_date", "status", "a_complete", "b_complete"]) == []


@pytest.mark.parametrize(
    "recorded",
    [
        "Q9_First Click|Q9_Page Submit|Q9_Click Count|Q1_DO_3|FL_4_DO|Q_RecaptchaScore",
        "id|submitdate|lastpage|startlanguage|seed|interviewtime|groupTime12|G01Q02Time",
        "record_id|redcap_event_name|mood_timestamp|mood_complete",
        "start|end|deviceid|_gps_latitude|_id|_uuid|_submission_time|_index",
        "ID|Start time|Completion time|Email|Name|Total points|Points - Q1",
        "Timestamp|Email Address|Score",
    ],
)
def test_each_platforms_records(recorded):
    names = recorded.split("|")
    assert platform_columns([*names, "Q1_1", "What do you do?", "time_with_family"]) == names


@pytest.mark.parametrize(
    ("name", "texts", "expected"),
    [
        ("contact", ["ann@example.org"], True),
        ("x", ["+44 20 7946 0958", "555-010-9999"], True),
        ("x", ["collect:AbC123", "192.0.2.7"], True),
        ("intro/Respondent name", ["Ann Lee", "Bo Ek"], True),
        ("What is your name?", ["Ann", "Bo", "Cy", "Di"], True),
        ("First name", ["Ann", "Bo"], True),
        ("Email", ["Yes", "No"], False),
        ("Brand name", ["Acme Ltd", "Bolt Ltd"], False),
        ("income", ["0 - 24 999", "25 000 - 49 999"], False),
    ],
)
def test_personal_columns(name, texts, expected):
    assert is_personal(name, texts) is expected


def test_a_question_about_background_is_known_by_whole_words():
    assert all(map(is_background_name, ["In which state do you live?", "And what is your age?"]))
    assert not any(
        map(is_background_name, ["Which statement fits?", "How strong is your agreement?"])
    )
