import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import corexq as cq
from corexq.engine.topics import fit as topic_fit
from corexq.inputs import sources
from corexq.stream import limits

ONE_LABEL_PER_ROW = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "they expect predict to give one label per row, not one per topic",
)


def assert_same(model, other, texts):
    assert model.topic_words(5) == other.topic_words(5)
    assert model.tc_ == pytest.approx(other.tc_, rel=1e-3)
    np.testing.assert_allclose(model.transform(texts), other.transform(texts), atol=0.02)


def test_every_form_of_counts_gives_the_model_of_the_texts(corpus, model):
    dense, before = corpus.counts.toarray(), corpus.counts.copy()
    frame = pd.DataFrame(dense, columns=corpus.words)
    columns = {word: column for column, word in reversed(list(enumerate(corpus.words)))}
    for counts, vocabulary in [
        (dense, corpus.words),
        (dense.tolist(), columns),
        (sparse.csr_matrix(dense * 0.5), np.array(corpus.words)),
        (corpus.counts, corpus.words),
        (sparse.coo_array(dense > 0), corpus.words),
        (frame, None),
        (frame.astype(pd.SparseDtype(int, 0)), None),
    ]:
        assert_same(cq.TopicModel(4).fit(counts, vocabulary=vocabulary), model, corpus.texts)
    assert (corpus.counts != before).nnz == 0


def test_every_form_of_texts(corpus, model, tmp_path):
    frame = pd.DataFrame({"id": range(800), "Text": corpus.texts})
    frame.to_parquet(tmp_path / "posts.parquet", row_group_size=300)
    forms = [np.array(corpus.texts), iter(corpus.texts), frame, str(tmp_path / "posts.parquet")]
    for texts in [*forms, corpus.texts[::-1]]:
        assert_same(cq.TopicModel(4).fit(texts), model, corpus.texts)


def test_a_search_on_a_sample_does_not_depend_on_chunks(corpus, model, monkeypatch):
    monkeypatch.setattr(topic_fit, "_SEARCH_DOCUMENTS", 300)
    monkeypatch.setattr(topic_fit, "_DOCUMENTS_PER_TOPIC", 1)
    whole = cq.TopicModel(4).fit(corpus.texts)
    assert whole.tc_ == pytest.approx(model.tc_, rel=0.01)
    monkeypatch.setattr(sources, "MAX_BATCH_ROWS", 70)
    monkeypatch.setattr("corexq.stream.batch.MAX_BATCH_ROWS", 150)
    assert_same(cq.TopicModel(4).fit(corpus.texts), whole, corpus.texts)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda(corpus):
    cpu, gpu = (cq.TopicModel(4, [["nasa"]], device=d).fit(corpus.texts) for d in ("cpu", "cuda"))
    assert_same(gpu, cpu, corpus.texts)
    assert gpu.score(corpus.texts) == pytest.approx(cpu.tc_, rel=1e-3)


def test_weights_are_frequencies(corpus):
    weights = np.arange(800) % 3
    weighted = cq.TopicModel(4).fit(corpus.texts, sample_weight=weights)
    assert_same(weighted, cq.TopicModel(4).fit(np.repeat(corpus.texts, weights)), corpus.texts)


def test_blank_documents_keep_their_rows_and_change_nothing(corpus, model):
    texts = [None, "", "  ", np.nan, pd.NA, 42, *corpus.texts]
    fitted = cq.TopicModel(4).fit(texts)
    assert_same(fitted, model, corpus.texts)
    assert fitted.predict(texts).shape == (806, 4)
    assert not fitted.predict(texts)[:6].any()
    assert fitted.score(texts) == pytest.approx(model.tc_, rel=1e-3)


def test_a_fit_is_repeatable_and_leaves_global_state_alone(corpus, model):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    again = cq.TopicModel(4, random_state=None).fit(corpus.texts)
    np.testing.assert_array_equal(again.transform(corpus.texts), model.transform(corpus.texts))
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()  # noqa: NPY002


def test_600_000_documents_stay_sparse():
    rng = np.random.default_rng(0)
    columns = rng.integers(40, size=(600_000, 4)) + 40 * (np.arange(600_000) % 3)[:, None]
    entries = (np.ones(columns.size, np.int8), columns.ravel(), np.arange(0, columns.size + 1, 4))
    counts = sparse.csr_array(entries, shape=(600_000, 20_000))
    tracemalloc.start()
    model = cq.TopicModel(3).fit(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6  # dense booleans would take 12 GB
    assert sorted(model.groups_[:120].reshape(3, 40).mean(1)) == [0, 1, 2]


@pytest.mark.parametrize("fitted", [False, True])
def test_the_users_vectorizer_is_used_and_saved(corpus, tmp_path, fitted):
    own = TfidfVectorizer(stop_words=["nasa"], ngram_range=(1, 2), min_df=8, lowercase=False)
    model = cq.TopicModel(4, vectorizer=own.fit(corpus.texts) if fitted else own).fit(corpus.texts)
    assert hasattr(own, "vocabulary_") == fitted
    assert "nasa" not in model.vocabulary_
    assert any(" " in word for word in model.vocabulary_)
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert_same(loaded, model, corpus.texts)
    assert loaded.predict(["orbit moon rocket", "ORBIT MOON ROCKET"]).sum(1).tolist() == [1, 0]
    assert loaded.vectorizer.get_params() == own.get_params()


def test_a_vectorizer_with_code_is_refused_at_save(corpus, tmp_path):
    own = CountVectorizer(tokenizer=str.split, token_pattern=None)
    model = cq.TopicModel(4, vectorizer=own).fit(corpus.texts)
    with pytest.raises(ValueError, match="tokenizer"):
        model.save(tmp_path / "model.corexq")
    assert not list(tmp_path.iterdir())


def test_saving_a_non_ascii_vocabulary(corpus, tmp_path):
    texts = [text.replace("nasa", "ракета").replace("oven", "烤箱") for text in corpus.texts]
    model = cq.TopicModel(6, {"cuisine é": ["烤箱"]}).fit(texts).rename({1: "二"})
    model.save(tmp_path / "a model.corexq")
    loaded = cq.load(tmp_path / "a model.corexq")
    pd.testing.assert_frame_equal(loaded.topic_info(), model.topic_info())
    np.testing.assert_array_equal(loaded.transform(texts), model.transform(texts))
    assert loaded.score(texts) == model.score(texts)
    assert loaded.tree_ == model.tree_
    assert any("ракета" in words for words in loaded.topic_words())


@pytest.mark.parametrize(
    ("data", "vocabulary", "message"),
    [
        ("one long document", None, "one string"),
        ([], None, "no documents"),
        (["", None], None, "vocabulary is empty.*blank"),
        (["the and of", "12 13"], None, "vocabulary is empty.*function words"),
        (["only one document"], None, "at least 2 documents"),
        ([["lists", "of"], ["words"]], None, "row 0 is of type list"),
        (np.zeros((3, 2)), None, "vocabulary is empty"),
        ([[1, 0], [2, -1]], ["a", "b"], r"negative.*row 1 has -1 for the word 'b'"),
        ([[1, np.nan], [2, 1]], None, "row 0 has nan"),
        (np.eye(3), ["a", "b"], "2 words for 3 columns"),
        (np.eye(2), ["a", "a"], "repeats 'a'"),
        (np.eye(2), {"a", "b"}, "in order"),
        (pd.DataFrame({"id": ["a", "b"], "cat": [1, 0]}), None, "column of documents"),
    ],
)
def test_bad_input(data, vocabulary, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.TopicModel(2).fit(data, vocabulary=vocabulary)


def test_new_counts_must_match_the_vocabulary(corpus):
    frame = pd.DataFrame(corpus.counts.toarray(), columns=corpus.words)
    model = cq.TopicModel(4).fit(frame)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="expecting 232"):
        model.transform(corpus.counts[:, :9])
    with pytest.raises(ValueError, match="no vocabulary"):
        model.fit(corpus.counts).transform(["nasa"])


def test_a_request_past_memory_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1e6)
    with pytest.raises(MemoryError, match="500 topics to 232 words"):
        cq.TopicModel(500).fit(corpus.counts)


@pytest.mark.filterwarnings("ignore:No topic was found")
@parametrize_with_checks([cq.TopicModel(2)], expected_failed_checks=lambda _: ONE_LABEL_PER_ROW)
def test_estimator_checks(estimator, check):
    check(estimator)
