"""Lines of text in an SVG that keep to their boxes in any font.

Graphviz places each run of text by the widths of the font that it found, which need not be the
reader's. So the runs of a line become one element, in which each follows the last, and that is
told the width that the layout gave it.
"""

import re

from corexq.views.dot import LINE_END

_RUN = re.compile(r"<text ([^>]*)>([^<]*)</text>\n")
_LINE = re.compile(rf'((?:<text [^>]*>[^<]*</text>\n)*?)<text ([^>]*"{LINE_END}")>[^<]*</text>\n')
_ATTRIBUTE = re.compile(r'([\w:-]+)="([^"]*)"')
_STYLES = {"font-weight": "normal", "font-size": "", "fill": "black"}  # with their defaults


def with_fixed_lines(svg: str) -> str:
    """`svg` with each line that `dot.line` made as one element of fixed width."""
    return _LINE.sub(_one_element, svg)


def _one_element(line: re.Match[str]) -> str:
    runs = [(dict(_ATTRIBUTE.findall(style)), text) for style, text in _RUN.findall(line[1])]
    while runs and not runs[0][1].strip():  # an indent, which the next run's place allows for
        del runs[0]
    if not runs:
        return ""
    (first, content), end = runs[0], dict(_ATTRIBUTE.findall(line[2]))
    for style, text in runs[1:]:
        own = {name: style.get(name, default) for name, default in _STYLES.items()}
        content += f"<tspan {_spelled(own)}>{text}</tspan>" if text.strip() else text
    width = f"{float(end['x']) - float(first['x']):.2f}"
    fixed = {"textLength": width, "lengthAdjust": "spacingAndGlyphs"}
    return f"<text {_spelled(first | fixed)}>{content}</text>\n"


def _spelled(attributes: dict[str, str]) -> str:
    return " ".join(f'{name}="{value}"' for name, value in attributes.items())
