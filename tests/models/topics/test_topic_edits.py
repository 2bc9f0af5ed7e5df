import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, f1_score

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
    assert model.topic_info()["name"].tolist() == before["name"][1:].tolist()
    assert model.tc_ == pytest.approx(tc)
    assert set(model.topic_words(30)[1]) > set(before["top_words"][0].split(", ")[:3])

    model.drop([0]).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    expected = np.column_stack([scores[:, [0, 2]].max(1), scores[:, 3:]])
    np.testing.assert_array_equal(model.transform(texts, **options), expected)
    assert model.topic_info()["name"].tolist() == before["name"][2:].tolist()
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
    expected = before.mask(queries.kinds == "lost", model.topic_info()["name"][3])
    assert (after["name"] == expected).mean() > 0.98
    assert "stolen" in model.topic_words(5)[3]


@pytest.mark.parametrize("topic", range(6))
def test_the_larger_half_keeps_the_name(queries, topic):
    shares = cq.TopicModel(6).fit(queries.texts).split(topic, queries.texts).topic_info()["share"]
    assert shares[topic] >= shares[6]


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


@pytest.mark.parametrize("with_vectors", [False, True])
def test_new_subjects_become_topics_after_the_old_ones(queries, with_vectors, tmp_path):
    def of(rows):
        return {"X": queries.texts[rows]} | (
            {"embeddings": queries.vectors[rows]} if with_vectors else {}
        )

    is_late, is_new = np.arange(900) >= 450, np.isin(queries.kinds, ["late", "broken"])
    first = of(~is_late & ~is_new)
    cq.TopicModel(4).fit(**first).save(tmp_path / "model.corexq")
    model, unchanged, forbidden = (cq.load(tmp_path / "model.corexq") for _ in range(3))
    before = model.document_info(**first)["name"]
    with pytest.warns(UserWarning, match=r"New subjects have become topics: topic_4 \(.+topic_5"):
        assert model.partial_fit(**of(is_late)).new_topics_ == [4, 5]
    assert (model.document_info(**first)["name"] == before).all()
    found = model.document_info(**of(is_new))["topic"]
    assert adjusted_rand_score(queries.kinds[is_new], found) > 0.95
    assert (found >= 4).mean() > 0.97

    assert unchanged.partial_fit(**of(is_late & ~is_new)).n_topics_ == 4
    assert forbidden.partial_fit(**of(is_late), n_new=0).n_topics_ == 4
    assert forbidden.predict(**of(is_new)).any(1).mean() < 0.05
    with pytest.warns(UserWarning, match="New subjects"):
        assert forbidden.partial_fit(**of(is_late), n_new=1).new_topics_ == [4]


def test_new_tags_among_real_titles(real):
    table = real("stackoverflow")[0]
    is_new, is_late = table["group"].isin(["excel", "matlab"]), np.arange(8000) % 2 == 1
    old, late = table["text"][~is_new & ~is_late], table[is_late]
    model = cq.TopicModel(18).fit(old)
    before = model.document_info(old)["topic"]
    assert not copy.deepcopy(model).partial_fit(table["text"][~is_new & is_late]).new_topics_
    with pytest.warns(UserWarning, match="New subjects"):
        names = model.partial_fit(late["text"]).document_info(late["text"])["name"].str.lower()
    assert model.n_topics_ == 20
    assert min(f1_score(late["group"] == tag, names == tag) for tag in ("excel", "matlab")) > 0.75
    assert (model.document_info(old)["topic"] == before).mean() > 0.93


def test_bad_edits_change_nothing(queries, short):
    model, texts = copy.deepcopy(short), queries.texts
    for edit, message in [
        (lambda: model.merge([1, "topic_1"], texts), "at least two different topics"),
        (lambda: model.merge([0, 1], "one text"), "one string"),
        (lambda: model.partial_fit(texts, n_new=-1), "n_new"),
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
