from collections import Counter

import pandas as pd
import pytest

import corexq as cq
from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.languages import function_words, languages_of, stemmer_of

ENGLISH = "The war made us die in a hat, and the men are at the bank with a bill. "
SPANISH = "El trabajo de los gatos es malo, pero la casa del perro es para mi vecino. "


@pytest.mark.parametrize(
    ("text", "stemmer", "dropped", "kept"),
    [
        (ENGLISH, "english", "the", "war die hat men bill"),
        ("war die hat bill", "english", "", "war die hat"),
        (ENGLISH * 2 + SPANISH, "english", "the pero", "trabajo malo"),
        ("Der Hund war nicht gut und die Katze ist schlecht", "german", "war die", "schlecht"),
        (
            "Ne znam da li se to može, ali mi je drago što su na poslu",
            "serbian",
            "ali što",
            "poslu",
        ),
        (
            "Не знам да ли се то може, али ми је драго што су на послу",
            "serbian",
            "али што",
            "послу",
        ),
        ("Hän on kotona ja se ei ole hyvä, mutta että ruoka kun", "finnish", "mutta", "ruoka"),
    ],
)
def test_the_language_decides_what_is_a_function_word(text, stemmer, dropped, kept):
    languages = languages_of(Counter(WordFinder()(text)))
    assert stemmer_of(languages) == stemmer
    assert function_words(languages) & {*dropped.split(), *kept.split()} == set(dropped.split())


def test_a_word_of_one_writer_reaches_no_model(tmp_path):
    texts = ["los gatos de la casa y el perro", "el gato que duerme con los perros del vecino"] * 5
    model = cq.TopicModel(2).fit([*texts, "el perro de Kowalski, y el gato de los Kowalskis"])
    assert {"gato", "gatos", "kowalski", "kowalskis"} & set(model.vocabulary_) == {"gato"}
    assert "Kowalski" not in str(model.fitted_.excerpts)


@pytest.mark.parametrize(
    ("language", "words", "scraps"),
    [
        ("da", "alarm bord", "det til"),
        ("id", "alarm cuaca", "yang untuk"),
        ("zh", "闹钟 天气", "的 个闹"),
    ],
)
def test_requests_in_other_languages(data_dir, tmp_path, language, words, scraps):
    table = pd.read_json(data_dir / "short_texts/requests.jsonl.gz", lines=True)
    texts = table["text"][table["language"] == language]
    model = cq.TopicModel(10).fit(texts)
    model.save(tmp_path / "model.corexq")
    assert set(model.vocabulary_) & {*words.split(), *scraps.split()} == set(words.split())
    assert cq.load(tmp_path / "model.corexq").passages(texts).equals(model.passages(texts))
