"""A Graphviz drawing as a value that can be shown and saved."""

import os
import re
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd
import pygraphviz

from corexq.common.atomic import replacing
from corexq.views.svg_lines import with_fixed_lines

_FORMATS = ("svg", "png", "pdf", "dot")
_PNG_DPI = 144  # two pixels to a point, for sharp text
_PNG_LONGEST_SIDE = 16_000  # pixels; Cairo cannot make twice that
_GRAPHVIZ = threading.Lock()  # it keeps global state, and aborts Python if two threads enter


@dataclass(frozen=True, eq=False, repr=False)
class Drawing:
    """A drawing that shows inline in a notebook.

    Attributes
    ----------
    source : str
        The drawing in Graphviz's DOT language.
    edges : DataFrame
        A row per edge, including any that the drawing leaves out for lack of room.

    Examples
    --------
    >>> import pandas as pd
    >>> from corexq.views.picture import Drawing
    >>> Drawing("digraph {a -> b}", pd.DataFrame()).svg()[:4]
    '<svg'
    """

    source: str
    edges: pd.DataFrame

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the drawing as SVG, PNG, PDF or DOT, according to the ending of `path`.

        Parameters
        ----------
        path : str or path-like

        Returns
        -------
        Path
        """
        path = Path(path)
        ending = path.suffix.lower().removeprefix(".")
        if ending not in _FORMATS:
            raise ValueError(
                f"Cannot tell how to save {path.name!r}: end it in .svg, .png, .pdf or .dot."
            )
        content = self.source.encode() if ending == "dot" else _render(self.source, ending)
        with replacing(path) as temporary:
            temporary.write_bytes(content)
        return path

    def svg(self, id_prefix: str | None = None) -> str:
        """An `<svg>` element for a web page.

        Parameters
        ----------
        id_prefix : str, optional
            The start of its ids. The default is a fresh one, so that drawings can share a page.

        Returns
        -------
        str
        """
        prefix = f"d{uuid.uuid4().hex[:8]}-" if id_prefix is None else id_prefix
        document = _render(self.source, "svg").decode()
        element = re.sub(r"<!--.*?-->\n", "", document[document.index("<svg") :], flags=re.S)
        return element.replace('<g id="', f'<g id="{prefix}')

    def _repr_svg_(self) -> str:
        return self.svg()

    def _repr_png_(self) -> bytes:
        """For a notebook that is not trusted, and so shows no SVG."""
        return _render(self.source, "png")

    def __repr__(self) -> str:
        return f"<Drawing with {len(self.edges):,} edges; save it with .save('drawing.svg')>"


@lru_cache(maxsize=2)  # a command draws the same tree for its file and for its report
def _render(source: str, ending: str) -> bytes:
    with _GRAPHVIZ:
        _load_fonts()
        # Closed here, or the garbage collector would enter Graphviz from any thread.
        with closing(pygraphviz.AGraph(string=source)) as graph:
            graph.layout(prog="dot")
            _smooth_edges(graph)
            if ending == "png":
                graph.graph_attr.update(dpi=_PNG_DPI, size=_PNG_LONGEST_SIDE / _PNG_DPI)
            drawn = graph.draw(format=ending)
    return with_fixed_lines(drawn.decode()).encode() if ending == "svg" else drawn


def _smooth_edges(graph: pygraphviz.AGraph) -> None:
    """Make each edge that ends on a west side one S-curve; dot's own routes wander."""
    for edge in graph.edges():
        if edge.attr.get("headport") == "w":
            start, *_, end = edge.attr["pos"].split()
            (left, y0), (right, y1) = start.split(","), end.split(",")
            middle = (float(left) + float(right)) / 2
            edge.attr["pos"] = f"{start} {middle},{y0} {middle},{y1} {end}"


@cache
def _load_fonts() -> None:
    """Lay out one word in silence.

    The Fontconfig inside pygraphviz is older than most systems' settings, and on first use
    prints warnings about them that no user can act on.
    """
    with open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            with closing(pygraphviz.AGraph(string="graph {word}")) as graph:
                graph.draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
