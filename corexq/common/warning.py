"""Warnings that point at the user's own line."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_said: ContextVar[set[str]] = ContextVar("said")


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """For a call that puts several questions to the same rows, which all meet the same faults."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


def warn(message: str) -> None:
    """Warn from the first frame outside the library, however deep the call."""
    if message in (said := _said.get(set())):
        return
    said.add(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
