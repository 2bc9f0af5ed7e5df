"""The anchors file: words that name and steer topics."""

import json
import math
import re
from typing import Any

from corexq.common.cells import answer_key
from corexq.common.numbers import as_number
from corexq.files.corpus import split_lines
from corexq.files.notes import Notes, listing
from corexq.files.tables import read_grid
from corexq.files.text import FilePath, read_text, suffix_of
from corexq.files.workbook import WORKBOOK_SUFFIXES

# For each topic, its words, or its words with their strengths.
Anchors = dict[str, list[str] | dict[str, float]]


def read_anchors(path: FilePath, encoding: str | None = None) -> Anchors:
    """Read JSON, a table with `topic` and `word` columns, or lines such as `space: nasa, orbit`."""
    suffix = suffix_of(path)
    if suffix == ".json":
        anchors = _from_json(path, encoding)
    elif suffix in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        anchors = _from_table(path, encoding)
    else:
        anchors = _from_lines(path, encoding)
    if not anchors:
        raise ValueError(f"{path} holds no anchors.")
    if empty := [topic for topic, words in anchors.items() if not words]:
        raise ValueError(f"{path} gives no words for {listing(empty)}.")
    return anchors


def read_words(path: FilePath, encoding: str | None = None) -> list[str]:
    """Read words that stand a line each, or between commas."""
    lines = split_lines(read_text(path, encoding, Notes()))
    return [word for line in lines if not line.lstrip().startswith("#") for word in _split(line)]


def _split(words: str) -> list[str]:
    parts = (" ".join(part.split()).strip('"“”') for part in re.split(r"[,;\t，、]", words))
    return list(filter(None, parts))


def _from_lines(path: FilePath, encoding: str | None) -> Anchors:
    anchors: dict[str, Any] = {}
    text = read_text(path, encoding, Notes()).replace("：", ":")
    lines = [line.strip() for line in split_lines(text)]
    for number, line in enumerate(lines, start=1):
        if not line or line.startswith("#"):
            continue
        topic, _, words = line.partition(":")
        if ":" not in line or not topic:
            raise ValueError(f"{path}, line {number}: write a topic as 'name: word, word'.")
        anchors.setdefault(topic.strip(), []).extend(_split(words))
    return anchors


def _from_table(path: FilePath, encoding: str | None) -> Anchors:
    grid = read_grid(path, Notes(), encoding)
    columns = {name.casefold().removesuffix("s"): cells for name, cells in grid.columns.items()}
    if not {"topic", "word"} <= columns.keys():
        raise ValueError(
            f"{path} needs the columns 'topic' and 'word'. It has {listing(list(grid.columns))}."
        )
    strengths: dict[str, dict[str, Any]] = {}
    spellings: dict[str, str] = {}
    topic = ""
    for row in range(len(columns["topic"].codes)):
        topic = columns["topic"].at(row) or topic  # a spreadsheet may name each topic once
        topic = spellings.setdefault(answer_key(topic), topic)
        typed = columns["strength"].at(row) if "strength" in columns else ""
        strength = as_number(typed)
        if not topic or (typed and strength is None):
            cause = f"the strength {typed!r} is not a number" if topic else "no topic is named"
            raise ValueError(f"{path}: for {columns['word'].at(row)!r}, {cause}.")
        words = _split(columns["word"].at(row))
        strengths.setdefault(topic, {}).update(dict.fromkeys(words, strength))
    anchors: Anchors = {}
    for topic, given in strengths.items():
        lacking = [word for word, strength in given.items() if strength is None]
        if 0 < len(lacking) < len(given):
            raise ValueError(f"{path}: in {topic!r}, give a strength for {listing(lacking)} too.")
        anchors[topic] = lacking or given
    return anchors


def _from_json(path: FilePath, encoding: str | None) -> Anchors:
    try:
        content = json.loads(read_text(path, encoding, Notes()))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    if not isinstance(content, dict):
        raise ValueError(f'{path} must name its topics, as in {{"space": ["nasa", "orbit"]}}.')
    anchors: Anchors = {}
    for topic, words in content.items():
        match words:
            case str():
                anchors[topic] = _split(words)
            case list() if all(isinstance(word, str) for word in words):
                anchors[topic] = words
            case dict() if all(
                type(s) in (int, float) and math.isfinite(s) for s in words.values()
            ):
                anchors[topic] = words
            case _:
                raise ValueError(f"{path}: {topic!r} needs words, or words with their strengths.")
    return anchors
