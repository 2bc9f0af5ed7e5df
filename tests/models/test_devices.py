"""Tensors as weights and counts, and where a back end's critic trains."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import curves, gaussian_groups
from corexq.estimators.variational import estimators

GPU = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
)


def on(device, values):
    """Like one on a GPU, a tensor that tracks gradients cannot be read as an array."""
    return torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)


@pytest.mark.parametrize("device", ["cpu:0", GPU])
def test_the_critic_trains_on_the_layers_device(monkeypatch, device):
    seen, score_pairs = set(), estimators.score_pairs
    monkeypatch.setattr(
        estimators, "score_pairs", lambda *a: seen.add(str(a[4])) or score_pairs(*a)
    )
    given = estimators.NCE()
    tree = cq.CorExTree((1,), mi_estimator=given, device=device).fit(curves(400)[0].iloc[:, :4])
    assert seen == {device}
    assert given.device == "cpu"
    assert (tree.groups_ == 0).all()


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("option", ["sample_weight", "survey_weight"])
def test_weights_may_be_tensors(device, option):
    frame, truth = gaussian_groups(2, 3, 200, signal=2)
    weights = np.random.default_rng(0).integers(1, 4, 200)
    layer = cq.CorEx(mi_estimator="plugin", device=device)
    expected = layer.fit(frame, **{option: weights}).tc_
    assert layer.fit(frame, **{option: on(device, weights)}).tc_ == pytest.approx(expected)
    assert adjusted_rand_score(truth, layer.groups_) == 1


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("layout", ["to_dense", "to_sparse", "bfloat16"])
def test_counts_of_words_may_be_tensors(device, layout):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.kron(rng.random((300, 3)) < 0.3, np.ones(8)) + 0.05)
    tensor = getattr(on(device, counts), layout)()
    topics = cq.TopicModel(3, device=device).fit(tensor)
    expected = cq.TopicModel(3).fit(counts).transform(counts)
    np.testing.assert_allclose(topics.transform(tensor), expected, atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_estimators_read_tensors(device):
    x, y, _ = cq.estimators.samplers.correlated_gaussians(300, rho=0.8)
    expected = cq.mutual_information(x, y).value
    assert cq.mutual_information(on(device, x), on(device, y)).value == pytest.approx(expected)


@pytest.mark.parametrize("device", ["cpu:0", GPU])
def test_the_deep_tree_is_the_same_on_any_device(device):
    table = cq.datasets.hierarchy((4, 1), n_rows=1500, coupling=0.8)[0]
    tree, expected = (cq.CorExTree("deep", 6, device=own).fit(table) for own in (device, "cpu"))
    assert tree.layer_tcs_ == pytest.approx(expected.layer_tcs_, rel=0.01)
    assert tree.score_samples(table).mean() == pytest.approx(
        expected.score_samples(table).mean(), abs=0.05
    )
    assert tree.sample(5).shape == (5, table.shape[1])
    assert np.allclose(tree.conditional(table, table.columns[0]).sum(axis=1), 1)
