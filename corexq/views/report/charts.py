"""The report's charts of the model."""

import math

import numpy as np
import pandas as pd

from corexq.views.findings import Findings, sizes_to_plot
from corexq.views.outline import Outline
from corexq.views.report.blocks import (
    MOST_ROWS,
    Curve,
    Link,
    Matrix,
    Scale,
    TextTable,
    as_table,
    shaded,
)

_MOST_ACROSS = 12  # factors; more columns of figures fit no page
_STRONGEST_PAIRS = 8


def strongest_pairs(correlations: np.ndarray, most: int) -> list[tuple[int, int]]:
    """The pairs of factors that correlate most, either way."""
    rows, columns = np.triu_indices(len(correlations), 1)
    order = np.argsort(-abs(correlations[rows, columns]), kind="stable")[:most]
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def correlation_chart(
    outline: Outline, between: np.ndarray, are_measured: bool
) -> Matrix | TextTable:
    """All the correlations of the scores or of the model's factors, or of many, the strongest."""
    links, what = _links(outline), "scores" if are_measured else "model's factors"
    if len(links) > _MOST_ACROSS:
        pairs = strongest_pairs(between, _STRONGEST_PAIRS)
        rows = [(links[a], links[b], between[a, b]) for a, b in pairs]
        return as_table(
            pd.DataFrame(rows, columns=[f"closest pairs of the {what}", "with", "correlation"])
        )
    values = np.where(np.eye(len(links), dtype=bool), np.nan, between)
    cells = [list(map(shaded, row)) for row in values]
    return Matrix(f"How the {what} correlate", links, list(zip(links, cells, strict=True)))


def passive_chart(outline: Outline, passive: pd.DataFrame) -> Matrix | TextTable:
    """Each passive column's correlation with each factor, or with the closest of many."""
    links, found = _links(outline), passive.iloc[:, 2:].to_numpy(float)
    labels = [
        f"{outline.wording.brief(name, 72)} ({reason})"
        for name, reason in passive.iloc[:, 0].items()
    ]
    styles = ["+z.2f" if is_ordered else ".2f" for is_ordered in passive.iloc[:, 1]]
    if 0 < len(links) <= _MOST_ACROSS and len(labels) <= MOST_ROWS:
        cells = [
            [shaded(r, 1, style) for r in own] for own, style in zip(found, styles, strict=True)
        ]
        return Matrix("", links, list(zip(labels, cells, strict=True)))
    table = pd.DataFrame({"column": labels})
    if links:
        closest = np.nan_to_num(abs(found)).argmax(1)
        table["closest factor"] = pd.Series([links[j] for j in closest], dtype=object)
        table["correlation"] = list(map(format, found[range(len(found)), closest], styles))
    return as_table(table)


def _links(outline: Outline) -> list[Link]:
    return [Link.to(outline, j) for j in range(len(outline.factors))]


def evidence_charts(findings: Findings) -> list[Curve]:
    """Why there are this many factors."""
    noun, charts = findings.outline.noun, []
    if findings.size_curve is not None:
        curve = sizes_to_plot(findings.size_curve)
        note = (
            f"TC beyond chance, for each number of {noun}s that was tried. The ring is the choice."
        )
        if not findings.outline.of_words:
            note += " The curve may go on rising, as broad factors split into their facets."
        values = curve.n_factors, curve.tc, curve.error.fillna(0), curve.chosen
        charts.append(_curve(f"Why this many {noun}s", note, *(v.to_numpy() for v in values)))
    return [chart for chart in charts if len(chart.points) > 1]


def _curve(
    caption: str, note: str, x: np.ndarray, y: np.ndarray, errors: np.ndarray, ringed: np.ndarray
) -> Curve:
    x, y, errors, ringed = (part[np.isfinite(y)] for part in (x, y, errors, ringed))
    # A fit that starts near its end should look flat, not like a climb through the fifth digit.
    room = np.maximum(errors, 0.02 * abs(y))
    across, up = Scale(x), Scale([*(y - room), *(y + room)])
    points = [(across(a), round(100 - up(b), 1)) for a, b in zip(x, y, strict=True)]
    return Curve(
        caption,
        note,
        points,
        [(across(tick), f"{tick:g}") for tick in _ticks(across, finest=1)],
        [(100 - up(tick), f"{tick:zg}") for tick in _ticks(up, finest=1e-4)],
        [
            (across(a), 100 - up(b - error), 100 - up(b + error))
            for a, b, error in zip(x, y, errors, strict=True)
            if error
        ],
        [point for point, is_ringed in zip(points, ringed, strict=True) if is_ringed],
    )


def _ticks(scale: Scale, finest: float) -> np.ndarray:
    """Up to seven round numbers within the scale."""
    least = max((scale.high - scale.low) / 6, finest)
    unit = 10 ** math.floor(math.log10(least))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= least)
    return step * np.arange(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)
