"""What the commands print."""

import os
import sys
from collections.abc import Iterable

from corexq.cli.steps import clear_line
from corexq.views.text import clean


def say(line: str, indent: int = 0) -> None:
    """Print a line that may quote the user's text, whatever the terminal can show."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        with clear_line():
            print(
                " " * indent + clean(line).encode(encoding, "replace").decode(encoding), flush=True
            )
    except BrokenPipeError:  # as after `| head`: the results are still wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say_read(what: str, source: object, notes: Iterable[str]) -> None:
    """Say what was read, and what was inferred about it."""
    say(f"Read {what} from {source}.")
    for note in notes:
        say(note, indent=2)
