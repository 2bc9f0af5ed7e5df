"""Documents for the commands: reading them with their vectors, and writing their scores."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis.topic_shares import main_topics
from corexq.cli.console import say_read
from corexq.cli.results import write_scores
from corexq.files.arrays import mapped_array
from corexq.files.corpus import Corpus, read_corpus
from corexq.files.names import find_name
from corexq.files.notes import counted
from corexq.files.streams import parts_of


class DocumentFile(NamedTuple):
    """A command's documents, and their vectors if it was given any."""

    corpus: Corpus
    vectors: np.ndarray | None

    def column(self, name: str | None) -> pd.Series | None:
        """One of the further columns that were read, in memory."""
        if name is None:
            return None
        name = find_name(name, self.corpus.table.columns)
        return pd.concat(part[name] for part in parts_of(self.corpus.table[[name]]))

    def of_part(self, part: pd.DataFrame) -> pd.DataFrame:
        """What a model reads of some rows."""
        texts = part[self.corpus.text_column].astype(object).to_frame("text")
        if self.vectors is None:
            return texts
        return texts.assign(embeddings=list(self.vectors[part.index.to_numpy() - 1]))


def read_documents(
    options: Namespace, usual: dict[str, Any] | None = None, others: Sequence[str] = ()
) -> DocumentFile:
    """Read the command's documents and the columns in `others`, and say what was inferred."""
    reading = options.text_column, options.id_column, options.encoding, options.sheet
    corpus = read_corpus(options.file, *reading, usual, options.keep, others)
    n_blank = sum(map(_count_blank, parts_of(corpus.texts)))
    blank = f" ({n_blank:,} blank)" if n_blank else ""
    say_read(counted(len(corpus.table), "document") + blank, options.file, corpus.notes)
    vectors = None if options.embeddings is None else mapped_array(options.embeddings)
    if vectors is not None and (vectors.ndim != 2 or len(vectors) != len(corpus.table)):
        raise ValueError(
            f"{options.embeddings} has shape {vectors.shape}, but needs a row for each of the "
            f"{len(corpus.table):,} documents."
        )
    return DocumentFile(corpus, vectors)


def write_document_scores(model: Any, documents: DocumentFile, path: Path) -> None:
    """Write each document's ID, its scores and the name of its main topic."""
    names, corpus = list(model.get_feature_names_out()), documents.corpus
    heading = "main_topic" + "_" * ("main_topic" in names)

    def score(rows: pd.DataFrame) -> pd.DataFrame:
        scores = np.asarray(model.transform(rows))
        main = pd.array(np.array([*names, None], object)[main_topics(scores)], "string")
        return pd.DataFrame(scores, columns=names).assign(**{heading: main})

    ids = corpus.id_column
    write_scores(model, corpus.table, documents.of_part, ids, path, kept=corpus.kept, score=score)


def _count_blank(texts: pd.DataFrame) -> int:
    known = texts.iloc[:, 0].dropna().tolist()
    return len(texts) - sum(bool(str(text).strip()) for text in known)
