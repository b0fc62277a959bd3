"""Formatting of settings and tables for log messages. A user's text is never interpreted as markup."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from search_spaces.redaction import remove_credentials

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
VERDICT_STYLES = {"supported": "green", "refuted": "red", "equivalent": "blue", "inconclusive": "yellow"}
NON_TERMINAL_WIDTH = 200


def escape_control_characters(text: str) -> str:
    """Escape control codes other than tab and newline, bidirectional overrides and lone surrogates."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def sanitize_text(text: str) -> str:
    """Remove credentials from `text` and escape its control characters."""
    return escape_control_characters(remove_credentials(text))


def format_value(value: Any) -> str:
    """Format a setting's value in the syntax that `--set` parses."""
    if isinstance(value, str) and value:
        return value
    return json.dumps(value, separators=(",", ":"), default=str)


def format_search_space(space: list[Any] | dict[str, Any]) -> str:
    """Describe one setting's search space: a list of choices, or a range with `low`, `high` and `log`."""
    if isinstance(space, list):
        return "among " + "/".join(format_value(choice) for choice in space)
    scale = " (log)" if space.get("log") else ""
    return f"from {space['low']:g} to {space['high']:g}{scale}"


class TextTable:
    """A table as a log message, as in `logger.info(TextTable(columns, rows))`.

    Any handler can show it as plain text. The CLI's handler fits it to the terminal, and colors verdicts.
    """

    def __init__(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.columns = [sanitize_text(column) for column in columns]
        self.rows = [[sanitize_text(str(cell)) for cell in row] for row in rows]

    def __rich__(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in self.columns:
            table.add_column(Text(column), overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(cell, VERDICT_STYLES.get(cell, "")) for cell in row))
        return table

    def __str__(self) -> str:
        buffer = io.StringIO()
        Console(file=buffer, width=NON_TERMINAL_WIDTH, color_system=None, force_jupyter=False).print(self)
        return buffer.getvalue()
