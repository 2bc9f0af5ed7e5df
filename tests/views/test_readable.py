"""Drawings and reports as a browser lays them out: in any font, on a phone and on paper."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from corexq.tree import Node, Tree
from corexq.views.drawing import draw_outline
from corexq.views.findings import Findings, Study
from corexq.views.network import draw_network
from corexq.views.outline import Outline
from corexq.views.report import write_report

COLLISIONS = """font => {
  const texts = [...document.querySelectorAll("svg text")], found = [];
  for (const text of texts) text.style.fontFamily = font;
  const boxes = texts.map((text) => text.getBoundingClientRect());
  boxes.forEach((a, i) => {
    const shape = texts[i].closest(".node")?.querySelector("path, polygon");
    const frame = (shape ?? texts[i].ownerSVGElement).getBoundingClientRect();
    const beyond = Math.max(frame.left - a.left, a.right - frame.right,
                            frame.top - a.top, a.bottom - frame.bottom);
    if (beyond > 0.5) found.push(texts[i].textContent);
    boxes.slice(0, i).forEach((b, j) => {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (across > 0.5 && down > 0.5) found.push([texts[i].textContent, texts[j].textContent]);
    });
  });
  return [texts.length, found];
}"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("body *")]
  .filter((x) => x.checkVisibility() && [...x.childNodes].some((text) => text.data?.trim()))
  .map((x) => parseFloat(getComputedStyle(x).fontSize) * (x.getScreenCTM?.().d ?? 1)))"""
SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll(".reflows, figure")]
  .filter((x) => x.scrollWidth > x.clientWidth + 1).map((x) => x.textContent.slice(0, 80))"""


@pytest.mark.parametrize("font", ["Liberation Sans", "DejaVu Sans", "monospace"])
def test_no_text_overprints_in_any_font(open_page, battery_tree, topic_tree, tmp_path, font):
    labels = {"Age": "WWW MMM 身高 " * 4}
    edge = {"source": "A long name for a series", "target": "b", "value": 1, "q_value": 0}
    drawings = [
        draw_outline(Outline(battery_tree, labels, {0: "Whom We Would Welcome Warmly"})),
        draw_outline(Outline(topic_tree)),
        draw_network(pd.DataFrame([edge]).assign(significant=True, indirect=False)),
    ]
    (tmp_path / "a.html").write_text("".join(d.svg() for d in drawings), "utf-8-sig")
    n_texts, collisions = open_page(tmp_path / "a.html").evaluate(COLLISIONS, font)
    assert n_texts > 30
    assert collisions == []


@pytest.fixture
def full_findings(battery_tree):
    compared = pd.DataFrame({"factor": [0, 0], "name": "", "group": ["A" * 70, "b"], "n": 50})
    passive = pd.DataFrame([["background", True, 0.2, -0.3]], ["unbroken_name_" * 9])
    return Findings(
        Outline(battery_tree),
        pd.DataFrame({"reliability": [0.8, 0.6]}),
        correlations=np.array([[1, 0.4], [0.4, 1]]),
        passive=passive,
        set_aside={passive.index[0]: "passive", "https://example.org/" * 9: "looks like an ID"},
        study=Study(comparison=compared.assign(mean=[0, 1], low=-1, high=2, p_value=0.01)),
    )


@pytest.mark.parametrize("scripts", [True, False])
def test_a_phone_needs_no_zoom_or_sideways_scroll(open_page, full_findings, tmp_path, scripts):
    path = write_report(tmp_path / "r.html", full_findings)
    page = open_page(path, 390, java_script_enabled=scripts)
    if scripts:
        page.click("#unfold-all")
    assert "Darth Vader" in page.inner_text("#outline" if scripts else "#branches")
    assert page.evaluate(SMALLEST_TEXT) >= 11
    assert page.evaluate(SIDEWAYS) == []
    if scripts:
        page.click("#show-drawing")
        root, frame = (page.locator(own).bounding_box() for own in ("#n2_0", "#tree"))
        assert frame["x"] < root["x"] < frame["x"] + 40
        assert frame["y"] < root["y"] < frame["y"] + frame["height"] - root["height"]
        assert page.evaluate(SMALLEST_TEXT) >= 11
        assert page.evaluate(SIDEWAYS) == []


def printed(page, folder):
    """The text of each page on A4, and the smallest size in points."""
    if not shutil.which("pdftohtml"):
        pytest.skip("needs poppler")
    page.pdf(path=folder / "r.pdf", format="A4")
    command = ["pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", folder / "r.pdf"]
    xml = subprocess.check_output(command).decode()
    sizes = [int(size) / 3 for size in re.findall(r'<fontspec id="\d+" size="(\d+)"', xml)]
    return [re.sub("<[^>]*>", "", part) for part in xml.split("<page ")[1:]], min(sizes)


def test_paper_has_every_name_at_a_legible_size(open_page, tmp_path):
    columns = tuple(Node(f"stock{i}x", i % 10 - 1, 1 / (1 + i), 1) for i in range(600))
    tree = Tree((columns, tuple(Node(f"factor_{j}", tc=1.0) for j in range(9))))
    page = open_page(write_report(tmp_path / "r.html", Findings(Outline(tree))))
    pages, smallest = printed(page, tmp_path)
    assert set(re.findall(r"stock\d+x", "".join(pages))) == {column.name for column in columns}
    assert smallest >= 7
    assert "Findings" in pages[0] and all(len(text.split()) > 20 for text in pages)


def test_a_small_drawing_is_printed_and_a_search_leaves_no_trace(
    open_page, full_findings, survey_tree, tmp_path
):
    findings = replace(full_findings, outline=Outline(survey_tree))
    page = open_page(write_report(tmp_path / "r.html", findings))
    page.fill("#search", "worry")
    faded = "getComputedStyle(document.querySelector('#n0_0')).opacity"
    assert float(page.evaluate(faded)) < 1
    page.emulate_media(media="print")
    assert page.evaluate(faded) == "1"
    pages, smallest = printed(page, tmp_path)
    assert "Width shows how close" in "".join(pages)
    assert smallest >= 7
