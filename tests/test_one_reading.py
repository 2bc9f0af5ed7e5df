"""A table means the same to `read_table`, the models, the estimators and the commands."""

import io

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.cli import main
from corexq.influence import events_to_series

pytestmark = pytest.mark.filterwarnings("ignore:No factor was found")


@pytest.fixture
def marked():
    """Eight independent ratings; 15% of people have a mark in four. Also with NaN for marks."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 6, (1000, 8))).add_prefix("q")
    skipped = np.zeros(table.shape, dtype=bool)
    skipped[rng.random(1000) < 0.15, :4] = True
    text = table.astype(str).mask(skipped, rng.choice(["?", "--", "n.a."], table.shape))
    return pd.read_csv(io.StringIO(text.to_csv(index=False))), table.mask(skipped)


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_marks_among_ratings_make_no_factor(marked, layer):
    with pytest.warns(UserWarning, match=r"'--', '\?', 'n.a.' in 'q0'"):
        assert layer().fit(marked[0]).n_factors_ == 0


def test_marks_among_ratings_carry_no_information(marked):
    found, blank = (cq.mutual_information(table["q0"], table["q1"]) for table in marked)
    assert found == blank
    assert abs(found.value) < 0.02


def test_entropy_reads_letter_case_as_the_models_do():
    answers = ["yes", "Yes", "no", "No"] * 250
    for column in (answers, pd.Categorical(answers)):
        assert cq.entropy(column).value == pytest.approx(np.log(2), abs=0.002)


def test_words_that_are_answers_stay(ratings):
    codes = ratings[0]["g0_0"] % 3
    extra = {
        "country": np.array(["NA", "US", "DE"])[codes],
        "kids": np.array(["None", 1, 2])[codes],
    }
    answers = (
        cq.CorEx(3, passive=[])
        .fit(ratings[0].assign(**extra))
        .profiles()
        .groupby("column")["answer"]
    )
    for name, column in extra.items():
        assert set(answers.get_group(name)) == set(column)
        assert cq.entropy(column).n_dropped == 0


def test_a_mark_with_a_place_in_a_given_order_is_an_answer(ratings):
    order = ["1", "2", "?", "4", "5"]
    table = ratings[0].assign(g0_0=np.array(order)[ratings[0]["g0_0"] - 1])
    profiles = cq.CorEx(3, column_types={"g0_0": order}).fit(table).profiles()
    assert profiles.query("column == 'g0_0'")["answer"].unique().tolist() == order


def test_a_saved_model_keeps_what_each_column_made_of_a_mark(ratings, tmp_path):
    table = ratings[0].map(lambda rating: ["No", "No", "NA", "?", "Yes"][rating - 1])
    with pytest.warns(UserWarning, match="'na' in 'g0_0'"):
        cq.CorEx(3).fit(table).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    with_na, with_query, blank = (table[:1].assign(g0_0=cell) for cell in ("NA", "?", None))
    with np.testing.assert_no_warnings():
        np.testing.assert_array_equal(model.transform(with_na), model.transform(blank))
        assert (model.transform(with_query) != model.transform(blank)).any()


def test_signs_and_grouped_digits_are_numbers_everywhere(ratings):
    table = ratings[0] * 1000
    written = table.map("${:,}".format)
    np.testing.assert_allclose(cq.CorEx(3).fit_transform(written), cq.CorEx(3).fit_transform(table))
    assert cq.total_correlation(written.iloc[:, :3]) == cq.total_correlation(table.iloc[:, :3])
    events = pd.DataFrame({"user": ["a", "b"], "timestamp": ["1,000", "3,000"]})
    assert events_to_series(events, 1000).index.tolist() == [1000, 2000, 3000]


def test_dates_in_text_are_dates_everywhere(ratings):
    days = np.random.default_rng(0).integers(60, size=len(ratings[0]))
    dates = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"))
    written = dates.dt.strftime("%d/%m/%Y")
    with pytest.warns(UserWarning, match="answered"):
        model = cq.CorEx(3).fit(ratings[0].assign(answered=written))
    assert model.set_aside_ == {"answered": "dates"}
    noisy = days + np.random.default_rng(1).normal(0, 10, len(days))
    expected = cq.mutual_information(dates, noisy).value
    assert cq.mutual_information(written, noisy).value == pytest.approx(expected)


def test_an_export_gives_one_tree_in_python_and_on_the_command_line(ratings, tmp_path):
    rng, n_rows = np.random.default_rng(0), len(ratings[0])
    dates, place = [f"2025-03-{day}" for day in rng.integers(10, 20, n_rows)], rng.random(n_rows)
    recorded = {
        "StartDate": dates,
        "EndDate": dates,
        "ResponseId": [f"R_{row}" for row in range(n_rows)],
        "LocationLatitude": place,
        "LocationLongitude": place + rng.normal(0, 0.1, n_rows),
    }
    file = tmp_path / "export.csv"
    pd.DataFrame(recorded).join(ratings[0]).to_csv(file, index=False)
    with pytest.warns(UserWarning, match="survey platform"):
        model = cq.CorExTree().fit(cq.read_table(file))
    assert main(["tree", str(file), "--out", str(tmp_path / "out"), "--no-stability"]) == 0
    assert cq.load(tmp_path / "out" / "model.corexq").tree_ == model.tree_
    assert list(model.set_aside_) == list(recorded)
