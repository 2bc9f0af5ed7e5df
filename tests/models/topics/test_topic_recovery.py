import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import corexq as cq
from corexq.engine.topics import search as topic_search
from corexq.engine.topics import start as topic_start

DOZENS = {
    "English": """The cat chased the dog around the garden|My dog and my cat sleep together
        |A kitten is a young cat, a puppy a young dog|We took the dog and the puppy to the vet
        |The stock market fell as investors sold shares|Investors watch the market and the bank
        |The bank raised interest rates again|Shares of the bank rose on the stock market
        |The team won the football match with a late goal|The striker scored a goal in the match
        |Our football team lost the final|The coach praised the team and the striker""",
    "Spanish": """El gato persigue al perro en el jardín|Mi perro y mi gato duermen en la casa
        |El veterinario curó al gato y al perro|Un perro ladra y el gato huye
        |La bolsa cayó y los inversores vendieron acciones|Los inversores miran la bolsa y el banco
        |El banco compró acciones en la bolsa|Las acciones del banco suben
        |El equipo ganó el partido de fútbol con un gol|El delantero marcó un gol en el partido
        |Nuestro equipo de fútbol perdió|El entrenador elogió al equipo y al delantero""",
    "Chinese": """我喜欢小猫和小狗|小狗在花园里追小猫|小猫和小狗都是宠物|宠物医院治疗小狗
        |股票市场今天下跌|投资者关注股票市场|银行股票上涨投资者高兴|银行影响市场
        |足球比赛球队获胜|球队在比赛中进球|我们的足球球队输了|教练表扬球队比赛""",
}


def test_each_topic_is_decided_on_its_own(corpus, model):
    themes = corpus.themes_of(model)
    assert sorted(themes) == [0, 1, 2, 3]
    present = model.predict(corpus.texts)
    assert (present == corpus.truth[:, themes]).mean() > 0.96
    assert {0, 1, 2, 3} <= set(present.sum(1))
    assert (np.diff(model.tcs_) <= 0).all()
    assert model.score(corpus.texts) == pytest.approx(model.tc_, rel=1e-4)


def test_plain_corex_takes_length_for_correlation(corpus, model):
    plain = cq.TopicModel(4, given_length=False).fit(corpus.texts)
    lengths = corpus.counts.sum(1)
    given, unaware = (
        np.corrcoef(m.predict(corpus.texts).sum(1), lengths)[0, 1] for m in (model, plain)
    )
    assert unaware > given + 0.05
    assert plain.tc_ > 1.3 * model.tc_


def test_far_too_many_topics_leave_dead_ones(corpus):
    model = cq.TopicModel(25).fit(corpus.texts)
    assert sorted(corpus.themes_of(model)[:4]) == [0, 1, 2, 3]
    info = model.topic_info()
    assert info["dead"].tolist() == [False] * 4 + [True] * 21
    assert (info["coherence"][:4] > 0.2).all()
    scores = model.transform([*corpus.texts, ""])
    assert scores.shape[1] == 25
    assert scores.argmax(1).max() < 4
    assert scores[:, 4:].max() < 0
    assert [node.dead for node in model.tree_.levels[1]] == info["dead"].tolist()


def test_reseeding_repairs_a_start_that_misses_a_topic(corpus, monkeypatch):
    sound = topic_start.Start.from_clusters

    def poor(start, n_free=4):
        return sound(start, 4).take(torch.tensor([0, 0, 1, 1]))

    monkeypatch.setattr(topic_start.Start, "from_clusters", poor)
    monkeypatch.setattr(topic_start.Start, "from_axes", poor)
    assert sorted(corpus.themes_of(cq.TopicModel(4).fit(corpus.texts))) == [0, 1, 2, 3]
    monkeypatch.setattr(topic_search, "_MAX_REFILLS", 0)
    assert cq.TopicModel(4).fit(corpus.texts).dead_.sum() >= 2


def test_automatic_size(corpus, plant):
    model = cq.TopicModel("auto").fit(corpus.texts)
    assert sorted(corpus.themes_of(model)) == [0, 1, 2, 3]
    assert model.size_curve_.query("chosen")["n_factors"].tolist() == [4]

    noise = plant(np.zeros((800, 4), bool)).texts
    with pytest.warns(UserWarning, match="No topic was found"):
        model.fit(noise)
    assert model.transform(noise).shape == (800, 0)
    assert model.topic_info().empty
    assert model.explain(noise[0]).empty


@pytest.mark.parametrize("n_documents", [150, 800])
def test_shuffled_words_give_only_dead_topics(corpus, n_documents):
    documents = [text.split() for text in corpus.texts[:n_documents]]
    rng = np.random.default_rng(0)
    rare = [[f"rare{i}" for i in rng.zipf(1.2, len(words)) % 3000] for words in documents]
    words = iter(rng.permutation(np.concatenate(documents)))
    noise = [" ".join([*(next(words) for _ in own), *own]) for own in rare]
    with pytest.warns(UserWarning, match="No topic was found"):
        model = cq.TopicModel(5).fit(noise)
    assert model.dead_.tolist() == [True] * 5
    assert not model.predict(noise).any()
    with pytest.warns(UserWarning, match="No topic was found"):
        assert cq.TopicModel(5, [["nasa"]]).fit(noise).topic_words(1) == [["nasa"]] + [[]] * 4
    with pytest.warns(UserWarning, match="No topic was found"):
        assert len(cq.CorExTree((cq.TopicModel(5), "auto")).fit(noise).layers_) == 1


def test_weak_topics_of_a_small_corpus_live():
    rng = np.random.default_rng(0)
    truth = np.arange(150) % 3
    draws = [[*(rng.integers(60, size=8) + 60 * t), *rng.integers(1500, size=20)] for t in truth]
    texts = [" ".join(f"word{i}" for i in words) for words in draws]
    assert adjusted_rand_score(truth, cq.TopicModel(3).fit_transform(texts).argmax(1)) > 0.9


@pytest.mark.parametrize("language", DOZENS)
def test_a_dozen_documents(language):
    texts = DOZENS[language].split("|")
    scores = cq.TopicModel(3).fit_transform(texts)
    assert adjusted_rand_score(np.repeat([0, 1, 2], 4), scores.argmax(1)) == 1
    assert cq.TopicModel().fit_transform(texts).shape == (12, 20)


def test_one_ideograph_as_an_anchor():
    texts = DOZENS["Chinese"].split("|")
    model = cq.TopicModel(3, {"dogs": ["狗"]}).fit(texts)
    assert model.predict([*texts, "这只狗很大"])[:, 0].tolist() == [True] * 4 + [False] * 8 + [True]


def test_answers_of_two_words():
    themes = [["price", "expensive", "cost"], ["staff", "rude", "waiter"], ["late", "slow", "wait"]]
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 90, p=[0.6, 0.2, 0.2])
    texts = [" and ".join(rng.choice(themes[theme], 2, replace=False)) for theme in truth]
    model = cq.TopicModel(3).fit(texts)
    assert adjusted_rand_score(truth, model.transform(texts).argmax(1)) == 1
    assert (model.predict(texts).sum(1) == 1).all()


def test_function_words_of_an_unknown_language_join_no_topic(corpus):
    rng = np.random.default_rng(0)
    grammar = ["tsa", "on", "ekkä", "wei", "mudda"]
    texts = [f"{text} {' '.join(rng.choice(grammar, len(text) // 30))}" for text in corpus.texts]
    model = cq.TopicModel(4).fit(texts)
    assert sorted(corpus.themes_of(model)) == [0, 1, 2, 3]
    assert (model.loadings().loc[["tsa", "ekkä", "mudda"], "factor"] == -1).all()


def test_branches_join_topics_that_occur_together(plant, tmp_path):
    rng = np.random.default_rng(0)
    branch = rng.integers(3, size=(1500, 1))
    corpus = plant((branch == [0, 0, 1, 1]) & (rng.random((1500, 4)) < 0.6))
    tree = cq.CorExTree((cq.TopicModel(6), 2, 1)).fit(corpus.texts)
    topics, branches = tree.layers_[:2]
    themes = np.array(corpus.themes_of(topics))
    assert sorted(themes[:4]) == [0, 1, 2, 3]
    assert adjusted_rand_score(themes[:4] // 2, branches.groups_[:4]) == 1
    assert (branches.loadings()["sign"][:4] == 1).all()
    upper = tree.transform(corpus.texts, level=2)
    assert all(abs(np.corrcoef(scores, corpus.counts.sum(1))[0, 1]) < 0.2 for scores in upper.T)

    assert "<svg" in tree.draw()._repr_svg_()
    assert "nasa" in tree.edges()["child"].tolist()
    tree.save(tmp_path / "tree.corexq")
    loaded = cq.load(tmp_path / "tree.corexq")
    np.testing.assert_array_equal(loaded.transform(corpus.texts, level=2), upper)


def test_newsgroups(data_dir):
    posts = pd.read_json(data_dir / "20newsgroups/test.jsonl.gz", lines=True)
    model = cq.TopicModel().fit(posts["text"])
    scores = model.transform(posts["text"])
    assert normalized_mutual_info_score(posts["group"], scores.argmax(1)) > 0.46
    assert model.topic_info()["coherence"].median() > 0.36
    assert np.median((scores > 0).sum(1)) <= 2
    assert not model.dead_.any()
