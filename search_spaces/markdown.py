"""Escaping of a user's text for the Markdown of tables and model cards."""

import html
import re

# `(` and `[` start a link target only after `]`.
MARKUP_CHARACTERS = re.compile(r"[\\`*_|$~]|(?<=\])[(\[]")


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with nothing that Markdown interprets as markup, a link or HTML."""
    line = html.escape(text, quote=False).replace("\n", " ").replace("\r", " ")
    return MARKUP_CHARACTERS.sub(r"\\\g<0>", line)
