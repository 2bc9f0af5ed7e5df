"""A tree with the names and colours that every view of it shares."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from corexq.common.options import whole_number
from corexq.tree import Node, Tree
from corexq.views.naming import Labels, Names, Wording, factor_names, leading, locate, renamed
from corexq.views.palette import branch_colours
from corexq.views.profiles import AnswerShares, read_profiles
from corexq.views.text import clean, clip, count

ANCHOR = "★"
POLE = "↑"
RISING = "lower values", "higher values"  # the ends of a column that has no answers to name
_POLE_ROOM = 24
LOW_SUPPORT = 0.5  # below this, most resamples place the column elsewhere


class Outline:
    """`names`, `colours` and `children` are indexed by level, then by position.

    `answers` has, by column, the answers that go with a low and a high score on its factor.
    """

    def __init__(
        self,
        tree: Tree,
        labels: Labels | None = None,
        names: Names | None = None,
        answers: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        if len(tree.levels) == 1:
            tree = Tree((*tree.levels, ()), tree.leaves)
        self.tree = tree = renamed(tree, names)
        self.leaves, self.factors = tree.levels[:2]
        self.of_words = tree.leaves == "words"
        self.noun = "topic" if self.of_words else "factor"
        self.wording = Wording((node.name for node in self.leaves), labels)
        self.names = factor_names(tree, self.wording)
        self._answers = answers or {}
        self.colours = branch_colours(tree)
        self.children = {level: tree.children(level) for level in range(1, len(tree.levels))}

    def position(self, factor: Any) -> int:
        """The position in the first layer of a factor given by position, id or name."""
        if factor in self.names[1]:
            return self.names[1].index(factor)
        return locate(Tree(self.tree.levels[:2]), factor)[1]

    def size(self, level: int, position: int) -> str:
        """How many children a factor has, in words."""
        units = ("word", "topic", "branch") if self.of_words else ("column", "factor", "factor")
        return count(len(self.children[level][position]), units[min(level, 3) - 1])

    def facts(self, level: int, position: int) -> str:
        """A factor's strength and size, in a few words."""
        if level > 1 and len(self.children[level][position]) == 1 and not self.of_words:
            return "has no close sibling"
        return f"TC {self.tree.levels[level][position].tc:.2f} · {self.size(level, position)}"

    def strongest(self, factor: int, top: int) -> list[Node]:
        """The first `top` columns or words of a first-layer factor."""
        whole_number("top", top, 1)
        return [self.leaves[child] for child in self.children[1][factor][:top]]

    def caption(self, leaf: Node, room: int = 72) -> str:
        """A column's or word's label, with the mark of an anchor or the answer at its pole."""
        return marked(leaf, self.wording.brief(leaf.name, room))

    def batteries(self, leaves: list[Node]) -> list[tuple[str, list[Node]]]:
        """`leaves` by the stem that they share, which is empty for those that have none."""
        groups: dict[str, list[Node]] = {}
        for leaf in leaves:
            groups.setdefault(self.wording.stem(leaf.name), []).append(leaf)
        return list(groups.items())

    def ends(self, leaf: Node) -> tuple[str, str] | None:
        """What a column holds at the low and at the high end of its factor, if that is known."""
        if leaf.name in self._answers:
            low, high = (clip(clean(answer), 60) for answer in self._answers[leaf.name])
            return low, high
        return {1: RISING, -1: RISING[::-1]}.get(leaf.sign)

    def telling(self, factor: int) -> list[Node]:
        """The few columns that best say what a factor's ends are, with a reversed one if any."""
        members = [self.leaves[child] for child in self.children[1][factor]]
        members = [leaf for leaf in members if self.ends(leaf)]
        rising = leading(members)
        reverse = [leaf for leaf in members if leaf.sign < 0 and leaf not in rising][:1]
        return rising[: 3 - len(reverse)] + reverse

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
        """For each factor, the names and profiles of its strongest columns."""
        groups = [self.strongest(factor, top) for factor in range(len(self.factors))]
        found = read_profiles(table, [leaf.name for group in groups for leaf in group])
        return [
            [(leaf.name, found[leaf.name]) for leaf in group if leaf.name in found]
            for group in groups
        ]


def marked(leaf: Node, label: str) -> str:
    """`label` with the mark of an anchor, or with the answer at the column's pole."""
    pole = f" {POLE} {clip(clean(leaf.pole), _POLE_ROOM)}" if leaf.pole else ""
    return (ANCHOR if leaf.anchor else "") + label + pole


def has_low_support(node: Node) -> bool:
    """Whether most resamples disagree with a column's place or with a topic."""
    return node.support is not None and node.support < LOW_SUPPORT
