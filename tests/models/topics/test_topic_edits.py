import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import corexq as cq


@pytest.fixture(params=["long", "short", "embedded"])
def case(request, corpus, model, queries, short, embedded):
    """A copy of a fitted model with a named last topic, its texts, and their vectors."""
    fitted, texts, options = {
        "long": (model, corpus.texts, {}),
        "short": (short, queries.texts, {}),
        "embedded": (embedded, queries.texts, {"embeddings": queries.vectors}),
    }[request.param]
    return copy.deepcopy(fitted).rename({fitted.n_topics_ - 1: "last"}), texts, options


def test_merging_and_dropping_leave_the_other_topics_as_they_were(case, tmp_path):
    model, texts, options = case
    before, scores, tc = model.topic_info(), model.transform(texts, **options), model.tc_
    assert model.merge(["topic_2", 0], texts, **options) is model
    assert model.factor_names_ == before["name"][1:].tolist()
    assert model.tc_ == pytest.approx(tc)
    assert set(model.topic_words(30)[1]) > set(before["top_words"][0].split(", ")[:3])

    model.drop([0]).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    expected = np.column_stack([scores[:, [0, 2]].max(1), scores[:, 3:]])
    np.testing.assert_array_equal(model.transform(texts, **options), expected)
    assert model.factor_names_ == before["name"][2:].tolist()
    assert model.topic_info()["top_words"][1:].tolist() == before["top_words"][3:].tolist()
    assert model.no_topic_share_ == pytest.approx(model.compare(texts, **options)["no_topic"][0])
    assert model.edges()["parent"].unique().tolist() == model.factor_names_


def test_splitting_undoes_a_merge(case):
    model, texts, options = case
    scores, size = model.transform(texts, **options), model.n_topics_
    model.merge([0, 1], texts, **options).split(0, texts, **options)
    assert model.factor_names_[-2:] == ["last", f"topic_{size}"]
    order = [0, *range(2, size), 1]
    np.testing.assert_array_equal(model.transform(texts, **options), scores[:, order])


@pytest.mark.parametrize("with_vectors", [False, True])
def test_splitting_a_family_of_queries(queries, with_vectors):
    options = {"embeddings": queries.vectors} if with_vectors else {}
    model = cq.TopicModel(3, {"cards": ["card", "declined"]}).fit(queries.texts, **options)
    before = model.document_info(queries.texts, **options)["name"]
    after = model.split("cards", queries.texts, **options).document_info(queries.texts, **options)
    expected = before.mask(queries.kinds == "lost", "topic_3")
    assert (after["name"] == expected).mean() > 0.98
    assert "stolen" in model.topic_words(5)[3]


def test_splitting_a_topic_of_long_documents(plant):
    corpus = plant(np.eye(4, dtype=bool)[np.arange(600) % 4])
    model = cq.TopicModel(3, {"odd": ["nasa", "orbit", "oven", "flour"]}).fit(corpus.texts)
    words = model.topic_words()
    main = model.split("odd", corpus.texts).transform(corpus.texts).argmax(1)
    assert adjusted_rand_score(np.arange(600) % 4, main) > 0.75
    assert model.topic_words()[1:3] == words[1:]


def test_new_documents_bring_new_words(case, tmp_path):
    model, texts, options = case
    model.save(tmp_path / "model.corexq")
    model, word = cq.load(tmp_path / "model.corexq"), model.topic_words(1)[1][0]
    names, before = model.factor_names_, model.predict(texts, **options)
    new = [text.replace(word, "newcomer") for text in list(texts)[:400]]
    some = {name: vectors[:400] for name, vectors in options.items()}
    assert model.partial_fit(new, **some).factor_names_ == names
    assert "newcomer" in model.topic_words()[1]
    assert (model.predict(texts, **options) == before).mean() > 0.99
    np.testing.assert_allclose(model.topic_info()["share"], before.mean(0), atol=0.02)


def test_a_new_subject_changes_no_topic(queries, short):
    model = copy.deepcopy(short).partial_fit(["mortgage interest rate fixed late"] * 200)
    np.testing.assert_array_equal(model.predict(queries.texts), short.predict(queries.texts))
    assert not model.predict(["mortgage interest rate"]).any()


def test_bad_edits_change_nothing(queries, short):
    model, texts = copy.deepcopy(short), queries.texts
    for edit, message in [
        (lambda: model.merge([1, "topic_1"], texts), "at least two different topics"),
        (lambda: model.merge([0, 1], "one text"), "one string"),
        (lambda: model.drop([2, 6]), "no topic 6"),
        (lambda: model.drop(range(6)), "every topic"),
        (lambda: model.split(0, ["nice weather"] * 9), "'topic_0' are too few or too alike"),
    ]:
        with pytest.raises(ValueError, match=message):
            edit()
    pd.testing.assert_frame_equal(model.topic_info(), short.topic_info())


def test_a_model_of_format_1_can_be_merged_but_not_updated():
    model = cq.load(Path(__file__).parents[1] / "released/format1/topics.corexq")
    texts = ["price cost", "late parcel"] * 5
    with pytest.raises(ValueError, match="Fit it again"):
        model.partial_fit(texts)
    assert model.merge([0, 1], texts).predict(texts).all()
