"""The report's sections below the tree, in order."""

from collections.abc import Iterable, Iterator

from corexq.views.findings import Findings, RowExamples
from corexq.views.report import charts, drivers, groups, highlights, tables
from corexq.views.report.blocks import Block, Section, TextTable


def sections_of(
    findings: Findings, sample: RowExamples, comparison: groups.Comparison | None
) -> list[Section]:
    """Those that have something to show."""
    outline, study = findings.outline, findings.study
    parts: list[tuple[str, str, Iterable[Block | None]]] = [
        ("factors", f"{outline.noun.capitalize()}s", _factors(findings, sample)),
        ("groups", "Groups", _groups(findings, comparison)),
    ]
    if study.drivers is not None:
        parts.append(("drivers", "Drivers", drivers.blocks(outline, study.drivers)))
    if study.key is not None:
        verdict: list[Block] = [
            highlights.key_sentence(study.key),
            tables.key_table(findings, study.key),
        ]
        parts.append(("key", "Key", verdict))
    if study.segments is not None and len(study.segments):
        parts.append(("segments", "Segments", groups.segment_blocks(findings, study.segments)))
    if not outline.of_words:
        parts += [
            ("columns", "Columns", [tables.column_table(findings)]),
            ("cross-loadings", "Cross-loadings", _cross_loadings(findings)),
            ("passive", "Passive columns", _passive(findings)),
            ("anomalies", "Unusual rows", _anomalies(findings, sample)),
            ("left-out", "Left out", _left_out(findings)),
        ]
    parts.append(("evidence", "Evidence", _evidence(findings)))
    sections = [Section(id, title, _filled(blocks)) for id, title, blocks in parts]
    return [section for section in sections if section.blocks]


def _filled(blocks: Iterable[Block | None]) -> list[Block]:
    return [b for b in blocks if b and (not isinstance(b, TextTable) or b.rows)]


def _factors(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    outline = findings.outline
    yield tables.factor_table(findings)
    if findings.correlations is not None and len(outline.factors) > 1:
        yield charts.correlation_chart(outline, findings.correlations)
    yield charts.strength_charts(findings) + charts.score_charts(outline, sample)


def _groups(findings: Findings, comparison: groups.Comparison | None) -> Iterator[Block]:
    if comparison:
        yield from comparison.blocks()
    if (bias := findings.study.bias) is not None and bias["p_value"].notna().any():
        yield from groups.bias_blocks(findings, bias)


def _cross_loadings(findings: Findings) -> Iterator[Block | None]:
    if findings.outline.tree.extra_edges:
        yield "MI here is what the second factor adds to the column's own."
        yield tables.cross_loading_table(findings.outline)
    yield charts.mi_chart(findings.outline, findings.mis)


def _passive(findings: Findings) -> Iterator[Block]:
    if findings.passive is not None and len(findings.passive):
        yield "These take no part in the factors." + bool(findings.outline.factors) * (
            " Each figure is the correlation with a factor's scores. One without a sign is a "
            "correlation ratio, for a column that has no order."
        )
        yield charts.passive_chart(findings.outline, findings.passive)


def _anomalies(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    if sample.anomalies is not None:
        yield "The rows that surprise the model most, with the answers that make them so."
        if findings.study.source and not sample.id_name:
            yield "The file has no ID column, so its rows are counted from 1, below the header."
        yield tables.anomaly_table(findings.outline, sample)


def _left_out(findings: Findings) -> Iterator[Block]:
    yield tables.left_out_table(findings)
    if findings.missing:
        yield "Cells with these codes were left out as no answer."
        yield tables.missing_table(findings)


def _evidence(findings: Findings) -> Iterator[Block]:
    if findings.study.fit is not None:
        yield highlights.fit_sentence(findings.study.fit)
    yield tables.size_table(findings)
    if len((layers := tables.layer_table(findings.outline)).rows) > 1:
        yield layers
    yield charts.evidence_charts(findings)
