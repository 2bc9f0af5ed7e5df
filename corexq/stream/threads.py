"""When to use threads.

A parallel product waits for its slowest thread. If other processes hold the cores, each small one
waits a whole time slice, and a fit takes fifty times as long. So small products get one thread.
Large ones get the caller's, and so do separate batches, which never wait for each other.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")

_LARGE_PRODUCT = 1e8  # multiplications; they take several time slices


class _Caller(threading.local):
    n_threads = 0  # that this thread may use; 0 outside the library


_caller, _lock = _Caller(), threading.Lock()
_inside: list[tuple[int, Any]] = []  # per thread in the library: the settings that the first found


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _torch_threads() -> int:
    """Torch's setting, or 0 if it is not loaded: most estimators do without its slow import."""
    return import_module("torch").get_num_threads() if "torch" in sys.modules else 0


def _set_torch_threads(n_threads: int) -> None:
    if n_threads and _torch_threads() not in (0, n_threads):
        import_module("torch").set_num_threads(n_threads)


def allowed_threads() -> int:
    """How many threads the caller has left to work that never waits between them."""
    return max(_caller.n_threads, 1)


@contextmanager
def sparing_threads() -> Iterator[None]:
    """Run on one thread but where this module allows more, and then put the settings back."""
    if _caller.n_threads:
        yield
        return
    with _lock:
        _inside.append(_inside[0] if _inside else (_torch_threads(), _blas().limit(limits=1)))
        n_threads, limits = _inside[0]
        _caller.n_threads = n_threads or limits.get_original_num_threads().get("blas") or 1
        _set_torch_threads(1 if n_threads else 0)
    try:
        yield
    finally:
        with _lock:
            _inside.pop()
            _caller.n_threads = 0
            if not _inside:
                limits.restore_original_limits()
            _set_torch_threads(n_threads)


@contextmanager
def threads_for(n_multiplications: float) -> Iterator[None]:
    """The caller's threads for torch if a product is large enough to gain from them, or one."""
    before = _torch_threads()
    _set_torch_threads(_caller.n_threads if n_multiplications >= _LARGE_PRODUCT else 1)
    try:
        yield
    finally:
        _set_torch_threads(before)


def in_parallel(function: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """`map`, with a part for each of the caller's threads at a time."""
    parts = iter(parts)
    first = list(islice(parts, 2)) if _caller.n_threads > 1 else []
    if len(first) < 2:
        yield from map(function, chain(first, parts))
        return
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_caller.n_threads, initializer=_as_worker) as pool:
        for part in chain(first, parts):
            waiting.append(pool.submit(function, part))
            if len(waiting) > _caller.n_threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _as_worker() -> None:
    _caller.n_threads = 1
    _set_torch_threads(1)
