"""Lists of ticks in one cell, and the other texts that hold separators."""

import numpy as np
import pandas as pd
import pytest

from corexq.inputs.table.multiple_choice import find_question

N_ROWS = 400
OPTIONS = ["Bus", "Films, plays and concerts", "Sport (indoors, outdoors)", "TV/radio", "Tram"]
rng = np.random.default_rng(0)
TICKS = rng.random((N_ROWS, 5)) < [0.9, 0.3, 0.2, 0.4, 0.05]


def question(cells):
    return find_question(pd.Series(cells, name="q"), np.ones(len(cells)), {""}, False)


@pytest.mark.parametrize(
    ("options", "join"),
    [
        *((OPTIONS, separator.join) for separator in (", ", ",", ";", " | ", "\n")),
        (OPTIONS, lambda own: "".join(f"{each};" for each in own)),
        (["Bus", "Car", "Bike", "Foot", "Tram"], lambda own: str(own) if own else ""),
        (["bus", "own_car", "bike", "foot", "tram"], " ".join),
        (["1", "2", "3", "4", "10"], ",".join),
    ],
)
def test_each_option_gets_its_ticks_and_a_blank_gets_gaps(options, join):
    cells = pd.Series([join(np.array(options)[row].tolist()) for row in TICKS])
    found = pd.DataFrame(question(cells).ticks(cells))
    assert set(found) == {f"q - {option}" for option in options}
    expected = np.where(TICKS.any(1, keepdims=True), TICKS, np.nan)
    np.testing.assert_array_equal(found[[f"q - {o}" for o in options]].astype(float), expected)


def test_a_long_list_is_read_though_its_late_options_never_come_first():
    ticks, options = rng.random((N_ROWS, 60)) < 0.3, np.array([f"Tool {j}x" for j in range(60)])
    cells = pd.Series([";".join(options[row]) for row in ticks])
    found = pd.DataFrame(question(cells).ticks(cells))
    np.testing.assert_array_equal(found[[f"q - {option}" for option in options]], ticks)


def test_write_ins_are_other_and_a_non_answer_is_a_gap():
    cells = [", ".join(np.array(OPTIONS)[row]) or "None of these" for row in TICKS]
    cells[:12] = [f"Bus, secret {n // 4}" for n in range(12)]
    found = question(cells)
    assert "secret" not in repr(found)
    assert found.exclusive == ("None of these",)
    new = pd.DataFrame(found.ticks(pd.Series(["tram, Rocket", "Prefer not to say", None])))
    assert new.columns[new.iloc[0].to_numpy(bool)].tolist() == ["q - Tram", "q - (other)"]
    assert new[1:].isna().all(axis=None)


@pytest.mark.parametrize(
    "answers",
    [
        ["Yes, always", "Yes, sometimes", "No, never", "No"],
        ["White, non-Hispanic", "Black, non-Hispanic", "Hispanic", "Asian, non-Hispanic"],
        ["Portland, OR", "Portland, ME", "Salem, OR", "Salem, MA"],
        ["very good", "good", "not good", "bad", "very bad", "not bad"],
        ["A;B;C", "B;A;C", "C;A;B", "B;C;A"],
        ["1,5", "2,5", "3", "4,5", "5", "1,25", "2"],
        ["$10,000 - $24,999", "$25,000 - $49,999", "Under $10,000"],
        ["1/2/2020", "2/1/2020", "3/2/2021", "1/3/2021"],
        [f"it was slow, remark {n}" for n in range(N_ROWS)],
    ],
)
def test_other_texts_with_separators_stay_whole(answers):
    assert question(np.random.default_rng(1).choice(answers, N_ROWS)) is None
