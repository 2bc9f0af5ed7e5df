from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.inputs.sources import Chunk
from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.token_rows import Reader, Tokens

TEXTS = [
    "",
    " The space shuttle, the SPACE station.\nC# or c++? ",
    "...",
    "Größe\xa0und 東京の天気 \ud800 ask jo@example.com",
    "one",
    " ",
]


@pytest.mark.parametrize("texts", [TEXTS, [], [""]])
def test_texts_cut_at_once_have_the_words_that_each_passage_has_alone(texts):
    reader = Reader(WordFinder(("space shuttle",)), ("and",))
    tokens = Tokens.of(Chunk(pd.Series(texts, dtype=object), np.ones(len(texts)), 0), reader)
    found = [[tokens.words[n] for n in tokens.numbers[a:b]] for a, b in pairwise(tokens.offsets)]
    passages = [texts[row][a:b] for row, (a, b) in zip(tokens.owners, tokens.spans, strict=True)]
    assert "".join(passages) == "".join(texts)
    for words, passage in zip(found, passages, strict=True):
        assert [word for word in words if word != "0"] == [
            w for w in reader.find(passage) if w != "0"
        ]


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
