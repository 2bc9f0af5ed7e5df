"""The frozen description of a fitted model that drawings and reports read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Node:
    """A column, a word or a factor, with the edge to its parent."""

    name: str
    parent: int = -1  # position in the next level; -1 if nothing above explains it
    mi: float = 0.0  # nats shared with the parent
    sign: int = 0  # +1 rises with the parent, -1 is reversed, 0 has no order
    tc: float = 0.0  # nats that a factor explains
    title: str | None = None  # the name that the user gave a factor
    anchor: bool = False
    dead: bool = False  # a topic that explains next to nothing
    support: float | None = None  # share of resamples that agree with this placement


@dataclass(frozen=True)
class Tree:
    """Level 0 holds the columns or words, and level n the factors of layer n.

    A word that is anchored in several topics has one node for each.
    """

    levels: tuple[tuple[Node, ...], ...]
    leaves: Literal["columns", "words"] = "columns"

    def children(self, level: int) -> list[list[int]]:
        """For each node of `level`, its children's positions: anchors, then strongest first."""
        below = self.levels[level - 1]
        found: list[list[int]] = [[] for _ in self.levels[level]]
        for position in sorted(
            range(len(below)), key=lambda i: (not below[i].anchor, -below[i].mi)
        ):
            if below[position].parent >= 0:
                found[below[position].parent].append(position)
        return found

    def with_support(self, support: Mapping[object, float] | pd.Series) -> "Tree":
        """The same tree with each column's support, as `corexq.stability` measures it."""
        known = {str(name): float(value) for name, value in support.items()}
        leaves = tuple(replace(leaf, support=known.get(leaf.name)) for leaf in self.levels[0])
        return replace(self, levels=(leaves, *self.levels[1:]))

    def edges(self) -> pd.DataFrame:
        """A row per edge: layer, parent, child, mi, sign, anchor and support."""
        rows = []
        for layer in range(1, len(self.levels)):
            for parent, children in zip(self.levels[layer], self.children(layer), strict=True):
                for child in (self.levels[layer - 1][position] for position in children):
                    ends = (parent.title or parent.name, child.title or child.name)
                    rows.append((layer, *ends, child.mi, child.sign, child.anchor, child.support))
        columns = ["layer", "parent", "child", "mi", "sign", "anchor", "support"]
        return pd.DataFrame(rows, columns=columns).astype({"support": float})
