"""When to use threads.

A parallel product waits for its slowest thread. If other processes hold the cores, each small one
waits a whole time slice, and a fit takes fifty times as long. So small products get one thread.
Large ones get the caller's, and so do separate batches, which never wait for each other.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import torch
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


@contextmanager
def sparing_threads() -> Iterator[None]:
    """Run on one thread but where this module allows more, and then put the settings back."""
    if _caller.n_threads:
        yield
        return
    with _lock:
        _inside.append(
            _inside[0] if _inside else (torch.get_num_threads(), _blas().limit(limits=1))
        )
        _caller.n_threads = _inside[0][0]
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            (n_threads, limits), _caller.n_threads = _inside.pop(), 0
            if not _inside:
                limits.restore_original_limits()
            torch.set_num_threads(n_threads)


@contextmanager
def threads_for(n_multiplications: float) -> Iterator[None]:
    """The caller's threads, if a product is large enough to gain from them."""
    if _caller.n_threads < 2 or n_multiplications < _LARGE_PRODUCT:
        yield
        return
    torch.set_num_threads(_caller.n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(1)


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
    torch.set_num_threads(1)
