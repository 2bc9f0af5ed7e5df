"""The report's plots, as images that need no other file."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from corexq.views import plots
from corexq.views.dot import FONT
from corexq.views.findings import Findings, RowExamples

_MOST_FACTORS = 50  # in one plot, which grows with each
_TOPICS_WITH_WORDS = 4  # a taste only; the explorer lists every topic's words
_STYLE: Any = {
    "svg.fonttype": "none",  # the reader's browser may have letters that our fonts lack
    "svg.hashsalt": "corexq",  # the same model gives the same file
    "font.sans-serif": FONT.split(",")[:-1],
}


class Image(NamedTuple):
    caption: str
    address: str
    shape: str = ""  # a class in report.css


def factor_images(findings: Findings, sample: RowExamples | None) -> Iterator[Image]:
    """Plots of what the factors are."""
    outline = findings.outline
    if all(node.dead for node in outline.factors):
        return
    first = f" (the first {_MOST_FACTORS})" if len(outline.factors) > _MOST_FACTORS else ""
    tcs, colours = outline.tcs()[:_MOST_FACTORS], outline.colours[1][:_MOST_FACTORS]
    yield _image(f"How much each {outline.noun} explains{first}", plots.plot_tc, tcs, colours)
    if len(findings.prevalence):
        shares = pd.Series(list(findings.prevalence)[:_MOST_FACTORS], tcs.index)
        ends = findings.share_intervals
        bars = shares, colours, ends and tuple(end[:_MOST_FACTORS] for end in ends)
        yield _image(f"How common each topic is{first}", plots.plot_prevalence, *bars)
        commonest = shares.reset_index(drop=True).nlargest(_TOPICS_WITH_WORDS)
        for j in commonest.index[commonest > 0]:
            words = outline.word_mis(j, 8), outline.names[1][j], colours[j]
            yield _image(f"Words of {outline.factors[j].name}", plots.plot_topic_words, *words)
    if findings.mis is not None and len(outline.factors) <= _MOST_FACTORS:
        caption = "What the strongest columns say about each factor"
        mis = outline.strongest_mis(findings.mis)
        shape = "wide" if len(tcs) > 6 else "taller" if len(mis) > 45 else "tall"
        yield _image(caption, plots.plot_mi, mis)._replace(shape=shape)
    for j, (answers, scores) in enumerate(sample.examples if sample else ()):
        caption = f"{outline.factors[j].name} against its strongest column"
        yield _image(caption, plots.plot_column, answers, scores, colours[j])


def evidence_images(findings: Findings) -> Iterator[Image]:
    """Plots of how the fit went."""
    if findings.size_curve is not None:
        caption = f"Why this many {findings.outline.noun}s: what each size explains on unseen rows"
        yield _image(caption, plots.plot_size_curve, findings.size_curve)
    if findings.outline.factors and len(findings.history):
        caption = "Whether the fit settled: the curve should end flat"
        yield _image(caption, plots.plot_convergence, findings.history)


def _image(caption: str, plot: Callable[..., object], *values: object) -> Image:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = Figure(), io.BytesIO()
        plot(*values, ax=figure)
        figure.savefig(svg, format="svg", dpi=144, metadata={"Date": None, "Creator": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Image(caption, address)
