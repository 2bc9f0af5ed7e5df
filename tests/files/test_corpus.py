import csv
import gzip
import json

import pandas as pd
import pytest

from corexq.files.corpus import read_corpus

TEXTS = ["Orbit, at last", "", "NA", "orbit, AT last", "Café\x0c\u2028menu", "007"]
FRAME = pd.DataFrame({"doc_id": list("uvwxyz"), "group": "a", "body": TEXTS})
FILES = {
    "a.csv": FRAME.to_csv(index=False),
    "semicolons.csv": "Export\n\n" + FRAME.to_csv(index=False, sep=";"),
    "one column.csv": FRAME[["body"]].to_csv(index=False).replace('""', ""),
    "a.jsonl": FRAME.replace("", None).to_json(orient="records", lines=True, force_ascii=False),
    "a.json": json.dumps(TEXTS),
    "a.txt": "\r\n".join(TEXTS) + "\r\n",
}


def texts(corpus):
    return corpus.table[corpus.text_column].fillna("").tolist()


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_documents_come_as_typed_and_blank_ones_keep_their_rows(tmp_path, name, zipped):
    path = tmp_path / (name + ".gz" * zipped)
    path.write_bytes(gzip.compress(FILES[name].encode()) if zipped else FILES[name].encode())
    corpus = read_corpus(path)
    assert texts(corpus) == TEXTS
    if "doc_id" in FILES[name]:
        assert corpus.table[corpus.id_column].tolist() == list("uvwxyz")
    else:
        assert corpus.id_column is None


def test_a_folder(tmp_path):
    (tmp_path / "sub").mkdir()
    files = {"b.txt": "Café".encode("cp1252"), "sub/a.md": b"", ".hidden": b"x", "c.png": b"\x89"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    corpus = read_corpus(tmp_path)
    assert (corpus.table["file"].tolist(), texts(corpus)) == (["b.txt", "sub/a.md"], ["Café", ""])
    assert "c.png" in corpus.notes[-1]


def test_a_very_long_document_leaves_the_csv_module_as_it_was(tmp_path):
    text, limit = "many words\n" * 20_000, csv.field_size_limit()
    pd.DataFrame({"id": [1, 2], "text": [text, "b"]}).to_csv(tmp_path / "a.csv", index=False)
    assert texts(read_corpus(tmp_path / "a.csv")) == [text, "b"]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("name", "content", "column", "cause"),
    [
        ("a.csv", "id,body\n1,words\n", "bdy", "no column 'bdy'. Did you mean body"),
        ("a.csv", "a,b\n7,8\n", None, "None of the columns holds text"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', None, "line 3"),
        ("a.txt", "", None, "no documents"),
    ],
)
def test_bad_corpora_name_the_cause(tmp_path, name, content, column, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=cause):
        read_corpus(tmp_path / name, column)


@pytest.mark.parametrize("header", [[], ["text"], ["What would you change about us?"]])
def test_one_column_of_prose_is_read_whole(tmp_path, header):
    texts = ["Late, cold and dear", "It was all fine", "Good food, bad service, rude staff"] * 3
    (tmp_path / "a.csv").write_text("\n".join(header + texts))
    assert read_corpus(tmp_path / "a.csv").texts.iloc[:, 0].tolist() == texts


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "data"])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_as_programs_write_it(tmp_path, orient, indent):
    frame = pd.DataFrame({"n": range(12), "text": [f"post, number {n}" for n in range(12)]})
    text = frame.to_json(orient=orient.replace("data", "records"), indent=indent)
    (tmp_path / "a.json").write_text(f'{{"data": {text}}}' if orient == "data" else text)
    assert read_corpus(tmp_path / "a.json").texts["text"].tolist() == frame["text"].tolist()


def test_addresses_are_neither_documents_nor_ids_unless_kept(tmp_path):
    rows = [
        f"someone.with.a.long.name{n}@example.org,{'good' if n % 2 else 'bad'}" for n in range(9)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["Email Address,Why?", *rows]))
    assert list(read_corpus(tmp_path / "a.csv").table) == ["Why?"]
    assert read_corpus(tmp_path / "a.csv", keep=["email*"]).kept == ["Email Address"]
