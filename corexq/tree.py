"""The frozen description of a fitted model that drawings and reports read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Node:
    """A column, a word or a factor, with the edge to its parent.

    Attributes
    ----------
    name : str
    parent : int
        The position in the next level, or -1 if nothing above explains it.
    mi : float
        The nats shared with the parent.
    sign : int
        +1 rises with the parent, -1 is reversed, and 0 has no order.
    tc : float
        The nats that a factor explains.
    title : str or None
        The name that the user gave a factor.
    anchor : bool
        Whether a word was placed in its topic in advance.
    dead : bool
        Whether a topic explains next to nothing.
    support : float or None
        The share of resamples that agree with this placement.
    pole : str or None
        For a column with no sign, the answer that goes with a high score.
    share : float or None
        Of the documents, those that have a topic or a branch.
    label : str or None
        The phrase that names a topic until it has a title.

    Examples
    --------
    >>> from corexq.tree import Node
    >>> Node("q1").parent
    -1
    """

    name: str
    parent: int = -1
    mi: float = 0.0
    sign: int = 0
    tc: float = 0.0
    title: str | None = None
    anchor: bool = False
    dead: bool = False
    support: float | None = None
    pole: str | None = None
    share: float | None = None
    label: str | None = None


@dataclass(frozen=True)
class ExtraEdge:
    """A column's link to a factor of the first layer that is not its parent.

    Attributes
    ----------
    column, factor : int
        Positions in levels 0 and 1.
    mi : float
        The nats that they share, given the column's parent.
    sign : int
        As in `Node`.
    """

    column: int
    factor: int
    mi: float
    sign: int


@dataclass(frozen=True)
class Tree:
    """A fitted model's columns or words and its factors, as plain values.

    Attributes
    ----------
    levels : tuple of tuple of Node
        Level 0 holds the columns or words, and level n the factors of layer n. A word that is
        in several topics has one node for each.
    leaves : {"columns", "words"}
    extra_edges : tuple of ExtraEdge

    Examples
    --------
    >>> from corexq.tree import Node, Tree
    >>> columns = Node("q1", parent=0, mi=0.2), Node("q2", parent=0, mi=0.4), Node("age")
    >>> tree = Tree((columns, (Node("Y0", tc=0.3),)))
    >>> tree.edges()[["parent", "child", "mi"]]
      parent child   mi
    0     Y0    q2  0.4
    1     Y0    q1  0.2
    """

    levels: tuple[tuple[Node, ...], ...]
    leaves: Literal["columns", "words"] = "columns"
    extra_edges: tuple[ExtraEdge, ...] = ()

    def children(self, level: int) -> list[list[int]]:
        """For each node of `level`, its children's positions: anchors, then strongest first.

        Parameters
        ----------
        level : int
            1 for the first layer of factors.

        Returns
        -------
        list of list of int
        """
        below = self.levels[level - 1]
        found: list[list[int]] = [[] for _ in self.levels[level]]
        for position in sorted(
            range(len(below)), key=lambda i: (not below[i].anchor, -below[i].mi)
        ):
            if below[position].parent >= 0:
                found[below[position].parent].append(position)
        return found

    def with_support(self, support: Mapping[object, float] | pd.Series, level: int = 0) -> "Tree":
        """The same tree with each column's support, as `corexq.stability` measures it.

        Parameters
        ----------
        support : mapping or Series
            A share from 0 to 1 by name.
        level : int
            0 for columns, or 1 for topics.

        Returns
        -------
        Tree
        """
        known = {str(name): float(value) for name, value in support.items()}
        nodes = tuple(replace(node, support=known.get(node.name)) for node in self.levels[level])
        return replace(self, levels=(*self.levels[:level], nodes, *self.levels[level + 1 :]))

    def edges(self) -> pd.DataFrame:
        """The tree as a table.

        Returns
        -------
        DataFrame
            A row per edge: `layer`, `parent`, `child`, `mi`, `sign`, `anchor` and `support`.
        """
        rows = []
        for layer in range(1, len(self.levels)):
            for parent, children in zip(self.levels[layer], self.children(layer), strict=True):
                for child in (self.levels[layer - 1][position] for position in children):
                    ends = (parent.title or parent.name, child.title or child.name)
                    rows.append((layer, *ends, child.mi, child.sign, child.anchor, child.support))
        columns = ["layer", "parent", "child", "mi", "sign", "anchor", "support"]
        return pd.DataFrame(rows, columns=columns).astype({"support": float})
