"""Trees and stability for short texts."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

import corexq as cq


def test_shares_of_branches_with_vectors(queries):
    texts, given = queries.texts, {"embeddings": queries.vectors}
    tree = cq.CorExTree((cq.TopicModel(6), 3), level=2).set_output(transform="pandas")
    # scikit-learn 1.6 passes on a DataFrame's index, but not a Series'.
    scores = tree.fit_transform(texts, **given).set_axis(texts.index)
    families = texts.str.extract("(card|parcel|login)")[0]
    assert adjusted_rand_score(families, scores.idxmax(axis=1)) == 1
    assert (
        tree.document_info(texts, level=2, **given)["name"] == scores.idxmax(axis=1)
    ).mean() > 0.95
    shares = tree.prevalence(texts, families, level=2, **given)
    np.testing.assert_allclose(np.sort(shares), [[0, 0, 1]] * 3, atol=0.03)
    assert len(tree.compare(texts, families, **given)) == 18
    ax = tree.plot_prevalence(texts, families, level=2, ax=Figure().subplots(), **given)
    assert len(ax.get_yticklabels()) == 3
    frame = texts.to_frame("text").assign(embeddings=list(queries.vectors))
    pd.testing.assert_frame_equal(tree.transform(frame), scores)
    assert tree.score(texts, **given) == pytest.approx(tree.tc_, rel=1e-3)
    assert f"{tree.layers_[0].no_topic_share_:.1%} of documents have no" in tree._repr_html_()
    assert f"{tree.tc_:.2f} nats" in tree._repr_html_()


def test_shares_of_the_branches_of_long_documents(plant):
    rng = np.random.default_rng(0)
    branch = rng.integers(3, size=(1000, 1))
    texts = plant((branch == [0, 0, 1, 1]) & (rng.random((1000, 4)) < 0.7)).texts
    shares = cq.CorExTree((cq.TopicModel(4), 2)).fit(texts).prevalence(texts, branch[:, 0], level=2)
    assert (np.sort(shares) > 0.4).tolist() == [[False, True], [False, True], [False, False]]


def test_edited_topics_get_new_branches(queries, tmp_path):
    tree = cq.CorExTree((cq.TopicModel(6), 3)).fit(queries.texts)
    tree.layers_[0].drop([0])
    for call in (tree.draw, lambda: tree.transform(["card"]), lambda: tree.save(tmp_path / "a")):
        with pytest.raises(ValueError, match="refit_branches"):
            call()
    summary = tree.refit_branches(queries.texts).summary()
    assert summary["name"][0] == "topic_1"
    assert sorted(summary.query("layer == 2")["n_children"]) == [1, 2, 2]


def test_an_arbitrary_half_of_a_topic_has_little_support(queries, embedded):
    table = cq.stability(embedded, queries.texts, 2, embeddings=queries.vectors)
    assert table["support"].min() > 0.9
    model = cq.TopicModel(6).fit(queries.texts).split(0, queries.texts)
    support = cq.stability(model, queries.texts, 4)["support"]
    assert support[1:6].min() > 0.9
    assert support[6] < 0.5


def test_the_stability_of_long_documents(corpus, model):
    assert cq.stability(model, corpus.texts, 2)["support"].min() > 0.8


def test_a_tree_of_topics_answers_as_its_layers_do(queries):
    texts = [*queries.texts, *[""] * 100]
    tree = cq.CorExTree((cq.TopicModel(6), 3)).fit(texts)
    topics, branches = tree.layers_
    pd.testing.assert_frame_equal(tree.loadings(), topics.loadings())
    pd.testing.assert_frame_equal(tree.loadings(level=2), branches.loadings())
    np.testing.assert_array_equal(tree.pointwise_tc(texts), topics.pointwise_tc(texts))
    assert tree.score(texts) == pytest.approx(tree.tc_, rel=1e-3)
    topics.merge([0, 1], texts)
    assert (tree.n_factors_, tree.factor_names_) == (5, topics.factor_names_)
