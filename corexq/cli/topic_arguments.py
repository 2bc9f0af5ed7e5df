"""The arguments of `corexq topics`."""

import argparse

from corexq.cli.arguments import (
    add_design,
    add_fitting,
    add_list,
    add_reading,
    add_results_folder,
    as_path,
    as_size,
    as_sizes,
)


def add_topics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=as_path,
        metavar="FILE_OR_FOLDER",
        help="a table or JSON Lines, a .txt file with a document per line, or a folder of text "
        "or Parquet files",
    )
    add_results_folder(parser)
    add_reading(parser, tables=False, documents=True)
    add = add_fitting(parser)
    add("--topics", type=as_size, metavar="N", help="a number or auto (default: 20)")
    add("--anchors", type=as_path, metavar="FILE", help="lines such as 'space: nasa, orbit'")
    add(
        "--known",
        metavar="COLUMN",
        help="the codes of some documents, such as 'Food; Price' or 'none'",
    )
    add_list(add, "--stop-words", "WORDS", "more words to skip, or a .txt file of them")
    add("--solver", choices=("auto", "passages", "word_groups"), help="(default: auto)")
    add("--passages", action="store_true", help="write where each topic is, in passages.csv")
    add("--embedder", metavar="NAME", help="a sentence-transformers model's name or folder")
    add("--stability", action="store_true", help="measure each topic's support by refitting")
    add(
        "--layers",
        type=as_sizes,
        default=("auto",),
        metavar="SIZES",
        help="factors per layer above the topics, such as 8,1 (default: auto)",
    )
    add_design(parser)
    add = parser.add_argument_group("shares").add_argument
    add_list(add, "--by", "COLUMNS", "compare the groups of these columns, in comparison.csv")
    add("--freq", metavar="PERIOD", help="group the times in --by, such as by W, M, Q or Y")
    add = parser.add_argument_group("editing, in this order").add_argument
    add("--model", type=as_path, metavar="FILE", help="start from a saved model, not a new fit")
    add("--update", action="store_true", help="add these documents and their new subjects to it")
    add(
        "--new-topics",
        type=int,
        metavar="N",
        help="how many that adds (default: as many as needed)",
    )
    add_list(add, "--merge", "TOPICS", "such as 3,7 for one merge, or 3,7 4,9 for two")
    add_list(add, "--split", "TOPICS", "divide each of these in two")
    add_list(add, "--drop", "TOPICS", "remove these")
    add_list(add, "--names", "NAMES", "for the topics in order, or such as 3=Delivery")
