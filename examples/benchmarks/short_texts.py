"""TopicModel on support queries, titles and requests, beside NMF, k-means and BERTopic."""

import os
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import Row, measured
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from topics import telling_words

import corexq as cq

SETS = ("banking77", "stackoverflow", "clinc")
nmi = normalized_mutual_info_score


@cache
def corpus(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The texts with their labels, and their all-MiniLM-L6-v2 vectors."""
    folder = Path(os.environ["COREXQ_DATA"]) / "short_texts"
    vectors = np.load(folder / f"{name}.npy").astype(np.float32)
    return pd.read_json(folder / f"{name}.jsonl.gz", lines=True), vectors


def tf_idf_nmf(texts: pd.Series, n_topics: int) -> np.ndarray:
    matrix = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(texts)
    with warnings.catch_warnings(action="ignore"):  # it may stop at its 200 iterations
        return NMF(n_topics, init="nndsvda", random_state=0).fit_transform(matrix).argmax(1)


def ours(name: str, with_vectors: bool) -> Row:
    def vectors(of: str, rows: slice = slice(None)) -> np.ndarray | None:
        return corpus(of)[1][rows] if with_vectors else None

    table = corpus(name)[0]
    texts, size = table["text"], table["group"].nunique()
    model, cost = measured(lambda: cq.TopicModel(size).fit(texts, embeddings=vectors(name)), 3)
    main = model.transform(texts, embeddings=vectors(name)).argmax(1)
    fewer = cq.TopicModel(size).fit_transform(texts[:-10], embeddings=vectors(name, slice(-10)))
    other = "banking77" if name == "stackoverflow" else "stackoverflow"
    unrelated = model.predict(corpus(other)[0]["text"], embeddings=vectors(other))
    listed = model.document_info(texts, embeddings=vectors(name))["topic"]
    return {
        "NMI": nmi(table["group"], main),
        "seconds": cost.seconds,
        "NMI, none a class": nmi(table["group"], listed),
        "no topic": model.no_topic_share_,
        "unrelated with none": 1 - unrelated.any(1).mean(),
        "ARI of a refit": adjusted_rand_score(main[:-10], fewer.argmax(1)),
    }


def peer(name: str, find: Any, repeats: int) -> Row:
    table, vectors = corpus(name)
    size = table["group"].nunique()
    found, cost = measured(lambda: find(table["text"], vectors, size), repeats)
    return {"NMI": nmi(table["group"], found), "seconds": cost.seconds}


def short_texts() -> Iterator[Row]:
    """8,000 short texts, told the number of labels."""
    peers = {
        "NMF": lambda texts, _, size: tf_idf_nmf(texts, size),
        "k-means": lambda _, vectors, size: KMeans(size, random_state=0).fit_predict(vectors),
    }
    for name in SETS:
        yield {"data": name, "method": "corexq, words"} | ours(name, False)
        yield {"data": name, "method": "corexq, embeddings"} | ours(name, True)
        for method, find in peers.items():
            yield {"data": name, "method": method} | peer(name, find, 3)


def bertopic() -> Iterator[Row]:
    """BERTopic on the same vectors, choosing its own number, once its code has been compiled."""
    from bertopic import BERTopic

    def find(texts: pd.Series, vectors: np.ndarray, _: int) -> list[int]:
        return BERTopic().fit_transform(texts.tolist(), vectors)[0]

    peer(SETS[0], find, 1)
    return ({"data": name} | peer(name, find, 1) for name in SETS)


def steering() -> Iterator[Row]:
    """Accuracy on banking77 with five known documents, or three anchors, for each intent."""
    table, vectors = corpus("banking77")
    texts, intents = table["text"], table["group"]
    for seed in range(5):
        known = intents.groupby(intents).sample(5, random_state=seed).reindex(table.index)
        model = cq.TopicModel(77).fit(texts, embeddings=vectors, known=known)
        rest = known.isna().to_numpy()
        found = model.document_info(texts, embeddings=vectors)["name"]
        rival = LogisticRegression(C=20, max_iter=500).fit(vectors[~rest], intents[~rest])
        yield {
            "guide": f"known, draw {seed}",
            "corexq": (found == intents)[rest].mean(),
            "peer": rival.score(vectors[rest], intents[rest]),
        }
    counter = CountVectorizer(stop_words="english", binary=True)
    present, words = counter.fit_transform(texts), counter.get_feature_names_out()
    chosen = {name: telling_words(present, (intents == name).to_numpy()) for name in set(intents)}
    chosen = dict(sorted(chosen.items()))
    model = cq.TopicModel(77, {name: list(words[own]) for name, own in chosen.items()}).fit(texts)
    counted = np.column_stack([present[:, own].sum(1).A1 for own in chosen.values()]).argmax(1)
    yield {
        "guide": "anchors",
        "corexq": (model.document_info(texts)["name"] == intents).mean(),
        "peer": (np.array(list(chosen))[counted] == intents).mean(),
    }


def branches() -> Iterator[Row]:
    """NMI with clinc's ten domains, of 50 topics under 10 branches and of 10 flat topics."""
    table, vectors = corpus("clinc")
    for given in ({}, {"embeddings": vectors}):
        tree = cq.CorExTree((cq.TopicModel(50), 10)).fit(table["text"], **given)
        topics, above = tree.layers_
        flat = cq.TopicModel(10).fit_transform(table["text"], **given)
        yield {
            "embeddings": bool(given),
            "branches": nmi(table["group"], tree.transform(table["text"], 2, **given).argmax(1)),
            "flat": nmi(table["group"], flat.argmax(1)),
            "live topics without a branch": int(((above.groups_ < 0) & ~topics.dead_).sum()),
        }


def false_alarms() -> Iterator[Row]:
    """The share of `compare`'s p-values below 0.05 in 40 random splits into halves."""
    rng = np.random.default_rng(0)
    for name in (*SETS, "gadarian"):
        table = corpus(name)[0]
        size, texts = 5 if name == "gadarian" else table["group"].nunique(), table["text"]
        model, row = cq.TopicModel(size).fit(texts), {"data": name}
        for label, spread in (("unweighted", 0), ("survey weights", 0.7)):
            found = [
                model.compare(
                    texts,
                    rng.permutation(len(texts)) % 2,
                    survey_weight=rng.lognormal(0, spread, len(texts)),
                )["p_value"]
                for _ in range(40)
            ]
            row[label] = (pd.concat(found) < 0.05).mean()
        yield row


SECTIONS = (short_texts, bertopic, steering, branches, false_alarms)
