"""`corexq topics`: from documents to a folder of results."""

from argparse import Namespace
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from corexq.cli.console import say, say_read
from corexq.cli.results import (
    factor_table,
    fitting_options,
    results_folder,
    save_model,
    say_factors,
    write_scores,
)
from corexq.files.anchors import read_anchors
from corexq.files.corpus import Corpus, read_corpus
from corexq.files.notes import counted, listing
from corexq.files.output import write_csv
from corexq.files.streams import parts_of
from corexq.models.stack import CorExTree
from corexq.models.topics import TopicModel

_TOP_DOCUMENTS = 20  # more than the report shows


def run(options: Namespace) -> None:
    """Read the documents, fit a topic tree and write the results."""
    with results_folder(options.out, options.file, options.anchors) as paths:
        anchors = read_anchors(options.anchors) if options.anchors else None
        corpus = read_documents(options)
        shared = fitting_options(options)
        layers = (TopicModel(options.topics, anchors, **shared), *options.layers)
        model = CorExTree(layers, **shared).fit(corpus.texts)
        say_factors(model)
        info = model.layers_[0].topic_info()
        if dead := info.loc[info["dead"], "name"].tolist():
            say(f"Too weak to tell from chance: {listing(dead)}.")
        words = model.layers_[0].loadings().query("factor >= 0")
        words = words.sort_values(["factor", "mi"], ascending=[True, False])
        write_csv(words.reset_index(), paths["groups.csv"])
        write_csv(factor_table(model, info), paths["factors.csv"])
        write_document_scores(model, corpus, paths["scores.csv"])
        model.draw().save(paths["tree.svg"])
        shown = None if options.no_rows else _top_documents(model.layers_[0], corpus)
        model.report(paths["report.html"], shown)
        reading = {"text_column": corpus.text_column, "id_column": corpus.id_column}
        save_model(model, paths["model.corexq"], **reading)


def read_documents(options: Namespace, usual: dict[str, Any] | None = None) -> Corpus:
    """Read the command's documents, and say what was inferred."""
    corpus = read_corpus(
        options.file,
        options.text_column,
        options.id_column,
        options.encoding,
        options.sheet,
        usual,
        options.keep,
    )
    n_blank = sum(map(_count_blank, parts_of(corpus.texts)))
    blank = f" ({n_blank:,} blank)" if n_blank else ""
    say_read(counted(len(corpus.table), "document") + blank, options.file, corpus.notes)
    return corpus


def write_document_scores(model: Any, corpus: Corpus, path: Path) -> None:
    """Write each document's ID and scores."""
    write_scores(
        model,
        corpus.table,
        itemgetter(corpus.text_column),
        corpus.id_column,
        path,
        kept=corpus.kept,
    )


def _count_blank(texts: pd.DataFrame) -> int:
    known = texts.iloc[:, 0].dropna().tolist()
    return len(texts) - sum(bool(str(text).strip()) for text in known)


def _top_documents(layer: TopicModel, corpus: Corpus) -> pd.Series | None:
    """The best documents of every topic, which are all that the report needs of the corpus."""
    best = pd.Series(dtype=object)
    for part in parts_of(corpus.texts):
        rivals = pd.concat([best, part[corpus.text_column].astype(object)])
        best = rivals[rivals.index.isin(layer.top_documents(rivals, _TOP_DOCUMENTS)["document"])]
    return best if len(best) else None
