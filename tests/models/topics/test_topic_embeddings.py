import pickle
import sys
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from tqdm import tqdm

import corexq as cq
from corexq.inputs.text.embeddings import Embedder

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


def test_vectors_find_topics_that_the_words_do_not_show(queries):
    texts = [f"word{a} word{b}" for a, b in np.random.default_rng(0).integers(60, size=(900, 2))]
    for size in (6, "auto"):
        model = cq.TopicModel(size).fit(texts, embeddings=queries.vectors)
        found = model.document_info(texts, embeddings=queries.vectors)["topic"]
        assert adjusted_rand_score(queries.kinds[found >= 0], found[found >= 0]) > 0.98
        assert model.no_topic_share_ < 0.05


@pytest.mark.parametrize("spread", [0, 1])
def test_vectors_of_noise_leave_it_to_the_words(queries, spread):
    noise = np.random.default_rng(0).normal(0.1, spread, size=(900, 48))
    scores = cq.TopicModel(6).fit_transform(queries.texts, embeddings=noise)
    assert adjusted_rand_score(queries.kinds, scores.argmax(1)) == 1


def test_topics_keep_their_words_and_explanations(queries, embedded):
    lost = queries.topic_of(embedded, "lost", embeddings=queries.vectors)
    assert set(embedded.topic_words(6)[lost]) == {
        "card",
        "lost",
        "stolen",
        "missing",
        "wallet",
        "thief",
    }
    assert embedded.score(queries.texts) == pytest.approx(embedded.tc_, rel=1e-4)
    text, vector = queries.texts.iloc[0], queries.vectors[0]
    table = embedded.explain(text, embeddings=vector)
    assert table["word"][0] == "(embedding)"
    score = embedded.transform([text], embeddings=[7 * vector]).max()
    assert table["contribution"].sum() == pytest.approx(score, abs=1e-3)


def test_several_topics_or_none(queries, embedded):
    lost, late = (queries.vectors[queries.kinds == kind].mean(0) for kind in ("lost", "late"))
    noise = np.random.default_rng(1).normal(size=48)
    texts = ["stolen wallet and late delayed parcel", "purse nicked", "nice weather", ""]
    present = embedded.predict(texts, embeddings=[lost + late, lost, noise, lost])
    assert present.sum(1).tolist() == [2, 1, 0, 0]


def test_weights_and_labels_stay_with_their_vectors(queries, embedded):
    weights = np.arange(900) % 3
    vectors = pd.DataFrame(queries.vectors, queries.texts.index)
    weighted = cq.TopicModel(6).fit(queries.texts, sample_weight=weights, embeddings=vectors[::-1])
    rows = np.arange(900).repeat(weights)
    repeated = cq.TopicModel(6).fit(queries.texts.iloc[rows], embeddings=queries.vectors[rows])
    scores = (m.transform(queries.texts, embeddings=vectors) for m in (weighted, repeated))
    np.testing.assert_allclose(*scores, atol=0.01)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (None, "fitted with embeddings, so it needs"),
        (np.ones((3, 48)), "embeddings has 3 rows for 2 documents"),
        (np.ones((2, 47)), "47 dimensions, but the model was fitted to 48"),
        ([[1] * 48, [1] * 47], "same length, but that of row 1"),
        ([[1] * 48, [np.inf] * 48], "finite, but row 1"),
        (np.ones(2), "a row of numbers for each document"),
        ([["a"] * 48] * 2, "must be numbers"),
    ],
)
def test_bad_vectors(embedded, vectors, message):
    with pytest.raises(ValueError, match=message):
        embedded.transform(["lost card", "late parcel"], embeddings=vectors)


def test_vectors_for_a_model_without_any(queries, short):
    with pytest.raises(ValueError, match="fitted without embeddings"):
        short.predict(queries.texts, embeddings=queries.vectors)


def test_a_saved_model_needs_its_embedder_only_for_new_texts(queries, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    model = cq.TopicModel(6, embedder=tmp_path / "mine")
    scores = model.fit_transform(queries.texts, embeddings=queries.vectors)
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert loaded.embedder == str(tmp_path / "mine")
    pd.testing.assert_frame_equal(loaded.topic_info(), model.topic_info())
    np.testing.assert_array_equal(
        loaded.transform(queries.texts, embeddings=queries.vectors), scores
    )
    with pytest.raises(ImportError, match=r'pip install "corexq\[embeddings\]"'):
        loaded.transform(["lost card"])
    with pytest.raises(TypeError, match="embedder must be the name or folder"):
        cq.TopicModel(6, embedder=len).fit(queries.texts)


def test_a_real_embedder_understands_words_that_were_never_fitted(queries, capsys):
    pytest.importorskip("sentence_transformers")
    texts = [*queries.texts[:200], None]
    model = cq.TopicModel(3, embedder=MINI_LM, verbose=True).fit(texts)
    assert "Embedding" in capsys.readouterr().err
    found = model.document_info(texts)["topic"]
    assert "Embedding" not in capsys.readouterr().err  # the vectors are remembered
    assert found[200] == -1
    parcels = found[:200][queries.kinds[:200] == "late"].mode()[0]
    new = ["My package has not been delivered", "Mozart wrote forty symphonies"]
    scores = pickle.loads(pickle.dumps(model)).transform(new)
    assert scores[0].argmax() == parcels
    assert scores[0].max() > scores[1].max() + 10
    assert scores[1].max() < 0


class Letters:
    """An embedder that reads no more than six words of a text."""

    max_seq_length = 6

    def tokenizer(self, text, verbose):
        return {"input_ids": text.split()}

    def encode(self, texts, show_progress_bar):
        read = ["".join(text.lower().split()[:6]) for text in texts]
        return np.array([[text.count(letter) for letter in ascii_lowercase] for text in read])


def test_any_object_embeds_passages_and_all_of_a_long_one(queries, tmp_path):
    model = cq.TopicModel(6, embedder=Letters()).fit(queries.texts)
    table = model.passages(["My card stolen wallet. My parcel late waiting"])
    table = table.loc[table.groupby("start")["score"].idxmax()].reset_index()
    assert table["topic"].tolist() == [queries.topic_of(model, kind) for kind in ("lost", "late")]
    vector = Embedder(Letters(), "cpu").vectors(["a " * 40 + "z"], lambda n: tqdm(disable=True))[0]
    assert vector[25] / vector[0] == pytest.approx(1 / 40)
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    with pytest.raises(ValueError, match="set their embedder"):
        loaded.transform(["lost card"])
    assert (
        loaded.set_params(embedder=Letters())
        .document_info(table["text"])["topic"]
        .equals(table["topic"])
    )


def test_a_folder_is_loaded_once_from_anywhere_and_its_code_is_never_run(
    queries, tmp_path, monkeypatch
):
    library = pytest.importorskip("sentence_transformers")
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "mine").mkdir()
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass")
    (folder / "modules.json").write_text('[{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]')
    model = cq.TopicModel(6, embedder="mine").fit(queries.texts, embeddings=queries.vectors)
    model.save("model.corexq")
    monkeypatch.chdir(folder)
    with pytest.raises(ValueError, match=r"cannot be loaded: .*own\.Own"):
        cq.load(tmp_path / "model.corexq").transform(["lost card"])
    assert not (tmp_path / "ran").exists()

    loaded = []
    monkeypatch.setattr(
        library,
        "SentenceTransformer",
        lambda name, device, **_: loaded.append((name, device)) or Letters(),
    )
    for text in ("one partition", "another"):  # Dask unpickles the embedder for each
        copy = pickle.loads(pickle.dumps(model.fitted_.runtime.embedder))
        copy.vectors([text], lambda n: tqdm(disable=True))
    assert loaded == [(str(folder), "cpu")]
    cq.TopicModel(6, embedder=folder, device="mps").fit(queries.texts)
    assert loaded[1:] == [(str(folder), "mps")]


def test_support_queries(real):
    table, vectors = real("banking77")
    texts, intents = table["text"], table["group"]
    scores = cq.TopicModel(77).fit_transform(texts, embeddings=vectors)
    assert normalized_mutual_info_score(intents, scores.argmax(1)) > 0.79
    known = intents.groupby(intents).sample(5, random_state=0).reindex(table.index)
    model = cq.TopicModel(77).fit(texts, embeddings=vectors, known=known)
    assert (model.document_info(texts, embeddings=vectors)["name"] == intents)[
        known.isna()
    ].mean() > 0.78


@pytest.mark.parametrize("as_cell", [np.array, list])
def test_vectors_that_dask_has_turned_into_text(as_cell):
    dd = pytest.importorskip("dask.dataframe")
    vectors = np.random.default_rng(0).normal(size=(200, 6)) + [[4], [0]] * 100
    table = pd.DataFrame({"text": ["low price", "late van"] * 100, "e": [*map(as_cell, vectors)]})
    model = cq.TopicModel(2).fit(dd.from_pandas(table, 2), embeddings="e")
    found = model.transform(table["text"], embeddings=vectors).argmax(1)
    assert set(zip(found[::2], found[1::2], strict=True)) in ({(0, 1)}, {(1, 0)})
