"""MkDocs hook: convert LaTeX equations to MathML at build time, so that the site needs no script to show them."""

import html
import re

from latex2mathml.converter import convert
from mkdocs.exceptions import PluginError

EQUATION = re.compile(
    r'<(?P<tag>span|div) class="arithmatex">\\[(\[](?P<latex>.*?)\\[)\]]</(?P=tag)>', re.DOTALL
)


def on_page_content(content: str, **_: object) -> str:
    return EQUATION.sub(_convert_equation, content)


def _convert_equation(match: re.Match[str]) -> str:
    tag = match["tag"]
    mathml = convert(html.unescape(match["latex"]), display="block" if tag == "div" else "inline")
    if "\\" in mathml:
        raise PluginError(f"unsupported LaTeX command in {match['latex']!r}")
    return f'<{tag} class="arithmatex">{mathml}</{tag}>'
