"""`corexq topics`: from documents to a folder of results."""

from argparse import Namespace
from typing import Any

import pandas as pd

from corexq.files.anchors import read_anchors
from corexq.files.corpus import Corpus, read_corpus
from corexq.files.notes import counted, listing
from corexq.files.output import write_csv
from corexq.jobs.console import say, say_read
from corexq.jobs.results import (
    factor_table,
    fitting_options,
    results_folder,
    save_model,
    say_factors,
    write_scores,
)
from corexq.models.stack import CorExTree
from corexq.models.topics import TopicModel


def run(options: Namespace) -> None:
    """Read the documents, fit a topic tree and write the results."""
    with results_folder(options.out, options.file, options.anchors) as paths:
        anchors = read_anchors(options.anchors) if options.anchors else None
        corpus = read_documents(options)
        texts = pd.Series(corpus.texts, pd.RangeIndex(1, len(corpus.texts) + 1), dtype=object)
        shared = fitting_options(options)
        layers = (TopicModel(options.topics, anchors, **shared), *options.layers)
        model = CorExTree(layers, **shared).fit(texts)
        say_factors(model)
        info = model.layers_[0].topic_info()
        if dead := info.loc[info["dead"], "name"].tolist():
            say(f"Too weak to tell from chance: {listing(dead)}.")
        words = model.layers_[0].loadings().query("factor >= 0")
        words = words.sort_values(["factor", "mi"], ascending=[True, False])
        write_csv(words.reset_index(), paths["groups.csv"])
        write_csv(factor_table(model, info), paths["factors.csv"])
        write_scores(model, texts, corpus.ids, paths["scores.csv"])
        model.draw().save(paths["tree.svg"])
        model.report(paths["report.html"], None if options.no_rows else texts)
        save_model(model, paths["model.corexq"], corpus.ids, text_column=corpus.column)


def read_documents(options: Namespace, usual: dict[str, Any] | None = None) -> Corpus:
    """Read the command's documents, and say what was inferred."""
    corpus = read_corpus(
        options.file, options.text_column, options.id_column, options.encoding, options.sheet, usual
    )
    n_blank = sum(not text.strip() for text in corpus.texts)
    blank = f" ({n_blank:,} blank)" if n_blank else ""
    say_read(counted(len(corpus.texts), "document") + blank, options.file, corpus.notes)
    return corpus
