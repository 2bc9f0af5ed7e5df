import copy

import numpy as np
import pandas as pd
import pytest

from corexq.inputs import sources


def test_topic_info(corpus, model):
    info = model.topic_info(3)
    present = model.predict([text for text in corpus.texts if text])
    np.testing.assert_allclose(info["share"], present.mean(0))
    assert (
        info.attrs["no_topic"] == model.no_topic_share_ == pytest.approx(1 - present.any(1).mean())
    )
    assert info["top_words"].tolist() == [", ".join(words) for words in model.topic_words(3)]

    columns = [corpus.words.index(word) for word in model.topic_words(10)[0]]
    present = corpus.counts[:, columns].toarray()[corpus.counts.sum(1) > 0] > 0
    scores = []
    for a, b in zip(*np.triu_indices(len(columns), 1), strict=True):
        joint = (present[:, a] & present[:, b]).mean()
        scores.append(np.log(joint / present[:, a].mean() / present[:, b].mean()) / -np.log(joint))
    assert info["coherence"][0] == pytest.approx(np.mean(scores))


def test_scores_are_graded_and_unrelated_text_has_no_topic(model):
    texts = ["nasa", "nasa moon", "nasa moon orbit", "nasa moon orbit rocket launch shuttle"]
    scores = model.transform(texts)
    assert scores.shape == (4, 4)
    assert (np.diff(scores.max(1)) > 1).all()
    assert not model.predict(["", "quantum marmalade", "filler1 filler2 filler3"]).any()


def test_explanations_add_up_to_the_scores(model):
    text = "The NASA rocket in orbit had bread, cheese and garlic, filler7"
    table, scores = model.explain(text), model.transform([text])[0]
    totals = table.groupby("topic")["contribution"].sum()
    assert totals.index.tolist() == np.flatnonzero(scores > 0).tolist()
    np.testing.assert_allclose(totals, scores[scores > 0], atol=1e-4)
    leading = {frozenset(words[:3]) for _, words in table.groupby("topic")["word"]}
    assert leading == {
        frozenset({"nasa", "rocket", "orbit"}),
        frozenset({"bread", "cheese", "garlic"}),
    }
    absent = int(scores.argmin())
    assert model.explain(text, f"topic_{absent}")["contribution"].sum() == pytest.approx(
        scores[absent], abs=1e-4
    )
    assert model.explain("").empty
    with pytest.raises(ValueError, match="one document"):
        model.explain([text, text])
    with pytest.raises(ValueError, match="no topic 9"):
        model.explain(text, 9)


def test_top_documents(corpus, model, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BATCH_ROWS", 300)
    texts = pd.Series(corpus.texts, index=[f"d{i}" for i in range(800)])
    table = model.top_documents(texts, n=3)
    best = np.argsort(-model.transform(texts), axis=0)[:3].T.ravel()
    assert table["document"].tolist() == texts.index[best].tolist()
    assert table["text"].tolist() == texts.iloc[best].tolist()
    assert model.top_documents(corpus.texts, n=3)["document"].tolist() == best.tolist()
    assert model.top_documents(["", "nasa moon orbit"])["document"].tolist() == [1]


def test_copies_do_not_fill_the_top_documents(model):
    texts = ["nasa moon orbit", "NASA, the moon orbit!"] * 5 + ["nasa moon", "rocket launch"]
    assert sorted(model.top_documents(texts)["document"]) == [0, 10, 11]


def test_prevalence_by_group_and_by_time(model):
    frame = pd.DataFrame(
        {
            "text": ["nasa moon orbit", "bread oven flour", "nasa rocket orbit", None],
            "shop": ["b", "a", "b", "a"],
            "day": ["2024-01-05", "2024-01-20", "2024-03-01", "2024-03-02"],
        },
        index=[9, 3, 5, 1],
    )
    space = int(model.transform(["nasa"]).argmax())
    named = copy.deepcopy(model).rename({space: "space"})
    assert named.prevalence(frame, "shop")["space"].to_dict() == {"a": 0, "b": 1}
    months = named.prevalence(frame["text"], frame["day"], freq="M")["space"]
    assert months.to_dict() == {pd.Timestamp("2024-01-01"): 0.5, pd.Timestamp("2024-03-01"): 1}
    with pytest.raises(ValueError, match="1 values for 4 rows"):
        named.prevalence(frame, ["a"])
