"""Split text into rows: delimited text such as CSV, or a path list with lines of `path label`."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.datasets.readers.cells import IMAGE_SUFFIX_PATTERN, is_image_path, is_number
from trainables.datasets.readers.table import NumberedRow, check_cell_count

DELIMITERS = ("\t", ";", "|", ",")
"""In order of precedence. The comma is last, since it also occurs in numbers."""
SAMPLE_LINE_COUNT = 1000
MAX_SCANNED_LINES = 2_000_000
MAX_SAMPLE_LINE_LENGTH = 2000
PATH_BEFORE_SPACE = re.compile(rf"{IMAGE_SUFFIX_PATTERN}\"? +(?=[^\s,;|])")


def parse_text_rows(file: Path, text: str) -> Iterator[NumberedRow]:
    """Detect the delimiter of `text`, the content of `file`, and return its rows.

    Raises:
        BadInput: If `text` has too many cells or an unclosed quote.
    """
    sample = _sample_lines(text)
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(candidate, sample))
    is_path_list = _is_path_list(file, sample, delimiter)
    line_count = max(text.count("\r"), text.count("\n"))
    check_cell_count(file, text.count(" " if is_path_list else delimiter) + line_count)
    if is_path_list:
        return enumerate(map(_split_path_list_line, io.StringIO(text, newline=None)), start=1)
    if delimiter == "," and _has_unquoted_decimal_commas(sample):
        text = re.sub(r"(?<= )(-?\d+),(?=\d)", r"\1.", text)
    return _parse_delimited_rows(file, text, delimiter)


def _sample_lines(text: str) -> list[str]:
    """Return the first lines that may have several cells. A list may have labels on its last lines only."""
    lines = (match[0].strip(" ") for match in islice(re.finditer("[^\r\n]+", text), MAX_SCANNED_LINES))
    candidates = (line[:MAX_SAMPLE_LINE_LENGTH] for line in lines if re.search(r"[\s;|,]", line))
    return list(islice(candidates, SAMPLE_LINE_COUNT))


def _score_delimiter(delimiter: str, lines: list[str]) -> tuple[int, int]:
    """Count the lines in which `delimiter` follows an image path, and those in which it occurs at all."""
    # Between two paths, it may only separate the images within one cell.
    after_path = re.compile(
        rf"{IMAGE_SUFFIX_PATTERN}\"? *{re.escape(delimiter)}(?![^\t;|,]*{IMAGE_SUFFIX_PATTERN})"
    )
    return sum(bool(after_path.search(line)) for line in lines), sum(delimiter in line for line in lines)


def _is_path_list(file: Path, lines: list[str], delimiter: str) -> bool:
    """Return whether spaces, and not `delimiter`, separate the cells of `lines`."""
    path_line_count = 0
    for line in lines:
        match = PATH_BEFORE_SPACE.search(line)
        if match and delimiter not in line[: match.end()]:
            path_line_count += 1
    if path_line_count and 2 * path_line_count >= len(lines):
        return True
    if file.suffix.lower() in (".csv", ".tsv"):  # These may have a single column that contains spaces.
        return False
    spaced_line_count = sum(" " in line.strip() and delimiter not in line for line in lines)
    return 2 * spaced_line_count > len(lines)


def _split_path_list_line(line: str) -> list[str]:
    """A path and a class name may both contain spaces, so the image suffix separates them."""
    line = line.strip()
    words = line.split()
    match = PATH_BEFORE_SPACE.search(line)
    if match:
        path = line[: match.end()].strip().strip('"')
        remainder = line[match.end() :]
        fields = re.split(r"\s+|,(?=\d{4}-)", remainder)  # A driving log may append a date after a comma.
        if is_number(fields[0]) and not fields[-1].isalpha():
            return [path, *fields]
        return [path, remainder.strip('"')]
    if is_image_path(line):
        return line.split(maxsplit=1) if words[0].isdecimal() else [line]
    if line.startswith("#"):
        return []
    if all(map(is_number, words[1:])) or not is_number(words[-1]):
        return words
    return line.rsplit(maxsplit=1)


def _has_unquoted_decimal_commas(lines: list[str]) -> bool:
    """Detect lines such as `a.jpg, 0,25, 1`, in which only the delimiters are followed by a space."""
    matching_count = sum(", " in line and not re.search(r"\D,\S", line) for line in lines)
    return 2 * matching_count > len(lines)


def _parse_delimited_rows(file: Path, text: str, delimiter: str) -> Iterator[NumberedRow]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            is_multiline = reader.line_num > line
            if is_multiline and any(_contains_rows(cell, delimiter) for cell in cells):
                raise csv.Error("unclosed quotation mark")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{file}, line {line}: {error}") from error


def _contains_rows(cell: str, delimiter: str) -> bool:
    """Return whether the later lines of a quoted cell look like rows of the table."""
    later_lines = cell.partition("\n")[2]
    if re.search(IMAGE_SUFFIX_PATTERN, later_lines):
        return True
    return cell.endswith("\n") and delimiter in later_lines
