"""Loading the template of a page. Whatever is filled in is escaped."""

from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable

from jinja2 import Environment, StrictUndefined, Template
from plotly.offline import get_plotlyjs

from fleet.documents import to_json
from fleet.text import plain

SHARED_SCRIPTS = ("common.js", "charts.js", "saving.js", "tables.js", "address.js", "printing.js")

# Shows what a message puts between backticks as code.
_PROSE = """{% macro prose(text) %}
{% for part in (text|plain).split("`") %}
{% if loop.index is even %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}
{% endfor %}
{% endmacro %}
"""


def load_template(file: Traversable) -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"plain": plain, "json": partial(to_json, indent=None)}
    return environment.from_string(_PROSE + file.read_text(encoding="utf-8"))


def page_assets(data: object, scripts: Iterable[Traversable]) -> dict[str, str]:
    """Return what a page with charts embeds. Its own `scripts` follow those that all such pages share."""
    shared = files("fleet") / "report" / "page"
    every = [*(shared / name for name in SHARED_SCRIPTS), *scripts]
    return {
        # Only "<" can end a script element, or open a comment that hides its end.
        "data": to_json(data, indent=None).replace("<", "\\u003c"),
        "style": (shared / "page.css").read_text(encoding="utf-8"),
        "script": "\n".join(script.read_text(encoding="utf-8") for script in every),
        "plotly": get_plotlyjs(),
    }
