"""What a report or a plot shows of individual rows and documents."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.answers import answers_of
from corexq.analysis.comments import has_comments, texts_in
from corexq.analysis.contrasts import may_be_sparse, sparse_rows
from corexq.analysis.scores import transform
from corexq.analysis.states import has_states, profiles
from corexq.analysis.topic_passages import examples
from corexq.analysis.unusual_rows import anomalies, surprise
from corexq.common.cells import answer_key
from corexq.common.numbers import read_numbers
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.per_row import index_of
from corexq.inputs.sources import Chunk, is_out_of_core
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.encoding import OTHER
from corexq.inputs.table.multiple_choice import with_options
from corexq.inputs.text.documents import holds_texts
from corexq.views.findings import RowExamples
from corexq.views.outline import Outline

_ANOMALIES = 10
_DOCUMENTS = 5  # per topic


def row_examples(
    hierarchy: Hierarchy,
    outline: Outline,
    data: Any,
    ids: str | pd.Series | None = None,
    others: Sequence[Any] = (),
    embeddings: Any = None,
    surprises: np.ndarray | None = None,
) -> RowExamples:
    """What a report shows of the rows or documents in `data`. With no factor, that is nothing.

    `others` may name columns beside the documents, and `surprises` are those of a table's rows.
    """
    layer, (data, ids) = hierarchy.first, _with_ids(data, ids)
    id_name = None if ids is None or ids.name is None else str(ids.name)
    if isinstance(layer, Topics):
        others = [name for name in (id_name, *others) if _holds(data, name)]
        texts = data.drop(columns=others) if others else data
        return RowExamples(documents=_examples(layer, texts, ids, embeddings), id_name=id_name)
    assert isinstance(layer, TableLayer)
    documents = []
    for column, topics in hierarchy.comments.items() if has_comments(hierarchy, data) else ():
        comments, labels = texts_in(layer, data, column), index_of(data)
        if labels is None and ids is not None and len(ids) == len(comments):
            labels = ids.index
        documents += _examples(
            topics, comments if labels is None else comments.set_axis(labels), ids
        )
    if not layer.n_factors:
        return RowExamples(documents=documents, id_name=id_name)
    data = layer.by_name(data)
    found = _anomalies_of_fuller_rows(layer, data, surprises)
    unusual = found[["surprise", "factor"]].assign(
        answers=[_worded(answers, outline) for answers in found["answers"]]
    )
    unusual.index = pd.Index(_identified(found.index, ids), object, tupleize_cols=False)
    return RowExamples(unusual, documents, id_name)


def _examples(
    topics: Topics, texts: Any, ids: pd.Series | None, embeddings: Any = None
) -> list[list[tuple[Any, str]]]:
    """For each topic, its typical passages and their documents' IDs. Counts have none."""
    if not topics.n_factors or not holds_texts(topics.open(texts, embeddings=embeddings).head):
        return []
    top = examples(topics, texts, _DOCUMENTS, embeddings)
    top["document"] = pd.Series(_identified(top["document"], ids), dtype=object)
    groups = (top[top["topic"] == j] for j in range(topics.n_factors))
    return [list(zip(own["document"], own["text"], strict=True)) for own in groups]


def _anomalies_of_fuller_rows(
    layer: TableLayer, data: Any, surprises: np.ndarray | None
) -> pd.DataFrame:
    """Two or three answers that seldom go together say nothing of a row."""
    if is_out_of_core(table := as_table(data)):
        return anomalies(layer, data, _ANOMALIES)
    order = np.argsort(-(surprise(layer, data) if surprises is None else surprises), kind="stable")
    if may_be_sparse(answers_of(layer, table.take(order[:_ANOMALIES], axis=0), raw=True)):
        order = order[~sparse_rows(answers_of(layer, data, raw=True))[1][order]]
    found = anomalies(layer, table.take(order[:_ANOMALIES], axis=0), _ANOMALIES)
    return found if isinstance(table, pd.DataFrame) else found.set_axis(order[found.index])


def _holds(data: Any, column: Any) -> bool:
    return isinstance(data, pd.DataFrame) and isinstance(column, str) and column in data.columns


def _with_ids(data: Any, ids: str | pd.Series | None) -> tuple[Any, pd.Series | None]:
    """`data`, and the IDs by the labels that its rows then have."""
    if isinstance(ids, str):
        if not _holds(data, ids):
            raise ValueError(f"ids={ids!r} is not a column of a DataFrame given as data.")
        data = data.reset_index(drop=True)
        return data, data[ids]
    if ids is not None and not (isinstance(ids, pd.Series) and ids.index.is_unique):
        raise TypeError("ids must be a column's name, or a Series with one ID for each row label.")
    return data, ids


def _identified(labels: Iterable[Any], ids: pd.Series | None) -> list[Any]:
    if ids is None:
        return list(labels)
    found = ((label, ids.get(label)) for label in labels)
    return [f"(none; row {label})" if pd.isna(id) else id for label, id in found]


def _worded(answers: str, outline: Outline) -> list[str]:
    """The parts of "a = 1; b = 2", with the columns' wording for their names."""
    names = [leaf.name for leaf in outline.leaves if f"{leaf.name} = " in answers]
    if not names:
        return []
    _, *parts = re.split(f"(?:^|; )({'|'.join(map(re.escape, names))}) = ", answers)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [f"{outline.wording.brief(name, 100)} → {answer}" for name, answer in pairs]


def answers_and_scores(
    layer: TableLayer, outline: Outline, data: Any, pairs: list[tuple[str, int]]
) -> list[tuple[pd.Series, pd.Series]]:
    """For each column and factor, their values row by row, named as a plot should show them."""
    if is_out_of_core(data):
        raise TypeError("Plotting rows needs them in memory. Pass a sample.")
    scores, table = np.asarray(transform(Hierarchy((layer,)), data)), as_table(data)
    table = with_options(table, layer.columns.questions)
    names = [str(name) for name in column_names(table)]
    columns = layer.columns
    if not columns.are_named or not set(columns.feature_names) <= set(names):
        names = list(columns.feature_names)  # matched by position
    cells, chunk = replace(columns.cells, names=names), Chunk(table, np.empty(0), 0)
    known = profiles(layer) if has_states(layer) else None
    found = []
    for column, j in pairs:
        order = [] if known is None else known.answer[known.column.astype(str) == column]
        answers = _as_read(*cells.answers(chunk, names.index(column)), order)
        score = pd.Series(scores[:, j], name=outline.names[1][j])
        found.append((answers.rename(outline.wording.brief(column, 64)), score))
    return found


def _as_read(codes: np.ndarray, keys: list[str], spellings: list[str], order: Any) -> pd.Series:
    """A column as the model reads it: without missing codes, and with one spelling per answer."""
    used = np.unique(codes[codes >= 0])
    numbers = read_numbers(keys)
    if np.isfinite(numbers[used]).all():
        return pd.Series(np.append(numbers, np.nan)[codes])
    spelling = {answer_key(answer): answer for answer in order}
    known = bool(spelling)
    for code in sorted(used, key=keys.__getitem__):
        spelling.setdefault(keys[code], OTHER if OTHER in spelling else spellings[code])
    answers = np.array([*map(spelling.get, keys), None], dtype=object)[codes]
    return pd.Series(pd.Categorical(answers, list(dict.fromkeys(spelling.values())), ordered=known))
