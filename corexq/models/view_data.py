"""A fitted layer's public tables, gathered into the plain values that views take."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.cells import answer_key
from corexq.common.numbers import read_numbers
from corexq.inputs.sources import Chunk, is_out_of_core
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.encoding import OTHER
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import Outline

_ANOMALIES = 10
_EXAMPLES = 4  # factors plotted against their strongest column
_DOCUMENTS = 5  # per topic


def brief_findings(layer: Any, outline: Outline) -> Findings:
    """What the table of factors needs."""
    if outline.of_words:
        info = layer.topic_info()
        return Findings(
            outline,
            info[["coherence"]],
            prevalence=info["share"].tolist(),
            no_topic=layer.no_topic_share_,
            share_intervals=layer._measures.share_intervals,
            tc=layer.tc_ if layer._layer.parts.is_mixture else None,
        )
    return Findings(outline, layer.summary()[["reliability"]], set_aside=layer.set_aside_)


def findings_of(layer: Any, outline: Outline) -> Findings:
    """All that a report says of the model itself."""
    found = brief_findings(layer, outline)
    found = replace(found, history=layer.history_, size_curve=layer.size_curve_)
    if outline.of_words:
        return found
    loadings = layer.loadings()
    rivals = loadings["second_factor"].map(dict(enumerate(outline.names[1])))
    # A sign says all there is to say of plain numbers.
    is_worded = (loadings["kind"] == "categorical") | (loadings["sign"] == 0)
    ends = [
        f"{low} → {high}" if shown and not pd.isna(low) else None
        for low, high, shown in zip(loadings["low"], loadings["high"], is_worded, strict=True)
    ]
    return replace(
        found,
        loadings=loadings[["correlation", "kind"]].assign(low_to_high=ends, also_close_to=rivals),
        passive=layer.passive_.set_axis(["reason", "ordered", *outline.names[1]], axis=1),
        missing=layer.missing_,
        profiles=layer._profiles(),
        mis=mi_table(layer),
    )


def mi_table(layer: Any) -> pd.DataFrame:
    """A row per column or word, and a column per factor."""
    names = layer.loadings().index
    return pd.DataFrame(layer.mis_.T, pd.Index(names, dtype=object))


def sample_of(layer: Any, outline: Outline, data: Any) -> RowExamples:
    """What a report shows of the rows or documents in `data`."""
    factors = range(len(outline.factors))
    if outline.of_words:
        top = layer.top_documents(data, _DOCUMENTS)
        if "text" not in top:  # a matrix of counts
            return RowExamples()
        groups = (top[top["topic"] == j] for j in factors)
        return RowExamples(
            documents=[list(zip(g["document"], g["text"], strict=True)) for g in groups]
        )
    found = layer.anomalies(data, _ANOMALIES)
    anomalies = pd.DataFrame(
        {
            "row": [str(label) for label in found.index],
            "surprise": found["surprise"].to_numpy(),
            "factor": [outline.names[1][j] if j >= 0 else None for j in found["factor"]],
            "answers": [_worded(answers, outline) for answers in found["answers"]],
        }
    )
    if is_out_of_core(data):
        return RowExamples(anomalies)
    pairs = [(leaf.name, j) for j in factors[:_EXAMPLES] for leaf in outline.strongest(j, 1)]
    return RowExamples(anomalies, answers_and_scores(layer, outline, data, pairs))


def _worded(answers: str, outline: Outline) -> list[str]:
    """The parts of "a = 1; b = 2", with the columns' wording for their names."""
    names = [leaf.name for leaf in outline.leaves if f"{leaf.name} = " in answers]
    if not names:
        return []
    _, *parts = re.split(f"(?:^|; )({'|'.join(map(re.escape, names))}) = ", answers)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [f"{outline.wording.brief(name, 100)} → {answer}" for name, answer in pairs]


def answers_and_scores(
    layer: Any, outline: Outline, data: Any, pairs: list[tuple[str, int]]
) -> list[tuple[pd.Series, pd.Series]]:
    """For each column and factor, their values row by row, named as a plot should show them."""
    if is_out_of_core(data):
        raise TypeError("Plotting rows needs them in memory. Pass a sample.")
    scores, table = np.asarray(layer.transform(data)), as_table(data)
    names = [str(name) for name in column_names(table)]
    if not layer._is_named or not set(layer.feature_names_in_) <= set(names):
        names = [str(name) for name in layer.columns_]  # matched by position
    cells: Cells = replace(layer._cells, names=names)
    chunk = Chunk(table, np.empty(0), 0)
    profiles = layer._profiles()
    found = []
    for column, j in pairs:
        order = [] if profiles is None else profiles.answer[profiles.column.astype(str) == column]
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
