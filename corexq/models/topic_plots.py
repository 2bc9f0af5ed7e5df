"""The plots that a model of documents offers. Matplotlib loads when it is first needed."""

from typing import TYPE_CHECKING, Any

from corexq.models import view_data
from corexq.models.display import Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TopicPlots(Display):
    """The plots of a model of documents."""

    def plot_topic_words(
        self, topic: int | str = 0, *, top: int = 10, ax: "Axes | None" = None
    ) -> "Axes":
        """A bar for each of a topic's strongest words.

        Parameters
        ----------
        topic : int or str
            A position or a name.
        top : int
            The most words.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        from corexq.views.plots import plot_topic_words

        outline = self._outline()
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
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The share of documents that have each topic.

        Parameters
        ----------
        texts : documents, optional
            By default, the training texts.
        by, freq
            As in `prevalence`. Groups give a heat map, and times give lines.
        topics : list, optional
            Positions or names. By default, all.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        from corexq.views.plots import plot_prevalence

        layer = self._first_layer()
        outline = self._outline()
        every = range(len(outline.factors))
        chosen = list(every if topics is None else map(outline.position, topics))
        shares = view_data.prevalence_of(layer, outline, texts, by, freq)
        shares = shares.take(chosen, axis=shares.ndim - 1)
        return plot_prevalence(shares, [outline.colours[1][j] for j in chosen], ax)
