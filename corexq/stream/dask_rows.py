"""The reducer on Dask: the same functions run on the workers, and only their sums come back."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import cloudpickle
import dask

from corexq.stream.rows import Part, Result, Rows

_FAN_IN = 8  # sums per task, so that no worker holds them all


class DaskRows(Rows[Part]):
    """Rows whose `partitions` are delayed lists of parts."""

    def __init__(self, partitions: list[Any]) -> None:
        super().__init__(self._fetch)
        self.partitions = partitions

    def _fetch(self) -> Iterator[Part]:
        for partition in self.partitions:
            yield from partition.compute()

    def through(self, stream: Callable[[Iterable[Part]], Iterable[Result]]) -> "DaskRows[Result]":
        shared = _shared(stream)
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
        shared = _shared(combine)
        level = [dask.delayed(_combined)(shared, p) for p in self.map(function, *args).partitions]  # type: ignore[attr-defined]
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_combined)(shared, *group) for group in groups]
        results = level[0].compute()
        if not results:
            raise ValueError("The data have no rows.")
        return results[0]


def _shared(function: Callable[..., Any]) -> Any:
    """One task that holds a function and its parameters, so that they are sent once per worker.

    It holds them as bytes. Live objects fill their caches while in use, and a worker that pickled
    one for its neighbour at that moment would fail, and leave the fit waiting for ever.
    """
    return dask.delayed(cloudpickle.dumps(function), traverse=False)


def _streamed(stream: bytes, parts: list[Any]) -> list[Any]:
    return list(cloudpickle.loads(stream)(parts))


def _combined(combine: bytes, *lists: list[Any]) -> list[Any]:
    """The lists' items as one item in a list, which is empty for partitions with no rows."""
    items = [item for items in lists for item in items]
    return [reduce(cloudpickle.loads(combine), items)] if items else []
