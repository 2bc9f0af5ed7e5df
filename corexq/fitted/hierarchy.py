"""Layers stacked so that each explains the factors of the one below."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, repeat
from typing import Any

import numpy as np

from corexq.common.options import whole_number
from corexq.fitted.layer import Layer, NewNames
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source

Level = int | str  # from 1 for the first layer, or "all"


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A layer's depth counts from 0, and its level, which is what users give, from 1."""

    layers: tuple[Layer, ...]
    comments: Mapping[Any, Topics] = field(default_factory=dict)  # by column of a table

    @property
    def first(self) -> Layer:
        """The layer that reads the user's data."""
        return self.layers[0]

    @property
    def table(self) -> TableLayer:
        """The same, for questions that only a table's model is asked."""
        assert isinstance(self.first, TableLayer)
        return self.first

    @property
    def tcs(self) -> np.ndarray:
        """(n_layers,)"""
        return np.array([layer.tc for layer in self.layers])

    def reads_below(self, depth: int) -> bool:
        """Whether there is a layer at this depth that has a column for each factor below it."""
        if not 0 < depth < len(self.layers):
            return False
        return len(self.layers[depth].column_names) == self.layers[depth - 1].n_factors

    def check_branches(self) -> None:
        if len(self.layers) > 1 and not self.reads_below(1):
            raise ValueError("The topics have been edited. Call refit_branches(texts) on the tree.")

    def depths(self, level: Level) -> range:
        self.check_branches()
        count = len(self.layers)
        if level == "all":
            return range(count)
        why = f'The model has {count} layer(s); "all" gives every one.'
        depth = whole_number("level", level, 1, count, why) - 1
        return range(depth, depth + 1)

    def at(self, level: Level) -> Layer:
        return self.layers[self.depths(level)[0]]

    def names(self, level: Level) -> list[str]:
        return [name for depth in self.depths(level) for name in self.layers[depth].names]

    def open(self, X: Any, sample_weight: Any = None, embeddings: Any = None) -> Source:
        """New rows, as the first layer takes them."""
        if isinstance(self.first, Topics):
            return self.first.open(X, sample_weight, embeddings=embeddings)
        if embeddings is not None:
            raise TypeError("embeddings are for a TopicModel, or a tree whose first layer is one.")
        return self.first.open(X, sample_weight)

    def climb(self, chunk: Chunk, n_layers: int) -> Iterator[tuple[Any, Chunk]]:
        """Pass a chunk upward: each of the lowest layers, with the rows as it reads them."""
        for depth, layer in enumerate(self.layers[:n_layers]):
            if self.is_joint(depth):
                chunk = self.layers[depth - 1].factors.passed_up(chunk)  # type: ignore[attr-defined]
            elif depth:
                chunk = Chunk(self.layers[depth - 1].upward(chunk), chunk.weights, chunk.start)
            yield layer, chunk

    def is_joint(self, depth: int) -> bool:
        """Whether a layer was fitted with the one below, and so reads its posteriors."""
        return depth > 0 and getattr(self.layers[depth], "composite", None) is not None

    def upward(self, chunk: Chunk) -> np.ndarray:
        """The columns of a layer that is stacked on all of these."""
        *_, (top, rows) = self.climb(chunk, len(self.layers))
        return top.upward(rows)

    def side_by_side(
        self, result: Callable[[Any, Chunk], np.ndarray], depths: range, chunk: Chunk
    ) -> np.ndarray:
        """`result(layer, chunk)` of some layers, joined along the factors."""
        steps = list(self.climb(chunk, depths.stop))[depths.start :]
        return np.concatenate([result(*step) for step in steps], axis=1)

    def scores_and_errors(self, depths: range, chunk: Chunk) -> np.ndarray:
        """(2, n_rows, n_factors) over a table."""
        layers: Any = self.layers[: depths.stop]
        found = [np.stack(layers[0].factors.scores_and_errors(chunk))]
        steps = islice(self.climb(chunk, depths.stop), 1, None)
        reads_states = not all(layer.composite for layer in layers[1:])
        for layer, rows in steps if reads_states else zip(layers[1:], repeat(None)):
            found.append(layer.scores_above(found[-1], rows))
        return np.concatenate(found[depths.start :], 2)

    def with_layer(self, depth: int, layer: Layer) -> "Hierarchy":
        return replace(self, layers=(*self.layers[:depth], layer, *self.layers[depth + 1 :]))

    def renamed(self, depth: int, names: NewNames) -> "Hierarchy":
        """With new names for a layer's factors, which are the columns of the next."""
        layer = self.layers[depth].renamed(names)
        renamed = self.with_layer(depth, layer)
        if not self.reads_below(depth + 1):
            return renamed
        return renamed.with_layer(depth + 1, self.layers[depth + 1].with_column_names(layer.names))

    def flipped(self, depth: int, factor: int | str) -> "Hierarchy":
        """With a factor turned round. Above it, only a parent with no other child turns too."""
        layer = self.layers[depth]
        assert isinstance(layer, TableLayer)
        j = layer.position(factor)
        flipped = self.with_layer(depth, layer.flipped(j))
        if not self.reads_below(depth + 1):
            return flipped
        above = self.layers[depth + 1]
        assert isinstance(above, TableLayer)
        flipped = flipped.with_layer(depth + 1, above.mirrored(j, layer.factors.top))
        if j in above.lone_columns:
            return flipped.flipped(depth + 1, int(above.groups[j]))
        return flipped
