import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

from corexq.views import picture
from corexq.views.drawing import draw_outline
from corexq.views.outline import Outline
from corexq.views.picture import Drawing


@pytest.mark.parametrize(
    ("ending", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_saves_each_format_to_a_path_with_a_space(survey_tree, tmp_path, ending, start):
    path = tmp_path / f"my tree.{ending}"
    draw_outline(Outline(survey_tree)).save(str(path))
    assert path.read_bytes().startswith(start)
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_ending_is_refused(survey_tree, tmp_path):
    with pytest.raises(ValueError, match=r"tree\.doc.*\.svg"):
        draw_outline(Outline(survey_tree)).save(tmp_path / "tree.doc")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "tree.svg"
    path.write_text("earlier")
    with pytest.raises(ValueError):
        Drawing("digraph { broken ->", pd.DataFrame()).save(path)
    assert path.read_text() == "earlier"


def test_drawings_on_one_page_share_no_id(survey_tree):
    drawing = draw_outline(Outline(survey_tree))
    first, second = (set(re.findall(r' id="(.*?)"', drawing._repr_svg_())) for _ in range(2))
    assert len(first) > 10
    assert not first & second


def test_a_tall_png_is_scaled_down(survey_tree, tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "_PNG_LONGEST_SIDE", 288)
    with Image.open(
        draw_outline(Outline(survey_tree, names=["Tall"])).save(tmp_path / "tree.png")
    ) as image:
        assert max(image.size) == pytest.approx(288, abs=2)


def test_threads_can_draw_at_once():
    # In a process of its own, since a failure aborts Python.
    program = """
from concurrent.futures import ThreadPoolExecutor
from corexq.views.picture import Drawing
def draw(n):
    edges = "".join(f"n{n} -> <<b>{i}</b>> [label=<<b>{i}</b>>];" for i in range(8))
    return f">n{n}</text>" in Drawing(f"digraph {{{edges}}}", None).svg()
print(sum(ThreadPoolExecutor(4).map(draw, range(200))))"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"200"


def test_chinese_survives_in_a_pdf(survey_tree, tmp_path):
    if not (shutil.which("pdftotext") and shutil.which("fc-list")):
        pytest.skip("needs pdftotext and fc-list")
    if not subprocess.check_output(["fc-list", ":lang=zh"]):
        pytest.skip("no font has Chinese")
    path = draw_outline(Outline(survey_tree, {"talks": "身高"})).save(tmp_path / "tree.pdf")
    assert "身高" in subprocess.check_output(["pdftotext", path, "-"]).decode()


def test_renders_in_silence_with_no_program_on_the_path():
    program = "from corexq.views.picture import *; print(Drawing('digraph {a}', None).svg())"
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PATH": ""}, capture_output=True
    )
    assert result.stdout.startswith(b"<svg")
    assert result.stderr == b""
