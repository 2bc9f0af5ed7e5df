"""A tree with the names and colours that every view of it shares."""

from typing import Any

import pandas as pd

from corexq.common.options import whole_number
from corexq.tree import Node, Tree
from corexq.views.naming import Labels, Names, Wording, factor_names, locate, renamed
from corexq.views.palette import branch_colours
from corexq.views.profiles import AnswerShares, read_profiles
from corexq.views.text import clean, clip, count

ANCHOR = "★"
POLE = "↑"
_POLE_ROOM = 24
LOW_SUPPORT = 0.5  # below this, most resamples place the column elsewhere


class Outline:
    """`names`, `colours` and `children` are indexed by level, then by position."""

    def __init__(
        self, tree: Tree, labels: Labels | None = None, names: Names | None = None
    ) -> None:
        if len(tree.levels) == 1:
            tree = Tree((*tree.levels, ()), tree.leaves)
        self.tree = tree = renamed(tree, names)
        self.leaves, self.factors = tree.levels[:2]
        self.of_words = tree.leaves == "words"
        self.noun = "topic" if self.of_words else "factor"
        self.wording = Wording((node.name for node in self.leaves), labels)
        self.names = factor_names(tree, self.wording)
        self.colours = branch_colours(tree)
        self.children = {level: tree.children(level) for level in range(1, len(tree.levels))}

    def position(self, factor: Any) -> int:
        """The position in the first layer of a factor given by position, id or name."""
        if factor in self.names[1]:
            return self.names[1].index(factor)
        return locate(Tree(self.tree.levels[:2]), factor)[1]

    def size(self, level: int, position: int) -> str:
        """How many children a factor has, in words."""
        units = ("word", "topic", "group") if self.of_words else ("column", "factor", "factor")
        return count(len(self.children[level][position]), units[min(level, 3) - 1])

    def strongest(self, factor: int, top: int) -> list[Node]:
        """The first `top` columns or words of a first-layer factor."""
        whole_number("top", top, 1)
        return [self.leaves[child] for child in self.children[1][factor][:top]]

    def caption(self, leaf: Node, room: int = 72) -> str:
        """A column's or word's label, with the mark of an anchor or the answer at its pole."""
        pole = f" {POLE} {clip(clean(leaf.pole), _POLE_ROOM)}" if leaf.pole else ""
        return (ANCHOR if leaf.anchor else "") + self.wording.brief(leaf.name, room) + pole

    def tcs(self) -> pd.Series:
        """The first layer's TCs, by name."""
        return pd.Series([node.tc for node in self.factors], self.names[1], dtype=float)

    def word_mis(self, factor: int, top: int) -> pd.Series:
        """The MI of a topic's strongest words, by caption."""
        words = self.strongest(factor, top)
        return pd.Series([word.mi for word in words], map(self.caption, words), dtype=float)

    def strongest_mis(self, mis: pd.DataFrame, top: int | None = None) -> pd.DataFrame:
        """From `mis` (columns by factors), each factor's strongest columns, about 60 in all."""
        if top is None:
            attached = sum(map(len, self.children[1]))
            top = 60 if attached <= 60 else max(1, 60 // len(self.factors))
        leaves = [leaf for j in range(len(self.factors)) for leaf in self.strongest(j, top)]
        values = mis.rename(index=str).loc[[str(leaf.name) for leaf in leaves]].to_numpy()
        return pd.DataFrame(values, [self.caption(leaf, 54) for leaf in leaves], self.names[1])

    def profiles(self, table: pd.DataFrame, top: int) -> list[list[tuple[str, AnswerShares]]]:
        """For each factor, the captions and profiles of its strongest columns."""
        groups = [self.strongest(factor, top) for factor in range(len(self.factors))]
        found = read_profiles(table, [leaf.name for group in groups for leaf in group])
        return [
            [
                (self.wording.brief(leaf.name, 54), found[leaf.name])
                for leaf in group
                if leaf.name in found
            ]
            for group in groups
        ]
