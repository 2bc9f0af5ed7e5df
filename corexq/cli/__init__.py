"""The command line. Each command has a module here with `run(options)`."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from corexq import __version__
from corexq.cli.arguments import add_apply, add_demo, add_sample, add_tree
from corexq.cli.early_checks import check_early
from corexq.cli.steps import clear_line, showing_steps, step
from corexq.cli.topic_arguments import add_topics
from corexq.stream.threads import sparing_threads

_INTERRUPTED = 130  # what shells report for Ctrl-C
_MOST_WARNINGS_ALIKE = 3  # enough to show the kind, without burying the results


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"corexq: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Without `argv`, the process is the command."""
    options = _parser().parse_args(argv)
    if argv is None:  # so that `kill` and `timeout` leave no temporary files
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn_once()
            check_early(options)
            with showing_steps():
                # Only now, since the commands import torch and a slip should not wait for it.
                with step("Starting"):
                    command = _imported(options.command, is_process=argv is None)
                if options.command not in ("apply", "sample") and not options.force:
                    import_module("corexq.cli.results").refuse_foreign_results(options.out)
                # After the import, which loads the libraries whose threads are limited.
                with sparing_threads():
                    command.run(options)
    except KeyboardInterrupt as stop:
        _complain("interrupted", str(stop) or "no results were written")
        if argv is None:  # unloading torch takes long enough to draw a second Ctrl-C
            os._exit(_INTERRUPTED)
        return _INTERRUPTED
    except OSError as error:
        _complain("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return 1
    except (ValueError, TypeError, MemoryError, ImportError) as error:
        _complain("error", str(error) or type(error).__name__)
        return 1
    return 0


def _imported(command: str, is_process: bool) -> Any:
    """Modules live for ever, and looking among them for garbage takes a fifth of the start."""
    if not is_process:
        return import_module(f"corexq.cli.{command}")
    gc.disable()
    module = import_module(f"corexq.cli.{command}")
    gc.freeze()
    gc.enable()
    return module


def _complain(kind: str, message: object) -> None:
    line = "".join(filter(str.isprintable, " ".join(str(message).split())))
    with clear_line():
        print(f"corexq: {kind}: {line}", file=sys.stderr)


def _warn_once() -> Any:
    seen: dict[str, set[str]] = {}

    def show(message: Warning | str, *where: Any) -> None:
        # A large file is read in parts, and each part may give its own example of one fault.
        alike = seen.setdefault(" ".join(str(message).split()[:4]), set())
        if str(message) not in alike and len(alike) <= _MOST_WARNINGS_ALIKE:
            alike.add(str(message))
            more = len(alike) > _MOST_WARNINGS_ALIKE
            message = str(message).replace("See codebook_.", "See codebook.csv.")
            _complain("warning", "More warnings of that kind are not shown." if more else message)

    return show


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="corexq", description="Latent trees and topics by total correlation.")
    parser.add_argument("--version", action="version", version=f"corexq {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("tree", add_tree, "find the factors of a survey or other table"),
        ("topics", add_topics, "find the topics of documents"),
        ("apply", add_apply, "score new rows or documents with a saved model"),
        ("sample", add_sample, "draw synthetic rows from a saved model of a table"),
        ("demo", add_demo, "find the five personality traits in a real survey"),
    ):
        add_arguments(
            commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        )
    return parser
