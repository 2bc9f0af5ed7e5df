"""Sizes, groups, extra edges and upper layers, when the factors correlate."""

import warnings

import numpy as np
import pytest
from scipy.linalg import block_diag
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq

LAYERS = pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
QUESTIONNAIRES = [
    "big5",
    "bfi",
    "ability",
    "adjectives",
    "dirty_dozen",
    "dospert",
    "ecr",
    "fti",
    "holzinger",
    "kims",
    "msscq",
]


def simple(*sizes, loading=0.7):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return loading * np.eye(len(sizes))[groups], groups


@LAYERS
@pytest.mark.parametrize(("sizes", "between"), [([5] * 4, 0.7), ([20], 0), ([20, 6, 4, 3], 0.5)])
def test_planted_correlated_factors(plant, layer, sizes, between):
    loadings, groups = simple(*sizes)
    for seed in range(3):
        fitted = layer().fit(plant(loadings, between, 1000, seed)[0])
        assert ari(groups, fitted.groups_) == 1
        expected = between + (1 - between) * np.eye(len(sizes))
        np.testing.assert_allclose(fitted.factor_correlations_, expected, atol=0.1)


@pytest.mark.parametrize("kind", ["words", "shuffled codes", "binary", "never asked together"])
def test_any_kind_of_answer(plant, kind):
    loadings, groups = simple(5, 5, 5, 5)
    table = plant(loadings, 0.7, 3000)[0].to_numpy()
    asked = (np.arange(3000)[:, None] % 2 == np.arange(20) % 5 // 2) | (np.arange(20) % 5 == 4)
    table = {
        "words": np.array(list("adbec"))[table - 1],
        "shuffled codes": np.array([3, 1, 5, 2, 4])[table - 1],
        "binary": table > 3,
        "never asked together": np.where(asked, table, np.nan),
    }[kind]
    fitted = cq.CorEx().fit(table)
    assert ari(groups, fitted.groups_) == 1
    np.testing.assert_allclose(abs(fitted.factor_correlations_[0, 1:]), 0.7, atol=0.08)


@LAYERS
def test_a_number_means_that_number_or_one_warning(plant, layer):
    table = plant(simple(5, 5, 5)[0], 0.75, 2000)[0]
    with warnings.catch_warnings(action="error"):
        assert [layer(size).fit(table).n_factors_ for size in (1, 2, 3)] == [1, 2, 3]
    with pytest.warns(UserWarning, match="6 factors were asked for.*only 3") as caught:
        assert layer(6).fit(table).n_factors_ == 3
    assert len(caught) == 1


def test_a_small_unrelated_group_is_not_put_under_a_real_scale(questionnaire, plant):
    items, _ = questionnaire("bfi")
    pair = plant(simple(2, loading=0.55)[0], 0, len(items))[0]
    groups = cq.CorEx().fit(items.join(pair)).groups_
    assert groups[-1] == groups[-2] >= 0 and groups[-1] not in groups[:-2]


@pytest.fixture(scope="module")
def facets(plant):
    """Two domains of three facets each, and a factor with no sibling."""
    domain = 0.6 + 0.4 * np.eye(3)
    between = np.maximum(block_diag(domain, domain, 1), 0.15)
    loadings, groups = simple(*[5] * 7)
    return plant(loadings, between, 3000)[0], groups, np.array([0, 0, 0, 1, 1, 1, 2])[groups]


def test_solutions_offer_facets_and_domains(facets):
    table, groups, domains = facets
    layer = cq.CorEx().fit(table.assign(noise=np.arange(3000) * 7919 % 5))
    solutions = layer.solutions(3)
    assert solutions.shape == (36, 3) and solutions.columns[0] == 7
    np.testing.assert_array_equal(solutions[7], layer.groups_)
    assert (solutions.loc["noise"] == -1).all()
    assert ari(groups, solutions[7][:-1]) == ari(domains, solutions[3][:-1]) == 1


@LAYERS
@pytest.mark.parametrize("size", ["auto", 3])
def test_facets_join_their_domain_and_a_loner_passes_up(facets, layer, size, tmp_path):
    table, _, domains = facets
    cq.CorExTree((layer(), size)).fit(table).save(tmp_path / "tree")
    tree = cq.load(tmp_path / "tree")
    above = tree.layers_[1].groups_[tree.groups_]
    assert ari(domains, above) == 1
    assert tree.layers_[1].tcs_[above[-1]] == pytest.approx(0, abs=1e-3)
    lone = tree.scores(table, level=2).iloc[:, above[-1]]
    np.testing.assert_array_equal(lone, tree.transform(table)[:, tree.groups_[-1]])


@LAYERS
def test_cross_loadings_are_found_signed_and_drawn(plant, layer):
    loadings, groups = simple(*[7] * 5)
    columns, signs = np.array([0, 8, 16, 24, 32]), np.array([1, -1, 1, 1, -1])
    loadings[columns, (groups[columns] + 1) % 5] = 0.4 * signs
    fitted = layer().fit(plant(loadings, 0.3, 2000)[0])
    found = fitted.cross_loadings().set_index("column").loc[[f"q{c}" for c in columns]]
    assert len(fitted.cross_loadings()) <= 6
    assert found["factor"].tolist() == fitted.groups_[(columns + 7) % 35].tolist()
    assert found["sign"].tolist() == signs.tolist()
    assert found["mi"].between(0.05, 0.4).all()
    assert fitted.draw().source.count("beyond its own factor") == len(fitted.cross_loadings())


def test_simple_structure_has_no_cross_loading(plant):
    assert cq.CorEx().fit(plant(simple(*[7] * 5)[0], 0.6, 20_000)[0]).cross_loadings().empty


def test_the_eleven_questionnaires(questionnaire):
    scores = []
    for name in QUESTIONNAIRES:
        items, key = questionnaire(name)
        chosen, told = cq.CorEx().fit(items), cq.CorEx(key.nunique()).fit(items)
        assert told.n_factors_ == key.nunique()
        best = max(ari(key, groups) for _, groups in chosen.solutions(3).items())
        scores.append([ari(key, chosen.groups_), best, ari(key, told.groups_)])
    assert scores[0] == scores[1] == [1, 1, 1]
    assert (np.mean(scores, axis=0) >= [0.88, 0.9, 0.88]).all()


@pytest.mark.parametrize(
    ("name", "layers", "least"),
    [
        ("big5", (10, 5), 0.9),
        ("ecr", (6, 2), 0.95),
        ("kims", (8, 4), 0.85),
        ("adjectives", (10, 5), 0.75),
    ],
)
def test_real_facets_join_their_domains(questionnaire, name, layers, least):
    items, key = questionnaire(name)
    tree = cq.CorExTree(layers).fit(items)
    assert ari(key, tree.layers_[1].groups_[tree.groups_]) >= least
