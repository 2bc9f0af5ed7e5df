"""The report's tables of factors and columns."""

from collections import defaultdict

import numpy as np
import pandas as pd

from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import Outline
from corexq.views.report.blocks import MOST_ROWS, Link, TextRow, TextTable, as_table
from corexq.views.stems import kept_apart
from corexq.views.text import clip, count, length, series, spelled

_MOST_LISTED = 6  # columns for one decision
_LONGEST_CODE = 24  # letters; a longer name beside its wording is only clutter


def factor_table(findings: Findings, skipped: int = 0) -> TextTable:
    """A row for each factor of the first layer. The first `skipped` have no list of columns."""
    outline = findings.outline
    places = range(len(outline.factors))
    frame = pd.DataFrame(
        {
            outline.noun: pd.Series([Link.to(outline, j) for j in places], dtype=object),
            "id": [node.name for node in outline.factors],
            "share": pd.Series([node.share for node in outline.factors], dtype=float),
            "tc": [node.tc for node in outline.factors],
            outline.tree.leaves: list(map(len, outline.children[1])),
            **_measures(findings.measures),
            "support": pd.Series([node.support for node in outline.factors], dtype=float),
            f"strongest {outline.tree.leaves}": [
                _strongest(outline, j) if j >= skipped else None for j in places
            ],
            "note": ["dead" if node.dead else None for node in outline.factors],
        }
    )
    return as_table(frame.iloc[outline.by_share(1, places)])


def other_topics(outline: Outline, skipped: int) -> TextTable:
    """The live topics after the commonest `skipped`, and then the dead ones."""
    places = outline.by_share(1, range(len(outline.factors)))
    live = [j for j in places if not outline.factors[j].dead]
    rows = [
        (
            Link.to(outline, j),
            own.name,
            own.share,
            _strongest(outline, j),
            "dead" * own.dead or None,
        )
        for j in live[skipped:] + [j for j in places if outline.factors[j].dead]
        if (own := outline.factors[j]).title or outline.children[1][j]
    ]
    return as_table(pd.DataFrame(rows, columns=["topic", "id", "share", "strongest words", "note"]))


def _measures(table: pd.DataFrame | None) -> dict[str, list[object]]:
    """Its columns, with any interval from `_low` to `_high` written beside the value."""
    found = {} if table is None else table.to_dict("list")
    for name in [name for name in found if f"{name}_low" in found]:
        values = zip(found[name], found.pop(f"{name}_low"), found.pop(f"{name}_high"), strict=True)
        found[name] = [
            [f"{own[0]:.2f}", "({:.2f}, {:.2f})".format(*own[1:])]
            if np.isfinite(own).all()
            else None
            for own in values
        ]
    return found


def _strongest(outline: Outline, factor: int) -> str:
    if outline.of_words:
        return ", ".join(map(outline.caption, outline.strongest(factor, 8)))
    groups = outline.batteries(outline.strongest(factor, 3))
    return " · ".join(
        f"{outline.wording.stem(leaves[0].name, 56)} ".lstrip()
        + " · ".join(outline.wording.gist(leaf.name, 72) for leaf in leaves)
        for _, leaves in groups
    )


def column_table(findings: Findings) -> TextTable:
    """The attached columns under their factors, or each one's strongest if they are too many."""
    outline = findings.outline
    attached = sum(map(len, outline.children[1]))
    top = MOST_ROWS if attached <= MOST_ROWS else max(1, MOST_ROWS // len(outline.factors))
    leaves = [
        leaf
        for j in range(len(outline.factors))
        for _, battery in outline.batteries(outline.strongest(j, top))
        for leaf in battery
    ]
    frame = pd.DataFrame(
        {
            "column": [outline.wording.gist(leaf.name, 600) for leaf in leaves],
            "name": [code_of(outline, leaf.name) for leaf in leaves],
            "with_a_high_score": list(map(outline.direction, leaves)),
            "mi": [leaf.mi for leaf in leaves],
            "support": pd.Series([leaf.support for leaf in leaves], dtype=float),
        },
    )
    if findings.loadings is not None:
        more = findings.loadings.rename(index=str).reindex([leaf.name for leaf in leaves])
        frame = frame.join(more.reset_index(drop=True))
    table, rows, above = as_table(frame), [], (-1, "")
    for leaf, row in zip(leaves, table.rows, strict=False):
        stem = outline.wording.stem(leaf.name)
        if leaf.parent != above[0]:
            rows.append(TextRow([Link.to(outline, leaf.parent)], "heading"))
        if stem and (leaf.parent, stem) != above:
            rows.append(TextRow([clip(stem, 600)], "stem"))
        rows.append(row._replace(style="item" * bool(stem)))
        above = leaf.parent, stem
    return table._replace(rows=rows, left_out=attached - len(table.rows))


def code_of(outline: Outline, column: str) -> str | None:
    """A column's name, if it says something beside its wording."""
    return column if outline.wording.own(column) and length(column) <= _LONGEST_CODE else None


def cross_loading_table(outline: Outline) -> TextTable:
    """A row for each extra edge, strongest first."""
    rows = [
        (
            outline.wording.brief(outline.leaves[edge.column].name, 100),
            Link.to(outline, outline.leaves[edge.column].parent),
            Link.to(outline, edge.factor),
            {1: "rises", -1: "falls (R)"}.get(edge.sign),
            edge.mi,
        )
        for edge in sorted(outline.tree.extra_edges, key=lambda edge: -edge.mi)
    ]
    columns = ["column", "its factor", "also reflects", "with which it", "mi"]
    return as_table(pd.DataFrame(rows, columns=columns))


def size_table(findings: Findings) -> TextTable:
    """For each other plausible number of factors, what would change."""
    table = pd.DataFrame() if findings.solutions is None else findings.solutions
    rows = [
        (count(size, "factor"), _changes(table.iloc[:, 0], table[size], findings.outline.names[1]))
        for size in table.columns[1:]
    ]
    return as_table(pd.DataFrame(rows, columns=["other size", "what would change"]))


def _changes(chosen: pd.Series, other: pd.Series, names: list[str]) -> list[str]:
    both = (chosen >= 0) & (other >= 0)
    shared = pd.crosstab(chosen[both].to_numpy(), other[both].to_numpy())
    if shared.empty:
        return ["Other columns would have a factor."]
    parts, homes = shared.idxmax(axis=0).value_counts().sort_index(), shared.idxmax(axis=1)
    changes = [f"“{names[j]}” splits in {n}." for j, n in parts.items() if n > 1]
    for _, joined in homes.groupby(homes):
        if len(joined) > 1:
            changes.append(f"{series([f'“{names[j]}”' for j in joined.index])} become one.")
    return changes[:8] + ["And more."] * (len(changes) > 8) or ["Some columns are regrouped."]


def key_table(findings: Findings, key: pd.DataFrame) -> TextTable:
    """The columns on which the data disagree with a key."""
    odd = key[~key["agrees"]]
    table = {
        "column": [findings.outline.wording.brief(name, 100) for name in odd.index],
        "name": [code_of(findings.outline, str(name)) for name in odd.index],
        "keyed to": odd["keyed"].tolist(),
        "fits best": odd["found"].fillna("no scale").tolist(),
        "sign": [
            {1: "should not be reversed", -1: "should be reversed"}[own.sign]
            if own.wrong_sign
            else None
            for own in odd.itertuples()
        ],
    }
    return as_table(pd.DataFrame(table))


def anomaly_table(outline: Outline, sample: RowExamples) -> TextTable:
    """The most surprising rows, by their IDs."""
    found = pd.DataFrame() if sample.anomalies is None else sample.anomalies
    frame = found.reset_index(drop=True)
    if "factor" in frame:
        links = [Link.to(outline, j) if j >= 0 else None for j in frame["factor"]]
        frame["factor"] = pd.Series(links, dtype=object)
    frame.insert(0, "row", list(map(spelled, found.index)))
    table = as_table(frame)
    return table._replace(headings=[clip(sample.id_name or "Row", 40), *table.headings[1:]])


def codebook_table(findings: Findings) -> TextTable:
    """The columns about which something was decided, together where it was the same."""
    outline, decisions = findings.outline, defaultdict(list)
    if findings.codebook is None:
        for name, why in findings.set_aside.items():
            decisions["Set aside", why].append(name)
    else:
        for name, own in findings.codebook.iterrows():
            role, why = own["role"].capitalize(), own["why"]
            if own["role"] == "item" and why.startswith("An option of"):
                continue
            if own["missing"] and "Missing" not in why:
                why = f"Counted as no answer: {', '.join(map(spelled, own['missing']))}. {why}"
            if why:
                decisions["Fitted" if role == "Item" else role, why].append(name)
    for leaf in outline.leaves:
        if leaf.parent < 0 and outline.factors:
            decisions["Unattached", "It was fitted, but no factor explains it."].append(leaf.name)
    rows = []
    for (role, why), names in decisions.items():
        labels = [
            outline.wording.brief(name, 72) + f" [{name}]" * bool(code_of(outline, str(name)))
            for name in names[:_MOST_LISTED]
        ]
        listed = list(map(kept_apart(labels, 100).get, labels))
        more = [f"and {len(names) - len(listed):,} more"] * (len(names) > len(listed))
        rows.append((listed + more, role, why))
    return as_table(pd.DataFrame(rows, columns=["columns", "role", "why"]))
