"""The reducer on Dask: the same functions run on the workers, and only their sums come back."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import dask

from corexq.engine.rows import Part, Result, Rows

_FAN_IN = 8


class DaskRows(Rows[Part]):
    """Rows whose `partitions` are delayed lists of parts."""

    def __init__(self, partitions: list[Any]) -> None:
        super().__init__(self._fetch)
        self.partitions = partitions

    def _fetch(self) -> Iterator[Part]:
        for partition in self.partitions:
            yield from partition.compute()

    def through(self, stream: Callable[[Iterable[Part]], Iterable[Result]]) -> "DaskRows[Result]":
        # One task holds the function and its parameters, so they are sent once per worker.
        shared = dask.delayed(_Opaque(stream), traverse=False)
        return DaskRows([dask.delayed(_streamed)(shared, parts) for parts in self.partitions])

    def kept(self) -> "DaskRows[Part]":
        """Persist on the workers. Dask spills what does not fit, and recomputes what is lost."""
        return DaskRows(list(dask.persist(*self.partitions)))

    def fold(
        self,
        combine: Callable[[Result, Result], Result],
        function: Callable[..., Result],
        *args: Any,
    ) -> Result:
        shared = dask.delayed(_Opaque(combine), traverse=False)
        level = [dask.delayed(_combined)(shared, p) for p in self.map(function, *args).partitions]  # type: ignore[attr-defined]
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_combined)(shared, *group) for group in groups]
        results = level[0].compute()
        if not results:
            raise ValueError("The data have no rows.")
        return results[0]


class _Opaque:
    """Keeps Dask from looking inside, or calling, a function that is only an argument."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _streamed(stream: _Opaque, parts: list[Any]) -> list[Any]:
    return list(stream.function(parts))


def _combined(combine: _Opaque, *lists: list[Any]) -> list[Any]:
    """The lists' items as one item in a list, which is empty for partitions with no rows."""
    items = [item for items in lists for item in items]
    return [reduce(combine.function, items)] if items else []
