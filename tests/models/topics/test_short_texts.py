import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import corexq as cq
from corexq.engine.topics import fit as topic_fit
from corexq.engine.topics.subjects import Subjects


def test_topics_share_a_word_and_every_query_gets_its_own(queries, short):
    info = short.document_info(queries.texts)
    assert info.index.equals(queries.texts.index)
    assert adjusted_rand_score(queries.kinds, info["topic"]) == 1
    assert (short.predict(queries.texts).sum(1) == 1).all()
    assert (short.tcs_ > 0).all()
    assert short.score(queries.texts) == pytest.approx(short.tc_, rel=1e-4)


def test_two_topics_or_none(queries, short):
    both = "My card was stolen with my wallet, and the parcel is late, still waiting"
    expected = sorted(queries.topic_of(short, kind) for kind in ("lost", "late"))
    assert np.flatnonzero(short.predict([both])).tolist() == expected
    foreign = "Astronomers spotted a faint comet beyond Neptune late yesterday"
    info = short.document_info([foreign, "qwerty zxcv", "filler1 filler2", "", None])
    assert (info["topic"] == -1).all()
    assert info["name"].isna().all()
    for text in (both, foreign):
        totals = short.explain(text).groupby("topic")["contribution"].sum()
        np.testing.assert_allclose(totals, short.transform([text])[0, totals.index], atol=1e-4)
    assert short.explain(foreign)["word"].tolist() == ["late", "(unfamiliar)"]


def test_too_many_topics_leave_dead_ones_and_auto_finds_the_number(queries):
    assert (~cq.TopicModel(15).fit(queries.texts).dead_).sum() == 6
    assert cq.TopicModel("auto").fit(queries.texts).n_topics_ == 6


def test_shuffled_words_give_no_topic(queries):
    words = np.random.default_rng(0).permutation(" ".join(queries.texts).split())
    noise = [" ".join(row) for row in words.reshape(900, -1)]
    with pytest.warns(UserWarning, match="No topic was found"):
        model = cq.TopicModel(6).fit(noise)
    assert model.no_topic_share_ == 1
    assert len(model.partial_fit(noise).compare(noise)) == 6


def test_forms_phrases_and_stop_words(queries, tmp_path):
    texts = queries.texts.str.replace("reset", "top up").str.replace("till", "Acme cash machine")
    texts[::3] = texts[::3].str.replace("machine", "machines").str.replace("declined", "declines")
    cq.TopicModel(6, stop_words={"ACMES"}).fit(texts).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    assert [word for word in model.vocabulary_ if " " in word] == ["cash machine", "top up"]
    assert {"declined", "declines", "acme", "up"} & set(model.vocabulary_) == {"declined"}
    shown = {word for words in model.topic_words() for word in words}
    assert shown & {"cash machine", "cash", "top up", "top"} == {"cash machine", "top up"}
    scores = model.transform(
        ["cash machine declined", "Acme cash machines declining", "cash. Machine declined"]
    )
    np.testing.assert_array_equal(scores[0], scores[1])
    assert scores[0].max() > scores[2].max()


def test_stop_words_of_a_matrix_join_no_topic(corpus):
    model = cq.TopicModel(4, stop_words=["Moon"]).fit(corpus.counts, vocabulary=corpus.words)
    assert (model.loadings().loc[["moon", "nasa"], "factor"] >= 0).tolist() == [False, True]
    with pytest.raises(TypeError, match="stop_words must be a list"):
        cq.TopicModel(4, stop_words="english").fit(corpus.texts)


def test_links_tags_and_handles_change_nothing(queries, short):
    clutter = ' <a href="https://help.example/faq?id=7">&nbsp;</a> @support www.bank.example/cards'
    model = cq.TopicModel(6).fit(queries.texts + np.where(np.arange(900) % 4, "", clutter))
    np.testing.assert_allclose(model.transform(queries.texts), short.transform(queries.texts))


def test_shared_anchors_leave_the_rest_of_their_documents_alone(queries):
    anchors = {"lost": ["card", "stolen"], "late": ["card", "parcel", "late"]}
    anchors["broken"] = ["parcel", "wet"]
    present = cq.TopicModel(6, anchors).fit(queries.texts).predict(queries.texts)
    assert (present[:, :3] == (queries.kinds[:, None] == ["lost", "late", "broken"])).mean() > 0.99


def test_barred_words_never_raise_a_score(queries):
    model = cq.TopicModel(6, {"lost": ["stolen"]}, barred={"lost": ["wallets"]}).fit(queries.texts)
    assert "wallet" not in model.topic_words(100)[0]
    assert model.explain("wallet", "lost")["contribution"].sum() < 0


@pytest.mark.parametrize("with_vectors", [False, True])
def test_known_documents_name_their_topics(queries, with_vectors):
    options = {"embeddings": queries.vectors} if with_vectors else {}
    known = pd.Series(queries.kinds, queries.texts.index)[:30].where(
        lambda k: k.isin(["lost", "email"])
    )
    known = known.reindex(queries.texts.index[::-1])
    model = cq.TopicModel(6, {"lost": ["thief"]}).fit(queries.texts, known=known, **options)
    assert model.factor_names_[:3] == ["lost", "email", "topic_2"]
    names = model.document_info(queries.texts, **options)["name"]
    assert ((names == "email") == (queries.kinds == "email")).all()
    assert adjusted_rand_score(queries.kinds, names) == 1


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (["a", "b"], "known has 2 rows for 900 documents"),
        ([None] * 900, "every value is missing"),
        (np.arange(900) % 4 - 1, "3 anchored or known topics, but n_topics is 2"),
        ([[["a"], "b"]] * 900, "list of names for each document, but row 'q0'"),
        ("label", "not a column"),
    ],
)
def test_bad_known(queries, known, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.TopicModel(2).fit(queries.texts, known=known)


def test_a_sample_of_a_file_in_chunks_keeps_vectors_and_known_rows(queries, tmp_path, monkeypatch):
    labels = np.where(np.arange(900) < 40, queries.kinds, None)
    frame = queries.texts.to_frame("body").assign(vector=list(queries.vectors), label=labels)
    frame.to_parquet(tmp_path / "queries.parquet", index=False, row_group_size=400)
    monkeypatch.setattr(topic_fit, "_SEARCH_DOCUMENTS", 300)
    monkeypatch.setattr(topic_fit, "_DOCUMENTS_PER_TOPIC", 1)
    whole = cq.TopicModel(6).fit(queries.texts, embeddings=queries.vectors, known=labels)
    monkeypatch.setattr("corexq.inputs.sources.MAX_BATCH_ROWS", 250)
    monkeypatch.setattr("corexq.stream.batch.MAX_BATCH_ROWS", 250)
    model = cq.TopicModel(6).fit(tmp_path / "queries.parquet", embeddings="vector", known="label")
    info = model.document_info(queries.texts, embeddings=queries.vectors)
    assert (info["name"] == queries.kinds).all()
    expected = whole.transform(queries.texts, embeddings=queries.vectors).max(1)
    np.testing.assert_allclose(info["score"], expected, atol=0.02)


def test_topics_that_are_like_no_others_get_no_branch():
    points = torch.eye(12)[:9]
    points[:3, 9], points[3:6, 10] = 1, 1
    subjects = Subjects(
        torch.nn.functional.normalize(points), torch.linspace(2, 1, 9), torch.ones(9)
    )
    assert subjects.grouped(None).tolist() == [0, 0, 0, 1, 1, 1, -1, -1, -1]
    assert subjects.grouped(3).min() == 0


def test_every_topic_gets_a_branch_of_its_family(queries, tmp_path):
    cq.CorExTree((cq.TopicModel(8), 3, 1)).fit(queries.texts).save(tmp_path / "tree.corexq")
    tree = cq.load(tmp_path / "tree.corexq")
    topics, branches, _ = tree.layers_
    assert (branches.groups_ < 0).tolist() == topics.dead_.tolist()
    families = queries.texts.str.extract("(card|parcel|login)")[0]
    assert adjusted_rand_score(families, tree.transform(queries.texts, level=2).argmax(1)) == 1
    assert tree.predict(["", "lost card stolen"], level="all").sum(1).tolist() == [0, 3]
    assert tree.score(queries.texts) == pytest.approx(tree.tc_, rel=1e-3)
    assert "<svg" in tree.draw()._repr_svg_()


def test_support_queries(real):
    table, _ = real("banking77")
    model = cq.TopicModel(77).fit(table["text"])
    main = model.transform(table["text"]).argmax(1)
    assert normalized_mutual_info_score(table["group"], main) > 0.66
    assert model.no_topic_share_ < 0.06
    declined = model.document_info(["My card was declined"])["topic"][0]
    assert declined >= 0
    assert "declined" in " ".join(model.topic_words(3)[declined])
    assert model.predict(real("stackoverflow")[0]["text"]).any(1).mean() < 0.1
    again = cq.TopicModel(77).fit_transform(table["text"][:-10]).argmax(1)
    assert adjusted_rand_score(main[:-10], again) > 0.8

    anchors = [["card", "lost", "stolen"], ["card", "arrive", "delivery"], ["card", "declined"]]
    for size in (3, 20):
        shares = cq.TopicModel(size, anchors).fit(table["text"]).topic_info()["share"][:3]
        assert shares.between(0.005, 0.06).all()


def test_a_few_hundred_survey_answers(real):
    table, _ = real("gadarian")
    model = cq.TopicModel("auto").fit(table["text"])
    places = {word: j for j, words in enumerate(model.topic_words(5)) for word in words}
    assert len({places["jobs"], places["border"], places["english"]}) == 3
    assert (
        model.compare(table, "treatment").query(f"topic == {places['jobs']}")["q_value"].max()
        < 0.05
    )
