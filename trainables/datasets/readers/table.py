"""`Table`: the cells of an annotation file as text, before any column has a meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from search_spaces.errors import BadInput

MAX_TABLE_BYTES = 256 << 20
MAX_CELLS = 30_000_000
MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 50
"""How many of the first rows are searched for a header, since titles and notes may precede it."""
ESCAPED_FORMULA = re.compile(r"'(?:[\s\x00-\x1f]*[=+@-]|[\t\r])")
"""A cell with the leading apostrophe that `predict` adds so that a spreadsheet does not evaluate it."""

NumberedRow = tuple[int, Sequence[object]]
"""A line number and the values on that line."""
NumberedRecord = tuple[int, Mapping[str, object]]
"""A line number and the values on that line, by header."""


@dataclass(frozen=True, eq=False)
class Table:
    """A grid of text cells from one file, or from one sheet of a workbook.

    Attributes:
        file: The file's path.
        cells: Indexed by line number and column index. Empty rows are omitted, and short rows are padded
            with None.
        sheet: The sheet's name, in a workbook with several sheets.
        has_header: Whether the first row is known to be the header. If not, the header is inferred.
        guessed_encoding: The encoding used for text that is not Unicode, unless `encoding=` gave it.
        embedded_images: An Arrow array with each row's encoded image, if the file contains the images.
        class_names: By header, the class names that the integers in that column index.
        tool: The annotation tool that exported the file, if any. Line numbers then count images.
    """

    file: Path
    cells: pd.DataFrame
    sheet: str = ""
    has_header: bool = False
    guessed_encoding: str = ""
    embedded_images: Any = None
    class_names: dict[str, list[str]] = field(default_factory=dict)
    tool: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.sheet}" if self.sheet else str(self.file)

    def create_error(self, line: object, problem: str) -> BadInput:
        """Return an error that locates `problem` at `line` of this table."""
        unit = "image" if self.tool else "line"
        return BadInput(f"{self}, {unit} {line}: {problem}")


def convert_rows_to_cells(file: Path, rows: Iterable[NumberedRow]) -> pd.DataFrame:
    """Return `rows` as `Table.cells`.

    Raises:
        BadInput: If `file` exceeds `MAX_CELLS` or `MAX_COLUMNS`.
    """
    lines: list[int] = []
    text_rows: list[list[Any]] = []
    column_count = 0
    for line, values in rows:
        column_count = max(column_count, len(values))
        check_cell_count(file, column_count * len(text_rows), column_count)
        cells = [_format_cell(value) for value in values]
        if any(cells):
            lines.append(line)
            text_rows.append(cells)
    padded_rows = [cells + [None] * (column_count - len(cells)) for cells in text_rows]
    return pd.DataFrame(padded_rows, index=lines, dtype=object)


def convert_records_to_cells(file: Path, records: Iterable[NumberedRecord]) -> pd.DataFrame:
    """Return `records` as `Table.cells`, with the union of their keys as a header on line 0.

    Raises:
        BadInput: If `file` exceeds `MAX_CELLS` or `MAX_COLUMNS`.
    """
    return convert_rows_to_cells(file, _generate_rows(list(records)))


def check_cell_count(file: Path, cell_count: int, column_count: int = 0) -> None:
    """Raise BadInput if the table in `file` exceeds `MAX_CELLS` or `MAX_COLUMNS`."""
    if cell_count > MAX_CELLS or column_count > MAX_COLUMNS:
        raise BadInput(
            f"{file} has more than {MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns, the limits for a table"
        )


def check_byte_count(file: Path, byte_count: int, limit: int = MAX_TABLE_BYTES) -> None:
    """Raise BadInput if `byte_count`, the size of the table in `file`, exceeds `limit`."""
    if byte_count > limit:
        raise BadInput(f"{file} contains more than {limit >> 20:,} MB, the limit for a table in its format")


@contextmanager
def convert_read_errors(file: Path, format_name: str) -> Iterator[None]:
    """Convert any exception to BadInput, since parsing libraries raise almost any type for a corrupt file."""
    try:
        yield
    except Exception as error:
        raise BadInput(f"cannot read {file} as {format_name}: {error}") from error


def _generate_rows(records: list[NumberedRecord]) -> Iterator[NumberedRow]:
    headers = list(dict.fromkeys(header for _, record in records for header in record))
    yield 0, headers
    for line, record in records:
        yield line, [_unwrap_list(record.get(header)) for header in headers]


def _unwrap_list(value: object) -> object:
    """Replace an empty list with None, and a list of one element with that element."""
    if isinstance(value, list) and len(value) <= 1:
        return value[0] if value else None
    return value


def _format_cell(value: object) -> str:
    text = "" if value is None else str(value).strip().strip("\0\ufeff")
    if text.startswith("'") and ESCAPED_FORMULA.match(text):
        return text[1:].strip()
    return text
