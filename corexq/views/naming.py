"""What columns and factors are called in drawings, plots and reports."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any, TypeAlias

import pandas as pd

from corexq.common.warning import warn
from corexq.tree import Tree
from corexq.views.text import clean, clip, length, opening

Labels: TypeAlias = Mapping[Any, str] | pd.Series | pd.DataFrame
Names = Mapping[Any, str] | Sequence[str]

_LONG_LABEL = 72  # letters; about one line of a drawing
_SHORTEST_STEM = 30  # letters; a shorter shared opening buries nothing
_NAME_ROOM = 44  # letters; two lines of a factor's box
_STEM = re.compile(r".*(?:[.?:!]| [-–—|]) ")


class Wording:
    """The wording of columns; one that has no label goes by its name.

    The items of a grid question repeat the question, which buries the part that differs.
    `brief` shortens such a shared stem, and `gist` drops it.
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
        self._stems = _shared_stems(self._full.values())

    def full(self, column: Any) -> str:
        """The whole label."""
        return self._full.get(str(column)) or clean(column)

    def gist(self, column: Any) -> str:
        """The label without the stem that it shares with other columns."""
        label = self.full(column)
        return label[self._stems.get(label, 0) :]

    def brief(self, column: Any, room: int = _LONG_LABEL) -> str:
        """The label, with a shared stem shortened to fit in `room`."""
        label, gist = self.full(column), self.gist(column)
        if label == gist or length(label) <= room:
            return label
        stem = label[: len(label) - len(gist)]
        return f"{opening(stem, max(room - length(gist) - 1, 18)).rstrip()} {gist}"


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


def _shared_stems(labels: Iterable[str]) -> dict[str, int]:
    """For each label that opens with the same sentences as another, their length."""
    stems: dict[str, int] = {}
    for pair in pairwise(sorted({label for label in labels if len(label) > _SHORTEST_STEM})):
        stem = _STEM.match(_common_start(pair))
        if stem and stem.end() >= _SHORTEST_STEM:
            for label in pair:
                stems[label] = max(stems.get(label, 0), stem.end())
    return stems


def _common_start(texts: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in shared)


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
            if factor in (node.name, node.title or node.name) or (level, factor) == (1, position):
                return level, position
    known = ", ".join(node.title or node.name for level in tree.levels[1:] for node in level)
    raise ValueError(f"There is no factor {factor!r}. The model has: {clip(known, 200) or 'none'}.")


def factor_names(tree: Tree, wording: Wording) -> list[list[str]]:
    """What each node of each level is called: its title, or else its strongest columns."""
    names = [[wording.full(node.name) for node in tree.levels[0]]]
    taken: set[str] = set()
    leading = [[node.name] for node in tree.levels[0]]
    for level in range(1, len(tree.levels)):
        members = tree.children(level)
        leading = [
            [column for child in children[:3] for column in leading[child][:1]]
            for children in members
        ]
        names.append([])
        for position, node in enumerate(tree.levels[level]):
            offers = _short_lists(leading[position], wording)
            if level == 1:
                offers += _long_names(leading[position], wording)
            free = (name for name in offers if name and name not in taken)
            fallback = node.name if level == 1 else f"Layer {level}, factor {position}"
            children = members[position]
            passed_up = names[-2][children[0]] if level > 1 and len(children) == 1 else ""
            names[-1].append(clean(node.title or "") or passed_up or next(free, fallback))
            taken.add(names[-1][-1])
            if node.title:
                leading[position] = [node.title]  # for the layer above to be named after
    return names


def _short_lists(columns: list[str], wording: Wording) -> list[str]:
    """Lists of the columns' labels, or of their names, that are short enough to be a name."""
    gists = [wording.gist(column) for column in columns]
    lists = [parts for parts in (gists, gists[:2], columns, columns[:2]) if not _sentences(parts)]
    names = (clean(", ".join(parts)) for parts in lists)
    return [name for name in names if length(name) <= _NAME_ROOM]


def _sentences(parts: list[str]) -> bool:
    return any(part.endswith((".", "?")) for part in parts[:-1])


def _long_names(columns: list[str], wording: Wording) -> list[str]:
    """The question that the columns share, if any, and the strongest column's label."""
    starts = [_common_start(texts) for texts in ([*map(wording.full, columns)], columns)]
    shared = [clean(start) for start in starts if len(columns) > 1 and len(start) > _NAME_ROOM]
    strongest = [clip(wording.brief(column, _LONG_LABEL), _LONG_LABEL) for column in columns[:1]]
    return [opening(question, _NAME_ROOM) for question in shared] + strongest
