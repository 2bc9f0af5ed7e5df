import pytest

from corexq.files.anchors import read_anchors

WORDS = {"space": ["nasa", "solar system"], "food": ["café"]}
STRENGTHS = {"space": {"nasa": 2.5, "orbit": 1}}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "# ours\nspace: nasa, solar system\n\nfood : café\n", WORDS),
        ("a.json", '{"space": ["nasa", "solar system"], "food": "café"}', WORDS),
        ("a.csv", "Topic,Word\nspace,nasa\nfood,café\nSpace,solar system\n", WORDS),
        ("a.csv", 'topic,words\nspace,"nasa, solar system"\nfood,café\n', WORDS),
        ("a.csv", "topic;word;strength\nspace;nasa;2,5\n;orbit;1\n", STRENGTHS),
        ("a.json", '{"space": {"nasa": 2.5, "orbit": 1}}', STRENGTHS),
    ],
)
def test_anchors_keep_their_order(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert list(read_anchors(tmp_path / name).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "space: nasa\nmy anchors\n", "line 2"),
        ("a.txt", "space:\n", "no words for space"),
        ("a.json", '{"space": [1]}', "'space' needs words"),
        ("a.csv", "topic,word,strength\nspace,nasa,high\n", "'high' is not a number"),
    ],
)
def test_bad_anchors_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=cause):
        read_anchors(tmp_path / name)
