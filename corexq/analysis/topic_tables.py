"""A layer of topics as lists and tables: its words, its documents, and their evidence."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from corexq.analysis.shares import wilson
from corexq.common.options import whole_number
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.layer import TopicLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk
from corexq.inputs.text.boilerplate import skipped_lines
from corexq.inputs.text.documents import holds_texts, open_documents, texts_of
from corexq.stream.hashing import hash_sparse_rows

TOP_WORDS = 10
_PASSAGES = "(passages)"
# A phrase stands for a word of its own that says less than this many times as much.
_PHRASE_COVERS = 1.5


def ranked_words(layer: TopicLayer) -> list[np.ndarray]:
    """Each topic's words as columns: its anchors, then the others, each by falling MI."""
    ranked, anchors, members = [], layer.anchors.numpy(), layer.members.numpy()
    for topic, mi in enumerate(layer.mis.numpy().T):
        own = anchors[anchors[:, 1] == topic, 0]
        others = np.setdiff1d(np.flatnonzero(members[:, topic]), own, assume_unique=True)
        parts = [words[np.argsort(-mi[words], kind="stable")] for words in (own, others)]
        ranked.append(np.concatenate(parts))
    return ranked


def shown_words(topics: Topics) -> list[np.ndarray]:
    """`ranked_words`, less those that a phrase of the same topic already shows."""
    shown, anchors, phrases = [], topics.anchors[:, 0], topics.vectoriser.two_word_phrases
    for words, mi in zip(ranked_words(topics.layer), topics.mis, strict=True):
        own = phrases[np.isin(phrases[:, 0], words)]
        covering = np.zeros(topics.vectoriser.n_places)
        np.maximum.at(covering, own[:, 1:], _PHRASE_COVERS * mi[own[:, :1]])
        shown.append(words[(mi[words] >= covering[words]) | np.isin(words, anchors)])
    return shown


def topic_words(topics: Topics, n: int) -> list[list[str]]:
    whole_number("n", n, 1)
    return [[topics.column_names[word] for word in words[:n]] for words in shown_words(topics)]


def topic_info(topics: Topics, n_words: int) -> pd.DataFrame:
    table = {
        "name": topics.shown_names,
        "tc": topics.tcs,
        "share": topics.measures.shares,
        "coherence": topics.measures.coherences,
        "anchored": np.isin(np.arange(topics.n_factors), topics.anchors[:, 1]),
        "dead": topics.dead,
        "top_words": [", ".join(words) for words in topic_words(topics, n_words)],
    }
    info = pd.DataFrame(table).rename_axis("topic")
    info.attrs["no_topic"] = float(topics.measures.no_topic)
    return info


def share_intervals(topics: Topics) -> tuple[np.ndarray, np.ndarray] | None:
    """Of the fitted documents. Files of format 1 do not say how many there were."""
    found = topics.measures
    return wilson(found.shares, found.n_documents) if found.n_documents > 0 else None


def word_loadings(topics: Topics) -> pd.DataFrame:
    groups, words = topics.groups, np.arange(len(topics.groups))
    table = {
        "factor": groups,
        "factor_name": topics.names_at(groups),
        "mi": np.pad(topics.mis, ((0, 1), (0, 0)))[groups, words].astype(np.float64),
        "anchor": np.isin(words, topics.anchors[:, 0]),
    }
    return pd.DataFrame(table, index=pd.Index(topics.column_names, name="column"))


def boilerplate(topics: Topics, X: Any) -> list[str]:
    counts = open_documents(X).chunks.sum(skipped_lines, topics.vectoriser.skipped)
    return [line for line, _ in counts.most_common()]


def top_documents(topics: Topics, X: Any, n: int, embeddings: Any = None) -> pd.DataFrame:
    whole_number("n", n, 1)

    def top(*tables: pd.DataFrame) -> pd.DataFrame:
        table = pd.concat(tables).sort_values(["topic", "score"], ascending=[True, False])
        return (
            table.drop_duplicates(["topic", "words"])
            .groupby("topic")
            .head(n)
            .reset_index(drop=True)
        )

    chunks = topics.open(X, embeddings=embeddings).chunks
    return top(chunks.fold(top, _top_of_chunk, topics, n, has_labels(X))).drop(columns="words")


def has_labels(X: Any) -> bool:
    """Whether documents go by their labels, and not by their positions."""
    return hasattr(X, "loc") or isinstance(X, dict)


def explain(topics: Topics, text: Any, topic: int | str | None, embeddings: Any) -> pd.DataFrame:
    """What each word adds to one document's score on a topic, or on those that it has."""
    if isinstance(text, np.ndarray):
        text = np.atleast_2d(text)
    if embeddings is not None and np.ndim(embeddings) == 1:
        embeddings = np.asarray(embeddings)[None]
    source = topics.open([text] if isinstance(text, str | None) else text, embeddings=embeddings)
    batches = list(source.chunks.map(topics.batch))
    if (n_documents := sum(map(len, batches))) != 1:
        raise ValueError(f"explain takes one document, not {n_documents}.")
    words, parts = _contributions(topics, batches[0])
    scores, names = parts.sum(0), topics.shown_names
    present = np.argsort(-scores, kind="stable")[: max((scores > 0).sum(), 1)]
    rows = [
        (j, names[j], words[word], parts[word, j])
        for j in (present if topic is None else [topics.position(topic)])
        for word in np.argsort(-parts[:, j], kind="stable")
        if words[word] != _PASSAGES or abs(parts[word, j]) > 1e-4
    ]
    return pd.DataFrame(rows, columns=["topic", "name", "word", "contribution"])


def _contributions(topics: Topics, document: Documents) -> tuple[list[str], np.ndarray]:
    """The pieces of evidence, and (n_pieces, n_topics) what each adds to each score."""
    layer, words = topics.layer, [topics.column_names[word] for word in document.matrix.indices]
    if not len(layer.owners) or not document.is_filled.item():
        return [], np.zeros((0, layer.n_topics))
    terms = layer.parts.terms(document)
    pieces = terms.words
    if terms.embedding is not None:
        words, pieces = [*words, "(embedding)"], torch.cat([pieces, terms.embedding[None]])
    # The prior against a topic is spread over the evidence, so that nothing is left over.
    pieces = pieces + terms.bias / max(len(words), 1)
    if terms.strangeness.any():
        words = [*words, "(unfamiliar)"]
        pieces = torch.cat([pieces, -terms.strangeness.expand(1, pieces.shape[1])])
    owned, by_part = (
        layer.owners[:, None] == torch.arange(layer.n_topics),
        layer.parts.scores(document),
    )
    if ((rest := by_part.cpu() - pieces.sum(0)).abs() > 1e-4).any():
        words, pieces = [*words, _PASSAGES], torch.cat([pieces, rest])
    best = pieces[:, pieces.sum(0)[:, None].where(owned, -torch.inf).argmax(0)]
    evenly = layer.scores(document).cpu() / max(len(words), 1)  # for a topic with no part
    return words, best.where(owned.any(0), evenly).double().numpy()


def _top_of_chunk(chunk: Chunk, topics: Topics, n: int, labelled: bool) -> pd.DataFrame:
    batch = topics.batch(chunk)
    scores = topics.layer.scores(batch).double().cpu().numpy()
    # Copies may differ in case, marks and function words. Only vectors tell apart texts of no word.
    words = np.where(
        np.diff(batch.matrix.indptr) > 0, hash_sparse_rows(batch.matrix, 0), batch.hashes(0)
    )
    scores[pd.Index(words).duplicated()] = 0
    best = np.argsort(-scores, axis=0, kind="stable")[:n]
    ranks, found = np.nonzero(np.take_along_axis(scores, best, 0) > 0)
    rows = best[ranks, found]
    positions = None if chunk.start is None else chunk.start + rows
    table = {
        "topic": found,
        "name": topics.names_at(found),
        "document": chunk.data.index[rows].to_flat_index() if labelled else positions,
        "score": scores[rows, found],
        "words": words[rows],
    }
    if holds_texts(chunk.data):
        table["text"] = np.array(texts_of(chunk), dtype=object)[rows]
    return pd.DataFrame(table)
