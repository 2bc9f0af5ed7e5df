"""TopicModel beside corextopic, NMF and LDA on 20 Newsgroups, and on large planted corpora."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from measuring import Cost, Row, apart, measured
from scipy import sparse
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, mutual_info_score, normalized_mutual_info_score
from sklearn.pipeline import Pipeline, make_pipeline
from tenfold import Calls, grown

import corexq as cq
from corexq.analysis.coherence import co_occurrence, npmi

N_TRAIN = 11_314
WORDS = {
    "stop_words": "english",
    "max_features": 20_000,
    "min_df": 5,
    "token_pattern": r"(?u)\b[a-zA-Z]{2,}\b",
}


class Posts(NamedTuple):
    counts: sparse.csr_matrix
    words: list[str]
    groups: np.ndarray


class Result(NamedTuple):
    cost: Cost
    main_topics: np.ndarray
    top_words: list[np.ndarray]
    n_present: np.ndarray | None = None


def raw_posts() -> pd.DataFrame:
    folder = Path(os.environ["COREXQ_DATA"]) / "20newsgroups"
    splits = (pd.read_json(folder / f"{s}.jsonl.gz", lines=True) for s in ("train", "test"))
    return pd.concat(splits, ignore_index=True)


def newsgroups() -> Posts:
    posts, vectorizer = raw_posts(), CountVectorizer(**WORDS)
    counts = vectorizer.fit_transform(posts["text"])
    return Posts(counts, list(vectorizer.get_feature_names_out()), pd.factorize(posts["group"])[0])


def ours(posts: Posts, n_topics: int, shuffle: int | None = None, **options: Any) -> Result:
    """With `shuffle`, the words are put in a random order, which changes the solver's start."""
    order = np.arange(len(posts.words))
    if shuffle is not None:
        np.random.default_rng(shuffle).shuffle(order)
    counts, model = posts.counts[:, order], cq.TopicModel(n_topics, **options)
    cost = measured(lambda: model.fit(counts, vocabulary=order), repeats=5)[1]
    tops = [np.array(words, dtype=int) for words in model.topic_words(10)]
    return Result(cost, model.transform(counts).argmax(1), tops, model.predict(counts).sum(1))


def original(posts: Posts, n_topics: int) -> Result:
    from corextopic.corextopic import Corex

    present = (posts.counts > 0).astype(int)
    model, cost = measured(lambda: Corex(n_hidden=n_topics, seed=0).fit(present))
    tops = [np.array([entry[0] for entry in topic]) for topic in model.get_topics(n_words=10)]
    return Result(cost, model.log_p_y_given_x.argmax(1), tops, model.labels.sum(1))


def factorised(model: Any, matrix: sparse.csr_matrix, repeats: int) -> Result:
    scores, cost = measured(lambda: model.fit_transform(matrix), repeats)
    return Result(cost, scores.argmax(1), list(np.argsort(-model.components_)[:, :10]))


def nmf(posts: Posts, n_topics: int) -> Result:
    model = NMF(n_topics, init="nndsvda", random_state=0)
    return factorised(model, TfidfTransformer().fit_transform(posts.counts), repeats=5)


def lda(posts: Posts, n_topics: int) -> Result:
    return factorised(LatentDirichletAllocation(n_topics, random_state=0), posts.counts, 1)


def peers() -> Iterator[Row]:
    """20 Newsgroups, 18,846 posts and 20,000 words."""
    posts = newsgroups()
    lengths, n_posts = posts.counts.getnnz(axis=1), len(posts.groups)
    methods = [
        ("corexq", 20, ours),
        ("corextopic", 20, original),
        ("NMF", 20, nmf),
        ("LDA", 20, lda),
        ("corexq, another seed", 20, partial(ours, random_state=1)),
        *[(f"corexq, word order {i}", 20, partial(ours, shuffle=i)) for i in (1, 2, 3)],
        ("corexq, plain", 20, partial(ours, given_length=False)),
        ("corexq", 50, ours),
    ]
    first = None
    for name, n_topics, method in methods:
        result = apart(method, posts, n_topics)
        first = first or result
        pairs = co_occurrence(sparse.csr_array(posts.counts), np.ones(n_posts), result.top_words)
        present = result.n_present
        yield {
            "method": name,
            "topics": n_topics,
            "NMI": normalized_mutual_info_score(posts.groups, result.main_topics),
            "NPMI": np.mean([npmi(topic, n_posts) for topic in pairs]),
            "length": np.nan if present is None else np.corrcoef(present, lengths)[0, 1],
            "ARI with first": adjusted_rand_score(first.main_topics, result.main_topics),
            **result.cost._asdict(),
            "x first": result.cost.seconds / first.cost.seconds,
        }


def tf_idf_nmf(n_topics: int) -> Pipeline:
    return make_pipeline(TfidfVectorizer(**WORDS), NMF(n_topics, init="nndsvda", random_state=0))


def raw_text() -> Iterator[Row]:
    """20 Newsgroups from raw text, beside NMF with its tf-idf. Medians of five turns each."""
    warnings.simplefilter("ignore")  # NMF may stop at its 200 iterations
    posts = raw_posts()
    for name, rows, n_topics in [
        ("all", posts, 20),
        ("all", posts, 50),
        ("test", posts[N_TRAIN:], 20),
    ]:
        texts, models = rows["text"], (cq.TopicModel(n_topics), tf_idf_nmf(n_topics))
        turns = [[measured(partial(m.fit, texts))[1].seconds for m in models] for _ in range(5)]
        own, peer = np.median(turns, axis=0)
        found = (model.transform(texts).argmax(1) for model in models)
        nmis = [normalized_mutual_info_score(rows["group"], main) for main in found]
        sizes = {"posts": name, "topics": n_topics, "NMI": nmis[0], "NMF's": nmis[1]}
        yield sizes | {"seconds": own, "peer": peer, "times as fast": peer / own}


def passages() -> Iterator[Row]:
    """`passages` of newsgroup posts, beside NMF's `transform` of the same passages, ready cut."""
    posts = raw_posts()["text"].sample(frac=1, random_state=0)

    def case(characters: int, topics: int) -> Calls:
        model = cq.TopicModel(topics).fit(posts[:5_000])
        peer = tf_idf_nmf(topics).fit(posts[:5_000])
        texts = posts[posts.str.len().cumsum() <= characters]
        cut = model.passages(texts).drop_duplicates(["document", "start"])["text"]
        return lambda: model.passages(texts), lambda: peer.transform(cut)

    return grown(case, characters=2_000_000, topics=10)


def telling_words(present: sparse.csr_matrix, member: np.ndarray) -> list[int]:
    """The three words with the most MI with a group, among those that it makes more frequent."""
    inside, outside = (np.asarray(present[rows].sum(0))[0] for rows in (member, ~member))
    sizes = np.array([member.sum(), (~member).sum()])

    def information(word: int) -> float:
        found = np.array([inside[word], outside[word]])
        return mutual_info_score(None, None, contingency=np.array([found, sizes - found]))

    candidates = np.flatnonzero((inside / sizes[0] > outside / sizes[1]) & (inside >= 10))
    return sorted(candidates.tolist(), key=information, reverse=True)[:3]


def anchors() -> Iterator[Row]:
    """Test accuracy on 20 Newsgroups with three anchors per newsgroup."""
    from corextopic.corextopic import Corex

    counts, words, groups = newsgroups()
    present = (counts > 0).astype(int)
    train, test = present[:N_TRAIN], present[N_TRAIN:]
    chosen = [[words[w] for w in telling_words(train, groups[:N_TRAIN] == g)] for g in range(20)]
    model = cq.TopicModel(20, anchors=chosen).fit(train, vocabulary=words)
    peer = Corex(n_hidden=20, seed=0).fit(train, words=words, anchors=chosen, anchor_strength=3)
    chances, log_z = peer.transform(test, details=True)
    for name, scores in [
        ("corexq", model.transform(test)),
        ("corextopic, by probability", chances),
        ("corextopic, by pointwise TC", log_z),
    ]:
        yield {"method": name, "accuracy": np.mean(scores.argmax(1) == groups[N_TRAIN:])}


def planted(n_documents: int, n_words: int, n_topics: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Documents of about 80 words. A third of them come from one topic, by Zipf's law."""
    rng = np.random.default_rng(0)
    topics, blocks = rng.integers(n_topics, size=n_documents), []
    for own in np.array_split(topics, 50):
        rows = np.repeat(np.arange(len(own)), rng.lognormal(4.1, 0.75, len(own)).astype(int))
        draws = rng.random(len(rows))
        topical = ((n_words // n_topics) ** draws).astype(int) * n_topics + own[rows]
        columns = np.where(rng.random(len(rows)) < 1 / 3, topical, (n_words**draws).astype(int))
        cells = (rows.astype(np.int32), columns.astype(np.int32))
        blocks.append(
            sparse.csr_array((np.ones(len(rows), np.float32), cells), (len(own), n_words))
        )
    return sparse.vstack(blocks, format="csr"), topics


def on_planted(n_documents: int, n_words: int, n_topics: int) -> Row:
    counts, topics = planted(n_documents, n_words, n_topics)
    model = cq.TopicModel(n_topics)
    cost = measured(lambda: model.fit(counts))[1]
    ari = adjusted_rand_score(topics[:50_000], model.transform(counts[:50_000]).argmax(1))
    return {"documents": n_documents, "non-zeros": counts.nnz, "ARI": ari, **cost._asdict()}


def documents() -> Iterator[Row]:
    """Planted corpora of 20,000 words and 20 topics."""
    return (apart(on_planted, n, 20_000, 20) for n in (4_000, 40_000, 400_000))


def million() -> Iterator[Row]:
    """A planted corpus of a million documents, 100,000 words and 100 topics."""
    yield apart(on_planted, 1_000_000, 100_000, 100)


SECTIONS = (peers, raw_text, passages, anchors, documents, million)
