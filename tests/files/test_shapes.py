"""Tables that have no row per person, and those that only look so."""

import json

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.files.shapes import shape_fault


@pytest.fixture(scope="module")
def wide(ratings):
    return ratings[0][:60].assign(id=np.arange(60) + 1001, sex=["f", "m", "m"] * 20)


def long(wide):
    table = wide.melt(["id", "sex"], var_name="item", value_name="resp")
    return table.assign(rt=np.random.default_rng(0).random(len(table)))


def forms(wide):
    parts = [wide.filter(regex=f"^g{n}|^id").assign(redcap_repeat_instrument=n) for n in "012"]
    return pd.concat([wide[["id", "sex"]], *parts])


def trials(wide):
    pages = [wide.filter(regex=f"^g{n}").to_dict("records") for n in "012"]
    cells = [["space"] * len(wide), *([json.dumps(row) for row in page] for page in pages)]
    return pd.concat(wide[["id", "sex"]].assign(response=own) for own in cells)


@pytest.mark.parametrize(("shape", "cause"), [(long, "long"), (forms, "form"), (trials, "JSON")])
def test_a_fit_names_the_cause_and_the_option_that_mends_it(wide, shape, cause, tmp_path):
    shape(wide).to_csv(file := tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match=f"{cause}.*one_row_per='id'"):
        cq.CorEx().fit(cq.read_table(file))
    joined = cq.read_table(file, one_row_per="id")
    pd.testing.assert_frame_equal(joined[wide.columns], wide, check_dtype=False)


def test_two_answers_to_one_item_need_the_column_that_tells_them_apart(wide, tmp_path):
    first = long(wide).assign(wave=1)
    pd.concat([first, first.assign(wave=2, resp=6 - first["resp"])]).to_csv(
        tmp_path / "t.csv", index=False
    )
    with pytest.raises(ValueError, match=r"'resp' has several values.*names_from"):
        cq.read_table(tmp_path / "t.csv", one_row_per="id")
    joined = cq.read_table(tmp_path / "t.csv", one_row_per="id", names_from=["item", "wave"])
    assert joined["g1_1 2"].tolist() == (6 - wide["g1_1"]).tolist()


@pytest.mark.parametrize(
    "matrix",
    [
        lambda t: t.corr().round(2).reset_index(),
        lambda t: t.cov(),
        lambda t: t.corr().to_numpy(),
        lambda t: t.corr().where(np.tri(15, dtype=bool)),
    ],
)
def test_a_correlation_matrix_is_refused(ratings, matrix):
    with pytest.raises(ValueError, match="correlation matrix"):
        cq.CorEx().fit(matrix(ratings[0]))


def test_panels_square_tables_and_a_spare_record_are_rows_of_people(wide):
    panel = pd.concat(wide.assign(wave=w, g0_0=w, g0_1=-w, g0_2=2 * w) for w in (1, 2, 3))
    pupils = wide.assign(id=wide["id"] // 10)
    skipping = pupils.mask(np.random.default_rng(0).random(wide.shape) < 0.5)
    spare = wide.assign(browser='{"name": "Firefox"}')
    for table in (panel, pupils, skipping, wide.iloc[:15, :15], spare, np.eye(9)):
        assert shape_fault(table) is None
