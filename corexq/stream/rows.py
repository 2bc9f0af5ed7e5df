"""The one reducer: a pure function of each batch of rows, added up over the batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, Generic, TypeVar

from corexq.stream.threads import in_parallel, sparing_threads

Part = TypeVar("Part")
Result = TypeVar("Result")

_CACHED_CELLS = 32_768


def cached_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """So few rows at a time that the steps on their cells stay in the processor's cache."""
    step = max(_CACHED_CELLS // max(n_columns, 1), 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def add(left: Any, right: Any) -> Any:
    """Add two statistics: numbers, arrays, tensors, or tuples of those."""
    if not isinstance(left, tuple):
        return left + right
    return _like(left, [add(*pair) for pair in zip(left, right, strict=True)])


def scaled(statistic: Any, factor: float) -> Any:
    """A statistic as if each row weighed `factor` times as much."""
    if not isinstance(statistic, tuple):
        return statistic * factor
    return _like(statistic, [scaled(part, factor) for part in statistic])


def towards(start: Any, end: Any, share: float) -> Any:
    """The statistic that lies this share of the way from one to the other, or beyond."""
    if not isinstance(start, tuple):
        return start.lerp(end, share) if hasattr(start, "lerp") else start + (end - start) * share
    return _like(start, [towards(*pair, share) for pair in zip(start, end, strict=True)])


def _like(statistic: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return tuple(parts) if type(statistic) is tuple else type(statistic)(*parts)


class Rows(Generic[Part]):
    """A data set as a sequence of parts that can be read any number of times.

    `budget` is how many bytes `kept` may hold on to. If the parts are a sample, `whole` has the
    data that it was drawn from, and follows it through every step.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[Part]],
        budget: float = float("inf"),
        whole: "Rows[Part] | None" = None,
    ) -> None:
        self.read = read
        self.budget = budget
        self.whole = whole

    @classmethod
    def of(cls, *parts: Part) -> "Rows[Part]":
        return cls(lambda: parts)

    @property
    def all(self) -> "Rows[Part]":
        """Every row, whether or not these are a sample."""
        return self.whole or self

    def __iter__(self) -> Iterator[Part]:
        return iter(self.read())

    def through(self, stream: Callable[[Iterable[Part]], Iterable[Result]]) -> "Rows[Result]":
        """Pass the parts through a generator, which may split or join them, on every read."""
        whole = self.whole.through(stream) if self.whole else None
        return Rows(lambda: stream(self), self.budget, whole)

    def map(self, function: Callable[..., Result], *args: Any) -> "Rows[Result]":
        """Apply `function(part, *args)` to each part on every read."""
        return self.through(lambda parts: (function(part, *args) for part in parts))

    def kept(self) -> "Rows[Part]":
        """The same rows, computed once if their `nbytes` fit in the budget."""
        parts, size = [], 0
        for part in self:
            parts.append(part)
            size += part.nbytes  # type: ignore[attr-defined]
            if size > self.budget:
                return self
        return Rows(lambda: parts, self.budget, self.whole)

    def fold(
        self,
        combine: Callable[[Result, Result], Result],
        function: Callable[..., Result],
        *args: Any,
    ) -> Result:
        """Combine `function(part, *args)` over the parts; `combine` must be associative."""
        with sparing_threads():
            return reduce(combine, in_parallel(lambda part: function(part, *args), self))

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        """Add `function(part, *args)` over the parts."""
        return self.fold(add, function, *args)
