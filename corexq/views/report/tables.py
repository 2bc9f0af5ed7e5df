"""The report's tables, as rows of text."""

from numbers import Integral, Real
from typing import NamedTuple

import pandas as pd

from corexq.views.drawing import node_id
from corexq.views.findings import Findings
from corexq.views.outline import Outline
from corexq.views.text import clean, clip

MOST_ROWS = 300  # keeps the page small for a table of any width
_HEADINGS = {"tc": "TC", "mi": "MI"}
_PERCENTAGES = ("share", "support")


class TextRow(NamedTuple):
    cells: list[str]
    factor: str = ""  # the id of the node that a click selects
    colour: str = ""


class TextTable(NamedTuple):
    headings: list[str]
    numeric: list[bool]
    rows: list[TextRow]
    left_out: int


def as_table(frame: pd.DataFrame, links: list[tuple[str, str]] | None = None) -> TextTable:
    """The first rows of `frame`, without its empty columns. `links` has each row's factor."""
    shown = frame.head(MOST_ROWS)
    shown = shown.loc[:, shown.notna().any()]
    cells = [[_cell(value, name) for value in column] for name, column in shown.items()]
    return TextTable(
        [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in map(str, shown)],
        [dtype.kind in "iuf" for dtype in shown.dtypes],
        [
            TextRow(list(row), *(links[n] if links else ()))
            for n, row in enumerate(zip(*cells, strict=True))
        ],
        len(frame) - len(shown),
    )


def _cell(value: object, column: object) -> str:
    if isinstance(value, list | tuple):
        return "\n".join(_cell(item, column) for item in value)
    if pd.isna(value):
        return ""
    if isinstance(value, Real) and not isinstance(value, Integral):
        if column in _PERCENTAGES:
            return f"{value:.0%}" if column == "support" else f"{value:.1%}"
        return f"{value:.3f}" if column in _HEADINGS else f"{value:.2f}"
    return clip(clean(value), 600)


def factor_table(findings: Findings) -> TextTable:
    """A row for each factor of the first layer."""
    outline = findings.outline
    places = range(len(outline.factors))
    top, separator = (8, ", ") if outline.of_words else (3, " · ")
    strongest = [
        separator.join(outline.caption(leaf, 60) for leaf in outline.strongest(j, top))
        for j in places
    ]
    frame = pd.DataFrame(
        {
            outline.noun: outline.names[1],
            "id": [node.name for node in outline.factors],
            "tc": [node.tc for node in outline.factors],
            outline.tree.leaves: list(map(len, outline.children[1])),
            "share": list(findings.prevalence) or None,
            **({} if findings.measures is None else findings.measures.to_dict("list")),
            f"strongest {outline.tree.leaves}": strongest,
            "note": ["dead" if node.dead else None for node in outline.factors],
        }
    )
    return as_table(frame, [(node_id(1, j), outline.colours[1][j]) for j in places])


def layer_table(outline: Outline) -> TextTable:
    """A row for each layer."""
    layers = outline.tree.levels[1:]
    rows = [(n, len(nodes), sum(node.tc for node in nodes)) for n, nodes in enumerate(layers, 1)]
    return as_table(pd.DataFrame(rows, columns=["layer", f"{outline.noun}s", "tc"]))


def column_table(findings: Findings) -> TextTable:
    """A row for each attached column, or for each factor's strongest if they are too many."""
    outline = findings.outline
    attached = sum(map(len, outline.children[1]))
    top = MOST_ROWS if attached <= MOST_ROWS else max(1, MOST_ROWS // len(outline.factors))
    leaves = [leaf for j in range(len(outline.factors)) for leaf in outline.strongest(j, top)]
    own = [_own_wording(outline, leaf.name) for leaf in leaves]
    frame = pd.DataFrame(
        {
            "factor": [clip(outline.names[1][leaf.parent], 44) for leaf in leaves],
            "column": [leaf.name for leaf in leaves],
            "wording": own,
            "mi": [leaf.mi for leaf in leaves],
            "direction": [{1: "rises", -1: "reversed"}.get(leaf.sign) for leaf in leaves],
            "support": [leaf.support for leaf in leaves],
        }
    )
    if findings.loadings is not None:
        frame = frame.join(findings.loadings.rename(index=str), on="column")
    frame["column"] = [
        name if wording is None else clip(name, 60)
        for name, wording in zip(frame["column"], own, strict=True)
    ]
    links = [(node_id(1, leaf.parent), outline.colours[1][leaf.parent]) for leaf in leaves]
    return as_table(frame, links)._replace(left_out=attached - min(len(leaves), MOST_ROWS))


def _own_wording(outline: Outline, column: str) -> str | None:
    label = outline.wording.full(column)
    return None if label == clean(column) else label


def passive_table(findings: Findings) -> TextTable | None:
    """Each passive column's correlation with each factor."""
    if findings.passive is None or findings.passive.empty:
        return None
    about, found = findings.passive.iloc[:, :2], findings.passive.iloc[:, 2:]
    rows = [
        TextRow(
            [clip(findings.outline.wording.full(str(name)), 60), _cell(reason, "")]
            + [f"{r:+.2f}" if is_ordered else f"{r:.2f}" for r in own]
        )
        for (name, reason, is_ordered), own in zip(
            about.itertuples(), found.to_numpy(), strict=True
        )
    ]
    headings = ["Column", "Reason", *(clip(name, 44) for name in found)]
    numeric = [False, False] + [True] * found.shape[1]
    return TextTable(headings, numeric, rows[:MOST_ROWS], max(len(rows) - MOST_ROWS, 0))


def missing_table(findings: Findings) -> TextTable:
    """Each set of codes that counted as missing, with its columns."""
    columns: dict[str, list[str]] = {}
    for name, codes in findings.missing.items():
        columns.setdefault(", ".join(map(str, codes)), []).append(str(name))
    rows = [
        (codes, len(own), ", ".join(findings.outline.wording.brief(name, 40) for name in own[:4]))
        for codes, own in columns.items()
    ]
    return as_table(pd.DataFrame(rows, columns=["counted as missing", "columns", "such as"]))


def left_out_table(findings: Findings) -> TextTable:
    """The columns that were set aside, then those that no factor explains, with the reason."""
    outline = findings.outline
    passive = () if findings.passive is None else findings.passive.index
    reasons = {
        str(c): f"Set aside: {why}" for c, why in findings.set_aside.items() if c not in passive
    }
    for leaf in () if outline.of_words else outline.leaves:
        if leaf.parent < 0:
            reasons.setdefault(leaf.name, "Unattached: no factor explains it")
    rows = [(name, _own_wording(outline, name), why) for name, why in reasons.items()]
    return as_table(pd.DataFrame(rows, columns=["column", "wording", "reason"]))
