"""Stage 5: find the labels, in one column or in one-hot columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.class_names import number_classes
from trainables.datasets.readers.cells import are_numbers, find_bijection, is_image_path, parse_number
from trainables.datasets.readers.headers import LABEL_HEADERS, PATH_HEADERS
from trainables.datasets.readers.inference.group_column import find_identifier_columns
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.inference.metadata_columns import find_metadata_columns
from trainables.datasets.readers.inference.row_selection import DOMAIN_HEADERS, parse_row_filters
from trainables.datasets.readers.inference.split_column import SPLIT_HEADERS, find_split_columns
from trainables.datasets.spec import DatasetSpec

NON_LABEL_HEADERS = {*SPLIT_HEADERS, *DOMAIN_HEADERS, *PATH_HEADERS, "index"} - {"name"}
MISSING_LABELS = ("", "nan", "na", "n/a", "#n/a", "null", "?")
BINARY_WORDS = {"true": 1.0, "false": 0.0, "": 0.0}
ROBOFLOW_UNLABELLED_HEADER = "Unlabeled"
MAX_EQUIVALENT_COLUMNS = 5
MAX_TYPO_FRACTION = 0.25
"""Below this fraction in every candidate column, non-binary cells are typos in a one-hot table."""


@dataclass(frozen=True)
class LabelColumn:
    """The labels of an `ImageTable`.

    Attributes:
        labels: Each row's label as text, or "".
        missing_labels: Each row's cell if it was read as no label, such as `NA`, else "".
        key: The column's normalized header.
        title: The value of `label=` that selects the column, or "" if the table has no labels.
        class_numbers: Each class's number by its name, if the table has both.
    """

    labels: pd.Series
    missing_labels: pd.Series
    key: str = ""
    title: str = ""
    class_numbers: dict[str, str] = field(default_factory=dict)


def infer_label_column(table: ImageTable, spec: DatasetSpec) -> LabelColumn:
    """Return the labels that `label=` selects, or else those of the only plausible column or columns.

    Raises:
        BadInput: If several columns could be the label, or one-hot columns are malformed.
    """
    if spec["label"] in ("none", "folders"):
        return _create_empty_column(table)
    if spec["label"] not in ("", "one-hot"):
        return read_label_column(table, table.resolve_title(spec["label"]))

    candidates = find_label_candidates(table, spec)
    named_columns = [column for column in candidates if table.keys[column] in LABEL_HEADERS]
    filled_columns = [column for column in named_columns or candidates if table.rows[column].ne("").any()]

    binary_columns = _find_binary_columns(table, spec)
    could_be_one_hot = len(binary_columns) > 1
    # A class may be named `y` or `target`, so three valid one-hot columns outweigh such a header among them.
    is_valid_one_hot = (
        could_be_one_hot
        and set(named_columns) <= set(binary_columns)
        and (_parse_binary_cells(table, binary_columns).sum(axis=1) == 1).all()
    )
    has_only_binary_candidates = not named_columns and set(filled_columns) <= set(binary_columns)
    if (
        spec["label"] == "one-hot"
        or (is_valid_one_hot and len(binary_columns) > 2)
        or (could_be_one_hot and has_only_binary_candidates)
    ):
        return _read_one_hot_columns(table, binary_columns)

    if not table.headers and _is_class_and_bounding_box(table, filled_columns):
        filled_columns = filled_columns[:1]
    if not filled_columns:
        return read_label_column(table, named_columns[0]) if named_columns else _create_empty_column(table)
    merged_column = None if is_valid_one_hot else _merge_equivalent_columns(table, filled_columns)
    if merged_column:
        return merged_column

    _check_one_hot_typos(table, filled_columns)
    effects = {"one-hot": "for one class per binary column"} if could_be_one_hot else {}
    effects |= {"folders": "for class directories", "none": "for no labels"}
    raise table.create_ambiguity_error("the label could be", "label", filled_columns, effects)


def read_label_column(table: ImageTable, column: int) -> LabelColumn:
    """Read `column` as labels, replacing class numbers with names if the file defines them."""
    cells = table.rows[column]
    title = table.get_title(column)
    labels = cells.mask(cells.str.casefold().isin(MISSING_LABELS), "")
    class_numbers = number_classes(table.source.class_names.get(title, []))
    if class_numbers:
        names = {number: name for name, number in class_numbers.items()} | {"-1": ""}
        labels = labels.map(lambda label: names.get(label, label))
    return LabelColumn(
        labels=labels,
        missing_labels=cells.where(labels == "", ""),
        key=table.keys[column],
        title=title,
        class_numbers=class_numbers,
    )


def find_label_candidates(table: ImageTable, spec: DatasetSpec) -> list[int]:
    """Return the columns that have no other role, and so could hold labels."""
    excluded = {
        table.path_column,
        *table.find_columns(NON_LABEL_HEADERS),
        *find_split_columns(table, spec),
        *find_identifier_columns(table, spec),
        *find_metadata_columns(table),
        *parse_row_filters(table, spec),
    }
    if not table.headers and table.path_column == 1 and _is_row_counter(table.rows[0]):
        excluded.add(0)
    return [
        column
        for column, (key, first_cell) in enumerate(zip(table.keys, table.rows.iloc[0], strict=True))
        if column not in excluded and (key or not table.headers) and not is_image_path(first_cell)
    ]


def _create_empty_column(table: ImageTable) -> LabelColumn:
    empty_cells = pd.Series("", table.rows.index, dtype=object)
    return LabelColumn(labels=empty_cells, missing_labels=empty_cells)


def _is_row_counter(cells: pd.Series) -> bool:
    return any(cells.tolist() == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def _is_class_and_bounding_box(table: ImageTable, columns: list[int]) -> bool:
    """Tiny ImageNet's annotations have a class name followed by four coordinates."""
    if len(columns) != 5:
        return False
    class_column, *box_columns = columns
    has_box = all(are_numbers(table.rows[column]) for column in box_columns)
    return has_box and not are_numbers(table.rows[class_column])


def _merge_equivalent_columns(table: ImageTable, columns: list[int]) -> LabelColumn | None:
    """Return one column if all of them define the same labels, preferring class names to class numbers."""
    if len(columns) > MAX_EQUIVALENT_COLUMNS:
        return None
    label_columns = [read_label_column(table, column) for column in columns]
    merged, *others = sorted(label_columns, key=lambda label_column: are_numbers(label_column.labels))
    for other in others:
        if merged.labels.equals(other.labels):
            continue
        mapping = {} if are_numbers(merged.labels) else find_bijection(merged.labels, other.labels)
        if not mapping:
            return None
        if are_numbers(other.labels):
            merged = replace(merged, class_numbers=mapping)
    return merged


def _parse_binary_cells(table: ImageTable, columns: Sequence[int]) -> NDArray[np.float64]:
    """Return the cells of `columns` as 0 and 1, with NaN for any other value."""
    cells = table.rows[list(columns)].to_numpy()
    codes, distinct_cells = pd.factorize(cells.ravel())
    values = np.array(
        [BINARY_WORDS.get(cell.casefold(), parse_number(cell)) for cell in distinct_cells], float
    )
    values[~np.isin(values, (0, 1))] = np.nan
    return values[codes].reshape(cells.shape)


def _find_binary_columns(table: ImageTable, spec: DatasetSpec) -> list[int]:
    """Return the named, non-empty columns of 0 and 1 that do not mark splits."""
    excluded = {table.path_column, *find_split_columns(table, spec)}
    columns = [column for column, header in enumerate(table.headers) if header and column not in excluded]
    is_binary = ~np.isnan(_parse_binary_cells(table, columns)).any(axis=0)
    is_filled = (table.rows[columns].to_numpy() != "").any(axis=0)
    return [column for column, is_kept in zip(columns, is_binary & is_filled, strict=True) if is_kept]


def _check_one_hot_typos(table: ImageTable, columns: list[int]) -> None:
    is_non_binary = np.isnan(_parse_binary_cells(table, columns))
    if is_non_binary.any() and is_non_binary.mean(axis=0).max() < MAX_TYPO_FRACTION:
        row_index, column_index = np.argwhere(is_non_binary)[0]
        cell = table.rows[columns[column_index]].iloc[row_index][:80]
        raise table.source.create_error(table.rows.index[row_index], f"{cell!r} in a column of 0 and 1")


def _read_one_hot_columns(table: ImageTable, columns: list[int]) -> LabelColumn:
    headers = [table.headers[column] for column in columns]
    if len(headers) < 2 or len(set(headers)) < len(headers):
        raise BadInput(
            f"{table.source} needs one column of 0 and 1 per class, and has {format_list(headers) or 'none'}"
        )
    is_set = _parse_binary_cells(table, columns) == 1
    set_counts = is_set.sum(axis=1)
    if set_counts.max() > 1:
        line = table.rows.index[set_counts.argmax()]
        problem = f"an image takes one class, but line {line} has several of"
        raise table.create_ambiguity_error(problem, "label", columns)
    classes = np.array(["" if header == ROBOFLOW_UNLABELLED_HEADER else header for header in headers], object)
    labels = pd.Series(
        np.where(set_counts == 1, classes[is_set.argmax(axis=1)], ""), table.rows.index, object
    )
    return replace(_create_empty_column(table), labels=labels, key="class", title="one-hot")
