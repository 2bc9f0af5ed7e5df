"""The arguments of the commands for tables, and those that all commands share."""

import argparse
from pathlib import Path
from typing import Any


def add_tree(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=as_path,
        metavar="FILE",
        help="CSV, TSV, xlsx, SPSS, Stata, SAS or .npy file, or a Parquet file or folder",
    )
    add_results_folder(parser)
    add = add_reading(parser, tables=True, documents=False)
    add(
        "--columns",
        nargs="+",
        action="extend",
        metavar="NAMES",
        help="use only these, such as E1:O10 or 'Q5_*'",
    )
    add_list(add, "--exclude", "NAMES", "leave these out")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="[NAMES=]CODE",
        help="a code that means no answer, in all columns or in these; may be repeated",
    )
    add_list(
        add, "--passive", "NAMES", "show these against the factors, but keep them out of the fit"
    )
    add("--labels", type=as_path, metavar="FILE", help="CSV file with column,label")
    add(
        "--type",
        action="append",
        type=_column_type,
        default=[],
        dest="types",
        metavar="NAMES=TYPE",
        help="ordinal, categorical, continuous, multiple, or an order such as 'low<mid<high'",
    )
    add(
        "--no-infer",
        action="store_false",
        dest="infer",
        help="guess no missing code, ID, passive column, careless row or multiple choice",
    )
    add = add_design(parser)
    add("--counts", metavar="COLUMN", help="how many times each row occurred")
    add = add_fitting(parser)
    add(
        "--layers",
        type=lambda text: "deep" if text.strip().lower() == "deep" else as_sizes(text),
        default=("auto", "auto"),
        metavar="SIZES",
        help="factors per layer, such as 5,1, or deep (default: auto)",
    )
    add(
        "--states",
        type=as_size,
        default=3,
        metavar="N",
        help="states per factor, or auto (default: 3)",
    )
    add(
        "--max-parents",
        type=lambda text: None if text.strip().lower() in ("any", "none") else _as_count(text),
        default=1,
        metavar="N",
        help="factors that a column may count towards, or any (default: 1)",
    )
    add("--linear", action="store_true", help="continuous factors, for numeric columns")
    add("--mi-estimator", metavar="NAME", help="how columns are matched to factors, such as ksg")
    add(
        "--stability",
        action=argparse.BooleanOptionalAction,
        help="measure each column's support by refitting (default: unless the table is large)",
    )
    _add_study(parser)
    _add_scores(parser)


def _add_study(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("study").add_argument
    add("--key", type=as_path, metavar="FILE", help="CSV file with column,scale, to fit and check")
    for flag, meaning in (
        ("--text", "columns of comments, whose topics are hung under the factors"),
        ("--given", "covariates, such as a site, that must not become factors"),
        ("--by", "compare the groups of these columns, and look for biased items"),
        ("--names", "for the factors in order, or as COLUMN=NAME, or a file of such pairs"),
        ("--flip", "factors to turn round, each by its name or by one of its columns"),
    ):
        add_list(add, flag, "NAMES", meaning)
    add(
        "--outcome", metavar="COLUMN", help="keep this out of the factors, and divide it among them"
    )
    add(
        "--topics",
        type=as_size,
        default="auto",
        metavar="N",
        help="for each --text (default: auto)",
    )
    add("--impute", action="store_true", help="also write imputed.csv, with the gaps filled")


def _add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("more columns beside a table's scores").add_argument
    add("--errors", action="store_true", help="standard errors")
    add("--means", action="store_true", help="plain means of the keyed answers")
    add("--quality", action="store_true", help="signs of careless answering")


def add_apply(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=as_path, metavar="MODEL", help="a saved model")
    parser.add_argument("file", type=as_path, metavar="FILE", help="new rows or documents")
    parser.add_argument(
        "--out",
        type=as_path,
        required=True,
        metavar="FILE",
        help="where to write the scores: .csv, .tsv, .xlsx or .parquet",
    )
    _add_keep(parser)
    _add_force(parser)
    add_reading(parser, tables=True, documents=True)
    _add_scores(parser)


def add_sample(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=as_path, metavar="MODEL", help="a saved model")
    add(
        "--out",
        type=as_path,
        default=Path("synthetic.csv"),
        metavar="FILE",
        help=".csv, .tsv, .xlsx or .parquet (default: synthetic.csv)",
    )
    add(
        "-n",
        "--n-samples",
        "--rows",
        type=_as_count,
        default=1000,
        metavar="N",
        help="how many rows (default: 1000)",
    )
    add(
        "--given",
        nargs="+",
        action="extend",
        type=_answer,
        default=[],
        metavar="NAME=ANSWER",
        help="answers that every row is to have",
    )
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add("--force", action="store_true", help="replace the file if it exists")


def add_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=as_path,
        default=Path("corexq-demo"),
        metavar="DIR",
        help="folder for the results (default: corexq-demo)",
    )
    _add_force(parser)


def add_results_folder(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=as_path, required=True, metavar="DIR", help="folder for the results")
    add(
        "--rows",
        action="store_false",
        dest="no_rows",
        help="show unusual rows, or each topic's typical passages, in the report",
    )
    add("--no-rows", action="store_true", default=True, help="show none (the default)")
    _add_keep(parser)
    _add_force(parser)


def _add_keep(parser: argparse.ArgumentParser) -> None:
    add_list(parser.add_argument, "--keep", "NAMES", "columns to copy into the scores")


def add_list(add: Any, flag: str, metavar: str, meaning: str) -> None:
    add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)


def _add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace files that corexq did not write"
    )


def add_reading(parser: argparse.ArgumentParser, tables: bool, documents: bool) -> Any:
    add = parser.add_argument_group("reading").add_argument
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or cp1252")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--id-column", metavar="COLUMN", help="copied to the scores (default: inferred)")
    if tables:
        add("--decimal", choices=[".", ","], metavar="MARK", help=". or , if 1,234 could be either")
        add("--one-row-per", metavar="COLUMN", help="join the rows of each ID, as of long data")
        add_list(
            add, "--names-from", "COLUMNS", "what tells one ID's rows apart (default: inferred)"
        )
    if documents:
        add("--text-column", metavar="COLUMN", help="holds the documents (default: inferred)")
        add("--embeddings", type=as_path, metavar="FILE", help=".npy file, a vector per document")
    return add


def add_design(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("how the sample was drawn").add_argument
    add("--weights", metavar="COLUMN", help="survey weights, whose scale does not matter")
    add("--strata", metavar="COLUMN", help="each row's stratum")
    add("--cluster", metavar="COLUMN", help="such as a school; or the person, to pair waves")
    add_list(add, "--replicates", "NAMES", "replicate weights, such as 'W_FSTR*'")
    add(
        "--replicate-method",
        choices=["fay", "brr", "jk1", "jk2", "bootstrap"],
        help="how those were made (default: inferred)",
    )
    add("--rho", type=float, default=0.5, metavar="X", help="Fay's coefficient (default: 0.5)")
    return add


def add_fitting(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("fitting").add_argument
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add("--device", default="cpu", help="cpu or cuda (default: cpu)")
    return add


def as_path(text: str) -> Path:
    return Path(text).expanduser()


def as_size(text: str) -> int | str:
    text = text.strip().lower()
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number above 0 nor auto")
    return text if text == "auto" else int(text)


def _as_count(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _answer(text: str) -> tuple[str, str]:
    name, _, answer = text.partition("=")
    if not name or not answer:
        raise argparse.ArgumentTypeError(f"{text!r} is not like q1=5")
    return name, answer


def as_sizes(text: str) -> tuple[int | str, ...]:
    return tuple(map(as_size, text.split(",")))


def _column_type(text: str) -> tuple[str, str | list[str]]:
    names, _, kind = text.rpartition("=")
    if not names:
        raise argparse.ArgumentTypeError(f"{text!r} is not like region=categorical")
    return names, kind.split("<") if "<" in kind else kind.lower()
