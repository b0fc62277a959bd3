"""Stage 1: find a table's header, its data rows and its column of image paths."""

import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from trainables.datasets.images import IMAGE_SUFFIXES
from trainables.datasets.readers.cells import is_image_path
from trainables.datasets.readers.headers import LABEL_HEADERS, PATH_HEADERS, normalize_header
from trainables.datasets.readers.inference.drive_logs import infer_simulator_headers
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.table import HEADER_SEARCH_ROWS, Table
from trainables.datasets.spec import DatasetSpec

SAMPLE_ROW_COUNT = 50
ID_SEARCH_ROWS = 5
"""In a table without a header or image paths, an image id must occur within this many rows."""
MAX_DIRECTORY_CANDIDATES = 50
ID_HEADER = re.compile(r".*([_ ](id|ID|Id|name)|[a-z](ID|Id|Name))")
DIRECTORY_HEADER_KEY = re.compile(r"(sub|image)?(folder|dir|directory)(name|path)?|(rel|relative)?path")
_AFTER_IMAGE_SUFFIX = "|".join(f"(?<={re.escape(suffix)})" for suffix in IMAGE_SUFFIXES)
PATH_SEPARATOR = re.compile(f"(?i)(?:{_AFTER_IMAGE_SUFFIX}) *[;|,] *")
"""Separates several image paths within one cell."""

ImageExists = Callable[[str], bool]
"""Returns whether a path, or an id without a file extension, matches an image."""


def infer_structure(table: Table, spec: DatasetSpec, image_exists: ImageExists) -> ImageTable | None:
    """Return `table` as an `ImageTable`, or None if no column identifies images.

    Raises:
        BadInput: If several columns could hold the paths, or a row has more cells than the header.
    """
    top_rows = table.cells.head(HEADER_SEARCH_ROWS).fillna("").to_numpy().tolist()
    first_data_index = _find_first_data_row(table, top_rows, spec, image_exists)
    if first_data_index is None:
        return None

    header_index = 0 if table.has_header else _find_header_row(top_rows[:first_data_index])
    if header_index is None:
        headers = infer_simulator_headers(top_rows[first_data_index])
        rows = table.cells.iloc[first_data_index:].fillna("")
    else:
        headers = table.cells.iloc[header_index].dropna().tolist()
        rows = table.cells.iloc[header_index + 1 :].fillna("")
        # Concatenated files repeat the header.
        rows = rows[(rows.to_numpy() != top_rows[header_index]).any(axis=1)]
    image_table = _split_multi_image_column(ImageTable(table, headers[: rows.shape[1]], rows))

    path_column = _find_path_column(image_table, spec, image_exists)
    if path_column is None:
        return None
    _check_row_lengths(image_table)
    return _prepend_directories(replace(image_table, path_column=path_column), image_exists)


def _find_first_data_row(
    table: Table, top_rows: list[list[str]], spec: DatasetSpec, image_exists: ImageExists
) -> int | None:
    """Return the first row with an image path, else the row below a header of ids, else one with an id."""
    if table.has_header:
        return 1 if len(top_rows) > 1 else None
    for index, cells in enumerate(top_rows):
        if any(map(is_image_path, cells)):
            return index

    leading_cells = [next(cell for cell in cells if cell) for cells in top_rows[:ID_SEARCH_ROWS]]
    id_indices = [index for index, cell in enumerate(leading_cells) if image_exists(cell)]
    first_id_index = id_indices[0] if id_indices else None
    path_keys = {normalize_header(spec["path"])} - {""} or set(PATH_HEADERS)
    header_indices = [
        index
        for index, cells in enumerate(top_rows[:-1])
        if path_keys & _normalize_cells(cells) or any(map(ID_HEADER.fullmatch, cells))
    ]
    if not header_indices or first_id_index == 0:
        return first_id_index
    label_header_indices = [
        index for index in header_indices if _normalize_cells(top_rows[index]).intersection(LABEL_HEADERS)
    ]
    return (label_header_indices or header_indices)[0] + 1


def _find_header_row(rows: list[list[str]]) -> int | None:
    """Among the titles and notes in `rows`, return the last row with the most known headers."""
    scores = []
    for index, cells in enumerate(rows):
        has_enough_cells = sum(bool(cell) for cell in cells) >= min(2, len(cells))
        # pandas writes an empty header above an index of paths.
        has_unnamed_index = not cells[0] and normalize_header(cells[-1]) in LABEL_HEADERS
        if has_enough_cells or has_unnamed_index:
            known_count = len(_normalize_cells(cells) & {*PATH_HEADERS, *LABEL_HEADERS})
            scores.append((known_count, index))
    return max(scores)[1] if scores else None


def _normalize_cells(cells: list[str]) -> set[str]:
    return {normalize_header(cell) for cell in cells}


def _split_multi_image_column(table: ImageTable) -> ImageTable:
    """Split a column of cells such as AirSim's `scene.png;depth.png` into one numbered column per camera."""
    rows, headers = table.rows, table.headers
    if not len(rows):
        return table
    for column, cell in enumerate(rows.iloc[0]):
        paths = PATH_SEPARATOR.split(cell)
        if len(paths) < 2 or not is_image_path(paths[-1]):
            continue
        cameras = rows[column].str.split(PATH_SEPARATOR, n=len(paths) - 1, expand=True).fillna("")
        parts = [rows.iloc[:, :column], cameras, rows.iloc[:, column + 1 :]]
        if column < len(headers):
            camera_headers = [f"{headers[column]}{number}" for number in range(1, len(paths) + 1)]
            headers = [*headers[:column], *camera_headers, *headers[column + 1 :]]
        return replace(table, headers=headers, rows=pd.concat(parts, axis=1, ignore_index=True))
    return table


def _find_path_column(table: ImageTable, spec: DatasetSpec, image_exists: ImageExists) -> int | None:
    if table.rows.empty:
        return None
    if table.source.embedded_images is not None:
        return 0
    if spec["path"]:
        return table.resolve_title(spec["path"])

    samples = table.rows.head(SAMPLE_ROW_COUNT).to_numpy().T.tolist()
    named_columns = table.find_columns(PATH_HEADERS)
    named_columns.sort(key=lambda column: PATH_HEADERS.index(table.keys[column]))
    path_columns = [column for column, cells in enumerate(samples) if any(map(is_image_path, cells))]
    candidates = [column for column in named_columns if column in path_columns] or path_columns
    if not candidates:
        return _find_id_column(table, samples, named_columns, image_exists)

    first_paths = {column: samples[column][0] for column in candidates}
    file_names = {path.replace("\\", "/").rpartition("/")[2] for path in first_paths.values()}
    if len(file_names) > 1:
        examples = {table.get_title(column): f"as in {path}" for column, path in first_paths.items()}
        raise table.create_ambiguity_error("the image paths could be in", "path", candidates, examples)
    # All candidates name the same file, so the longest path is the most specific.
    return max(candidates, key=lambda column: len(first_paths[column]))


def _find_id_column(
    table: ImageTable, samples: list[list[str]], named_columns: list[int], image_exists: ImageExists
) -> int | None:
    """Return a column with a known header, else a unique key such as `scan_id`, else the first column."""

    def has_image_id(column: int) -> bool:
        return any(image_exists(cell) for cell in samples[column] if cell)

    def is_image_key(column: int) -> bool:
        cells = samples[column]
        return len(set(cells)) == len(cells) and all(map(image_exists, cells))

    for column in named_columns:
        if has_image_id(column):
            return column
    key_columns = [
        column
        for column, header in enumerate(table.headers)
        if ID_HEADER.fullmatch(header) and is_image_key(column)
    ]
    if len(key_columns) > 1:
        raise table.create_ambiguity_error("the image ids could be in", "path", key_columns)
    if key_columns:
        return key_columns[0]
    first_column = next((column for column, cells in enumerate(samples) if any(cells)), None)
    return first_column if first_column is not None and has_image_id(first_column) else None


def _check_row_lengths(table: ImageTable) -> None:
    if not table.headers:
        return
    has_extra_cells = (table.rows.iloc[:, len(table.headers) :] != "").any(axis=1)
    if has_extra_cells.any():
        raise table.source.create_error(
            has_extra_cells.idxmax(),
            f"more cells than the {len(table.headers)} in the header; quote any cell that contains the "
            "delimiter, and save numbers with decimal points or use semicolons as delimiters",
        )


def _prepend_directories(table: ImageTable, image_exists: ImageExists) -> ImageTable:
    """Prepend a column of directories to the paths: one so named, or any that resolves repeated names."""
    paths = table.paths
    sample = table.rows.iloc[:: max(1, len(paths) // SAMPLE_ROW_COUNT)]
    sample_paths = sample[table.path_column]
    if table.source.embedded_images is not None:
        return table
    candidates = [column for column, key in enumerate(table.keys) if DIRECTORY_HEADER_KEY.fullmatch(key)]
    # If the names match under an arbitrary directory, then any column would appear to hold directories.
    if not paths.is_unique and not all(image_exists(f"no such directory/{path}") for path in sample_paths):
        candidates += range(min(len(table.keys), MAX_DIRECTORY_CANDIDATES))
    for column in candidates:
        joined_paths = (sample[column] + "/" + sample_paths)[sample[column] != ""]
        if column != table.path_column and 2 * sum(map(image_exists, joined_paths)) > len(joined_paths):
            directories = table.rows[column]
            return table.with_paths(paths.where(directories.eq("") | paths.eq(""), directories + "/" + paths))
    return table
