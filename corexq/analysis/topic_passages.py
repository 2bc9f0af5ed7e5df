"""Where in its texts each topic is, and which of its passages are typical."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.topic_tables import has_labels
from corexq.common.options import whole_number
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import holds_texts, text_hash, texts_of
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.passages import single_spaced
from corexq.stream.hashing import hash_sparse_rows
from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads

COLUMNS = ["document", "start", "end", "text", "topic", "name", "score"]
SAMPLED = 100  # passages of each topic, which are enough to show its usual wording
# The quantile of a topic's scores. Passages at the top only heap up its words, and those at the
# bottom are in doubt.
_TYPICAL = 0.65


@sparing_threads()
def passages(topics: Topics, X: Any, embeddings: Any = None) -> pd.DataFrame:
    """A row per passage and topic."""
    chunks, tables, n_before = topics.open(X, embeddings=embeddings).chunks, [], 0
    labelled = has_labels(X)
    # Dask does not know where its partitions start.
    for table, n_rows in chunks.map(lambda c: (_table(c, topics, labelled), len(c.weights))):
        tables.append(
            table[COLUMNS] if labelled else table.assign(document=table["row"] + n_before)
        )
        n_before += n_rows
    return pd.concat(tables, ignore_index=True)[COLUMNS]


def examples(topics: Topics, X: Any, n: int, embeddings: Any = None) -> pd.DataFrame:
    whole_number("n", n, 1, SAMPLED)
    source = topics.open(X, embeddings=embeddings)
    if not holds_texts(source.head):
        raise ValueError("Examples are passages of text, and counts have none. Use top_documents.")
    return typical(sampled(topics, source.chunks, has_labels(X)), n)[COLUMNS]


def sampled(topics: Topics, chunks: Rows[Chunk], labelled: bool = False) -> pd.DataFrame:
    """Some of each topic's passages, whatever the order and chunks of their documents.

    Beside `COLUMNS`, each has its text as it was "read", and its number of "unknown" words.
    """
    return chunks.fold(_lowest, lambda chunk: _lowest(_table(chunk, topics, labelled, True)))


def typical(sample: pd.DataFrame, n: int) -> pd.DataFrame:
    """Up to `n` of each topic's sampled passages, with different words, the most typical first."""
    sample = sample.drop_duplicates(["topic", "words"])
    scores = sample.groupby("topic")["score"]
    ranks = (scores.rank() - 0.5) / scores.transform("size")
    ranked = sample.assign(off=(ranks - _TYPICAL).abs()).sort_values(["topic", "off", "hash"])
    return ranked.groupby("topic").head(n).reset_index(drop=True)


def _lowest(*tables: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True).sort_values(["topic", "hash"], kind="stable")
    return table.drop_duplicates(["topic", "hash"]).groupby("topic").head(SAMPLED)


@cutting_texts_once()
def _table(chunk: Chunk, topics: Topics, labelled: bool, for_sample: bool = False) -> pd.DataFrame:
    """A sample takes a passage only for a topic on which it scores about its best."""
    batch = topics.batch(chunk)
    scores = topics.layer.passage_scores(batch).cpu().numpy()
    best = scores.max(1, initial=-np.inf, keepdims=True)
    has = (scores > 0) & (scores > best - 1 if for_sample else True)
    places, found = np.nonzero(np.hstack([(best <= 0) & (not for_sample), has]))
    rows, found = batch.owners[places].astype(np.int64), found - 1
    positions = None if chunk.start is None else chunk.start + rows
    table = pd.DataFrame(
        {
            "row": rows,
            "document": chunk.data.index[rows].to_flat_index() if labelled else positions,
            "topic": found,
            "name": topics.names_at(found),
            "score": np.where(found < 0, best[places, 0], scores[places, found]).astype(float),
        }
    )
    if not holds_texts(chunk.data):
        return table.assign(start=None, end=None, text=None)[batch.beside["answered"][rows]]
    texts = texts_of(chunk)
    spans, read = topics.vectoriser.reader.read(texts, batch, places)
    table[["start", "end"]] = spans.bounds
    table["text"] = pd.Series(list(spans.texts(texts)), dtype=object)
    if for_sample:
        read = list(map(single_spaced, read))
        table["read"] = pd.Series(read, dtype=object)
        table["hash"] = np.array([text_hash(text.casefold()) for text in read], np.int64)
        table["words"] = hash_sparse_rows(batch.passages.matrix, 0)[places]
        table["unknown"] = batch.passages.beside.get("unknown", np.zeros(len(scores)))[places]
    return table[table["end"] > table["start"]]
