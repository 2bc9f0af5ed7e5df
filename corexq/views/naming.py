"""What columns and factors are called in drawings, plots and reports."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from corexq.common.warning import warn
from corexq.tree import Node, Tree
from corexq.views.stems import LONG_LABEL, Parts, Shortener, kept_apart, split_labels
from corexq.views.text import clean, clip, length, opening

Labels: TypeAlias = Mapping[Any, str] | pd.Series | pd.DataFrame
Names = Mapping[Any, str] | Sequence[str]

_NAME_ROOM = 50  # letters; two lines of a factor's box
QUESTION_ROOM = 88  # letters, for a name that is one column with its question
_PART_ROOM = 34  # letters, for each factor in the name of the one above
_SHORTEST_OPENING = 24  # letters of a stem; fewer do not say which question it is


class Wording:
    """The wording of columns; one that has no label goes by its name.

    The items of a battery repeat its question, which buries the part that differs. `stem` is
    that question, `gist` is the rest, and `brief` has both with the stem shortened.
    """

    def __init__(self, columns: Iterable[Any], labels: Labels | None = None) -> None:
        given = _as_dict(labels)
        own = {str(name): clean(name) for name in columns}
        if given and own and given.keys().isdisjoint(own):
            warn(
                f"No label matches a column: the labels are for names such as "
                f"{next(iter(given))!r}, and the columns have names such as {next(iter(own))!r}."
            )
        self._full = own | {name: label for name, label in given.items() if label}
        self._parts = split_labels(self._full.values())
        self._gists = Counter(map(self.gist, self._full))
        self._short_gist = Shortener(self._gists)
        self._short_stem = Shortener(parts.stem for parts in self._parts.values())

    def full(self, column: Any) -> str:
        """The whole label."""
        return self._full.get(str(column)) or clean(column)

    def own(self, column: Any) -> str | None:
        """The label, unless it is only the column's name."""
        return None if self.full(column) == clean(column) else self.full(column)

    def stem(self, column: Any, room: int | None = None) -> str:
        """The text that the label shares with the rest of its battery, if it has one."""
        stem = self._split(column).stem
        return stem if room is None else self._short_stem(stem, room, opening)

    def gist(self, column: Any, room: int | None = None) -> str:
        """The label without its stem."""
        gist = self._split(column).gist
        return gist if room is None else self._short_gist(gist, room)

    def stands_alone(self, column: Any) -> bool:
        """Whether the gist says which column it is."""
        gist = self.gist(column)
        return not self.stem(column) or (self._gists[gist] == 1 and sum(map(str.isalpha, gist)) > 1)

    def brief(self, column: Any, room: int = LONG_LABEL) -> str:
        """The label, with a stem shortened to fit in `room`."""
        label, (head, gist, tail) = self.full(column), self._split(column)
        if label == gist or length(label) <= room:
            return label
        room = max(room - length(gist) - 1, _SHORTEST_OPENING)
        return f"{self.stem(column, room)} {gist}" if head else gist + opening(tail, room)

    def _split(self, column: Any) -> Parts:
        label = self.full(column)
        return self._parts.get(label) or Parts("", label, "")


def _as_dict(labels: Labels | None) -> dict[str, str]:
    if labels is None:
        return {}
    if isinstance(labels, pd.DataFrame):
        table = labels if "column" in labels else labels.reset_index()
        if not {"column", "label"} <= set(table.columns):
            raise ValueError(
                f"A table of labels needs the columns 'column' and 'label', not {list(labels)}."
            )
        labels = table.set_index("column")["label"]
    if not isinstance(labels, Mapping | pd.Series):
        raise TypeError(
            "labels must be a mapping or Series from column to label, or a DataFrame with "
            f"'column' and 'label', not {type(labels).__name__}."
        )
    return {str(column): clean(label) for column, label in labels.items() if not pd.isna(label)}


def renamed(tree: Tree, names: Names | None) -> Tree:
    """`tree` with `names` as the titles of its factors.

    A list names the first layer in order. A mapping's keys are factors' ids or present
    names, or positions in the first layer.
    """
    if names is None:
        return tree
    if isinstance(names, str):
        raise TypeError("names must be a list or a mapping, not one string.")
    wanted = dict(names) if isinstance(names, Mapping | pd.Series) else dict(enumerate(names))
    levels = [list(level) for level in tree.levels]
    for key, title in wanted.items():
        level, position = locate(tree, key)
        levels[level][position] = replace(levels[level][position], title=str(title))
    return replace(tree, levels=tuple(map(tuple, levels)))


def locate(tree: Tree, factor: Any) -> tuple[int, int]:
    """The level and position of a factor given by id, title or position in the first layer."""
    for level in range(1, len(tree.levels)):
        for position, node in enumerate(tree.levels[level]):
            if factor in {node.name, node.title, node.label} - {None} or (level, factor) == (
                1,
                position,
            ):
                return level, position
    known = ", ".join(node.title or node.name for level in tree.levels[1:] for node in level)
    raise ValueError(f"There is no factor {factor!r}. The model has: {clip(known, 200) or 'none'}.")


def leading(children: list[Node]) -> list[Node]:
    """Those to name a factor after: the strongest that rise with it, so a name is its high end."""
    return ([child for child in children if child.sign >= 0] or children)[:3]


def factor_names(tree: Tree, wording: Wording) -> list[list[str]]:
    """What each node of each level is called: its title, or else after its strongest children."""
    names = [[wording.full(node.name) for node in tree.levels[0]]]
    taken: set[str] = set()
    tags: list[str] = []  # what stands for each factor in the names of the layer above
    for level in range(1, len(tree.levels)):
        below, tags_below, tags = tree.levels[level - 1], tags, []
        names.append([])
        members, short_tags = tree.children(level), kept_apart(tags_below, _PART_ROOM)
        for position, (node, children) in enumerate(zip(tree.levels[level], members, strict=True)):
            if level == 1:
                offers, tag = _after_columns(leading([below[c] for c in children]), wording)
                offers.append(node.name)
            else:
                offers, tag = _after_factors(tree, level, children, tags_below, short_tags)
                offers.append(f"Layer {level}, factor {position}")
            passed_up = names[-2][children[0]] if level > 1 and len(children) == 1 else ""
            title = clean(node.title or node.label or "")
            free = (name for name in offers if name and name not in taken)
            names[-1].append(title or passed_up or next(free, offers[-1]))
            taken.add(names[-1][-1])
            tags.append(title or tag or names[-1][-1])
        uses = Counter(tags)
        if tree.leaves == "columns":
            tags = [
                tag if uses[tag] == 1 else name for tag, name in zip(tags, names[-1], strict=True)
            ]
    return names


def _after_columns(leaves: list[Node], wording: Wording) -> tuple[list[str], str]:
    """Names for a factor, best first, and the short text that stands for it."""
    if not leaves:
        return [], ""
    mark = " (R)" * (leaves[0].sign < 0)
    gists = [wording.gist(leaf.name) for leaf in leaves if wording.stands_alone(leaf.name)]
    gists = gists if wording.stands_alone(leaves[0].name) else []
    is_prose = any("," in gist or gist.endswith((".", "?")) for gist in gists)
    lists = [
        ("; " if is_prose else ", ").join(_unstopped(gist) + mark for gist in gists[:n])
        for n in (3, 2)
    ]
    singles = [wording.brief(leaf.name, QUESTION_ROOM) for leaf in leaves]
    singles = [_unstopped(clip(single, QUESTION_ROOM)) + mark for single in singles]
    tag = wording.gist(leaves[0].name)
    tag = _unstopped(tag) + mark if sum(map(str.isalpha, tag)) > 1 else singles[0]
    offers = [name for name in lists if length(name) <= _NAME_ROOM and len(gists) > 1] + singles
    return offers, tag


def _after_factors(
    tree: Tree, level: int, children: list[int], tags: list[str], short: dict[str, str]
) -> tuple[list[str], str]:
    parts = [tags[child] for child in children[:3]]
    marks = [" (R)" * (tree.levels[level - 1][child].sign < 0) for child in children]
    if tree.leaves == "words":
        children = sorted(children, key=lambda child: -(tree.levels[level - 1][child].share or 0))
        parts = [tags[child] for child in children[:1]]
        return [", ".join([*dict.fromkeys(tags[c] for c in children)][:3])], "".join(parts[:1])
    if len(children) == len(tags) > 1:
        whole = "both" if len(tags) == 2 else f"all {len(tags)}"
        return [f"What {whole} {'factors' if level == 2 else 'branches'} share"], ""
    if length(" + ".join(parts)) > _NAME_ROOM:
        parts = [short[part] for part in parts[:2]]
    rest = [f"{len(children) - len(parts)} more"] * (len(children) > len(parts))
    parts = [part + mark for part, mark in zip(parts, marks, strict=False)]
    return [" + ".join(parts + rest)], "".join(tags[child] for child in children[:1])


def _unstopped(text: str) -> str:
    return text.removesuffix(".") or text
