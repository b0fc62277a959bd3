"""Select the tables that annotate a dataset. Any other table is reported as unread, or raises an error."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.discovery import (
    POSSIBLE_TABLE_SUFFIXES,
    UNSUPPORTED_TABLE_SUFFIXES,
    FileInventory,
    get_workaround,
)
from trainables.datasets.images import get_relative_name
from trainables.datasets.readers.cells import IMAGE_SUFFIX_PATTERN
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.registry import read_tables
from trainables.datasets.readers.headers import LABEL_HEADERS
from trainables.datasets.readers.inference.group_column import find_identifier_columns
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.inference.label_column import find_label_candidates
from trainables.datasets.readers.inference.metadata_columns import find_metadata_columns
from trainables.datasets.readers.inference.split_column import find_split_columns
from trainables.datasets.readers.inference.structure import ImageExists, infer_structure
from trainables.datasets.readers.table import Table
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.datasets.split_names import SPLIT_NAMES, SplitName, parse_split_name

SAMPLE_SUBMISSION_NAME = re.compile(r"sample[\W_]?submission", re.IGNORECASE)
"""Kaggle's example submission, whose labels are placeholders."""
SHARD_NUMBER = re.compile(r"(-\d+-of-\d+.*|\d+)(?=\.(parquet|catalog)$)")
SINGLE_RECORD_NAME = re.compile(r"record_\d+\.json")
"""An older Donkey Car tub has one such file per row."""
MIN_ANNOTATION_ROWS = 10
"""An unusable file with fewer rows or image names than this is not suspected of holding labels."""
MAX_SEARCHED_BYTES = 16 << 20


class TableSelection(NamedTuple):
    """The tables that annotate a directory, and the table files that were not used."""

    tables: list[ImageTable]
    unread_paths: list[Path]


def select_tables_in_file(path: Path, spec: DatasetSpec, image_exists: ImageExists) -> list[ImageTable]:
    """Return the tables in the file at `path` that list images: several for a workbook, and possibly none.

    Raises:
        BadInput: If the file is unsupported, malformed or empty, holds predictions, has no table that
            matches `table=`, or has several sheets that are not one dataset.
    """
    if get_workaround(path):
        raise BadInput(_describe_unsupported_file(path))
    tables = _read_requested_tables(AnnotationFile(path, spec["encoding"]), path.parent, spec)
    if not tables:
        raise BadInput(f"{path} has no table {spec['table']}")
    image_tables = _infer_structures(tables, spec, image_exists)
    if any(_is_prediction_table(table, spec) for table in image_tables):
        raise AmbiguousDatasetError(
            f"{path} contains predictions, not labels", {"label=none": "", "label=prediction": ""}
        )
    row_count = max(len(table.cells) for table in tables)
    if not image_tables and row_count < 2:
        raise BadInput(f"{path} has no rows below its first" if row_count else f"{path} is empty")
    _check_single_dataset(path.parent, image_tables, spec)
    return image_tables


def select_tables_in_directory(
    inventory: FileInventory, spec: DatasetSpec, get_image_lookup: Callable[[Path], ImageExists]
) -> TableSelection:
    """Select the tables of `inventory` that match `table=`, or else those that list images.

    Sample submissions, predictions and tables of credits are not selected by default.

    Args:
        inventory: The directory's files.
        spec: The reading options.
        get_image_lookup: Given a table's path, returns the lookup for the images that it may refer to.

    Raises:
        BadInput: If a file may hold labels but is unusable, no table matches `table=`, or the tables are
            not one dataset.
    """
    pattern = spec["table"]
    if pattern == "none":
        return TableSelection([], inventory.tables)

    selected, unread_paths = [], []
    for file in _group_files(inventory.tables, spec["encoding"]):
        tables = []
        if _should_read(get_relative_name(inventory.root, file.path), pattern):
            tables = _read_discovered_file(file, inventory, spec, get_image_lookup(file.path))
        if not pattern:
            tables = [table for table in tables if not _is_metadata_table(table, spec)]
        if not tables:
            unread_paths += [file.path, *file.continuation_paths]
        selected += [table for table in tables if not _is_prediction_table(table, spec)]

    if pattern and not selected:
        raise BadInput(
            f"{inventory.root} has no table {pattern} that lists images; "
            f"its tables are {inventory.format_paths(inventory.tables) or 'none'}"
        )
    if not selected:
        for path in inventory.others:
            if path.name.lower().endswith(UNSUPPORTED_TABLE_SUFFIXES):
                raise _create_unusable_file_error(inventory, path, _describe_unsupported_file(path))
    _check_single_dataset(inventory.root, selected, spec)
    return TableSelection(selected, unread_paths)


def parse_table_name(root: Path, table: Table) -> SplitName:
    """Parse the split from the path of `table` under `root`, and from its sheet name."""
    stem = SHARD_NUMBER.sub("", get_relative_name(root, table.file)).rpartition(".")[0]
    return parse_split_name(f"{stem} {table.sheet}")


def _group_files(paths: list[Path], encoding: str) -> Iterator[AnnotationFile]:
    """Yield one file per table, combining the single-record files of a directory."""

    def get_table_path(path: Path) -> Path:
        return path.parent if SINGLE_RECORD_NAME.fullmatch(path.name) else path

    for _, group in groupby(paths, get_table_path):
        first_path, *other_paths = group
        yield AnnotationFile(first_path, encoding, tuple(other_paths))


def _should_read(file_name: str, pattern: str) -> bool:
    if not pattern:
        return not SAMPLE_SUBMISSION_NAME.search(file_name)
    file_pattern = pattern.partition(":")[0]  # A sheet name may follow.
    return _matches_pattern(file_name, pattern) or _matches_pattern(file_name, file_pattern)


def _matches_pattern(name: str, pattern: str) -> bool:
    return pattern in ("", name) or fnmatchcase(name, pattern)


def _get_table_name(root: Path, table: Table) -> str:
    file_name = get_relative_name(root, table.file)
    return f"{file_name}:{table.sheet}" if table.sheet else file_name


def _read_requested_tables(file: AnnotationFile, root: Path, spec: DatasetSpec) -> list[Table]:
    tables = read_tables(file)
    if _matches_pattern(get_relative_name(root, file.path), spec["table"]):
        return tables
    return [table for table in tables if _matches_pattern(_get_table_name(root, table), spec["table"])]


def _infer_structures(tables: list[Table], spec: DatasetSpec, image_exists: ImageExists) -> list[ImageTable]:
    image_tables = (infer_structure(table, spec, image_exists) for table in tables)
    return [table for table in image_tables if table is not None]


def _read_discovered_file(
    file: AnnotationFile, inventory: FileInventory, spec: DatasetSpec, image_exists: ImageExists
) -> list[ImageTable]:
    """Return the image tables in `file`. Raise if there are none and it appears to hold labels anyway."""
    # Most text and JSON files beside images are not tables, and need not be well-formed.
    may_be_other_text = file.suffix in POSSIBLE_TABLE_SUFFIXES
    try:
        tables = _read_requested_tables(file, inventory.root, spec)
        image_tables = _infer_structures(tables, spec, image_exists)
    except AmbiguousDatasetError:
        raise
    except ValueError as error:
        if may_be_other_text and not spec["table"] and not _mentions_images(file.path):
            return []
        raise _create_unusable_file_error(inventory, file.path, str(error)) from error
    if image_tables or not inventory.images:
        return image_tables

    row_count = max((len(table.cells) for table in tables), default=0)
    image_count = len(inventory.images)
    if may_be_other_text:
        has_row_per_image = row_count >= MIN_ANNOTATION_ROWS and row_count - image_count in (0, 1)
        may_hold_labels = has_row_per_image or _mentions_images(file.path)
    else:
        may_hold_labels = row_count >= MIN_ANNOTATION_ROWS and 2 * row_count >= image_count
    if may_hold_labels:
        problem = f"{file.path} may contain labels, but no column identifies images in {inventory.root}"
        raise _create_unusable_file_error(inventory, file.path, problem)
    return []


def _mentions_images(path: Path) -> bool:
    with path.open("rb") as stream:
        matches = re.findall(rf"\w{IMAGE_SUFFIX_PATTERN}\b".encode(), stream.read(MAX_SEARCHED_BYTES))
    return len(matches) >= MIN_ANNOTATION_ROWS


def _describe_unsupported_file(path: Path) -> str:
    return f"{path} is in an unsupported format; {get_workaround(path)}"


def _create_unusable_file_error(inventory: FileInventory, path: Path, problem: str) -> AmbiguousDatasetError:
    file_name = get_relative_name(inventory.root, path)
    return AmbiguousDatasetError(
        problem, {f"skip={file_name}": "to skip that file", "table=none": "to read no table"}
    )


def _is_prediction_table(table: ImageTable, spec: DatasetSpec) -> bool:
    """The output of `sweep predict` is read as labels only on request."""
    return "prediction" in table.keys and not table.find_columns(LABEL_HEADERS) and not spec["label"]


def _is_metadata_table(table: ImageTable, spec: DatasetSpec) -> bool:
    """Return whether `table` has only credits or similar metadata, and no labels, splits or groups."""
    selects_column = spec["label"] not in ("", "none", "folders") or spec["rows"]
    if selects_column or not find_metadata_columns(table):
        return False
    return not (
        find_label_candidates(table, spec)
        or find_split_columns(table, spec)
        or find_identifier_columns(table, spec)
    )


def _check_single_dataset(root: Path, image_tables: list[ImageTable], spec: DatasetSpec) -> None:
    """Raise unless the tables are the splits or shards of one dataset, or `table=` selected them."""
    tables = [image_table.source for image_table in image_tables]
    if len(tables) < 2 or spec["table"]:
        return
    tables_by_dataset = defaultdict(list)
    for table in tables:
        tables_by_dataset[parse_table_name(root, table).remainder].append(table)
    if len(tables_by_dataset) == 1 and _are_splits_or_shards(root, tables):
        return

    patterns = [
        _build_split_pattern(root, dataset_tables[0])
        for dataset_tables in tables_by_dataset.values()
        if _are_splits_or_shards(root, dataset_tables)
    ]
    directory_count = len({table.file.parent for table in tables})
    if len(tables_by_dataset) == directory_count > 1:
        has_common_name = len({table.file.name for table in tables}) == 1
        ending = tables[0].file.name if has_common_name else tables[0].file.suffix
        patterns.append(f"*{glob.escape(ending)}")
    names = [_get_table_name(root, table) for table in tables]
    raise AmbiguousDatasetError(
        f"{root} contains several tables of images: {format_list(names)}",
        {f"table={value}": "" for value in [*patterns, *names]} | {"table=none": "for none of them"},
    )


def _are_splits_or_shards(root: Path, tables: list[Table]) -> bool:
    if len(tables) < 2:
        return False
    splits_by_unsharded_name = {
        SHARD_NUMBER.sub("", _get_table_name(root, table)): parse_table_name(root, table).split
        for table in tables
    }
    splits = list(splits_by_unsharded_name.values())
    return len(splits) == 1 or (all(splits) and len(set(splits)) == len(splits))


def _build_split_pattern(root: Path, table: Table) -> str:
    """Return a glob pattern that matches `table` and the tables of the other splits and shards."""
    split_words = "|".join(sorted(SPLIT_NAMES, key=len, reverse=True))
    pattern = SHARD_NUMBER.sub("*", glob.escape(_get_table_name(root, table)))
    return re.sub(split_words, "*", pattern, flags=re.IGNORECASE)
