"""Filling the templates."""

import math
import os
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from corexq.common.atomic import replacing
from corexq.views.drawing import draw_outline
from corexq.views.findings import Findings, RowExamples
from corexq.views.report import tables
from corexq.views.report.explorer import explorer_data
from corexq.views.text import clean, count

_SUMMARY_ROWS = 10  # so that it fits a notebook's screen


def write_report(
    path: str | os.PathLike[str],
    findings: Findings,
    sample: RowExamples | None = None,
    title: str | None = None,
) -> Path:
    """Write one HTML file that needs no network. Only `sample` brings in rows or documents."""
    from corexq.views.report import figures  # matplotlib is slow to load; a summary needs none

    outline = findings.outline
    anomalies = sample.anomalies if sample else None
    with replacing(path) as temporary:
        page = _template("report.html").render(
            title=clean(title or ("Topic report" if outline.of_words else "Latent tree report")),
            outline=outline,
            sample=sample,
            headline=_headline(findings),
            # Graphviz has escaped the text inside it.
            tree=Markup(draw_outline(outline).svg(id_prefix="")),
            factors=tables.factor_table(findings),
            layers=tables.layer_table(outline),
            columns=tables.column_table(findings) if not outline.of_words else None,
            passive=tables.passive_table(findings),
            missing=tables.missing_table(findings),
            left_out=tables.left_out_table(findings),
            anomalies=None if anomalies is None else tables.as_table(anomalies),
            factor_images=list(figures.factor_images(findings, sample)),
            evidence_images=list(figures.evidence_images(findings)),
            data=explorer_data(findings, sample),
        )
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)


def summary_html(model_name: str, findings: Findings) -> str:
    """A few lines about a model, for a notebook."""
    table = tables.factor_table(findings)
    hidden = max(0, len(findings.outline.factors) - _SUMMARY_ROWS)
    return _template("summary.html").render(
        name=model_name,
        headline=_headline(findings),
        noun=findings.outline.noun,
        table=table._replace(rows=table.rows[:_SUMMARY_ROWS], left_out=hidden),
    )


def _headline(findings: Findings) -> list[tuple[str, str]]:
    """The main figures, each with what it counts."""
    outline = findings.outline
    layers = [level for level in outline.tree.levels[1:] if level]
    attached = len({leaf.name for leaf in outline.leaves if leaf.parent >= 0})
    placed = f"{attached:,}" if outline.of_words else f"{attached:,} of {len(outline.leaves):,}"
    number, noun = count(len(outline.factors), outline.noun).split()
    figures = [(number, noun), (placed, f"{outline.tree.leaves} placed")]
    if dead := sum(node.dead for node in outline.factors):
        figures.insert(1, (f"{dead:,}", "dead"))
    n_passive = 0 if findings.passive is None else len(findings.passive)
    spare = {"passive": n_passive, "set aside": len(findings.set_aside) - n_passive}
    figures += [(f"{number:,}", kind) for kind, number in spare.items() if number]
    if len(layers) > 1:
        figures.append(("–".join(str(len(level)) for level in layers), "by layer"))
    if not math.isnan(findings.no_topic):
        figures.append((f"{findings.no_topic:.1%}", "of documents have no topic"))
    tc = sum(node.tc for level in layers for node in level) if findings.tc is None else findings.tc
    return [*figures, (f"{tc:.2f}", "nats of total correlation")]


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template(name)
