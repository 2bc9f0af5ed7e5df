import numpy as np
import pandas as pd
import pytest

import corexq as cq


def test_anchored_topics_keep_their_places_and_names(corpus):
    model = cq.TopicModel(4, {"Money": ["BANK"], "Space": "nasa"}).fit(corpus.texts)
    assert corpus.themes_of(model)[:2] == [3, 0]
    assert sorted(corpus.themes_of(model)[2:]) == [1, 2]
    assert model.factor_names_ == ["Money", "Space", "topic_2", "topic_3"]
    assert [words[0] for words in model.topic_words()[:2]] == ["bank", "nasa"]
    assert {node.name for node in model.tree_.levels[0] if node.anchor} == {"bank", "nasa"}


def test_anchors_without_names_on_a_matrix(corpus):
    model = cq.TopicModel(2, [["oven"], "team"]).fit(corpus.counts, vocabulary=corpus.words)
    assert corpus.themes_of(model) == [2, 1]
    assert (model.predict(corpus.counts) == corpus.truth[:, [2, 1]]).mean() > 0.95


def test_an_anchor_outside_the_vocabulary(corpus):
    anchors = {"food": ["oven", "zzz"], "sport": ["team"]}
    with pytest.warns(UserWarning, match=r"'food'.*'zzz'"):
        assert corpus.themes_of(cq.TopicModel(4, anchors).fit(corpus.texts))[:2] == [2, 1]
    with pytest.raises(ValueError, match=r"No anchor of topic 'food'.*'zzz'"):
        cq.TopicModel(4, {"food": ["zzz"]}).fit(corpus.texts)


def test_a_strength_per_anchor(corpus):
    def evidence(strengths):
        model = cq.TopicModel(4, {"space": strengths}).fit(corpus.texts)
        return model.explain("nasa moon", "space").set_index("word")["contribution"]

    first, second = evidence({"nasa": 8, "moon": 1}), evidence({"nasa": 1, "moon": 8})
    assert first["nasa"] > 4 * first["moon"] > 0
    assert second["moon"] > 4 * second["nasa"] > 0


def test_tc_leaves_out_the_anchors_weight(corpus, model):
    for strength in (1, 100):
        anchored = cq.TopicModel(4, [["nasa", "moon"], ["team"]], anchor_strength=strength)
        assert anchored.fit(corpus.texts).tc_ == pytest.approx(model.tc_, rel=0.03)


def test_barred_words(corpus):
    model = cq.TopicModel(4, {"space": ["nasa"]}, barred={"space": ["moon", "zzz"]})
    assert "moon" not in model.fit(corpus.texts).topic_words(1000)[0]
    assert model.transform(["nasa moon"])[0, 0] <= model.transform(["nasa"])[0, 0]
    words = cq.TopicModel(4, barred=["Moon", "team"]).fit(corpus.texts).topic_words(1000)
    assert {"moon", "team", "nasa"} & {word for top in words for word in top} == {"nasa"}


def test_anchors_that_never_occur_together(plant):
    corpus = plant(np.eye(4, dtype=bool)[np.arange(600) % 4])
    texts = [text for text in corpus.texts if not ("nasa" in text and "oven" in text)]
    present = cq.TopicModel(4, {"odd": ["nasa", "oven"]}).fit(texts).predict(texts)[:, 0]
    nasa, oven = (np.array([word in text for text in texts]) for word in ("nasa", "oven"))
    assert min(present[nasa].mean(), present[oven].mean()) > 0.9
    assert present[~nasa & ~oven].mean() < 0.25


def test_one_word_in_two_topics(corpus, model):
    anchors = {"space": ["nasa", "launch"], "money": ["bank", "stock", "launch"]}
    shared = cq.TopicModel(4, anchors).fit(corpus.texts)
    assert all("launch" in words for words in shared.topic_words(3)[:2])
    assert shared.predict(["launch"])[0, :2].all()
    assert shared.edges().query("child == 'launch'")["parent"].tolist() == ["space", "money"]
    assert shared.tc_ <= model.tc_ * 1.01


def test_phrases_and_function_words_as_anchors(corpus, tmp_path):
    texts = [text.replace("shuttle", "Space Shuttle").replace("tax", "us") for text in corpus.texts]
    anchors = {"space": {"space  shuttle"}, "money": np.array(["US"])}
    cq.TopicModel(4, anchors).fit(texts).save(tmp_path / "model.corexq")
    model = cq.load(tmp_path / "model.corexq")
    assert [words[0] for words in model.topic_words()[:2]] == ["space shuttle", "us"]
    together, apart = model.transform(["the space shuttle", "the shuttle space"])[:, 0]
    assert together > apart + 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anchors": [["nasa"], ["team"], ["oven"]]}, "3 groups of anchors, but n_topics is 2"),
        ({"anchors": "nasa"}, "anchors must be a dict"),
        ({"anchors": {"a": []}}, r"anchors\['a'\] has no words"),
        ({"anchors": {"a": [3]}}, "must hold words"),
        ({"anchors": {"a": {"nasa": -1}}}, r"\['nasa'\] must be a strength"),
        ({"anchor_strength": np.nan}, "anchor_strength"),
        ({"anchors": {"a": ["nasa"]}, "barred": ["nasa"]}, "both an anchor"),
        ({"anchors": {"a": ["nasa"]}, "barred": {"b": ["moon"]}}, r"barred names \['b'\]"),
    ],
)
def test_bad_anchors(corpus, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.TopicModel(2, **options).fit(corpus.counts, vocabulary=corpus.words)


def test_rare_anchors_keep_their_subject_in_small_corpora(data_dir):
    posts = pd.read_json(data_dir / "20newsgroups/train.jsonl.gz", lines=True)
    anchors = {"comp|forsale": ["printer"], "autos": ["toyota", "sedan"], "sport": ["nhl"]}
    for seed in range(3):
        some = posts.sample(2000, random_state=seed)
        present = cq.TopicModel(6, anchors).fit(some["text"]).predict(some["text"])
        for topic, group in enumerate(anchors):
            member = some["group"].str.contains(group)
            assert member[present[:, topic]].mean() > 2 * member.mean(), (seed, group)


def test_an_anchor_of_a_theme_that_most_documents_have(plant):
    theme = np.random.default_rng(0).choice(3, 600, p=[0.7, 0.15, 0.15])
    corpus = plant(np.eye(4, dtype=bool)[theme])
    assert corpus.themes_of(cq.TopicModel(3, [["nasa"]]).fit(corpus.texts))[0] == 0
