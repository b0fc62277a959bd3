"""Stage 4: sort a drive's rows chronologically, since its splits are contiguous blocks of rows."""

import re
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from pathlib import PureWindowsPath

from trainables.datasets.readers.cells import parse_number
from trainables.datasets.readers.inference.image_table import ImageTable

NUMBER = re.compile(r"\d+(?:\.\d+)?")
TIME_HEADERS = ("time", "timestamp", "timestampms", "timens", "milliseconds")


def sort_frames(table: ImageTable) -> ImageTable | None:
    """Return `table` sorted by frame number, or None if its timestamps or frame numbers are in order."""
    for column in table.find_columns(TIME_HEADERS):
        times = [parse_number(cell) for cell in table.rows[column]]
        if times and times[0] < times[-1] and all(earlier <= later for earlier, later in pairwise(times)):
            return None
    sort_keys = [_parse_frame_path(path) for path in table.paths]
    sequences = defaultdict(list)
    for directory, numbers, template in sort_keys:
        sequences[directory, template].append(numbers)
    if all(map(_is_sorted, sequences.values())):
        return None
    order = sorted(range(len(sort_keys)), key=lambda index: sort_keys[index])
    return replace(table, rows=table.rows.iloc[order])


def _parse_frame_path(text: str) -> tuple[str, list[Decimal], str]:
    """Return the directory, the numbers in the file name, and the file name without them."""
    path = PureWindowsPath(text)  # This class splits at both kinds of slash.
    numbers = [Decimal(number) for number in NUMBER.findall(path.name)]
    return str(path.parent), numbers, NUMBER.sub("#", path.name)


def _is_sorted(frame_numbers: list[list[Decimal]]) -> bool:
    """Interleaved cameras, as in cam0_7 and cam1_7, are sorted by their last number alone."""
    last_numbers = [numbers[-1:] for numbers in frame_numbers]
    return frame_numbers == sorted(frame_numbers) or last_numbers == sorted(last_numbers)
