"""CorEx on tables as users bring them, and on bad ones."""

import random
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.datasets import gaussian_groups

AGREEMENT = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])


@pytest.fixture(scope="module")
def mixed():
    values = gaussian_groups(2, 4, 900, signal=1.5)[0].to_numpy()
    ratings = np.digitize(values, [-1.5, -0.5, 0.5, 1.5])
    sizes = pd.Categorical.from_codes(
        ratings[:, 5] // 2, ["small", "medium", "large"], ordered=True
    )
    frame = pd.DataFrame(
        {
            "income": np.exp(values[:, 0]),
            "rating": pd.array(ratings[:, 1] + 1, dtype="Int64"),
            "opinion": AGREEMENT[4 - ratings[:, 2]],
            "owner": values[:, 3] > 0,
            "colour": pd.Categorical(np.array(["red", "blue", "green"])[ratings[:, 4] // 2]),
            "size": sizes,
            "wait": pd.to_timedelta(values[:, 6], unit="h"),
            "typed": ratings[:, 7].astype(str),
        }
    )
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)


def test_every_kind_of_column_in_one_fit(mixed):
    layer = cq.CorEx(2).fit(mixed)
    loadings = layer.loadings()
    assert ari([0] * 4 + [1] * 4, layer.groups_) == 1
    assert loadings.index.tolist() == mixed.columns.tolist()
    assert " ".join(loadings["kind"].str[:3]) == "con ord cat ord cat ord con ord"
    signs = loadings["sign"]
    assert signs["income"] == signs["rating"] == signs["owner"] == -signs["opinion"] != 0
    assert signs["size"] == signs["wait"] != 0
    assert signs["colour"] == 0
    assert np.isfinite(layer.transform(mixed)).all()


def test_useless_columns_are_set_aside_with_one_warning(ratings):
    table, groups = ratings
    n = len(table)
    extras = {
        "row": np.arange(n),
        "RespondentID": np.random.default_rng(0).integers(10**9, size=n),
        "comment": [f"remark {i}" for i in range(n)],
        "wave": 3,
        "empty": np.nan,
        "blank": " ",
        "when": pd.date_range("2020-01-01", periods=n),
    }
    with pytest.warns(UserWarning) as caught:
        layer = cq.CorEx(3).fit(table.assign(**extras))
    assert len(caught) == 1
    assert all(repr(name) in str(caught[0].message) for name in extras)
    assert list(layer.set_aside_) == list(extras)
    assert ari(groups, layer.groups_[:15]) == 1
    assert (layer.groups_[15:] == -1).all()
    assert layer.mis_.shape == (3, 22)


def test_rankings_of_the_rows_are_not_taken_for_ids():
    table, groups = gaussian_groups(2, 4, 300, signal=2)
    assert ari(groups, cq.CorEx(2).fit(table.rank().astype(int)).groups_) == 1


def test_column_types_override_the_guess(mixed):
    types = {
        "rating": "categorical",
        "opinion": AGREEMENT.tolist(),
        "typed": "continuous",
        "wait": "ignore",
    }
    with warnings.catch_warnings(action="error"):
        kinds = cq.CorEx(2, column_types=types).fit(mixed).loadings()["kind"]
    assert kinds[list(types)].tolist() == ["categorical", "ordinal", "continuous", "set aside"]


def test_missing_codes_equal_nan_but_spare_false(mixed):
    frame = mixed[["income", "rating", "opinion", "typed"]].assign(owner=mixed["owner"].eq(True))
    coded = frame.fillna({"income": 0, "rating": 0, "opinion": "don't know", "typed": "Don't know"})
    coded["typed"] = coded["typed"].replace("0", "-1")
    expected = cq.CorEx(1).fit(frame).transform(frame)
    found = cq.CorEx(1, missing=[0, "Don't know"]).fit(coded).transform(coded)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("change", [lambda x: x * 0.01, lambda x: x + 1e6, lambda x: x**3])
def test_the_scale_of_values_does_not_matter(ratings, change):
    table = ratings[0].join(gaussian_groups(1, 4, 800, random_state=1)[0].add_prefix("c"))
    original, changed = cq.CorEx(4).fit(table), cq.CorEx(4).fit(change(table))
    np.testing.assert_allclose(changed.transform(change(table)), original.transform(table))


def test_case_and_spaces_do_not_make_a_new_answer(ratings):
    clean = ratings[0].map(lambda rating: AGREEMENT[rating - 1])
    messy = clean.copy()
    messy.iloc[::3] = clean.iloc[::3].map(lambda answer: f" {answer.upper()}")
    expected = cq.CorEx(3).fit(clean).transform(clean)
    np.testing.assert_allclose(cq.CorEx(3).fit(messy).transform(messy), expected)


def test_rare_answers_share_a_level():
    rng = np.random.default_rng(0)
    town = np.minimum(rng.geometric(0.03, 5000), 200)
    frame = pd.DataFrame({"town": town, "even": town % 2, "odd": 1 - town % 2})
    layer = cq.CorEx(1, column_types={"town": "categorical"}).fit(frame)
    assert layer.groups_.tolist() == [0, 0, 0]
    assert layer.profiles().query("column == 'town'")["answer"].nunique() == 48


@pytest.mark.parametrize(("column", "novelty"), [("opinion", "Maybe"), ("rating", 99)])
def test_an_unseen_answer_counts_as_missing(mixed, column, novelty):
    layer = cq.CorEx(2).fit(mixed)
    with pytest.warns(UserWarning, match=f"{novelty}.*'{column}'"):
        found = layer.transform(mixed.assign(**{column: novelty}))
    np.testing.assert_array_equal(found, layer.transform(mixed.assign(**{column: np.nan})))


def test_one_row_alone_scores_as_it_does_in_a_batch(mixed):
    layer = cq.CorEx(2).fit(mixed)
    for row in np.flatnonzero(mixed.isna().any(axis=1))[:5]:
        np.testing.assert_array_equal(
            layer.transform(mixed.iloc[[row]])[0], layer.transform(mixed)[row]
        )


@pytest.mark.parametrize("names", [list("abcdefghijklmno"), list(range(100, 115))])
def test_reordered_columns_are_refused(ratings, names):
    table = ratings[0].set_axis(names, axis=1)
    layer = cq.CorEx(3).fit(table)
    assert layer.loadings().index.tolist() == names
    with pytest.raises(ValueError, match="same order"):
        layer.transform(table.iloc[:, ::-1])


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, torch.tensor, np.ndarray.tolist, np.float32]
)
def test_any_container_gives_the_same_model(ratings, convert):
    table = convert(ratings[0].to_numpy())
    np.testing.assert_array_equal(
        cq.CorEx(3).fit_transform(table), cq.CorEx(3).fit_transform(ratings[0])
    )


@pytest.mark.parametrize("n_factors", [2, "auto"])
def test_weight_two_equals_a_repeated_row(mixed, n_factors):
    counts = np.random.default_rng(0).integers(0, 4, len(mixed))
    weighted = cq.CorEx(n_factors).fit(mixed, sample_weight=counts)
    repeated = cq.CorEx(n_factors).fit(mixed.iloc[np.repeat(np.arange(len(mixed)), counts)])
    assert weighted.n_factors_ == 2
    np.testing.assert_allclose(weighted.transform(mixed), repeated.transform(mixed), atol=1e-9)


def test_the_scale_of_survey_weights_is_irrelevant():
    table, groups = gaussian_groups(2, 5, 600, n_noise=10)
    weights = np.random.default_rng(0).uniform(1, 5, 600)
    small = cq.CorEx().fit(table, survey_weight=weights / 1e4)
    large = cq.CorEx().fit(table.assign(w=weights * 1e4), survey_weight="w")
    assert ari(groups, large.groups_) == 1
    np.testing.assert_allclose(
        large.transform(table.assign(w=1)), small.transform(table), atol=1e-4
    )


def test_one_seed_gives_one_model_and_global_state_is_untouched():
    table = gaussian_groups(3, n_rows=8000)[0]

    def global_state():
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            legacy,
            random.getstate(),
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
            list(warnings.filters),
        )

    first, second = cq.CorEx(3, random_state=7), cq.CorEx(3, random_state=7)
    expected = first.fit_transform(table)
    before = global_state()
    np.testing.assert_array_equal(second.fit_transform(table), expected)
    cq.CorEx(3, random_state=None).fit(table)
    assert global_state() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.iloc[:0], "no rows"),
        (lambda t: t.to_numpy()[:0], "no rows"),
        (lambda t: t.iloc[:1], "1 sample"),
        (lambda t: t.iloc[:, :1], "at least two columns"),
        (
            lambda t: t.assign(g1_1=t["g1_1"].where(t.index != 7, np.inf)),
            "'g1_1' holds infinity in row 7",
        ),
        (lambda t: t.rename(columns={"g0_1": "g0_0"}), "Duplicate column names: 'g0_0'"),
        (lambda t: t * np.nan, r"No column can be used: 'g0_0'.*\(all missing\)"),
        (lambda t: t.assign(g0_0=1j), "Complex.*g0_0"),
    ],
)
def test_a_bad_table_is_refused_by_cause(ratings, spoil, message):
    with pytest.raises(ValueError, match=message):
        cq.CorEx(2).fit(spoil(ratings[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_states": 1}, "n_states.*one state is a constant"),
        ({"n_factors": 0}, "n_factors"),
        ({"n_factors": 2.5}, "n_factors"),
        ({"n_bins": 1}, "n_bins"),
        ({"tol": -1}, "tol"),
        ({"missing": {"nobody": 1}}, "missing names 'nobody'"),
        ({"missing": [[1, 2]]}, "missing must be"),
        ({"passive": ["nobody"]}, "passive names 'nobody'"),
        ({"random_state": "x"}, "random_state"),
        ({"device": "tpu"}, "device"),
        ({"device": "cuda:99"}, "no such GPU"),
        ({"column_types": {"nobody": "ordinal"}}, "'nobody'"),
        ({"column_types": {"g0_0": "fancy"}}, "'fancy'"),
        ({"column_types": {"g0_0": [1, 2, 3]}}, "'g0_0' leaves out '4', '5'"),
    ],
)
def test_a_bad_option_is_named(ratings, options, message):
    with pytest.raises(ValueError, match=message):
        cq.CorEx(**options).fit(ratings[0])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(799), -1], "sample_weight.*row 799 has -1"),
        (np.r_[np.nan, np.ones(799)], "row 0 has nan"),
        (np.ones(3), "800 rows"),
        (np.zeros(800), "zero"),
        (np.full(800, 1 / 800), "survey_weight"),
        ("absent", "'absent'"),
    ],
)
def test_bad_weights_are_refused(ratings, weights, message):
    with pytest.raises(ValueError, match=message):
        cq.CorEx(2).fit(ratings[0], sample_weight=weights)


@pytest.mark.parametrize("model", [cq.CorExTree, cq.LinearCorEx])
def test_a_sparse_matrix_gives_the_fit_of_its_dense_form(model, monkeypatch):
    dense = np.floor(np.exp(cq.datasets.gaussian_groups(3, 6, 900)[0].to_numpy() - 1))
    expected = model().fit(dense)
    monkeypatch.setattr("corexq.files.file_rows._CELLS_PER_READ", 18 * 200)
    names = pd.Index([f"gene{c}" for c in range(18)])
    annotated = SimpleNamespace(X=sparse.csc_matrix(dense), var_names=names)
    for table in (sparse.coo_array(dense), annotated):
        fitted = model().fit(table)
        np.testing.assert_allclose(fitted.transform(table), expected.transform(dense), atol=1e-3)
        np.testing.assert_allclose(
            fitted.score_samples(table), expected.score_samples(dense), atol=0.01
        )
        assert fitted.scores(table).shape == (900, 3)
    assert fitted.columns_ == list(names)


def test_text_in_a_numeric_column_is_refused_by_row(ratings):
    table = ratings[0]
    typed = table.assign(g0_0=table["g0_0"].astype(object).where(table.index != 4, "five"))
    with pytest.raises(ValueError, match=r"'g0_0'.*row 4 has 'five'"):
        cq.CorEx(3).fit(table).transform(typed)


def test_one_usable_column_gives_no_factor():
    table = np.column_stack([np.arange(30) % 3, np.ones(30)])
    with pytest.warns(UserWarning):
        layer = cq.CorEx().fit(table)
    assert layer.transform(table).shape == (30, 0)


def test_a_request_too_large_for_memory_is_refused(ratings, monkeypatch):
    monkeypatch.setattr("corexq.stream.limits.available_memory", lambda: 1e5)
    with pytest.raises(MemoryError, match=r"3 factors.*would need about"):
        cq.CorEx(3).fit(ratings[0])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_whole_numbers_outside_the_scale_count_as_missing(ratings, dtype):
    table = ratings[0].to_numpy(dtype)
    layer, strange, gaps = cq.CorEx(3).fit(table), table[:4].copy(), table[:4].astype(float)
    strange[:, 0], gaps[:, 0] = [0, 6, np.iinfo(dtype).max, np.iinfo(dtype).min], np.nan
    with pytest.warns(UserWarning, match="not seen in training"):
        np.testing.assert_array_equal(layer.transform(strange), layer.transform(gaps))
