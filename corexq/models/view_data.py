"""A fitted layer's public tables, gathered into the plain values that views take."""

import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.cells import answer_key
from corexq.common.numbers import read_numbers
from corexq.inputs.sources import Chunk, is_out_of_core
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.encoding import OTHER
from corexq.views.findings import Findings, RowExamples, Study
from corexq.views.outline import Outline
from corexq.views.text import clip

_ANOMALIES = 10
_EXAMPLES = 4  # factors plotted against their strongest column
_DOCUMENTS = 5  # per topic
_SIZES = 3  # the chosen one and its runners-up
_USUAL_STATES = 3


def end_answers(layer: Any) -> dict[str, tuple[str, str]]:
    """By column, the answers that go with a low and a high score. A measurement has none."""
    table = layer.loadings().query("kind != 'continuous'").dropna(subset=["low", "high"])
    return dict(
        zip(map(str, table.index), zip(table["low"], table["high"], strict=True), strict=True)
    )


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
            n_fitted=layer._measures.n_documents,
        )
    return Findings(
        outline,
        layer.summary().filter(regex="^(reliability|alpha|omega)"),
        passive=layer.passive_,
        set_aside=layer.set_aside_,
        covariates=[str(name) for name, why in layer.set_aside_.items() if why == COVARIATE],
    )


def findings_of(layer: Any, outline: Outline) -> Findings:
    """All that a report says of the model itself."""
    found = brief_findings(layer, outline)
    found = replace(found, history=layer.history_, size_curve=layer.size_curve_)
    if outline.of_words:
        return found
    loadings, items = layer.loadings(), layer._training_items()
    scaled = items.filter(["item_rest", "alpha_if_deleted", "mean", "sd"])
    columns = loadings[["correlation"]].join(scaled)
    columns.loc[loadings["sign"] == 0, columns.columns.isin(["mean", "sd"])] = np.nan  # no order
    names = [clip(name, 44) for name in outline.names[1]]
    columns["also_close_to"] = loadings["second_factor"].map(dict(enumerate(names)))
    return replace(
        found,
        loadings=columns,
        missing=layer.missing_,
        profiles=layer._profiles(),
        mis=mi_table(layer),
        correlations=getattr(layer, "factor_correlations_", None),  # an old file has none
        solutions=layer.solutions(_SIZES),
        n_fitted=items["effective_n"].max() if "effective_n" in items else np.nan,
    )


def has_segments(layer: Any) -> bool:
    """Whether the states were asked for as segments of the rows."""
    n_states = layer.get_params().get("n_states", _USUAL_STATES)
    return n_states == "auto" or (layer.n_factors_ == 1 and n_states != _USUAL_STATES)


def study_of(model: Any, data: Any, by: Any = None, **options: Any) -> Study:
    """What `data` say as a whole, and of the groups in `by`. `options` are for `compare`."""
    layer = model._first_layer()
    is_table = layer._leaf_kind == "columns"
    study = Study(notes=data.attrs.get("notes", ()) if isinstance(data, pd.DataFrame) else ())
    if isinstance(data, Sized) and not isinstance(data, Mapping) and not is_out_of_core(data):
        study = replace(study, n_rows=data.shape[0] if hasattr(data, "shape") else len(data))
    if by is not None:
        levels = range(1, len(getattr(model, "layers_", [layer])) + 1)
        tables = [layer.compare(data, by, **options).assign(layer=1)]
        for level in () if is_table else levels[1:]:
            tables.append(model.compare(data, by, level=level, **options).assign(layer=level))
        comparison = pd.concat(tables, ignore_index=True)
        study = replace(study, by=_names_of(by, data), comparison=comparison)
    if not is_table or not layer.n_factors_:
        return study
    if by is not None and comparison["group"].nunique() > 1:
        study = replace(study, bias=layer.item_bias(data, by, **options))
    if has_segments(layer):
        study = replace(study, segments=layer.segments(data))
    kinds = layer.loadings().query("factor >= 0")["kind"]
    # Measurements are not answered, carefully or otherwise.
    is_survey = (kinds != "continuous").mean() > 0.5
    if is_survey and layer._norms is not None and not is_out_of_core(data):
        study = replace(study, n_flagged=int(layer.quality(data)["flagged"].sum()))
    return study


def _names_of(by: Any, data: Any) -> list[str]:
    """What the groupings in `by` are called, if anything."""
    if isinstance(by, pd.DataFrame | Mapping):
        return list(map(str, by))
    if isinstance(by, list | tuple):
        columns = getattr(data, "columns", ())
        named = (x for x in by if isinstance(x, pd.Series) or (isinstance(x, str) and x in columns))
        return [name for own in named for name in _names_of(own, data)]
    name = getattr(by, "name", by)
    return [name] if isinstance(name, str) else []


def mi_table(layer: Any) -> pd.DataFrame:
    """A row per column or word, and a column per factor."""
    names = layer.loadings().index
    return pd.DataFrame(layer.mis_.T, pd.Index(names, dtype=object))


def sample_of(
    layer: Any,
    outline: Outline,
    data: Any,
    ids: str | pd.Series | None = None,
    others: Sequence[Any] = (),
    **reading: Any,
) -> RowExamples:
    """What a report shows of the rows or documents in `data`. With no factor, that is nothing.

    `others` may name columns beside the documents.
    """
    factors = range(len(outline.factors))
    data, ids = _with_ids(data, ids)
    id_name = None if ids is None or ids.name is None else str(ids.name)
    if not factors:
        return RowExamples()
    if outline.of_words:
        others = [name for name in (id_name, *others) if _holds(data, name)]
        texts = data.drop(columns=others) if others else data
        top = layer.top_documents(texts, _DOCUMENTS, **reading)
        if "text" not in top:  # a matrix of counts
            return RowExamples()
        top["document"] = pd.Series(_identified(top["document"], ids), dtype=object)
        groups = (top[top["topic"] == j] for j in factors)
        documents = [list(zip(g["document"], g["text"], strict=True)) for g in groups]
        return RowExamples(documents=documents, id_name=id_name)
    data = layer._by_name(data)
    found = layer.anomalies(data, _ANOMALIES)
    anomalies = found[["surprise", "factor"]].assign(
        answers=[_worded(answers, outline) for answers in found["answers"]]
    )
    anomalies.index = pd.Index(_identified(found.index, ids), object, tupleize_cols=False)
    pairs = [(leaf.name, j) for j in factors[:_EXAMPLES] for leaf in outline.strongest(j, 1)]
    examples = [] if is_out_of_core(data) else answers_and_scores(layer, outline, data, pairs)
    return RowExamples(anomalies, examples, id_name=id_name)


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
