from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import corexq as cq

THEMES = {
    "space": "nasa orbit shuttle launch moon rocket satellite astronaut",
    "sport": "hockey team game season goal coach league playoff",
    "food": "bread cheese recipe oven butter flour sauce garlic",
    "money": "bank loan stock market price tax profit debt",
}


class Corpus(NamedTuple):
    counts: sparse.csr_array
    words: list[str]
    texts: list[str]
    truth: np.ndarray  # (n_documents, n_themes) boolean

    def themes_of(self, model):
        """For each topic, the position of the theme that its first six words share, or -1."""
        themes = [set(words.split()) for words in THEMES.values()]
        return [
            next((j for j, theme in enumerate(themes) if top and set(top) <= theme), -1)
            for top in model.topic_words(6)
        ]


def _plant(truth, seed=0):
    """Documents of very different lengths, in which a theme's words are 100 times as likely."""
    rng = np.random.default_rng(seed)
    words = " ".join(THEMES.values()).split() + [f"filler{i}" for i in range(200)]
    rates = np.hstack([np.repeat(truth, 8, 1) * 0.03 + 3e-4, np.full((len(truth), 200), 4e-3)])
    counts = rng.poisson(rates * rng.lognormal(3.7, 0.6, (len(truth), 1)))
    texts = [" ".join(rng.permutation(np.repeat(words, row))) for row in counts]
    return Corpus(sparse.csr_array(counts), words, texts, truth)


@pytest.fixture(scope="session")
def plant():
    return _plant


@pytest.fixture(scope="session")
def corpus():
    """Each document has each of the four themes with chance 1/4."""
    return _plant(np.random.default_rng(1).random((800, 4)) < 0.25)


@pytest.fixture(scope="session")
def model(corpus):
    return cq.TopicModel(4).fit(corpus.texts)


# Six kinds of query in three families. Each has a word of its family and two of its own.
QUERIES = {
    "lost": ("card", "lost stolen missing wallet thief"),
    "declined": ("card", "declined refused rejected till shop"),
    "late": ("parcel", "late waiting delayed slow tracking"),
    "broken": ("parcel", "broken damaged cracked dented wet"),
    "password": ("login", "password reset forgot locked code"),
    "email": ("login", "email address update profile inbox"),
}


class Queries(NamedTuple):
    texts: pd.Series
    kinds: np.ndarray
    vectors: np.ndarray

    def topic_of(self, model, kind, **options):
        """The topic that most queries of a kind have."""
        return int(
            model.document_info(self.texts, **options)["topic"][self.kinds == kind].mode()[0]
        )


@pytest.fixture(scope="session")
def queries():
    rng = np.random.default_rng(0)
    numbers = rng.integers(6, size=900)
    kinds, texts = np.array(list(QUERIES))[numbers], []
    for family, own in map(QUERIES.get, kinds):
        words = [family, *rng.choice(own.split(), 2, replace=False), f"filler{rng.integers(40)}"]
        texts.append("My " + " ".join(rng.permutation(words)))
    centres = rng.normal(size=(6, 48)) + rng.normal(size=(3, 48)).repeat(2, 0) + rng.normal(size=48)
    vectors = centres[numbers] + rng.normal(size=(900, 48))
    return Queries(pd.Series(texts, index=[f"q{i}" for i in range(900)]), kinds, vectors)


@pytest.fixture(scope="session")
def short(queries):
    return cq.TopicModel(6).fit(queries.texts)


@pytest.fixture(scope="session")
def embedded(queries):
    return cq.TopicModel(6).fit(queries.texts, embeddings=queries.vectors)


@pytest.fixture(scope="session")
def real(data_dir):
    """Reads a set of short texts, and its vectors."""

    def read(name):
        table = pd.read_json(data_dir / f"short_texts/{name}.jsonl.gz", lines=True)
        return table, np.load(data_dir / f"short_texts/{name}.npy")

    return read
