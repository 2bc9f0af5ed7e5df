"""Marking every subject of an answer: passages, codes, anchors and names."""

import copy
import importlib.util

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import corexq as cq


@pytest.fixture(scope="module")
def agreement(data_dir):
    spec = importlib.util.spec_from_file_location(
        "agreement", data_dir / "coded_answers/agreement.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_passages_point_into_the_users_own_string(queries, short):
    text = "<p>My caf&eacute; card was STOLEN</p> see www.a.example, but parcel late. Nice weather!"
    texts = pd.Series([text, None, "Not sure, late parcel"], ["a", "b", "c"])
    table = short.passages(texts)
    lost, late = (queries.topic_of(short, kind) for kind in ("lost", "late"))
    assert table[["document", "text", "topic"]].to_numpy().tolist() == [
        ["a", "My caf&eacute; card was STOLEN", lost],
        ["a", "but parcel late.", late],
        ["a", "Nice weather!", -1],
        ["c", "late parcel", late],
    ]
    assert [texts[d][a:b] for d, a, b in table.iloc[:, :3].to_numpy()] == table["text"].tolist()
    explained = short.explain(text).groupby("topic")["contribution"].sum()
    np.testing.assert_allclose(
        explained, short.transform([text])[0, sorted([lost, late])], atol=1e-3
    )


@pytest.mark.parametrize("n_sentences", [3, 90])
def test_texts_of_many_subjects_give_those_subjects(queries, n_sentences):
    parts = queries.texts.to_numpy().reshape(-1, n_sentences)
    texts = [". ".join(sentences) for sentences in parts]
    model = cq.TopicModel(6).fit(texts)
    table = model.passages(texts)
    assert adjusted_rand_score(queries.kinds, table["topic"]) == 1
    has = pd.crosstab(table["document"], table["topic"]).to_numpy() > 0
    np.testing.assert_array_equal(model.predict(texts), has)


def test_counts_are_one_passage_and_the_user_can_name_the_solver(corpus, model, queries):
    table = model.passages(corpus.counts)
    assert table.query("topic >= 0")[["document", "topic"]].to_numpy().tolist() == (
        np.argwhere(model.predict(corpus.counts)).tolist()
    )
    named = cq.TopicModel(4, solver="passages").fit(corpus.counts, vocabulary=corpus.words)
    assert (named.predict(corpus.counts) == corpus.truth[:, corpus.themes_of(named)]).mean() > 0.92
    giant = " ".join(corpus.texts)
    assert cq.TopicModel(6).fit([*queries.texts[:99], giant, giant]).fitted_.are_short
    assert not cq.TopicModel(3, solver="word_groups").fit(queries.texts).fitted_.are_short
    with pytest.raises(ValueError, match="neither embeddings nor known"):
        cq.TopicModel(6, solver="word_groups").fit(queries.texts, embeddings=queries.vectors)


def test_refusals_are_counted_apart(queries, short):
    texts = [*queries.texts, *["No comment", "Not sure", "Nothing", None] * 25]
    model = cq.TopicModel(6).fit(texts)
    pd.testing.assert_frame_equal(*(m.topic_info().iloc[:, 1:] for m in (model, short)), atol=1e-3)
    assert (model.no_answer_share_, model.compare(texts)["n"][0]) == (0.1, 900)


@pytest.mark.parametrize("with_vectors", [False, True])
def test_codes_may_overlap_or_be_none(queries, with_vectors, tmp_path):
    options = {"embeddings": queries.vectors} if with_vectors else {}
    codes = {
        "lost": ["card", "theft"],
        "declined": "card",
        "late": ("parcel",),
        "broken": {"parcel"},
    }
    known = [codes.get(kind, []) for kind in queries.kinds[:90]] + [None] * 810
    cq.TopicModel(5).fit(queries.texts, known=known, **options).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    assert model.factor_names_[:3] == ["card", "parcel", "theft"]
    truth = [["lost", "declined"], ["late", "broken"], ["lost"]]
    truth = np.column_stack([np.isin(queries.kinds, kinds) for kinds in truth])
    scores = model.transform(queries.texts, **options)
    assert ((scores[:, :3] > 0) == truth).mean() > 0.99
    assert (scores[~truth.any(1), 3:] > 0).any(1).mean() > 0.95
    first = {name: vectors[0] for name, vectors in options.items()}
    explained = model.explain(queries.texts.iloc[0], "card", **first)
    assert explained["contribution"].sum() == pytest.approx(scores[0, 0], abs=1e-3)
    assert "(passages)" not in explained["word"].tolist()
    assert not model.predict(["", "No comment"], **{k: v[:2] for k, v in options.items()}).any()


def test_codes_in_dask_and_on_blank_documents(queries):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"text": queries.texts[:90], "codes": [["a", "b"], [], None] * 30})
    model = cq.TopicModel(3).fit(dd.from_pandas(frame, 1), known="codes")
    assert model.factor_names_ == ["a", "b", "topic_2"]
    with pytest.raises(ValueError, match="only to documents that have no words"):
        cq.TopicModel(3).fit(["", *queries.texts[:90]], known=["a"] + [None] * 90)


def test_an_anchor_is_enough_even_across_a_conjunction(queries):
    texts = [*queries.texts, *["law and order card"] * 3]
    model = cq.TopicModel(7, {"lost": ["stolen"], "crime": ["law and order"]}).fit(texts)
    crowded = "parcel late waiting delayed slow tracking stolen qwerty asdf zxcv"
    assert model.predict([crowded, "Law and order"])[:, :2].tolist() == [
        [True, False], [False, True],
    ]  # fmt: skip


def test_a_common_word_swells_none_of_three_topics(queries):
    texts, own = queries.texts + " acme", {"lost": "stolen", "late": "waiting", "email": "inbox"}
    present = (
        cq.TopicModel(6, {k: ["acme", word] for k, word in own.items()}).fit(texts).predict(texts)
    )
    assert not (present[:, :3] & (queries.kinds[:, None] != list(own))).any()
    assert all(present[texts.str.contains(w), j].all() for j, w in enumerate(own.values()))


def test_names_come_from_the_passages_and_ids_stay(queries, short, tmp_path):
    short.save(tmp_path / "model.corexq")
    model, table = cq.load(tmp_path / "model.corexq"), short.passages(queries.texts)
    names = model.topic_info()["name"]
    assert names.is_unique and names.equals(short.topic_info()["name"])
    assert all(table["text"][table["topic"] == j].str.contains(names[j]).any() for j in range(6))
    assert list(model.get_feature_names_out()) == [f"topic_{j}" for j in range(6)]
    model.rename({names[0]: "mine"}).name_topics(lambda words, excerpts: f"{len(excerpts)} seen")
    assert model.topic_info()["name"][:3].tolist() == ["mine", "0 seen", "0 seen (2)"]
    assert model.drop(["topic_0", "0 seen"]).factor_names_[0] == "topic_2"
    with pytest.raises(ValueError, match="for topic_2 it gave None"):
        model.name_topics(lambda words, excerpts: None)

    seen = []
    copy.deepcopy(short).name_topics(lambda words, excerpts: seen.append(excerpts) or words[0])
    for j, excerpts in enumerate(seen):
        scores = table[table["topic"] == j].groupby("text")["score"].max()
        assert len(set(excerpts)) == 5
        assert scores[excerpts].between(*scores.quantile([0.2, 0.95])).all()


def test_agreement_with_peoples_codes(agreement, data_dir):
    found = []
    for name in ("problems", "parties", "restaurants"):
        texts, codes = agreement.read(data_dir / f"coded_answers/{name}.jsonl.gz")
        unguided = cq.TopicModel(agreement.n_topics(codes)).fit_transform(texts) > 0
        unguided, anchors = agreement.as_codes(unguided, codes), agreement.anchors(texts, codes)
        anchored = cq.TopicModel(len(anchors) + 8, anchors).fit_transform(texts)[:, : len(anchors)]
        searched = agreement.keyword_search(texts, anchors)
        assert agreement.f1(anchored > 0, codes) > agreement.f1(searched, codes) - 0.005

        known = codes.sample(300, random_state=0).apply(lambda row: list(row.index[row]), axis=1)
        model = cq.TopicModel(codes.shape[1] + 8).set_output(transform="pandas")
        coded = model.fit_transform(texts, known=known.reindex(texts.index))[codes.columns] > 0
        rest = agreement.f1(coded.drop(known.index), codes.drop(known.index))
        found.append(
            [agreement.f1(unguided, codes), agreement.second_subjects(unguided, codes), rest]
        )
    assert (np.mean(found, 0) > [0.64, 0.36, 0.68]).all()


def test_a_few_hundred_real_answers(agreement, data_dir):
    texts = agreement.read(data_dir / "coded_answers/restaurants.jsonl.gz")[0]
    assert (~cq.TopicModel("auto").fit(texts.sample(400, random_state=1)).dead_).sum() > 2
    texts = agreement.read(data_dir / "coded_answers/problems.jsonl.gz")[0].sample(
        900, random_state=0
    )
    model = cq.TopicModel(9, {"h": ["health care"]}).fit(texts)
    assert model.predict(texts[texts.str.contains("health care")])[:, 0].all()
    found = (cq.TopicModel(5).fit(texts[:n]).document_info(texts[:99])["topic"] for n in (99, 100))
    assert adjusted_rand_score(*found) > 0.8


def test_rounding_does_not_choose_the_topics_of_a_few_answers(agreement, data_dir, monkeypatch):
    answers = agreement.read(data_dir / "coded_answers/problems.jsonl.gz")[0]
    samples = [answers.sample(100, random_state=seed) for seed in range(4)]
    found, eigh = (
        [cq.TopicModel(5).fit(texts).predict(texts) for texts in samples],
        torch.linalg.eigh,
    )
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: eigh(matrix.double()))
    for texts, topics in zip(samples, found, strict=True):
        assert np.array_equal(cq.TopicModel(5).fit(texts).predict(texts), topics)
