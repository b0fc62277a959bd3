"""`AnnotationFile`: the input of the format adapters, decoded and parsed at most once."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from search_spaces.errors import BadInput
from trainables.datasets.readers.formats.text_parsing import parse_text_rows
from trainables.datasets.readers.table import (
    check_byte_count,
    check_cell_count,
    convert_read_errors,
    convert_rows_to_cells,
)

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It logs a warning for an empty file.

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".catalog", ".manifest")
NON_WHITESPACE = re.compile(r"\S")


@dataclass(frozen=True)
class AnnotationFile:
    """A file that may contain annotations. Its properties raise BadInput if it is malformed or too large.

    Attributes:
        path: The file's path.
        encoding: The text encoding, or "" to detect it.
        continuation_paths: Further JSON files whose items belong to the same table.
    """

    path: Path
    encoding: str = ""
    continuation_paths: tuple[Path, ...] = ()

    @property
    def suffix(self) -> str:
        """The file name's suffix, in lower case."""
        return self.path.suffix.lower()

    @property
    def text(self) -> str:
        """The decoded content."""
        return self._decoded[0]

    @property
    def guessed_encoding(self) -> str:
        """The encoding of `text` if it was neither specified nor Unicode, else ""."""
        return self._decoded[1]

    @cached_property
    def numbered_json_items(self) -> list[tuple[int, Any]]:
        """Each top-level JSON value with its line number. A top-level array contributes its elements.

        Numbers are kept as text, so that long ids and leading zeros survive.
        """
        items = list(_parse_json_items(self.path, self.text))
        for path in self.continuation_paths:
            items += AnnotationFile(path, self.encoding).numbered_json_items
        return items

    @property
    def json_items(self) -> list[Any]:
        """The values of `numbered_json_items`."""
        return [item for _, item in self.numbered_json_items]

    @property
    def first_json_object(self) -> dict[str, Any]:
        """The first item if this is a JSON file and that item is an object, else {}."""
        if self.suffix not in JSON_SUFFIXES or not self.numbered_json_items:
            return {}
        _, item = self.numbered_json_items[0]
        return item if isinstance(item, dict) else {}

    @cached_property
    def text_cells(self) -> pd.DataFrame:
        """The content parsed as delimited text or as a path list, in the form of `Table.cells`."""
        if self.guessed_encoding and "\0" in self.text[:1000]:
            raise BadInput(f"{self.path} is a binary file in an unknown format, not a table, image or array")
        return convert_rows_to_cells(self.path, parse_text_rows(self.path, self.text))

    @cached_property
    def _decoded(self) -> tuple[str, str]:
        check_byte_count(self.path, self.path.stat().st_size)
        if self.encoding:
            with convert_read_errors(self.path, self.encoding):
                return self.path.read_bytes().decode(self.encoding), ""
        decoded = UnicodeDammit(self.path.read_bytes(), user_encodings=["utf-8", "windows-1252", "latin-1"])
        encoding = decoded.original_encoding or "utf-8"
        return decoded.unicode_markup or "", "" if encoding.startswith("utf") else encoding


def _parse_json_items(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    check_cell_count(path, text.count(","))
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    position = 0
    line = 1
    while match := NON_WHITESPACE.search(text, position):
        start = match.start()
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadInput(f"{path}, line {error.lineno}: invalid JSON ({error.msg})") from error
        except RecursionError as error:
            raise BadInput(f"{path}, line {line}: the JSON is nested too deeply") from error
        yield from enumerate(value if isinstance(value, list) else [value], start=line)
        line += text.count("\n", start, position)
