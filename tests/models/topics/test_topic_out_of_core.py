"""The same topics and tree from memory, from disk and on a Dask cluster."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.engine.topics import fit as topic_fit
from corexq.inputs.text import documents

FOOTER = "Sent from the office of the regional manager"


def fit_tree(texts):
    return cq.CorExTree((cq.TopicModel(4, [["nasa"]]), 2, 1)).fit(texts)


@pytest.fixture(scope="module")
def texts(plant):
    rng = np.random.default_rng(0)
    truth = (rng.integers(3, size=(1200, 1)) == [0, 0, 1, 1]) & (rng.random((1200, 4)) < 0.6)
    signed = [text + f"\n{FOOTER}" * (i % 4 == 0) for i, text in enumerate(plant(truth).texts)]
    return pd.Series([*signed, None, ""], name="text")


@pytest.fixture(autouse=True)
def search_on_a_sample(monkeypatch):
    monkeypatch.setattr(topic_fit, "_SEARCH_DOCUMENTS", 700)
    monkeypatch.setattr(topic_fit, "_DOCUMENTS_PER_TOPIC", 1)


def assert_same(tree, expected):
    assert tree.layers_[0].boilerplate([FOOTER]) == [FOOTER]
    assert tree.layers_[0].vocabulary_ == expected.layers_[0].vocabulary_
    assert len(tree.layers_) == len(expected.layers_) >= 2
    for layer, other in zip(tree.layers_, expected.layers_, strict=True):
        np.testing.assert_array_equal(layer.groups_, other.groups_)
        assert layer.tc_ == pytest.approx(other.tc_, rel=1e-3)


def test_parquet_in_small_chunks_that_are_never_cached(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_SAMPLE", 50)
    expected, path = fit_tree(texts), tmp_path / "posts.parquet"
    texts.to_frame().to_parquet(path, row_group_size=500)
    monkeypatch.setattr("corexq.inputs.sources.MAX_BATCH_ROWS", 300)
    monkeypatch.setattr("corexq.inputs.sources._DISK_BUDGET", 0)
    monkeypatch.setattr("corexq.stream.batch._MAX_BATCH_ENTRIES", 1)
    tree = fit_tree(path)
    assert_same(tree, expected)
    np.testing.assert_allclose(tree.transform(path), expected.transform(texts), atol=1e-2)


def test_a_bag_and_a_series_on_a_cluster(texts):
    distributed = pytest.importorskip("distributed")
    import dask.bag
    import dask.dataframe as dd

    expected = fit_tree(texts)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster, distributed.Client(cluster):
        bag = dask.bag.from_sequence(texts.tolist(), npartitions=2)
        tree = fit_tree(bag)
        assert_same(tree, expected)
        scores = tree.transform(bag, level="all")
        assert hasattr(scores, "dask")
        np.testing.assert_allclose(
            scores.compute(), expected.transform(texts, level="all"), atol=1e-2
        )

        series, first = dd.from_pandas(texts, npartitions=3), expected.layers_[0]
        model = cq.TopicModel(4, [["nasa"]]).fit(series)
        np.testing.assert_array_equal(model.groups_, first.groups_)
        assert model.tc_ == pytest.approx(first.tc_, rel=1e-3)
        np.testing.assert_array_equal(model.predict(series).compute(), first.predict(texts))
        assert model.top_documents(bag)["text"].equals(first.top_documents(texts)["text"])
