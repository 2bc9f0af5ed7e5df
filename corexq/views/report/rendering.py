"""The files in templates/."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

_SCRIPTS = "nodes.js", "panel.js", "drawing.js", "outline.js", "search.js", "selection.js"


def render(template: str, **values: object) -> Markup:
    """A filled template, in which users' text is escaped."""
    return Markup(_environment().get_template(template).render(**values))


def asset(*names: str) -> Markup:
    """The text of some files, as it is."""
    folder = files(__package__) / "templates"
    return Markup("\n".join((folder / name).read_text("utf-8") for name in names))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.globals.update(asset=asset, scripts=_SCRIPTS)
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
