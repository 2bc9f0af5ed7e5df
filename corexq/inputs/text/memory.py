"""Remembering how texts were cut up, for as long as one job lasts."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_BUDGET = 128e6  # bytes; a corpus that is read from disk must not pile up in memory

_memory: ContextVar[dict[Hashable, Any] | None] = ContextVar("memory", default=None)


@contextmanager
def cutting_texts_once() -> Iterator[None]:
    """For a job of several calls on the same texts. Nothing of them is kept afterwards."""
    outer = _memory.get()
    token = _memory.set({} if outer is None else outer)
    try:
        yield
    finally:
        _memory.reset(token)


def remembered(cut: Callable[..., Any], texts: list[str], *settings: Hashable) -> Any:
    """`cut(texts, *settings)`, whose result has `nbytes`."""
    memory = _memory.get()
    if memory is None:
        return cut(texts, *settings)
    key = hash(tuple(texts)), len(texts), settings  # the texts themselves would fill the budget
    if key in memory:
        return memory[key]
    result = cut(texts, *settings)
    if result.nbytes + sum(known.nbytes for known in memory.values()) <= _BUDGET:
        memory[key] = result
    return result
