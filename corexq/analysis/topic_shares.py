"""Each document's main topic, and the share of documents that have each topic, by group."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.shares import compare_shares
from corexq.analysis.states import has_states
from corexq.common.options import whole_number
from corexq.fitted.hierarchy import Hierarchy
from corexq.inputs.design import Design, Sample, read_sample, with_weights
from corexq.inputs.groupings import count_ungrouped, groups_of, named_columns
from corexq.inputs.per_row import index_of, lined_up, without_columns
from corexq.inputs.sources import Chunk, Source, open_source
from corexq.inputs.text.documents import answered_of, as_documents
from corexq.stream.threads import sparing_threads

_MEASURES = ("n", "count", "share", "mean", "se", "low", "high", "p_value", "q_value", "no_topic")


def document_info(
    hierarchy: Hierarchy, X: Any, embeddings: Any = None, level: int | None = None
) -> pd.DataFrame:
    """A row per document, with its main topic or branch."""
    names, scores = _scoring(hierarchy, level)
    source = hierarchy.open(X, embeddings=embeddings)
    topics, best = np.asarray(source.gather(partial(_main, scores))).T
    topics, index = topics.astype(np.int64), index_of(X)
    if hasattr(X, "dask") and hasattr(X, "index"):
        index = X.index.compute()
    table = {"topic": topics, "name": np.array([*names, None], object)[topics], "score": best}
    return pd.DataFrame(table, index=index)


@sparing_threads()
def compare_topics(
    hierarchy: Hierarchy,
    X: Any,
    by: Any = None,
    freq: str | None = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    embeddings: Any = None,
    level: int | None = None,
    design: Design | None = None,
) -> pd.DataFrame:
    """A row per topic or branch and group, with the share of documents that have it."""
    names, scores = _scoring(hierarchy, level)
    whole = open_source(as_documents(X))
    sample = read_sample(
        X, whole, with_weights(design, sample_weight, survey_weight), sample_weight
    )
    others = list(dict.fromkeys([*named_columns(by, whole), *sample.columns]))
    source = hierarchy.open(
        without_columns(whole, others) if others else whole,
        embeddings=lined_up(embeddings, X, "embeddings"),
    )
    flags = np.asarray(source.gather(partial(_present_then_answered, scores)))
    groups = pd.DataFrame({"group": "all"}, range(len(flags)))
    if by is not None:
        groups = groups_of(by, freq, X, whole, len(flags))
    elif freq is not None:
        raise ValueError("freq needs by=, the time of each document.")
    is_counted, has_group = flags[:, -1] & (sample.weights > 0), groups.notna().all(axis=1)
    if not (counted := is_counted & has_group.to_numpy()).any():
        raise ValueError("There is nothing to count: every document is blank or has no group.")
    table = _table(names, flags[counted, :-1], groups[counted], sample.take(counted))
    table.attrs["no_group"] = count_ungrouped(is_counted & ~counted, "document")
    return table


def presence(hierarchy: Hierarchy, X: Any) -> np.ndarray:
    """(n_documents, n_topics) 1 where a document has a topic and 0 where not, or NaN if blank."""
    scores = _scoring(hierarchy, 1)[1]
    flags = np.asarray(hierarchy.open(X).gather(partial(_present_then_answered, scores)))
    return np.where(flags[:, -1:], flags[:, :-1], np.nan)


def top_shares(hierarchy: Hierarchy, documents: Source) -> np.ndarray:
    """Of the documents that are not blank, those that have each branch of the top layer."""
    scores = _scoring(hierarchy, len(hierarchy.layers))[1]

    def counts(chunk: Chunk) -> np.ndarray:
        flags = _present_then_answered(scores, chunk)
        return (chunk.weights * flags[:, -1]) @ flags

    totals = documents.chunks.sum(counts)
    return totals[:-1] / max(totals[-1], 1e-12)


def by_group(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One measure of `compare`, with a row per group and a column per topic."""
    names = table["name"].unique().tolist()
    groups = table.iloc[: len(table) // max(len(names), 1), 2 : -len(_MEASURES)]
    index = groups.set_index(list(groups.columns)).index.set_names(table.attrs["by"])
    return pd.DataFrame(table[measure].to_numpy().reshape(len(names), len(index)).T, index, names)


def main_topics(scores: np.ndarray) -> np.ndarray:
    """(n_documents,) the topic that scores highest, or -1 if none is above 0."""
    return np.pad(scores, ((0, 0), (1, 0))).argmax(1) - 1


def _scoring(
    hierarchy: Hierarchy, level: int | None
) -> tuple[list[str], Callable[[Chunk], np.ndarray]]:
    """The names of the topics or branches at `level`, and the function that scores them."""
    count = len(hierarchy.layers)
    why = f"The model has {count} layer(s)."
    level = whole_number("level", 1 if level is None else level, 1, count, why)
    lowest = Hierarchy(hierarchy.layers[:level])  # edited topics need no branches to be counted
    return lowest.at(level).shown_names, partial(
        lowest.side_by_side, _presence, lowest.depths(level)
    )


def _presence(layer: Any, chunk: Chunk) -> np.ndarray:
    """Scores that are above 0 where a document has a topic or branch."""
    scores = layer.scores(chunk)
    if has_states(layer):
        # Its scores are centred, so its highest state and not their sign says who has a branch.
        is_high = layer.states(chunk) == layer.factors.n_states - 1
        return np.where(is_high, scores.clip(min=1e-6), scores.clip(max=0))
    return scores


def _main(scores: Callable[[Chunk], np.ndarray], chunk: Chunk) -> np.ndarray:
    found = scores(chunk)
    return np.column_stack([main_topics(found), found.max(1, initial=-np.inf)])


def _present_then_answered(scores: Callable[[Chunk], np.ndarray], chunk: Chunk) -> np.ndarray:
    return np.column_stack([scores(chunk) > 0, answered_of(chunk)])


def _table(names: list[str], present: np.ndarray, by: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    groups = by.set_axis(range(by.shape[1]), axis=1)
    codes = groups.groupby(list(groups.columns), observed=True).ngroup().to_numpy()
    found, weights = compare_shares(present, codes, sample), sample.weights
    no_topic = np.bincount(codes, weights * ~present.any(1)) / np.bincount(codes, weights)
    topic, group = np.divmod(np.arange(found.share.size), len(found.n))
    labels = by.iloc[np.unique(codes, return_index=True)[1][group]].reset_index(drop=True)
    taken = ("topic", "name", *_MEASURES)
    headings = [f"{name}_group" if name in taken else name for name in by.columns]
    n, count, share = found.n[group], found.count[group, topic], found.share[group, topic]
    if (found.n % 1 == 0).all() and (count % 1 == 0).all():
        n, count = n.astype(np.int64), count.astype(np.int64)
    bounds = found.se[group, topic], found.low[group, topic], found.high[group, topic]
    tests = found.p_value[topic], found.q_value[topic]
    measures = (n, count, share, share, *bounds, *tests, no_topic[group])
    parts = [
        pd.DataFrame({"topic": topic, "name": np.array(names, object)[topic]}),
        labels.set_axis(headings if len(headings) > 1 else ["group"], axis=1),
        pd.DataFrame(dict(zip(_MEASURES, measures, strict=True))),
    ]
    table = pd.concat(parts, axis=1)
    table.attrs = {"by": list(by.columns), "design": sample.description}
    return table
