"""The command line. Each command has a module here with `run(options)`."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from corexq import __version__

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
            # Only now, since the commands import torch and `--help` should not wait for it.
            import_module(f"corexq.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        _complain("interrupted", "no results were written")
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


def _complain(kind: str, message: object) -> None:
    line = "".join(filter(str.isprintable, " ".join(str(message).split())))
    print(f"corexq: {kind}: {line}", file=sys.stderr)


def _warn_once() -> Any:
    seen: dict[str, set[str]] = {}

    def show(message: Warning | str, *where: Any) -> None:
        # A large file is read in parts, and each part may give its own example of one fault.
        alike = seen.setdefault(" ".join(str(message).split()[:4]), set())
        if str(message) not in alike and len(alike) <= _MOST_WARNINGS_ALIKE:
            alike.add(str(message))
            more = len(alike) > _MOST_WARNINGS_ALIKE
            _complain("warning", "More warnings of that kind are not shown." if more else message)

    return show


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="corexq", description="Latent trees and topics by total correlation.")
    parser.add_argument("--version", action="version", version=f"corexq {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("tree", _tree, "find the factors of a survey or other table"),
        ("topics", _topics, "find the topics of documents"),
        ("apply", _apply, "score new rows or documents with a saved model"),
        ("demo", _demo, "find the five personality traits in a real survey"),
    ):
        add_arguments(
            commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        )
    return parser


def _tree(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=_path,
        metavar="FILE",
        help="CSV, TSV, xlsx, SPSS or .npy file, or a Parquet file or folder",
    )
    _results_folder(parser)
    add = _reading(parser, tables=True, documents=False)
    add(
        "--columns",
        nargs="+",
        action="extend",
        metavar="NAMES",
        help="use only these, such as age,E1:O10",
    )
    add(
        "--exclude", nargs="+", action="extend", default=[], metavar="NAMES", help="leave these out"
    )
    add(
        "--missing",
        action="extend",
        type=_codes,
        default=[],
        metavar="CODE",
        help="a code that means no answer; may be repeated",
    )
    add("--labels", type=_path, metavar="FILE", help="CSV file with column,label")
    add(
        "--type",
        action="append",
        type=_column_type,
        default=[],
        dest="types",
        metavar="NAMES=TYPE",
        help="ordinal, categorical, continuous, or answers in order such as 'low<mid<high'",
    )
    add("--weights", metavar="COLUMN", help="survey weights, whose scale does not matter")
    add("--counts", metavar="COLUMN", help="how many times each row occurred")
    add = _fitting(parser)
    add(
        "--layers",
        type=_sizes,
        default=("auto", "auto"),
        metavar="SIZES",
        help="factors per layer, such as 5,1 (default: auto)",
    )
    add("--states", type=int, default=3, metavar="N", help="states per factor (default: 3)")
    add("--linear", action="store_true", help="continuous factors, for numeric columns")
    add("--mi-estimator", metavar="NAME", help="how columns are matched to factors, such as ksg")
    add(
        "--stability",
        action=argparse.BooleanOptionalAction,
        help="measure each column's support by refitting (default: unless the table is large)",
    )


def _topics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=_path,
        metavar="FILE_OR_FOLDER",
        help="a table or JSON Lines, a .txt file with a document per line, or a folder of text "
        "or Parquet files",
    )
    _results_folder(parser)
    _reading(parser, tables=False, documents=True)
    add = _fitting(parser)
    add("--topics", type=_size, default=20, metavar="N", help="a number or auto (default: 20)")
    add("--anchors", type=_path, metavar="FILE", help="lines such as 'space: nasa, orbit'")
    add(
        "--layers",
        type=_sizes,
        default=("auto",),
        metavar="SIZES",
        help="factors per layer above the topics, such as 8,1 (default: auto)",
    )


def _apply(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=_path, metavar="MODEL", help="a saved model")
    parser.add_argument("file", type=_path, metavar="FILE", help="new rows or documents")
    parser.add_argument(
        "--out", type=_path, required=True, metavar="CSV", help="where to write the scores"
    )
    _reading(parser, tables=True, documents=True)


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=_path,
        default=Path("corexq-demo"),
        metavar="DIR",
        help="folder for the results (default: corexq-demo)",
    )


def _results_folder(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=_path, required=True, metavar="DIR", help="folder for the results")
    add("--no-rows", action="store_true", help="keep single rows and documents out of the report")


def _reading(parser: argparse.ArgumentParser, tables: bool, documents: bool) -> Any:
    add = parser.add_argument_group("reading").add_argument
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or cp1252")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--id-column", metavar="COLUMN", help="copied to the scores (default: inferred)")
    if tables:
        add("--decimal", choices=[".", ","], metavar="MARK", help=". or , if 1,234 could be either")
    if documents:
        add("--text-column", metavar="COLUMN", help="holds the documents (default: inferred)")
    return add


def _fitting(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("fitting").add_argument
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add("--device", default="cpu", help="cpu or cuda (default: cpu)")
    return add


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _size(text: str) -> int | str:
    text = text.strip().lower()
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number above 0 nor auto")
    return text if text == "auto" else int(text)


def _sizes(text: str) -> tuple[int | str, ...]:
    return tuple(map(_size, text.split(",")))


def _codes(text: str) -> list[float | str]:
    """Several numbers may share one option. A worded answer may hold commas, so it is whole."""
    from corexq.common.numbers import as_number  # loads pandas, which `--help` should not wait for

    codes = [code for part in text.split(",") if (code := as_number(part)) is not None]
    if len(codes) <= text.count(","):
        return [text]
    return [int(code) if code.is_integer() else code for code in codes]


def _column_type(text: str) -> tuple[str, str | list[str]]:
    names, _, kind = text.rpartition("=")
    if not names:
        raise argparse.ArgumentTypeError(f"{text!r} is not like region=categorical")
    return names, kind.split("<") if "<" in kind else kind.lower()
