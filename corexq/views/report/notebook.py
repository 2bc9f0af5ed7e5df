"""What a model shows in a notebook's cell."""

import base64
from dataclasses import dataclass

from markupsafe import Markup

from corexq.common.options import whole_number
from corexq.views.drawing import draw_outline
from corexq.views.findings import Findings, RowExamples
from corexq.views.report.explorer import explorer_data, folded_drawing
from corexq.views.report.highlights import headline
from corexq.views.report.rendering import render
from corexq.views.report.tables import factor_table

_SUMMARY_ROWS = 10  # so that it fits a notebook's screen


@dataclass(frozen=True, repr=False)
class Explorer:
    """A tree to click, search and fold, which shows inline in a notebook.

    Attributes
    ----------
    html : str
        A fragment for any page. It fetches nothing, and is the drawing alone without scripts.
    """

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return "<Explorer, which shows in a notebook; elsewhere use .report('report.html')>"


def explorer_of(findings: Findings, sample: RowExamples | None, height: int) -> Explorer:
    """The tree and its panel in a frame of their own, which shares no style, id or key press."""
    whole_number("height", height, 200)
    svg = draw_outline(findings.outline).svg("")
    page = render(
        "frame.html",
        outline=findings.outline,
        drawing=Markup(svg),
        folded=folded_drawing(findings.outline),
        data=explorer_data(findings, sample or RowExamples()),
    )
    image = base64.b64encode(svg.encode()).decode()
    # As plain text, the page is escaped once more for the attribute that holds it.
    text = page.encode(errors="replace").decode()
    return Explorer(str(render("cell.html", page=text, image=image, height=height)))


def summary_html(model_name: str, findings: Findings) -> str:
    """A few lines about a model."""
    table = factor_table(findings)
    hidden = max(0, len(findings.outline.factors) - _SUMMARY_ROWS)
    page = render(
        "summary.html",
        name=model_name,
        headline=headline(findings),
        noun=findings.outline.noun,
        table=table._replace(rows=table.rows[:_SUMMARY_ROWS], left_out=hidden),
    )
    return str(page)
