from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.inputs.sources import Chunk
from corexq.inputs.text import finding
from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.token_rows import Reader, Tokens

TEXTS = [
    "",
    " The space shuttle, the SPACE station.\nC# or c++? ",
    "...",
    "Größe\xa0und 東京の天気 \ud800 ask jo@example.com",
    "one",
    "菜很好，服务太慢。ＡＳＰ.NET, law and order!\u3000été…fini",
    " ",
]


@pytest.mark.parametrize("texts", [TEXTS, [], [""]])
@pytest.mark.parametrize("block", [1, 60, 10_000])
def test_texts_cut_at_once_have_the_words_that_each_passage_has_alone(texts, block, monkeypatch):
    monkeypatch.setattr(finding, "_BLOCK", block)
    reader = Reader(WordFinder(("space shuttle",), has_breaks=True), ("and",))
    tokens = Tokens.of(Chunk(pd.Series(texts, dtype=object), np.ones(len(texts)), 0), reader)
    found = [[tokens.words[n] for n in tokens.numbers[a:b]] for a, b in pairwise(tokens.offsets)]
    passages = [texts[row][a:b] for row, (a, b) in zip(tokens.owners, tokens.spans, strict=True)]
    assert "".join(passages) == "".join(texts)
    for words, passage in zip(found, passages, strict=True):
        assert [word for word in words if word != "0"] == [
            w for w in reader.find(passage) if w != "0"
        ]


def test_a_term_lies_in_the_passage_where_it_begins_and_a_mark_ends_a_phrase():
    texts = ["ﬁne ﬁle, law and order", "Dr. No ran", "fine; $"]
    reader = Reader(WordFinder(("law and order", "$"), has_breaks=True), ("and",))
    tokens = Tokens.of(Chunk(pd.Series(texts), np.ones(3), 0), reader)
    found = [[tokens.words[n] for n in tokens.numbers[a:b]] for a, b in pairwise(tokens.offsets)]
    assert found[1:4] == [["law", "0", "law and order"], ["and", "order"], ["dr", "0", "no", "ran"]]
    assert found[-1] == ["0", "$"]


def test_a_job_cuts_its_texts_once_and_then_forgets_them(monkeypatch):
    texts, cut, numbered = ["rocket orbit moon", "goal puck team"] * 10, [], WordFinder.numbered
    plain = cq.TopicModel(2).fit(texts).transform(texts)
    monkeypatch.setattr(
        WordFinder, "numbered", lambda *args: cut.extend(args[1]) or numbered(*args)
    )
    with cutting_texts_once():
        model = cq.TopicModel(2).fit(texts)
        n_cut = len(cut)
        assert np.array_equal(model.transform(texts), plain) and len(cut) == n_cut
        assert np.array_equal(model.transform(texts[::-1]), plain[::-1])
    cut.clear()
    model.transform(texts)
    assert len(cut) == len(texts)
