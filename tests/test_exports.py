"""One survey, exported in many ways, gives one result with no option."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ITEMS = [f"Q{block}_{item}" for block in (1, 2, 3) for item in (1, 2, 3, 4)]
SAME_ANSWERS = """far_code near_code zero_code non_answers not_applicable labelled_code.sav
    question_marks foreign_scale prefixed_scale dates totals_and_copies qualtrics_timers
    qualtrics_legacy personal blank_rows legacy_encoding"""


def _scores_by_block(model, frame):
    factors = model.loadings().loc[ITEMS[::4], "factor"]
    signs = model.loadings().loc[ITEMS[::4], "sign"].to_numpy()
    return model.transform(frame)[:, factors] * signs


@pytest.fixture(scope="module")
def clean_scores(data_dir):
    frame = cq.read_table(data_dir / "exports/clean.csv")
    return _scores_by_block(cq.CorEx().fit(frame), frame)


@pytest.mark.parametrize("name", [*SAME_ANSWERS.split(), "check_boxes", "check_boxes.sav"])
def test_an_export_gives_the_three_factors(data_dir, clean_scores, name):
    path = data_dir / "exports" / (name if "." in name else f"{name}.csv")
    if name == "legacy_encoding":
        with pytest.raises(ValueError, match="encoding"):
            cq.read_table(path)
    frame = cq.read_table(path, "cp1251" if name == "legacy_encoding" else None)
    model = cq.CorEx().fit(frame)
    groups = model.loadings()["factor"]
    assert (model.n_factors_, len(frame)) == (3, 600)
    assert adjusted_rand_score(groups[ITEMS], np.arange(12) // 4) == 1
    assert (groups.drop(ITEMS) == -1).all()
    if "check_boxes" not in name:
        is_coded = frame[ITEMS].isin(model.missing_.get("Q1_1", []))
        whole = ~(frame[ITEMS].isna() | is_coded).any(axis=1)
        for found, clean in zip(_scores_by_block(model, frame).T, clean_scores.T, strict=True):
            assert np.corrcoef(found[whole], clean[whole])[0, 1] > 0.99


def test_marks_are_missing_through_pandas_too(data_dir):
    model = cq.CorEx().fit(pd.read_csv(data_dir / "exports/question_marks.csv"))
    assert (model.n_factors_, model.missing_["Q1_1"]) == (3, ["?"])


def test_nothing_personal_is_written(data_dir, tmp_path, capsys):
    file = data_dir / "exports/personal.csv"
    assert main(["tree", str(file), "--out", str(tmp_path), "--no-stability", "--rows"]) == 0
    written = [path.read_bytes() for path in tmp_path.iterdir()]
    written += [zipfile.ZipFile(tmp_path / "model.corexq").read("header.npy")]
    text = b"".join(written).lower() + "".join(capsys.readouterr()).lower().encode()
    assert not any(secret in text for secret in (b"example.com", b"testname", b"private remark"))


def test_big5_as_it_is(data_dir, big5):
    raw, items = cq.read_table(data_dir / "big5/data.csv"), big5[0].replace(0, np.nan)
    model, clean = cq.CorEx().fit(raw), cq.CorEx().fit(items)
    np.testing.assert_allclose(model.transform(raw), clean.transform(items), atol=1e-3)
    np.testing.assert_allclose(model.summary()["reliability"], clean.summary()["reliability"], 1e-4)
    assert model.missing_["E1"] == [0]
    assert model.passive_.loc[["age", "gender"], model.factor_names_].abs().max(axis=1).min() > 0.1


def test_straight_liners_in_big5(big5):
    items, key = big5[0].iloc[:2000].copy(), big5[1]
    items.iloc[:200] = np.random.default_rng(0).integers(1, 6, (200, 1)).repeat(50, 1)
    assert adjusted_rand_score(cq.CorEx().fit(items).groups_, key["scale"]) >= 0.95


def test_star_wars_scales_run_the_right_way(data_dir):
    frame = cq.read_table(data_dir / "surveymonkey_starwars/StarWars.csv")
    model = cq.CorEx(column_types={"Education": "categorical", "Age": "categorical"}).fit(frame)
    answers = model.profiles().groupby("column")["answer"].unique()
    assert [answer.split()[0] for answer in answers[frame.columns[15]]] == [
        *("Very", "Somewhat", "Neither", "Somewhat", "Very")
    ]
    assert answers[frame.columns[15]][-1] == "Very favorably"
    assert answers["Age"].tolist() == ["18-29", "30-44", "45-60", "> 60"]
    education = model.codebook_.at["Education", "answers"]
    assert [own.split()[0] for own in education] == ["Less", "High", "Some", "Bachelor", "Graduate"]
    found = model.loadings().loc["Age"]
    scores = model.scores(frame)[found["factor_name"]].groupby(frame["Age"]).mean()
    assert found["sign"] == np.sign(scores["> 60"] - scores["18-29"])


LOOK_ALIKES = """accent_for_apostrophe choice_ids closing_line emptier_copy form_per_row json_cell
    long multi_select no_pain numeric_identifiers sixth_point sliders sosci transport.xpt unable
    unopened_form unsure"""
PEOPLE = {"form_per_row": "record_id", "json_cell": "subject", "long": "id"}
CODES = {"accent_for_apostrophe": ["Don´t know"], "sliders": [-99]}


@pytest.mark.parametrize("name", LOOK_ALIKES.split())
def test_a_look_alike_gives_its_factors_and_loses_no_answer(data_dir, name):
    path = data_dir / "lookalikes" / (name if "." in name else f"{name}.csv")
    if name in PEOPLE:
        with pytest.raises(ValueError, match=f"one_row_per='{PEOPLE[name]}'"):
            cq.CorEx().fit(cq.read_table(path))
    frame = cq.read_table(path, one_row_per=PEOPLE.get(name))
    model = cq.CorEx().fit(frame)
    assert model.summary()["n_columns"].tolist() == [4] * (2 if name == "sosci" else 3)
    assert model.missing_ == (dict.fromkeys(ITEMS, CODES[name]) if name in CODES else {})
    scores, clean = model.scores(frame), pd.read_csv(data_dir / "lookalikes/clean.csv")
    sums = clean.T.groupby(np.arange(12) // 4).sum().T
    assert len(scores) == 600
    assert min(sums.corrwith(own).abs().max() for _, own in scores.items()) > 0.83
    if name == "choice_ids":
        assert model.codebook_.at["Q1_1", "answers"] == [1, 2, 18, 4, 5]


@pytest.mark.parametrize(
    ("file", "pattern"),
    [("social_surveys/anes_2020.dta.gz", "V200001|V200010"), ("pisa/data.csv.gz", "W|UNIT|.*ID")],
)
def test_a_real_surveys_ids_and_design_are_no_items(data_dir, file, pattern):
    book = cq.CorEx(2).fit(cq.read_table(data_dir / file)).codebook_
    assert set(book["role"][book.index.str.match(pattern)]) == {"set aside"}
    assert not any(str(answer).startswith("-") for own in book["answers"] for answer in own)


def test_a_real_forms_multiple_choices_and_write_ins(data_dir):
    frame = cq.read_table(data_dir / "social_surveys/r_community.csv.gz")
    asked = frame.filter(
        regex="^(How did you learn|How do you discover|When you have|What do you like b)"
    )
    book = cq.CorEx(2).fit(asked).codebook_.loc[asked.columns]
    assert book["role"].tolist() == ["item", "set aside", "split", "split"]
    assert [own[-1:] for own in book["answers"]] == [["(other)"], [], ["(other)"], ["(other)"]]
    assert "Conferences, meet-ups, or seminars" in book["answers"].iloc[-1]
