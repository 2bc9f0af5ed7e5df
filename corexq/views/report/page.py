"""The report as one file."""

import html
import os
import re
import tomllib
from pathlib import Path

from markupsafe import Markup

from corexq.common.atomic import replacing
from corexq.views.drawing import draw_outline
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import Outline
from corexq.views.report import highlights, paper
from corexq.views.report.blocks import MOST_ROWS
from corexq.views.report.explorer import explorer_data, folded_drawing
from corexq.views.report.groups import Comparison
from corexq.views.report.rendering import asset, render
from corexq.views.report.sections import sections_of
from corexq.views.text import clean


def write_report(
    path: str | os.PathLike[str],
    findings: Findings,
    sample: RowExamples | None = None,
    title: str | None = None,
) -> Path:
    """Write one HTML file that needs no network. Only `sample` brings in rows or documents."""
    outline, sample = findings.outline, sample or RowExamples()
    title = clean(title or ("Topic report" if outline.of_words else "Latent tree report"))
    with replacing(path) as temporary:
        body = _body(findings, sample, title)
        page = render(
            "report.html",
            title=title,
            body=body,
            terms=_terms_in(body, outline),
            data=explorer_data(findings, sample),
        )
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)


def _body(findings: Findings, sample: RowExamples, title: str) -> Markup:
    outline, compared = findings.outline, findings.study.comparison
    comparison = Comparison(findings, compared) if compared is not None and len(compared) else None
    sections, svg = sections_of(findings, sample, comparison), draw_outline(outline).svg("")
    printed_width = paper.printed_width(svg)
    return render(
        "body.html",
        title=title,
        outline=outline,
        has_excerpts=any(sample.documents),
        has_rows=sample.anomalies is not None,
        lead=highlights.lead(findings),
        statements=highlights.statements(findings, comparison),
        drawing=Markup(svg),  # Graphviz has escaped the text inside it
        folded=folded_drawing(outline),
        printed_width=printed_width,
        overview=None if printed_width else paper.overview_of(outline),
        branches=paper.branches_of(outline),
        # On paper there is no search to find what the drawing and the tables leave out.
        prints_branches=not printed_width
        or (not outline.of_words and len(outline.leaves) + len(findings.unused) > MOST_ROWS),
        sections=sections,
    )


def _terms_in(body: str, outline: Outline) -> list[tuple[str, str]]:
    """The terms that some HTML uses, with their meanings, in alphabetical order."""
    text, leaves = html.unescape(re.sub("<[^>]*>", " ", str(body))).lower(), outline.tree.leaves
    glossary = tomllib.loads(str(asset("terms.toml")))  # each slice of Markup would be made anew
    words = {"noun": outline.noun, "leaves": leaves, "leaf": leaves.removesuffix("s")}
    found = [
        (term, entry["means"].format(**words, rows="documents" if outline.of_words else "rows"))
        for term, entry in (glossary["both"] | glossary[leaves]).items()
        if re.search(entry.get("when", ""), text)
    ]
    return sorted(found, key=lambda entry: entry[0].lower())
