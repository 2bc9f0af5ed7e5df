"""What every fitted model can show: a drawing, plots, a report and a notebook summary."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pandas as pd

from corexq.models import view_data
from corexq.stream.threads import sparing_threads
from corexq.tree import Tree
from corexq.views.findings import Study
from corexq.views.naming import Labels, Names
from corexq.views.outline import Outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from corexq.views.picture import Drawing
    from corexq.views.report import Explorer


class Display(ABC):
    """Views of `tree_` and of the first layer's public tables.

    Matplotlib and Graphviz load when they are first needed.
    """

    @property
    @abstractmethod
    def tree_(self) -> Tree: ...

    @abstractmethod
    def _first_layer(self) -> Any:
        """The fitted layer that reads the user's data."""

    def draw(
        self,
        labels: Labels | None = None,
        *,
        names: Names | None = None,
        top: int | None = None,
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
        stability : DataFrame
            The result of `corexq.stability`, to show each column's or topic's support.

        Returns
        -------
        Drawing
        """
        from corexq.views.drawing import draw_outline

        return draw_outline(self._outline(labels, names, stability), top)

    def edges(self) -> pd.DataFrame:
        """List the edges of the tree.

        Returns
        -------
        DataFrame
            A row per edge: `layer`, `parent`, `child`, `mi`, `sign`, `anchor` and `support`.
        """
        return self.tree_.edges()

    @sparing_threads()
    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        labels: Labels | None = None,
        *,
        names: Names | None = None,
        stability: pd.DataFrame | None = None,
        title: str | None = None,
        by: Any = None,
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
            With it, the page counts the rows and any careless ones. It also shows the most unusual
            rows or each topic's top documents, and says so.
        labels, names, stability
            As in `draw`.
        title : str, optional
            The page's heading.
        by : str, list or array, optional
            The groups of `data` to compare, as in `compare`.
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
            For `compare`, such as `survey_weight`, `freq` or `embeddings`.

        Returns
        -------
        Path
        """
        from corexq.views.report import write_report

        outline, layer = self._outline(labels, names, stability), self._first_layer()
        reading = {"embeddings": options["embeddings"]} if "embeddings" in options else {}
        if data is None and (by is not None or ids is not None or options):
            raise ValueError("That needs the data too: report(path, data, ...).")
        if by is None and (unused := options.keys() - reading.keys()):
            raise TypeError(f"report() takes {min(unused)}= only with by=, for compare.")
        if study is None:
            study = Study() if data is None else view_data.study_of(self, data, by, **options)
        if key is not None:
            if not isinstance(key, pd.DataFrame) or not {"keyed", "found", "agrees"} <= set(key):
                raise TypeError("key must be the table that corexq.check_key(data, key) returns.")
            study = replace(study, key=key)
        sample = None
        if data is not None and rows:
            others = [*study.by, options.get("sample_weight"), options.get("survey_weight")]
            sample = view_data.sample_of(layer, outline, data, ids, others, **reading)
        findings = replace(view_data.findings_of(layer, outline), study=study)
        return write_report(path, findings, sample, title)

    @sparing_threads()
    def explore(
        self,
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

        outline, layer = self._outline(labels, names, stability), self._first_layer()
        sample = None
        if data is not None and outline.of_words:
            sample = view_data.sample_of(layer, outline, data, ids, embeddings=embeddings)
        elif data is not None:
            raise TypeError("A table's tree needs no data. Give its wording as labels=.")
        return explorer_of(view_data.findings_of(layer, outline), sample, height)

    def plot_tc(
        self, *, labels: Labels | None = None, names: Names | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A bar for the total correlation that each factor explains.

        Parameters
        ----------
        labels, names
            As in `draw`.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        outline = self._outline(labels, names)
        return _plots().plot_tc(outline.tcs(), outline.colours[1], ax)

    def plot_convergence(self, *, ax: "Axes | None" = None) -> "Axes":
        """The total correlation after each iteration of the fit.

        Parameters
        ----------
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        return _plots().plot_convergence(self._first_layer().history_, ax)

    def plot_size_curve(self, *, ax: "Axes | None" = None) -> "Axes":
        """The total correlation, beyond chance, of each size that "auto" tried.

        Parameters
        ----------
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        curve = self._first_layer().size_curve_
        if curve is None:
            raise ValueError('There is no size curve, because the size was given. Use "auto".')
        return _plots().plot_size_curve(curve, ax)

    def plot_mi(
        self,
        *,
        top: int | None = None,
        labels: Labels | None = None,
        names: Names | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A heat map of the MI between each factor and the `top` columns of every factor.

        Parameters
        ----------
        top : int, optional
            The most columns per factor.
        labels, names
            As in `draw`.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        mis = view_data.mi_table(self._first_layer())
        return _plots().plot_mi(self._outline(labels, names).strongest_mis(mis, top), ax)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A short summary once fitted, and until then scikit-learn's box of parameters."""
        return self._summary_html if "tc_" in vars(self) else super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "tc_" in vars(self):
            return {"text/plain": repr(self), "text/html": self._summary_html()}
        return super()._repr_mimebundle_(**options)  # type: ignore[misc]

    def _summary_html(self) -> str:
        from corexq.views.report import summary_html

        findings = view_data.brief_findings(self._first_layer(), self._outline())
        return summary_html(type(self).__name__, findings)

    def _outline(
        self, labels: Labels | None = None, names: Names | None = None, stability: Any = None
    ) -> Outline:
        tree = self.tree_
        if stability is not None:
            tree = _with_support(tree, stability)
        answers = None if tree.leaves == "words" else view_data.end_answers(self._first_layer())
        labels = vars(self).get("labels_") if labels is None else labels
        return Outline(tree, labels, names, answers)


class TablePlots(Display):
    """The plots of a model of a table."""

    def plot_column(
        self,
        data: Any,
        column: Any,
        factor: int | str | None = None,
        *,
        labels: Labels | None = None,
        names: Names | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A column of `data` against the scores of a factor, by default its own.

        Parameters
        ----------
        data : table
            Rows in memory.
        column : str
            The column's name.
        factor : int or str, optional
            A position or a name.
        labels, names
            As in `draw`.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        layer = self._first_layer()
        outline = self._outline(labels, names)
        leaf = next((leaf for leaf in outline.leaves if leaf.name == str(column)), None)
        if leaf is None:
            raise ValueError(f"The model does not use a column {column!r}.")
        if factor is None and leaf.parent < 0:
            raise ValueError(f"Column {column!r} has no factor. Say which to plot with factor=.")
        j = leaf.parent if factor is None else outline.position(factor)
        [(answers, scores)] = view_data.answers_and_scores(layer, outline, data, [(leaf.name, j)])
        return _plots().plot_column(answers, scores, outline.colours[1][j], ax)


class StatePlots(Display):
    """The plots of factors that have states."""

    def plot_profile(
        self,
        factor: int | str = 0,
        *,
        top: int = 10,
        labels: Labels | None = None,
        names: Names | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """How a factor's strongest columns are answered in each of its states.

        Parameters
        ----------
        factor : int or str
            A position or a name.
        top : int
            The most columns.
        labels, names
            As in `draw`.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        layer = self._first_layer()
        outline = self._outline(labels, names)
        j = outline.position(factor)
        profiles = outline.profiles(layer.profiles(), top)[j]
        profiles = [(outline.wording.brief(column, 54), shares) for column, shares in profiles]
        return _plots().plot_profile(profiles, outline.names[1][j], ax)


def _with_support(tree: Tree, stability: Any) -> Tree:
    needed = {"name" if tree.leaves == "words" else "factor", "support"}
    if not isinstance(stability, pd.DataFrame) or not needed <= set(stability):
        raise TypeError("stability must be the table that corexq.stability(model, data) returns.")
    if tree.leaves == "words":
        if len(stability) != len(tree.levels[1]):
            raise ValueError(
                f"stability was measured for another model, of {len(stability)} topics."
            )
        support = zip(tree.levels[1], stability["support"], strict=True)
        return tree.with_support({topic.name: share for topic, share in support}, level=1)
    parents = stability["factor"].rename(index=str).to_dict()
    for leaf in tree.levels[0]:
        if parents.get(leaf.name) != leaf.parent:
            raise ValueError(
                f"stability was measured for another model: it places {leaf.name!r} differently."
            )
    return tree.with_support(stability["support"])


def _plots() -> ModuleType:
    from corexq.views import plots

    return plots
