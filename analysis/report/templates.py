"""Rendering the Jinja templates of this package, with every value escaped."""

import re
from base64 import b64encode
from typing import Any

import jinja2
from markupsafe import Markup, escape

from analysis.report.typesetting import Bold


def render_template(name: str, **values: Any) -> str:
    """Return the HTML of the template `name`.html.jinja. A value that it uses and that is missing is an error."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["data_uri"] = _encode_data_uri
    environment.filters["mark_commands"] = _mark_commands
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    page = environment.get_template(f"{name}.html.jinja").render(values)
    # A file name that is not valid UTF-8 has lone surrogates. `tojson` has already escaped those in scripts.
    return page.encode(errors="backslashreplace").decode()


def _encode_data_uri(image: bytes, image_format: str = "png") -> str:
    return f"data:image/{image_format};base64,{b64encode(image).decode()}"


def _mark_commands(text: str) -> Markup:
    """Escape `text`, and convert each `sweep ...` in backticks to a code element."""
    return Markup(re.sub("`(sweep [^`]*)`", r"<code>\1</code>", str(escape(text))))
