"""Documents for the commands: reading them with their vectors, and writing their scores."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis.topic_passages import COLUMNS
from corexq.analysis.topic_shares import main_topics
from corexq.cli.console import say_read
from corexq.cli.results import write_scores
from corexq.cli.steps import step
from corexq.files.arrays import mapped_array
from corexq.files.corpus import Corpus, read_corpus
from corexq.files.grid import unique_names
from corexq.files.names import find_name
from corexq.files.notes import Notes, counted
from corexq.files.output import write_parts
from corexq.files.streams import parts_of
from corexq.inputs.text.documents import are_answered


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


@step("Reading")
def read_documents(
    options: Namespace, usual: dict[str, Any] | None = None, others: Sequence[str] = ()
) -> DocumentFile:
    """Read the command's documents and the columns in `others`, and say what was inferred."""
    reading = options.text_column, options.id_column, options.encoding, options.sheet
    corpus = read_corpus(options.file, *reading, usual, options.keep, others)
    counts = np.sum([(0, 0), *map(_count_unanswered, parts_of(corpus.texts))], 0)
    kinds = [
        f"{n:,} {kind}" for n, kind in zip(counts, ("blank", "with no answer"), strict=True) if n
    ]
    blank = f" ({', '.join(kinds)})" if kinds else ""
    say_read(counted(len(corpus.table), "document") + blank, options.file, corpus.notes)
    vectors = None if options.embeddings is None else mapped_array(options.embeddings)
    if vectors is not None and (vectors.ndim != 2 or len(vectors) != len(corpus.table)):
        raise ValueError(
            f"{options.embeddings} has shape {vectors.shape}, but needs a row for each of the "
            f"{len(corpus.table):,} documents."
        )
    return DocumentFile(corpus, vectors)


def write_document_scores(model: Any, documents: DocumentFile, path: Path) -> None:
    """Write each document's ID, its scores, its main topic, and 1 or 0 for each topic."""
    names, corpus = list(model.get_feature_names_out()), documents.corpus
    headings = unique_names([*names, "main_topic", *(f"has_{name}" for name in names)], Notes())

    def score(rows: pd.DataFrame) -> pd.DataFrame:
        scores = np.asarray(model.transform(rows))
        main = pd.array(np.array([*names, None], object)[main_topics(scores)], "string")
        # Someone who gave no answer has neither named a topic nor left it out.
        has = pd.DataFrame(scores > 0).astype("Int8")
        has[~_are_answers(rows["text"])] = pd.NA
        return pd.concat([pd.DataFrame(scores), pd.Series(main), has], axis=1).set_axis(
            headings, axis=1
        )

    ids = corpus.id_column
    write_scores(model, corpus.table, documents.of_part, ids, path, kept=corpus.kept, score=score)


def write_passages(topics: Any, documents: DocumentFile, path: Path) -> None:
    """Write a row per passage and topic, with its document's ID or row number."""
    ids = documents.corpus.id_column

    def passages(part: pd.DataFrame) -> pd.DataFrame:
        table = topics.passages(documents.of_part(part)).round({"score": 6})
        return table if ids is None else table.assign(document=table["document"].map(part[ids]))

    write_parts(COLUMNS, map(passages, parts_of(documents.corpus.table)), path)


def _are_answers(texts: pd.Series) -> np.ndarray:
    return are_answered(["" if pd.isna(text) else str(text) for text in texts])


def _count_unanswered(texts: pd.DataFrame) -> tuple[int, int]:
    """The blank ones, and those such as "No comment"."""
    n_filled = sum(bool(str(text).strip()) for text in texts.iloc[:, 0].dropna())
    return len(texts) - n_filled, n_filled - int(_are_answers(texts.iloc[:, 0]).sum())
