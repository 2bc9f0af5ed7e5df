"""A tree with the names and colours that every view of it shares."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from corexq.common.options import whole_number
from corexq.tree import Node, Tree
from corexq.views.naming import Labels, Names, Wording, factor_names, leading, locate, renamed
from corexq.views.palette import branch_colours
from corexq.views.profiles import AnswerShares, read_profiles
from corexq.views.text import clean, clip, count

ANCHOR = "★"
POLE = "↑"
_POLE_ROOM = 24
_TELLING = 4
_OPENING = 26  # letters of a label, which a shortened one still has
LOW_SUPPORT = 0.5  # below this, most resamples place the column elsewhere


class CommentTopic(NamedTuple):
    """A topic of one of a table's columns of comments."""

    column: str
    id: str
    name: str
    words: list[str]
    share: float
    n: float  # the comments that the share is of
    factor: int  # -1 for none
    effect: float  # its writers' mean score, less that of the other writers
    low: float
    high: float

    @property
    def prevalence(self) -> str:
        return f"{self.share:.1%} of {count(round(self.n), 'comment')}"

    @property
    def difference(self) -> str:
        return f"{abs(self.effect):.2f} {'higher' if self.effect > 0 else 'lower'}"


class Outline:
    """`names`, `colours` and `children` are indexed by level, then by position.

    `answers` has, by worded column, the answers that a low and a high score lean towards.
    `base` says what the shares of topics are of. In level 0, `topics` come after the columns.
    """

    def __init__(
        self,
        tree: Tree,
        labels: Labels | None = None,
        names: Names | None = None,
        answers: Mapping[str, tuple[str, str]] | None = None,
        base: str = "the documents",
        topics: Sequence[CommentTopic] = (),
    ) -> None:
        if len(tree.levels) == 1:
            tree = Tree((*tree.levels, ()), tree.leaves)
        self.tree = tree = renamed(tree, names)
        self.leaves, self.factors = tree.levels[:2]
        self.of_words = tree.leaves == "words"
        self.noun = "topic" if self.of_words else "factor"
        self.wording = Wording((node.name for node in self.leaves), labels)
        self.names = factor_names(tree, self.wording)
        self._answers, self.base, self.topics = answers or {}, base, topics
        self.colours = branch_colours(tree)
        self.children = {level: tree.children(level) for level in range(1, len(tree.levels))}
        for level in range(2, len(tree.levels)):
            self.children[level] = [self.by_share(level - 1, own) for own in self.children[level]]

    def by_share(self, level: int, positions: Sequence[int]) -> list[int]:
        """The commonest topics or branches first. Factors have no share, and keep their order."""
        return sorted(positions, key=lambda j: -(self.tree.levels[level][j].share or 0))

    def is_relay(self, level: int, position: int) -> bool:
        """Whether a factor only passes its one child upward, and so is not shown."""
        is_alone = level > 1 and len(self.children[level][position]) == 1
        return is_alone and not self.tree.levels[level][position].title

    def shown_as(self, level: int, position: int) -> tuple[int, int]:
        """The level and position of the factor itself, or of the one that it relays."""
        while self.is_relay(level, position):
            level, position = level - 1, self.children[level][position][0]
        return level, position

    @property
    def roots(self) -> list[tuple[int, int]]:
        """The level and position of each factor that shows with no parent, heavy branches first."""
        tops = [
            self.shown_as(level, position)
            for level, nodes in enumerate(self.tree.levels[1:], 1)
            for position, node in enumerate(nodes)
            if node.parent < 0
        ]
        return sorted(
            tops, key=lambda top: (top[0] == 1, -self._weight(*top) * (top[0] > 1 or self.of_words))
        )

    def _weight(self, level: int, position: int) -> float:
        """A share of the documents, or the TC of a factor and of all below it."""
        node = self.tree.levels[level][position]
        below = self.children[level][position] if level > 1 else []
        return node.share or node.tc + sum(self._weight(level - 1, child) for child in below)

    def topics_of(self, factor: int) -> list[tuple[int, CommentTopic]]:
        """The topics of comments that hang under a factor, or -1, with their places in level 0."""
        own = [
            pair for pair in enumerate(self.topics, len(self.leaves)) if pair[1].factor == factor
        ]
        return sorted(own, key=lambda pair: (pair[1].column, -pair[1].share))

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
        """A factor's size and strength, or a topic's share, in a few words."""
        node, size = self.tree.levels[level][position], self.size(level, position)
        if not self.of_words:
            return f"{size} · strength {node.tc:z.2f}"
        if node.share is None:
            return size
        return f"{node.share:.1%}" + f" · {size}" * (level > 1)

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

    def towards(self, leaf: Node, is_high: bool = True) -> str | None:
        """The answer that a high or a low score leans towards, if numbers do not say."""
        answer = self._answers.get(leaf.name, (None, leaf.pole))[is_high]
        return answer and clip(clean(answer), 60)

    def topic_facts(self, topic: CommentTopic) -> list[str]:
        facts = [f"in {topic.prevalence}"]
        if topic.factor >= 0:
            facts.append(f"its writers score {topic.difference}{self.leaning(topic)}")
        return facts

    def leaning(self, topic: CommentTopic) -> str:
        """What it means that a topic's writers score higher or lower, as the end of a clause."""
        for leaf in self.telling(topic.factor)[:1]:
            if (answer := self.towards(leaf, topic.effect > 0)) and self.is_named_after(leaf):
                return f", towards “{answer}”"
        return ""

    def is_named_after(self, leaf: Node) -> bool:
        """Whether the name of a column's factor has its wording."""
        gist = self.wording.gist(leaf.name).removesuffix(".")
        return not self.factors[leaf.parent].title and gist[:_OPENING] in self.names[1][leaf.parent]

    def direction(self, leaf: Node) -> str | None:
        """Which way a column goes as its factor rises, if that is known."""
        if answer := self.towards(leaf):
            return f"towards “{answer}”"
        return {1: "rises", -1: "falls (R)"}.get(leaf.sign)

    def telling(self, factor: int) -> list[Node]:
        """The few columns that best say what a factor is, with a reversed one if any."""
        members = [self.leaves[child] for child in self.children[1][factor]]
        reverse = [leaf for leaf in members if leaf.sign < 0 and leaf not in leading(members)][:1]
        others = [leaf for leaf in members[:_TELLING] if leaf not in [*leading(members), *reverse]]
        return [*leading(members), *reverse, *others][:_TELLING]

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
