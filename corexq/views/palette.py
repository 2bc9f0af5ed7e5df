"""The colours that drawings, plots and reports share."""

import numpy as np

from corexq.tree import Tree

INK = "#1f2933"
MUTED = "#6b7580"
FAINT = "#c5ccd3"
SLATE = "#52606d"  # what belongs to no branch
ALERT = "#b42318"

# Neighbours differ in lightness as well as hue, for readers who confuse red and green.
COLOURS = (
    "#2f6fb5", "#e07b1a", "#1f9478", "#cc3f55", "#7b5bbf",
    "#b3950f", "#1ba3c6", "#c2549d", "#6b9a2f", "#96603f",
)  # fmt: skip


def colour(position: int) -> str:
    """The colour of the series at `position`."""
    return COLOURS[position % len(COLOURS)]


def tint(hex_colour: str, strength: float) -> str:
    """`hex_colour` mixed with white; a strength of 1 leaves it as it is."""
    channels = bytes.fromhex(hex_colour[1:])
    return "#" + bytes(round(255 - strength * (255 - value)) for value in channels).hex()


def branch_colours(tree: Tree) -> list[list[str]]:
    """A colour for each node of each level.

    The branches are the factors of the lowest layer that has a colour for each.
    """
    colours = [[SLATE] * len(level) for level in tree.levels]
    layers = range(1, len(tree.levels))
    branches = next((n for n in layers if 1 < len(tree.levels[n]) <= len(COLOURS)), 1)
    colours[branches] = [colour(position) for position in range(len(colours[branches]))]
    for level in reversed(range(branches)):
        for position, node in enumerate(tree.levels[level]):
            if node.parent >= 0:
                colours[level][position] = colours[level + 1][node.parent]
    for level in layers:
        for position, node in enumerate(tree.levels[level]):
            if node.dead:
                colours[level][position] = FAINT
    return colours


def answer_colours(n_answers: int) -> list[str]:
    """Colours from orange through grey to blue, all light enough to write on."""
    stops = np.array(
        [[232, 142, 60], [247, 205, 160], [228, 230, 233], [168, 201, 234], [92, 148, 208]]
    )
    places = np.linspace(0, len(stops) - 1, n_answers)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return ["#" + bytes(map(round, mixed)).hex() for mixed in zip(*channels, strict=True)]
