"""What is taken for a non-answer, a passive column or a careless row, and above all what is not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from corexq.common.cells import answer_key
from corexq.inputs.sources import open_source
from corexq.inputs.table.screening import Requests, screen

N_ROWS = 800
SCALES = Path(__file__).with_name("worded_scales.txt").read_text("utf-8").splitlines()[1:]
WORDS = np.array(["", "Never", "Rarely", "Sometimes", "Often", "Always"], dtype=object)


def screened(frame, **requests):
    """The codes, the passive columns, and the numbers of straight-liners and spare copies."""
    source = open_source(frame)
    found = screen(source, list(frame.columns), Requests(**requests), 0)
    book = found.codebook
    codes = {key for keys in book.profiles.cells.strays.values() for key in keys}
    return (
        codes,
        {frame.columns[c] for c in book.passive},
        found.discounted(source).round().tolist(),
    )


def set_aside(frame, **requests):
    found = screen(open_source(frame), list(frame.columns), Requests(**requests), 0)
    return {frame.columns[c]: why for c, why in found.codebook.profiles.set_aside.items()}


def skipped(shape, how):
    rng = np.random.default_rng(1)
    skippers = rng.random((shape[0], 1)) < 0.1
    return {
        "scattered": rng.random(shape) < 0.04,
        "by some people": skippers & (rng.random(shape) < 0.8),
        "after dropping out": skippers & (np.arange(shape[1]) > shape[1] / 2),
    }[how]


def related(n_columns, n_groups=1):
    rng = np.random.default_rng(2)
    hidden = rng.normal(size=(N_ROWS, n_groups))[:, np.arange(n_columns) % n_groups]
    return pd.DataFrame(hidden + rng.normal(size=hidden.shape) * 0.8).add_prefix("q")


@pytest.mark.parametrize("how", ["scattered", "by some people", "after dropping out"])
@pytest.mark.parametrize("code", [-99, 0, 6, 9, 50])
def test_a_code_off_the_scale_is_found(ratings, code, how):
    table = ratings[0].mask(skipped(ratings[0].shape, how), code)
    assert screened(table) == ({str(code)}, set(), [0, 0])


@pytest.mark.parametrize(
    "phrase",
    ["Prefer not to say", "n/a", "Not sure", "Haven't tried it", "Pass", "-99", "Nie wiem"],
)
def test_a_phrase_off_the_scale_is_found(ratings, phrase):
    table = (
        ratings[0].map(WORDS.__getitem__).mask(skipped(ratings[0].shape, "by some people"), phrase)
    )
    assert screened(table)[0] == {phrase.lower()}


def test_a_count_that_goes_on_past_a_batterys_code_keeps_it(ratings):
    days = np.append(ratings[0]["g0_0"][3:], [9, 20, 30])
    table = ratings[0].mask(skipped(ratings[0].shape, "scattered"), 9).assign(days=days)
    missing = screen(open_source(table), list(table), Requests(), 0).codebook.missing
    assert set(missing) == set(range(ratings[0].shape[1]))


def test_a_code_in_a_few_of_very_many_items():
    table = (related(150) > 0).astype(int)
    table.iloc[:, :3] = table.iloc[:, :3].mask(skipped((N_ROWS, 3), "scattered"), 7)
    assert screened(table)[0] == {"7"}


@pytest.mark.parametrize("code", [2, -1])
def test_a_code_right_beside_yes_and_no_is_found(code):
    ticks = (related(20) > 0) * 1
    assert screened(ticks.mask(skipped(ticks.shape, "scattered"), code))[0] == {str(code)}


@pytest.mark.parametrize("cut", [0, 1, np.linspace(-1.5, 1.5, 20)])
def test_a_rare_third_answer_beside_yes_and_no_stays(cut):
    above = related(20) - cut
    ticks = (above > 0) * 1
    for table in ticks + (above > 1.7), ticks - (above < -2.2), ticks.mask(abs(above) < 0.1, 2):
        assert not screened(table)[0]


def test_two_codes_that_carry_on_from_the_scale(ratings):
    codes = np.random.default_rng(0).integers(6, 8, ratings[0].shape)
    assert screened(ratings[0].mask(skipped(codes.shape, "by some people"), codes))[0] == {"6", "7"}


def test_the_user_overrules_what_is_inferred(ratings):
    table = ratings[0].mask(skipped(ratings[0].shape, "scattered"), 9).assign(age=range(-400, 400))
    table["age"] = table["age"] % 47 + 0.5
    assert screened(table)[:2] == ({"9"}, {"age"})
    assert screened(table, missing=[], passive=[])[:2] == (set(), set())
    assert screened(table, missing=dict.fromkeys(table, ()))[0] == set()
    assert screened(table, column_types={"age": "continuous"}, passive="g0_0")[1] == {"g0_0"}


ORDINARY = {
    "symptoms, mostly 0": lambda: related(9).map(lambda z: np.digitize(z, [0.7, 1.5, 2.2])),
    "ratings, mostly 5": lambda: related(10).map(lambda z: 1 + np.digitize(z, [-2.4, -1.8, -1, 0])),
    "counts": lambda: related(10, 2).map(lambda z: int(np.exp(z * 0.8))),
    "even semesters beside a rating": lambda: pd.DataFrame(
        np.random.default_rng(0).integers(1, [5, 7, 7], (N_ROWS, 3)) * [2, 1, 1]
    ).add_prefix("v"),
    "unrelated counts, one with a 7": lambda: (
        pd.DataFrame(
            np.random.default_rng(0).integers(6, size=(N_ROWS, 4))
            + 7 * np.eye(N_ROWS, 4, -9) * [1, 0, 0, 0]
        )
        .clip(upper=7)
        .add_prefix("v")
    ),
    "a checklist": lambda: (related(12, 2) > 1).astype(int),
    "a short scale": lambda: related(4).round().clip(-2, 2) + 2,
    "a scale round 0": lambda: related(8).round().clip(-3, 3),
    "a scale with no 0": lambda: related(8).map(
        lambda z: [-2, -1, 1, 2][np.digitize(z, [-2, -1, 0])]
    ),
    "a lopsided scale round 0": lambda: related(8).round().clip(-4, 1),
    "a middle called Not sure": lambda: related(8).map(
        lambda z: ["Disagree", "Not sure", "Agree"][np.digitize(z, [-0.5, 0.5])]
    ),
    "a mixed table": lambda: related(8).assign(
        age=lambda t: (40 + 9 * t["q0"]).round(),
        sex=lambda t: np.where(t["q1"] > 0, "F", "M"),
        cylinders=lambda t: np.array([4, 6, 8])[np.digitize(t["q2"], [-0.5, 0.5])],
        log=lambda t: np.log(t["q3"] + 10),
    ),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_nothing_is_inferred_in_an_ordinary_table(kind):
    assert screened(ORDINARY[kind]()) == (set(), set(), [0, 0])


@pytest.mark.parametrize(
    "name", ["ability", "adjectives", "dirty_dozen", "dospert", "kims", "msscq"]
)
def test_a_real_scale_that_starts_at_0_keeps_it(data_dir, name):
    table = pd.read_csv(data_dir / f"questionnaires/{name}.csv.gz")
    assert screened(table - table.min(axis=None)) == (set(), set(), [0, 0])


def test_what_is_no_item_is_passive_and_other_questions_stay(ratings):
    table, rng = ratings[0], np.random.default_rng(0)
    trait = table["g0_0"] + table["g0_2"] - table["g0_1"]
    spare = {
        "D1": (trait + rng.normal(0, 3, N_ROWS) > 3) + 1,
        "years": trait + rng.normal(30, 5, N_ROWS),
        "unit": rng.choice(list("abcd"), N_ROWS),
        "mean": (trait / 3).round(1),
        "turned": 6 - table["g1_1"],
        "top box": table["g2_0"] > 3,
        "worded": WORDS[table["g2_2"]],
    }
    sliders = (related(3) * 20 + 50).add_prefix("slider_")
    overall = (trait + rng.normal(2, 1, N_ROWS)).round().clip(0, 10)
    assert screened(table.assign(**spare, overall=overall).join(sliders))[1] == set(spare)


def test_straight_liners_and_pasted_rows_are_counted(ratings):
    table = ratings[0].copy()
    assert screened(pd.concat([table] * 3))[2] == [0, 1600]
    assert screened(pd.concat([table, table[:100]]))[2] == [0, 100]
    table.iloc[:60] = np.array([1, 3, 5] * 20)[:, None]
    assert screened(table)[2] == [60, 0]


def test_many_codes_with_no_order_are_not_binned(ratings):
    shares = np.array([50, 22, 2, 20, 1, 6, 1, 0.5, 8, 0.6, 3, 0.5, 4])
    codes = np.random.default_rng(0).choice(13, 5000, p=shares / shares.sum()) + 1
    hours = np.random.default_rng(0).poisson(7, 5000)
    table = pd.DataFrame({"v1": codes, "hours": hours})
    usable = screen(open_source(table), list(table), Requests(), 0).codebook.profiles.usable
    assert [profile.kind for profile in usable.values()] == ["categorical", "ordinal"]


@pytest.fixture(scope="module")
def untidy(ratings):
    """With skipping coded 6, straight-liners, two copies, a total and an age."""
    table = ratings[0].mask(skipped(ratings[0].shape, "scattered"), 6)
    table.iloc[:60] = 3
    clean = table.mask(table == 6)
    return table.assign(
        old=clean["g1_0"].mask(table.index % 5 < 3),
        top=clean["g2_0"].map(lambda answer: float(answer > 3), na_action="ignore"),
        total=clean[["g0_0", "g0_2", "g0_3"]].sum(axis=1, skipna=False),
        age=np.random.default_rng(0).integers(18, 80, N_ROWS),
    )


@pytest.mark.parametrize("noise", [None, "ratings", "measurements"])
def test_neither_noise_nor_the_order_of_the_columns_changes_what_is_inferred(untidy, noise):
    rng = np.random.default_rng(3)
    cells = rng.integers(1, 6, (N_ROWS, 2500)) if noise == "ratings" else rng.random((N_ROWS, 2500))
    table = untidy.join(pd.DataFrame(cells).add_prefix("n")) if noise else untidy
    for columns in (table.columns, rng.permutation(table.columns)):
        assert screened(table[columns]) == ({"6"}, {"old", "top", "total", "age"}, [60, 0])


def worded(answers, n_columns=12):
    cuts = np.linspace(-1.6, 1.6, len(answers) + 1)[1:-1]
    cells = np.array(answers, dtype=object)[np.digitize(related(n_columns, 3), cuts)]
    return pd.DataFrame(cells).add_prefix("q")


@pytest.mark.parametrize("scale", SCALES)
def test_a_worded_scale_keeps_its_points_and_loses_a_non_answer(scale):
    table = worded(scale.split("|"))
    assert screened(table)[0] == set()
    phrase = ["Don´t know", "Prefer not to say", "Not applicable"][len(scale) % 3]
    assert screened(table.mask(skipped(table.shape, "scattered"), phrase))[0] == {
        answer_key(phrase)
    }


def test_with_nothing_to_go_by_a_worded_scale_keeps_its_points():
    rng = np.random.default_rng(0)
    scales = [scale.split("|") for scale in SCALES]
    table = pd.DataFrame({f"q{n}": rng.choice(own, 200) for n, own in enumerate(scales)})
    assert screened(table)[0] == set()


@pytest.mark.parametrize("phrase", ["No opinion", "Not applicable", "Pass"])
def test_one_phrase_is_a_point_or_none_as_it_behaves(phrase):
    scale = ["Strongly disagree", "Disagree", "Agree", "Strongly agree"]
    beside = worded(scale).mask(skipped((N_ROWS, 12), "scattered"), phrase)
    assert screened(beside)[0] == {phrase.lower()}
    for place in (0, 2):
        assert screened(worded([*scale[:place], phrase, *scale[place:]]))[0] == set()


@pytest.mark.parametrize("middle", ["No opinion", "No difference", 6])
def test_a_real_middle_stays_whatever_it_is_called(big5, middle):
    """Real people who choose the middle are less mild elsewhere than simulated ones."""
    scale = [None, "Strongly disagree", "Disagree", middle, "Agree", "Strongly agree"]
    scale = [np.nan, 2, 3, 6, 4, 5] if middle == 6 else scale
    assert screened(big5[0][:1000].map(scale.__getitem__))[0] == set()


def test_a_lone_questions_end_is_told_by_the_other_columns():
    values = related(6)
    ends = np.array(["Not applicable", "Rarely", "Often", "Always"])
    lone = pd.Series(ends[np.digitize(values.pop("q0"), [-1, 0, 1])])
    assert screened(values.assign(lone=lone))[0] == set()
    assert screened(values.assign(lone=lone.sample(frac=1, random_state=0).array))[0] == {
        "not applicable"
    }


def test_a_declared_order_keeps_a_phrase_among_its_points():
    answers = ["Bad", "Don't know", "Fine", "Great", "Refused"]
    cells = np.random.default_rng(0).integers(5, size=(3, 100))
    table = pd.DataFrame(
        {n: pd.Categorical.from_codes(c, answers, True) for n, c in enumerate(cells)}
    )
    assert screened(table)[0] == {"refused"}


@pytest.mark.parametrize(
    ("labels", "missing"),
    [
        ({"Technical error": -4, "Low": 1, "Mid": 2, "High": 3}, {"technical error"}),
        ({"Restricted": -2, "No": 0, "Yes": 1}, {"restricted"}),
        ({"Refused": -2, "Inapplicable": -1, "Yes": 1, "No": 2}, {"refused", "inapplicable"}),
        ({"Worse": -1, "Same": 0, "Better": 1, "Cured": 2}, set()),
        ({"Gone": -9, "Far left": -2, "Left": -1, "Right": 1, "Far right": 2}, {"gone"}),
        ({"Against": -1, "For": 1}, set()),
    ],
)
def test_a_labelled_negative_code_is_missing_beside_a_scale_but_not_on_one(labels, missing):
    codes = np.random.default_rng(0).integers(len(labels), size=200)
    table = related(3)[:200].assign(v=pd.Categorical.from_codes(codes, list(labels), True))
    assert screened(table, answer_codes={"v": labels})[0] == missing


@pytest.mark.parametrize(("code", "low"), [(-99, 0), (999, 0), (-9, 0), (-99, -50), (-1, 0)])
def test_a_code_beside_sliders(code, low):
    sliders = (related(8) * 13 + 50).round().clip(0, 100) + low
    assert screened(sliders)[0] == set()
    assert screened(sliders.mask(skipped(sliders.shape, "scattered"), code))[0] == {str(code)}


def test_a_long_tail_that_ends_on_99_keeps_it():
    days = np.append(
        np.random.default_rng(0).geometric(0.06, N_ROWS - 3).clip(max=70), [81, 90, 99]
    )
    assert screened(related(3).assign(days=days))[0] == set()


@pytest.mark.parametrize(
    "ids", [[1, 2, 18, 4, 5], [1, 2, 18, 3, 4], [1, 2, 7, 3, 4], [1, 2, 5, 3, 4]]
)
def test_a_choice_id_out_of_order_is_an_answer(ids):
    assert screened(worded(ids).astype(int))[0] == set()


@pytest.mark.parametrize(("end", "n_items"), [("Never", 12), ("Never", 30), ("Always", 30)])
def test_people_at_a_scales_end_are_neither_straight_liners_nor_copies(end, n_items):
    table = worded(WORDS[1:], n_items)
    table.iloc[:160] = end
    assert screened(table) == (set(), set(), [0, 0])
    table.iloc[160:220] = "Sometimes"
    assert screened(table)[2] == [60, 0]


def test_numbers_that_identify_are_set_aside_and_measurements_like_them_stay():
    table, rng = related(6), np.random.default_rng(0)
    order = (table["q0"] + rng.normal(0, 0.5, N_ROWS)).rank().astype(int)
    days = pd.Timestamp("1950") + pd.to_timedelta(rng.integers(20_000, size=N_ROWS), "D")
    identifying = {
        "V1": np.arange(N_ROWS) + 1001,
        "V2": rng.permutation(N_ROWS) * 7,
        "tel": rng.integers(610_000_000, 699_000_000, N_ROWS),
        "x7": 447_700_900_000 + order,
        "x8": rng.integers(10**7, 10**8, N_ROWS),
        "born": days.strftime("%Y%m%d").astype(int),
    }
    measured = {
        "rank": order,
        "response": order * 31 + 200,
        "population": 10**7 + order**2 * 100,
        "mobile": order // 100,
        "party": order % 101,
    }
    labels = {"V2": "2020 Case ID", "party": "Warmth towards voter ID"}
    assert set(set_aside(table.assign(**identifying, **measured), labels=labels)) == {*identifying}
    ranked = table.assign(rank=order).sort_values("rank")
    assert set_aside(ranked) == {}


def test_a_design_is_set_aside_and_body_weights_stay():
    rng, table = np.random.default_rng(0), related(4)
    weight, body = rng.uniform(10, 90, N_ROWS), 70 + 8 * table["q0"]
    design = {f"myweight{n}": weight * rng.choice([0.5, 1.5], N_ROWS) for n in range(20)}
    design |= {"V1": weight, "V2": rng.integers(50, size=N_ROWS), "wt": weight / weight.mean()}
    bodies = {f"weight{n}": body + rng.normal(0, 3, N_ROWS) for n in range(20)}
    labels = {"V1": "Full sample post-election weight", "V2": "Variance stratum"}
    assert set(set_aside(table.assign(**design, **bodies), labels=labels)) == {*design}
    few = {f"BRR{n}": rng.choice([0, 2], N_ROWS) * weight.round(-1) for n in range(20)}
    reports = {f"report{n}": rng.integers(1, 6, N_ROWS) for n in range(20)}
    assert set(set_aside(table.assign(**few, **reports))) == {*few}
    assert set_aside(table.assign(unit=rng.integers(3, size=N_ROWS), weight=body)) == {}


def test_choices_with_write_ins_are_no_free_text():
    rng, own = np.random.default_rng(0), np.arange(N_ROWS) % 5 == 0
    typed = [f"text {n // 10}" if n < 100 else f"text {n}" for n in range(N_ROWS)]
    role = np.where(own, typed, rng.choice(["Nurse", "Doctor", "Porter"], N_ROWS))
    comment = np.where(own, typed, rng.choice(["None", "No comment", "n/a"], N_ROWS))
    water = ["Well", "Tank"] + ["Mains"] * (N_ROWS - 2)
    table = related(3).assign(role=role, comment=comment, water=water)
    profiles = screen(open_source(table), list(table), Requests(), 0).codebook.profiles
    assert profiles.set_aside == {4: "IDs or free text"}
    assert profiles.usable[3].answers == ("Doctor", "Nurse", "Porter")
    assert profiles.usable[3].weights[-1] == own.sum()


def test_without_inference_only_what_is_declared_counts(untidy):
    table = untidy.assign(id=range(N_ROWS))
    assert screened(table, infer=False) == (set(), set(), [0, 0])
    assert set_aside(table, infer=False, passive="age") == {"age": "passive: as asked"}
