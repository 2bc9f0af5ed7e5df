"""Processor time and peak memory of a fit. Memory is read from Linux's /proc."""

import ctypes
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from timeit import timeit
from typing import Any, NamedTuple

import numpy as np

Row = dict[str, Any]  # a line of a benchmark's table


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the whole process: its imports, the data and the fit
    added_gb: float  # how far the fit raised it


def measured(fit: Callable[[], Any], repeats: int = 1) -> tuple[Any, Cost]:
    """The fit's result, its median time, and the memory of its first run."""
    ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before, seconds, peaks = _peak_gb(), [], []
    for _ in range(repeats):
        start = time.process_time()
        result = fit()
        seconds.append(time.process_time() - start)
        peaks.append(_peak_gb())
    return result, Cost(float(np.median(seconds)), peaks[0], peaks[0] - before)


def least_seconds(*calls: Callable[[], Any], repeats: int = 3) -> list[float]:
    """Each call's best time. They run in turn, so that a busy spell of the machine hits all."""
    runs = [
        [timeit(call, number=1, timer=time.process_time) for call in calls] for _ in range(repeats)
    ]
    return np.min(runs, axis=0).tolist()


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """A function's result from a new process, so that no earlier fit counts in its memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _peak_gb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-9
