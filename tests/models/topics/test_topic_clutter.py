"""What real corpora hold besides prose."""

import binascii

import numpy as np
import pytest

import corexq as cq

FOOTER = [
    "This message and any attachments are confidential.",
    "Unauthorised disclosure or copying is strictly prohibited.",
]


@pytest.fixture(scope="module")
def signed(corpus):
    footer = "".join(f"\r\n  {line}" for line in FOOTER)
    return [text + footer * (i % 3 == 0) for i, text in enumerate(corpus.texts)]


def test_encoded_files_are_no_topic(corpus):
    rng = np.random.default_rng(0)
    files = ["".join(binascii.b2a_uu(rng.bytes(45)).decode() for _ in range(40)) for _ in range(60)]
    model = cq.TopicModel(4).fit([*corpus.texts, *files])
    assert sorted(corpus.themes_of(model)) == [0, 1, 2, 3]
    assert len(model.vocabulary_) < 1.1 * len(corpus.words)


def test_words_joined_by_punctuation_are_kept(corpus):
    for separator in (",", "|", '","'):
        texts = [separator.join(text.split()) for text in corpus.texts]
        assert cq.TopicModel(4).fit(texts).vocabulary_ == sorted(corpus.words)


def test_a_handful_of_long_dumps_are_no_topic(corpus):
    rng = np.random.default_rng(0)
    dumps = [" ".join(f"x{i:03x}" for i in rng.integers(1500, size=2500)) for _ in range(5)]
    assert sorted(corpus.themes_of(cq.TopicModel(4).fit([*corpus.texts, *dumps]))) == [0, 1, 2, 3]


def test_a_corpus_of_long_documents_keeps_its_words():
    texts = [" ".join(f"w{i // 3}x{j}" for j in range(1000)) for i in range(102)]
    assert len(cq.TopicModel(2).fit(texts).vocabulary_) > 19_000


def test_a_footer_changes_nothing(corpus, model, signed, tmp_path):
    cq.TopicModel(4).fit(signed).save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert loaded.boilerplate(signed) == FOOTER
    assert FOOTER[0].encode() not in (tmp_path / "model.corexq").read_bytes()
    np.testing.assert_allclose(loaded.transform(signed), model.transform(corpus.texts), atol=1e-3)


def test_a_repeated_line_with_an_anchor_is_read(signed):
    model = cq.TopicModel(5, [["Confidential"]]).fit(signed)
    assert model.boilerplate(signed) == FOOTER[1:]
    assert (model.predict(signed)[:, 0] == (np.arange(800) % 3 == 0)).all()


def test_form_letters_and_copies_are_content(corpus, signed):
    letters = ["\n".join([*FOOTER, f"Signed, resident {i}"]) for i in range(50)]
    for texts in (letters, [signed[0] + "\n" + corpus.texts[1] * 3] * 50):
        model = cq.TopicModel(5).fit([*corpus.texts, *texts])
        assert model.boilerplate(texts) == []
        assert any("confidential" in words for words in model.topic_words(30))
