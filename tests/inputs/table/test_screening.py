"""What is taken for a non-answer, a passive column or an idle row, and above all what is not."""

import numpy as np
import pandas as pd
import pytest

from corexq.inputs.sources import open_source
from corexq.inputs.table.screening import Requests, screen

N_ROWS = 800
WORDS = np.array(["", "Never", "Rarely", "Sometimes", "Often", "Always"], dtype=object)


def screened(frame, **requests):
    """The codes, the passive columns, and the numbers of straight-liners and spare copies."""
    source = open_source(frame)
    found = screen(source, list(frame.columns), Requests(**requests), 0)
    codes = {key for keys in found.profiles.cells.strays.values() for key in keys}
    idle = source.chunks.sum(found.idle_rows.counts).round().tolist() if found.idle_rows else [0, 0]
    return codes, {frame.columns[c] for c in found.passive}, idle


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
    "phrase", ["Prefer not to say", "n/a", "Not sure", "Haven't tried it", "Pass"]
)
def test_a_phrase_off_the_scale_is_found(ratings, phrase):
    table = (
        ratings[0].map(WORDS.__getitem__).mask(skipped(ratings[0].shape, "by some people"), phrase)
    )
    assert screened(table)[0] == {phrase.lower()}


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
    usable = screen(open_source(table), list(table), Requests(), 0).profiles.usable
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
