"""The models' plotting methods. Matplotlib loads when it is first needed."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import pandas as pd

from corexq.analysis.findings import mi_table, outline_of
from corexq.analysis.row_examples import answers_and_scores
from corexq.analysis.topic_shares import by_group
from corexq.analysis.topic_tables import share_intervals
from corexq.common.options import listed
from corexq.views.naming import Labels, Names
from corexq.views.outline import Outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_tc(
    self: Any, *, labels: Labels | None = None, names: Names | None = None, ax: "Axes | None" = None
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
    outline = outline_of(self.hierarchy_, labels, names)
    return _plots().plot_tc(outline.tcs(), outline.colours[1], ax)


def plot_convergence(self: Any, *, ax: "Axes | None" = None) -> "Axes":
    """The total correlation after each iteration of the fit.

    Parameters
    ----------
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    return _plots().plot_convergence(self.history_, ax)


def plot_size_curve(self: Any, *, ax: "Axes | None" = None) -> "Axes":
    """The total correlation, beyond chance, of each size that "auto" tried.

    Parameters
    ----------
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    if self.size_curve_ is None:
        raise ValueError('There is no size curve, because the size was given. Use "auto".')
    return _plots().plot_size_curve(self.size_curve_, ax)


def plot_mi(
    self: Any,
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
    outline = outline_of(self.hierarchy_, labels, names)
    return _plots().plot_mi(outline.strongest_mis(mi_table(self.hierarchy_.first), top), ax)


def plot_column(
    self: Any,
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
    layer = self.hierarchy_.first
    outline = outline_of(self.hierarchy_, labels, names)
    leaf = next((leaf for leaf in outline.leaves if leaf.name == str(column)), None)
    if leaf is None:
        raise ValueError(f"The model does not use a column {column!r}.")
    if factor is None and leaf.parent < 0:
        raise ValueError(f"Column {column!r} has no factor. Say which to plot with factor=.")
    j = leaf.parent if factor is None else outline.position(factor)
    [(answers, scores)] = answers_and_scores(layer, outline, data, [(leaf.name, j)])
    return _plots().plot_column(answers, scores, outline.colours[1][j], ax)


def plot_profile(
    self: Any,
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
    outline = outline_of(self.hierarchy_, labels, names)
    j = outline.position(factor)
    profiles = outline.profiles(self.profiles(), top)[j]
    profiles = [(outline.wording.brief(column, 54), shares) for column, shares in profiles]
    return _plots().plot_profile(profiles, outline.names[1][j], ax)


def plot_comparison(
    self: Any,
    X: Any,
    by: Any,
    *,
    labels: Any = None,
    names: Any = None,
    ax: "Axes | None" = None,
    **options: Any,
) -> "Axes":
    """Each group's mean score on each factor, with its interval.

    Parameters
    ----------
    X, by, **options
        As in `compare`.
    labels, names
        As in `draw`.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    outline, table = outline_of(self.hierarchy_, labels, names), self.compare(X, by, **options)
    shown = dict(zip(self.hierarchy_.first.shown_names, outline.names[1], strict=True))
    return _plots().plot_comparison(table.assign(name=[shown.get(n, n) for n in table["name"]]), ax)


def plot_drivers(
    self: Any,
    X: Any,
    outcome: Any,
    *,
    labels: Labels | None = None,
    names: Names | None = None,
    ax: "Axes | None" = None,
    **options: Any,
) -> "Axes":
    """A bar for the share of an outcome that each factor accounts for, with its interval.

    Parameters
    ----------
    X, outcome, **options
        As in `drivers`.
    labels, names
        As in `draw`.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    outline, table = outline_of(self.hierarchy_, labels, names), self.drivers(X, outcome, **options)
    shown = dict(zip(self.hierarchy_.first.shown_names, outline.names[1], strict=True))
    topics = (f"Comments on {topic.name}" for topic in outline.topics)
    shown |= zip(table["name"][len(table) - len(outline.topics) :], topics, strict=True)
    title = outline.wording.brief(table.attrs["outcome"], 54)
    return _plots().plot_drivers(
        table.assign(name=[shown.get(n, n) for n in table["name"]]), title, ax
    )


def plot_topic_words(
    self: Any,
    topic: int | str = 0,
    *,
    top: int = 10,
    names: Names | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A bar for each of a topic's strongest words.

    Parameters
    ----------
    topic : int or str
        A position or a name.
    top : int
        The most words.
    names : list or mapping, optional
        As in `draw`.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    outline = outline_of(self.hierarchy_, names=names)
    j = outline.position(topic)
    words = outline.word_mis(j, top)
    return _plots().plot_topic_words(words, outline.names[1][j], outline.colours[1][j], ax)


def plot_prevalence(
    self: Any,
    texts: Any = None,
    by: Any = None,
    freq: str | None = None,
    *,
    topics: list[int | str] | None = None,
    names: Names | None = None,
    ax: "Axes | None" = None,
    **options: Any,
) -> "Axes":
    """The share of documents that have each topic, with 95% intervals.

    Parameters
    ----------
    texts : documents, optional
        By default, the training texts.
    by, freq
        As in `compare`. Up to six groups give dots, more give a heat map, and times give lines.
    topics : list, optional
        Positions or names. By default, all.
    names : list or mapping, optional
        As in `draw`.
    ax : Axes, optional
        By default, those of a new figure.
    **options
        `embeddings`, `sample_weight`, `survey_weight`, `design` or `level`, as in `compare`.

    Returns
    -------
    Axes
    """
    outline, level = outline_of(self.hierarchy_, names=names), options.get("level") or 1
    if texts is None and (by is not None or freq is not None or options):
        raise ValueError("That needs the documents too: plot_prevalence(texts, by=...).")
    if texts is None:
        fitted, intervals = (
            self.hierarchy_.first.measures.shares,
            share_intervals(self.hierarchy_.first),
        )
        found = [fitted, *(intervals or (fitted, fitted))]
        tables = [pd.DataFrame(values[None]) for values in found]
    else:
        table = self.compare(texts, by, freq, **options)
        tables = [by_group(table, measure) for measure in ("share", "low", "high")]
    shown = outline.names[level]
    chosen = list(range(len(shown))) if topics is None else _places(outline, level, topics)
    shares, low, high = (t.set_axis(shown, axis=1).iloc[:, chosen] for t in tables)
    colours = [outline.colours[level][j] for j in chosen]
    if by is None and not shares.empty:
        shares, low, high = shares.iloc[0], low.iloc[0], high.iloc[0]
    intervals = None if low.equals(high) else (low.to_numpy(), high.to_numpy())
    return _plots().plot_prevalence(shares, colours, intervals, ax)


def _places(outline: Outline, level: int, topics: list[int | str]) -> list[int]:
    """Positions at `level`, of topics or branches given by position or by any of their names."""
    if level == 1:
        return list(map(outline.position, topics))
    nodes = enumerate(zip(outline.tree.levels[level], outline.names[level], strict=True))
    places = {key: j for j, (node, name) in nodes for key in (j, node.name, name)}
    if unknown := [topic for topic in topics if topic not in places]:
        raise ValueError(f"There is no branch {listed(unknown)} at level {level}.")
    return [places[topic] for topic in topics]


def _plots() -> ModuleType:
    from corexq.views import plots

    return plots
