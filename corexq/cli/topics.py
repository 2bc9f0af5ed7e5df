"""`corexq topics`: from documents to a folder of results."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from corexq.analysis.findings import outline_of, study_of
from corexq.analysis.topic_passages import sampled
from corexq.cli.console import say
from corexq.cli.design import as_values, design_of
from corexq.cli.documents import DocumentFile, read_documents, write_document_scores, write_passages
from corexq.cli.results import (
    factor_table,
    file_name,
    fitting_options,
    ids_of,
    refuse_foreign_results,
    results_folder,
    save_model,
    say_factors,
    write_comparison,
)
from corexq.cli.steps import step
from corexq.files.anchors import read_anchors, read_words
from corexq.files.codes import read_codes
from corexq.files.notes import listing
from corexq.files.output import write_csv
from corexq.files.streams import parts_of
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models.loading import load
from corexq.models.topics import TopicModel
from corexq.models.tree import CorExTree
from corexq.models.validation import stability
from corexq.views.drawing import draw_outline
from corexq.views.findings import SIGNIFICANT, Study
from corexq.views.outline import LOW_SUPPORT

_DEFAULT_TOPICS = 20


@cutting_texts_once()
def run(options: Namespace) -> None:
    """Read the documents, fit or edit a topic tree and write the results."""
    _check(options)
    more = ["comparison.csv"] * bool(options.by) + ["passages.csv"] * options.passages
    if not options.force:
        refuse_foreign_results(options.out, more)
    inputs = options.file, options.anchors, options.model, options.embeddings
    with results_folder(options.out, *inputs, more=more) as paths:
        saved = options.model and load(options.model)
        drawn = options.weights, options.strata, options.cluster, *options.replicates
        others = [name for name in (options.known, *drawn, *options.by) if name]
        documents = read_documents(options, saved and saved.reading_, others)
        corpus = documents.corpus
        given: dict[str, Any] = {
            "embeddings": documents.vectors,
            "survey_weight": documents.column(options.weights),
        }
        design = as_values(design_of(options, corpus.table), corpus.table)
        topics = _edited(_topics(options, saved, documents, given), options, documents)
        model = CorExTree((topics, *options.layers), **fitting_options(options))
        model.layers_ = [topics]
        model.refit_branches(corpus.texts, **given)

        say_factors(model)
        given["design"] = design
        support = _support(topics, options, documents, given)
        info = topics.topic_info()
        info = info if support is None else info.assign(support=support["support"])
        by = list(map(documents.column, options.by)) or None
        study = study_of(model.fitted_, corpus.texts, by, freq=options.freq, **given)
        source = file_name(options.file)
        study = replace(
            study, source=source, n_rows=len(corpus.table), notes=corpus.notes, by=options.by
        )
        _say_doubts(study, info)
        write_csv(_factor_table(model, info, study, bool(saved)), paths["factors.csv"])
        words = topics.loadings().query("factor >= 0")
        words = words.sort_values(["factor", "mi"], ascending=[True, False])
        write_csv(words.reset_index(), paths["groups.csv"])
        write_document_scores(model, documents, paths["scores.csv"])
        if options.passages:
            write_passages(topics, documents, paths["passages.csv"])
        if options.by:
            _write_comparison(study.comparison, options.by, paths["comparison.csv"])
        outline = outline_of(model.fitted_, stability=support, study=study)
        draw_outline(outline).save(paths["tree.svg"])
        best = None if options.no_rows else _examples(topics, documents)
        ids = None if best is None else ids_of(corpus.table, corpus.id_column)
        model.report(paths["report.html"], best, stability=support, ids=ids, study=study)
        reading = {"text_column": corpus.text_column, "id_column": corpus.id_column}
        save_model(model, paths["model.corexq"], **reading)


def _check(options: Namespace) -> None:
    for flag, needed in (("update", "model"), ("freq", "by")):
        if getattr(options, flag) and not getattr(options, needed):
            raise ValueError(f"--{flag} needs --{needed}.")
    if options.new_topics is not None and not options.update:
        raise ValueError("--new-topics needs --update.")
    fitting = ("topics", "anchors", "known", "stop_words", "solver")
    if options.model and (given := [flag for flag in fitting if getattr(options, flag)]):
        raise ValueError(f"--{given[0].replace('_', '-')} is for a new fit, so not for --model.")


@step("Fitting")
def _topics(
    options: Namespace, saved: Any, documents: DocumentFile, given: dict[str, Any]
) -> TopicModel:
    texts, shared = documents.corpus.texts, fitting_options(options)
    if saved is None:
        topics = TopicModel(
            options.topics or _DEFAULT_TOPICS,
            read_anchors(options.anchors) if options.anchors else None,
            stop_words=_stop_words(options.stop_words) or None,
            embedder=options.embedder,
            solver=options.solver or "auto",
            **shared,
        )
        return topics.fit(
            texts, known=options.known and read_codes(documents.column(options.known)), **given
        )
    topics = saved.first_layer_
    if not isinstance(topics, TopicModel):
        raise ValueError(f"{options.model} is a model of a table, not of documents.")
    topics.set_params(embedder=options.embedder or topics.embedder, **shared)
    n_new = "auto" if options.new_topics is None else options.new_topics
    return (
        topics.partial_fit(texts, embeddings=documents.vectors, n_new=n_new)
        if options.update
        else topics
    )


def _stop_words(given: list[str]) -> list[str]:
    if len(given) == 1 and (path := Path(given[0]).expanduser()).suffix in (".txt", ".csv"):
        return read_words(path)
    return _parts(given)


def _edited(topics: TopicModel, options: Namespace, documents: DocumentFile) -> TopicModel:
    """Numbers mean the topics as they were listed before any of these edits."""
    listed = topics.factor_names_

    def named(which: str) -> str:
        if which.isdecimal() and f"topic_{which}" in listed:
            return f"topic_{which}"
        return listed[int(which)] if which.isdecimal() and int(which) < len(listed) else which

    texts, vectors = documents.corpus.texts, documents.vectors
    for group in options.merge:
        topics.merge(list(map(named, _parts([group]))), texts, embeddings=vectors)
    for which in _parts(options.split):
        topics.split(named(which), texts, embeddings=vectors)
    if options.drop:
        topics.drop(list(map(named, _parts(options.drop))))
    pairs = enumerate(part.rpartition("=") for part in _parts(options.names))
    return topics.rename({named(which) if which else j: name for j, (which, _, name) in pairs})


def _parts(texts: list[str]) -> list[str]:
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]


@step("Measuring support")
def _support(
    topics: TopicModel, options: Namespace, documents: DocumentFile, given: dict[str, Any]
) -> pd.DataFrame | None:
    if not options.stability:
        return None
    texts = documents.column(documents.corpus.text_column)
    return stability(topics, texts, random_state=options.seed, **given)


def _factor_table(
    model: CorExTree, info: pd.DataFrame, study: Study, is_saved: bool
) -> pd.DataFrame:
    """With these documents' shares, and a saved model's figures marked as its own."""
    table = factor_table(model, info.rename(columns={"name": "label"}))
    if is_saved:
        table = table.rename(
            columns={name: f"model_{name}" for name in ("tc", "share", "coherence")}
        )
    if study.shares is None:
        return table
    return table.assign(
        share=study.shares["share"].to_numpy(), n_documents=study.shares["n"].to_numpy()
    )


def _say_doubts(study: Study, info: pd.DataFrame) -> None:
    """A line about the documents with no topic, and about the topics that are in doubt."""
    if study.shares is not None:
        no_topic = study.shares["no_topic"].iloc[0]
        say(f"{no_topic:.1%} of the answers have no topic.")
    if dead := info.loc[info["dead"], "name"].tolist():
        say(f"Too weak to tell from chance: {listing(dead)}.")
    is_unsteady = (info.get("support", 1) < LOW_SUPPORT) & ~info["dead"]
    if unsteady := info.loc[is_unsteady, "name"].tolist():
        say(f"These change when the documents do: {listing(unsteady)}.")


def _write_comparison(table: Any, by: list[str], path: Path) -> None:
    """Write the shares of every layer by group, and say a line about the topics."""
    differing = table.loc[(table["layer"] == 1) & (table["q_value"] < SIGNIFICANT), "name"].unique()
    on = listing(differing) or "no topic"
    say(f"By {listing(by)}, shares differ (q < {SIGNIFICANT}) on {on}.")
    write_comparison(table[["layer", *table.columns.drop(["layer", "mean"])]], path)


def _examples(topics: TopicModel, documents: DocumentFile) -> pd.DataFrame | None:
    """The documents that every topic's examples come from. The report needs no others."""
    fitted, kept = topics.fitted_, None
    for part in parts_of(documents.corpus.texts):
        rivals = pd.concat([kept, documents.of_part(part)])
        kept = rivals[
            rivals.index.isin(sampled(fitted, fitted.open(rivals).chunks, True)["document"])
        ]
    return kept if kept is not None and len(kept) else None
