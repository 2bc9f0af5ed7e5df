import numpy as np
import pytest

import corexq as cq
from corexq.analysis.confirmatory import indices_of

# lavaan 0.6.14, with a factor for each of the key's scales:
# fitMeasures(cfa(model, items), c("chisq", "df", "cfi", "tli", "rmsea", "srmr"))
LAVAAN = {
    "bfi": [4165.467, 265, 0.782366, 0.753622, 0.077731, 0.075341],
    "holzinger": [506.054, 242, 0.902806, 0.889151, 0.060208, 0.067466],
    "kims": [2274.925, 659, 0.828700, 0.817263, 0.068473, 0.074856],
    "ability": [164.973, 98, 0.982965, 0.979140, 0.023401, 0.026776],
}


@pytest.mark.parametrize("name", LAVAAN)
def test_a_keys_indices_are_lavaans(questionnaire, name):
    items, scales = questionnaire(name)
    key = items.columns.groupby(scales)
    found = cq.CorExTree(groups=key).fit(items).fit_indices(items)
    assert found.index.tolist() == ["chi2", "df", "cfi", "tli", "rmsea", "srmr"]
    np.testing.assert_allclose(found, LAVAAN[name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("groups", "df"), [([0, 0, 0, 1, 1, 1], 8), ([0, 0, 0, 1, 1, 2], 7), ([0] * 3, 0)]
)
def test_a_true_model_fits_exactly(groups, df):
    pattern = np.equal.outer(groups, np.unique(groups))
    loadings = pattern * np.resize([0.8, -0.6, 0.5], len(groups))[:, None]
    matrix = loadings @ (0.4 + 0.6 * np.eye(pattern.shape[1])) @ loadings.T
    np.fill_diagonal(matrix, 1)
    found = indices_of(matrix, pattern, 500).drop("tli")
    np.testing.assert_allclose(found, [0, df, 1, 0, 0], atol=1e-4)


def test_counts_are_repeats_and_too_few_rows_are_refused(ratings):
    table, counts = ratings[0], np.arange(800) % 3
    layer = cq.LinearCorEx().fit(table)
    repeated = layer.fit_indices(table.loc[table.index.repeat(counts)])
    np.testing.assert_allclose(layer.fit_indices(table, sample_weight=counts), repeated, rtol=1e-6)
    with pytest.raises(ValueError, match="more complete rows than the 15"):
        layer.fit_indices(table[:12])
    with pytest.raises(ValueError, match="'g0_2' is constant"):
        layer.fit_indices(table.assign(g0_2=3))
    assert cq.CorEx().fit(table.iloc[:, :2]).fit_indices(table).dropna().to_dict() == {"df": -1}


def test_unordered_columns_are_left_out_and_segments_get_no_indices(ratings, tmp_path):
    table = ratings[0]
    mixed = table.assign(g0_0=np.array(["fig", "fig", "yam", "pear", "pear"])[table["g0_0"] - 1])
    layer, rest = cq.CorEx(passive=[]).fit(mixed), table.drop(columns="g0_0")
    found = layer.fit_indices(mixed)
    np.testing.assert_allclose(found, cq.CorEx().fit(rest).fit_indices(rest), rtol=1e-4)
    assert found.attrs["left_out"] == ["g0_0"]
    assert "leaves out 1 unordered column." in layer.report(tmp_path / "a.html", mixed).read_text()
    page = cq.CorEx(1, n_states=4).fit(table).report(tmp_path / "b.html", table).read_text()
    assert "4 segments" in page and "CFI" not in page
