"""The methods by which any model shows itself: a drawing, a report and a notebook's views.

Matplotlib and Graphviz load when they are first needed.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from corexq.analysis.findings import brief_findings, findings_of, outline_of, study_of
from corexq.analysis.row_examples import row_examples
from corexq.common.warning import each_warning_once
from corexq.fitted.topics import Topics
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models.fitting.options import USUAL_STATES
from corexq.stream.threads import sparing_threads
from corexq.views.findings import Study
from corexq.views.naming import Labels, Names

if TYPE_CHECKING:
    from corexq.views.picture import Drawing
    from corexq.views.report import Explorer

_OPTIONS = {"sample_weight", "survey_weight", "design", "embeddings", "freq"}


def draw(
    self: Any,
    labels: Labels | None = None,
    *,
    names: Names | None = None,
    top: int | None = None,
    folded: bool = False,
    stability: pd.DataFrame | None = None,
) -> "Drawing":
    """The tree, as a drawing that shows in a notebook and has `.save("tree.svg")`.

    Parameters
    ----------
    labels : mapping, Series, or DataFrame with `column` and `label`
        The columns' wording. By default, that which came with the data.
    names : list or mapping
        Names for factors, in this drawing only.
    top : int
        The most columns or words per factor. By default it depends on the tree's size.
    folded : bool
        True leaves out a table's columns, so that a deep tree can be seen whole.
    stability : DataFrame
        The result of `corexq.stability`, to show each column's or topic's support.

    Returns
    -------
    Drawing
    """
    from corexq.views.drawing import draw_outline

    return draw_outline(outline_of(self.hierarchy_, labels, names, stability), top, folded)


@sparing_threads()
@each_warning_once()
@cutting_texts_once()
def report(
    self: Any,
    path: str | os.PathLike[str],
    data: Any = None,
    labels: Labels | None = None,
    *,
    names: Names | None = None,
    stability: pd.DataFrame | None = None,
    title: str | None = None,
    by: Any = None,
    outcome: Any = None,
    key: pd.DataFrame | None = None,
    rows: bool = True,
    ids: str | pd.Series | None = None,
    study: Study | None = None,
    **options: Any,
) -> Path:
    """Write one HTML file, which needs no network, with the findings, the tree and tables.

    Parameters
    ----------
    path : str or path
        The file to write.
    data : table or documents, optional
        With it, the page has what these rows answered, or these documents' shares. It also shows
        the most unusual rows or each topic's typical passages, and says so.
    labels, names, stability
        As in `draw`.
    title : str, optional
        The page's heading.
    by : str, list or array, optional
        The groups of `data` to compare, as in `compare`.
    outcome : str or array, optional
        What to divide among a table's factors, as in `drivers`.
    key : DataFrame, optional
        The result of `corexq.check_key`, to show where the data disagree with a key.
    rows : bool
        False keeps individual rows and documents out of the page, though `data` is given.
    ids : str or Series, optional
        The column of `data` that identifies its rows, or their IDs by index label. By default,
        rows go by their index labels.
    study : corexq.views.findings.Study, optional
        The source and the figures for groups, if they are at hand and need no computing.
    **options
        `sample_weight`, `survey_weight`, `design`, `embeddings` or `freq`, as in `compare`.

    Returns
    -------
    Path
    """
    from corexq.views.report import write_report

    hierarchy = self.hierarchy_
    if data is None and (by is not None or outcome is not None or ids is not None or options):
        raise ValueError("That needs the data too: report(path, data, ...).")
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"report() takes no {min(unknown)}=.")
    if by is None and "freq" in options:
        raise TypeError("report() takes freq= only with by=.")
    if isinstance(hierarchy.first, Topics) and options.get("design") is None:
        options["design"] = getattr(self, "design", None)
    if study is None and data is not None:
        # A column of IDs beside the documents would leave in doubt which holds the texts.
        is_beside = (
            isinstance(hierarchy.first, Topics)
            and isinstance(ids, str)
            and ids in getattr(data, "columns", ())
        )
        whole = data.drop(columns=ids) if is_beside else data
        study = study_of(
            hierarchy, whole, by, has_segments(self), outcome, not is_deep(self), **options
        )
    study = study or Study()
    if key is not None:
        if not isinstance(key, pd.DataFrame) or not {"keyed", "found", "agrees"} <= set(key):
            raise TypeError("key must be the table that corexq.check_key(data, key) returns.")
        study = replace(study, key=key)
    outline, sample = outline_of(hierarchy, labels, names, stability, study), None
    if data is not None and rows:
        others = [*study.by, options.get("sample_weight"), options.get("survey_weight")]
        others += options["design"].columns if options.get("design") else []
        sample = row_examples(
            hierarchy, outline, data, ids, others, options.get("embeddings"), study.surprise
        )
    return write_report(path, findings_of(hierarchy.first, outline, study), sample, title)


@sparing_threads()
def explore(
    self: Any,
    data: Any = None,
    labels: Labels | None = None,
    *,
    names: Names | None = None,
    stability: pd.DataFrame | None = None,
    ids: str | pd.Series | None = None,
    embeddings: Any = None,
    height: int = 640,
) -> "Explorer":
    """The report's tree and panel, to click, search and fold inside a notebook's cell.

    Parameters
    ----------
    data : documents, optional
        With them, the panel shows each topic's top documents, which the notebook then holds.
    labels, names, stability
        As in `draw`.
    ids, embeddings
        The documents' IDs, as in `report`, and their vectors, as in `fit`.
    height : int
        In pixels.

    Returns
    -------
    Explorer
        It needs no network. Where a notebook's scripts are stripped, it shows the drawing.
    """
    from corexq.views.report import explorer_of

    outline, layer = outline_of(self.hierarchy_, labels, names, stability), self.hierarchy_.first
    sample = None
    if data is not None and (outline.of_words or outline.topics):
        sample = row_examples(self.hierarchy_, outline, data, ids, embeddings=embeddings)
    elif data is not None:
        raise TypeError("A table's tree needs no data. Give its wording as labels=.")
    return explorer_of(findings_of(layer, outline), sample, height)


def summary_html(model: Any) -> str:
    from corexq.views import report

    findings = brief_findings(model.hierarchy_.first, outline_of(model.hierarchy_))
    return report.summary_html(type(model).__name__, findings)


def is_deep(model: Any) -> bool:
    """Whether its groups and states serve the likelihood, and so are no scales or segments."""
    return bool(model.get_params(deep=False).get("layers") == "deep")


def has_segments(model: Any) -> bool:
    """Whether the first layer's states were asked for as segments of the rows."""
    if is_deep(model):
        return False
    n_states = model.first_layer_.get_params().get("n_states", USUAL_STATES)
    return n_states == "auto" or (model.n_factors_ == 1 and n_states != USUAL_STATES)
