"""The arguments of `corexq topics`."""

import argparse

from corexq.cli.arguments import (
    add_fitting,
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
    add("--topics", type=as_size, default=20, metavar="N", help="a number or auto (default: 20)")
    add("--anchors", type=as_path, metavar="FILE", help="lines such as 'space: nasa, orbit'")
    add(
        "--layers",
        type=as_sizes,
        default=("auto",),
        metavar="SIZES",
        help="factors per layer above the topics, such as 8,1 (default: auto)",
    )
