"""The plots that a model of documents offers. Matplotlib loads when it is first needed."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from corexq.common.options import listed
from corexq.models.display import Display
from corexq.models.topic_shares import TopicShares, by_group
from corexq.views.naming import Names
from corexq.views.outline import Outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TopicPlots(Display):
    """The plots of a model of documents."""

    def plot_topic_words(
        self,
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
        from corexq.views.plots import plot_topic_words

        outline = self._outline(names=names)
        j = outline.position(topic)
        words = outline.word_mis(j, top)
        return plot_topic_words(words, outline.names[1][j], outline.colours[1][j], ax)

    def plot_prevalence(
        self,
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
            `embeddings`, `sample_weight`, `survey_weight` or `level`, as in `compare`.

        Returns
        -------
        Axes
        """
        from corexq.views.plots import plot_prevalence

        outline, level = self._outline(names=names), options.get("level") or 1
        if texts is None and (by is not None or freq is not None or options):
            raise ValueError("That needs the documents too: plot_prevalence(texts, by=...).")
        if texts is None:
            measures = self._first_layer()._measures
            found = [measures.shares, *(measures.share_intervals or [measures.shares] * 2)]
            tables = [pd.DataFrame(values[None]) for values in found]
        else:
            table = TopicShares.compare(self, texts, by, freq, **options)
            tables = [by_group(table, measure) for measure in ("share", "low", "high")]
        shown = outline.names[level]
        chosen = list(range(len(shown))) if topics is None else _places(outline, level, topics)
        shares, low, high = (t.set_axis(shown, axis=1).iloc[:, chosen] for t in tables)
        colours = [outline.colours[level][j] for j in chosen]
        if by is None and not shares.empty:
            shares, low, high = shares.iloc[0], low.iloc[0], high.iloc[0]
        intervals = None if low.equals(high) else (low.to_numpy(), high.to_numpy())
        return plot_prevalence(shares, colours, intervals, ax)


def _places(outline: Outline, level: int, topics: list[int | str]) -> list[int]:
    """Positions at `level`, of topics or branches given by position or by any of their names."""
    if level == 1:
        return list(map(outline.position, topics))
    nodes = enumerate(zip(outline.tree.levels[level], outline.names[level], strict=True))
    places = {key: j for j, (node, name) in nodes for key in (j, node.name, name)}
    if unknown := [topic for topic in topics if topic not in places]:
        raise ValueError(f"There is no branch {listed(unknown)} at level {level}.")
    return [places[topic] for topic in topics]
