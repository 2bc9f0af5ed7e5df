"""A line in the terminal that says what a command is doing, and for how long it has run.

Most steps have nothing to count, so a thread keeps the line going. Steps that do count show their
own bars beneath it.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TICK = 0.5  # seconds
_WIDTH = 40  # characters that the line may take
_names = ["Working"]
_writing = threading.RLock()


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name what is being done in a block, or in a function."""
    _names.append(name)
    try:
        yield
    finally:
        _names.pop()


@contextmanager
def showing_steps() -> Iterator[None]:
    """Show the line while the block runs, if it takes a while. In a log it would be clutter."""
    from corexq.stream.progress import progress_bar  # --help need not wait for it

    done = threading.Event()

    def tick() -> None:
        while not done.wait(_TICK):
            with _writing:
                bar.set_description_str(_names[-1], refresh=False)
                bar.update()

    with progress_bar(sys.stderr.isatty(), _names[-1], "ticks") as bar:
        bar.bar_format = "{desc} [{elapsed}]"
        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


@contextmanager
def clear_line() -> Iterator[None]:
    """Make room to print. The line comes back beneath what is printed."""
    with _writing:
        if sys.stderr.isatty():
            print(f"\r{'':{_WIDTH}}\r", end="", file=sys.stderr, flush=True)
        yield
