"""Read the label tables that `sweep run --labels` and `sweep score` take.

`sweep.labels` matches their rows to images.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from search_spaces.errors import BadInput, find_close_match
from search_spaces.labels import NO_CLASS
from search_spaces.text import format_list
from trainables.datasets.class_names import get_class_indices, normalize_class_name, rename_labels
from trainables.datasets.readers import label_values
from trainables.datasets.readers.assembly.table_selection import select_tables_in_file
from trainables.datasets.readers.headers import LABEL_HEADERS
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.inference.pipeline import infer_annotations
from trainables.datasets.readers.path_matching import NameIndex
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.spec import DatasetSpec
from trainables.task_types.base import Labels, TaskType

SUPPORTED_OPTIONS = ("table", "path", "rows", "blank", "unit", "positive", "encoding", "group", "names")
DELETE_KEYWORD = "delete"
"""In place of a label, this deletes the image's stored label."""
Role = Literal["training", "evaluation"]
ROLES: dict[str, Role] = {"training": "training", "evaluation": "evaluation"}


class LabelRow(NamedTuple):
    """One row of a label table.

    Attributes:
        path: The image's path or id, as written.
        label: A class name in the source's spelling, a number, or `NO_CLASS`. None for an empty cell or
            a deletion.
        is_deletion: Whether the cell is `DELETE_KEYWORD`.
        group: The image's group, or "".
        role: The column `role`, which `sweep labels` writes.
        round: The column `round`, which `sweep labels` writes.
    """

    path: str
    label: str | float | None
    is_deletion: bool
    group: str
    role: Role | None
    round: int | None

    @property
    def is_blank(self) -> bool:
        """Whether the row neither sets nor deletes a label."""
        return self.label is None and not self.is_deletion


@dataclass(frozen=True)
class LabelTable:
    """A parsed label table.

    Attributes:
        spec: The table's path and options.
        rows: The parsed rows.
        annotations: The same rows, unparsed. `annotations.create_error` names a row's file and line.
    """

    spec: DatasetSpec
    rows: list[LabelRow]
    annotations: Annotations

    @property
    def file(self) -> Path:
        """The table's path, without options."""
        return Path(self.spec.location)


def read_label_table(
    location: Path, image_names: Sequence[str], task_type: TaskType, classes: Sequence[str]
) -> LabelTable:
    """Read a label table in any supported table or export format.

    Args:
        location: The table's path, optionally followed by `,OPTION=VALUE` pairs.
        image_names: The names of the target's images, by which a column of ids is recognized.
        task_type: Determines whether the labels are classes, numbers or angles.
        classes: The source's classes; empty unless the task is classification.

    Raises:
        BadInput: If the table cannot be read, has no labels, or names an unknown class.
    """
    spec = DatasetSpec(str(location)) if location.exists() else DatasetSpec.parse(str(location))
    parts = []
    roles: list[Role | None] = []
    rounds: list[int | None] = []
    with spec.suggest_options():
        for table in _select_tables(spec, image_names):
            part, selected_rows = infer_annotations(table, spec)
            parts.append(part)
            roles += [ROLES.get(cell.casefold()) for cell in _get_cells(selected_rows, "role")]
            rounds += [_parse_round(cell) for cell in _get_cells(selected_rows, "round")]
        annotations = Annotations.concatenate(parts).restore_missing_labels(classes)
        if not annotations.has_labels:
            raise BadInput(
                f"{spec.location} has no labels; it needs a column `label` with at least one value"
            )
        labels, deletions = _parse_labels(annotations, spec, task_type, tuple(classes))
    records = annotations.records
    columns = (records["path"], labels, deletions, records["group"], roles, rounds)
    return LabelTable(spec, [LabelRow(*values) for values in zip(*columns, strict=True)], annotations)


def _select_tables(spec: DatasetSpec, image_names: Sequence[str]) -> list[ImageTable]:
    spec.check_options("a label table", *SUPPORTED_OPTIONS)
    file = Path(spec.location)
    if not file.is_file():
        raise BadInput(f"there is no label table at {file}")
    name_index = NameIndex(image_names)
    tables = select_tables_in_file(file, spec, image_exists=lambda name: bool(name_index.find(name)))
    if not tables:
        raise BadInput(
            f"{file} needs a column `path` of image paths and a column of labels; "
            f"this run's images have names such as {image_names[0]}"
        )
    return tables


def _get_cells(table: ImageTable, header_key: str) -> list[str]:
    columns = table.find_columns([header_key])
    return table.rows[columns[0]].tolist() if columns else [""] * len(table.rows)


def _parse_round(cell: str) -> int | None:
    digits = cell.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def _parse_labels(
    annotations: Annotations, spec: DatasetSpec, task_type: TaskType, classes: tuple[str, ...]
) -> tuple[list[str | float | None], list[bool]]:
    """Return each row's label, and whether the row is a deletion."""
    # A source class with a keyword's name takes precedence over the keyword.
    keywords = {NO_CLASS, DELETE_KEYWORD} - {normalize_class_name(name) for name in classes}
    normalized_cells = [normalize_class_name(cell) for cell in annotations.labels]
    row_keywords = [cell if cell in keywords else None for cell in normalized_cells]
    labels: list[str | float | None] = [NO_CLASS if keyword == NO_CLASS else None for keyword in row_keywords]

    has_value = annotations.labels.ne("").to_numpy() & np.array([keyword is None for keyword in row_keywords])
    if has_value.any():
        values = _encode_labels(annotations.select(has_value), spec, task_type, classes)
        for index, value in zip(np.flatnonzero(has_value), values.tolist(), strict=True):
            labels[index] = classes[int(value)] if classes else value
    return labels, [keyword == DELETE_KEYWORD for keyword in row_keywords]


def _encode_labels(
    annotations: Annotations, spec: DatasetSpec, task_type: TaskType, classes: tuple[str, ...]
) -> Labels:
    if task_type.is_steering:
        # Under a generic header, angles are in radians, as `predict` writes them, unless they exceed pi.
        has_generic_header = annotations.label_key in ("", *LABEL_HEADERS, "prediction")
        is_radians = has_generic_header and abs(label_values.parse_numbers(annotations)).max() <= math.pi
        return label_values.parse_angles(annotations, spec, fallback_scale=1.0 if is_radians else None)
    if task_type.label_type == "numbers":
        return label_values.parse_numbers(annotations)
    return _encode_classes(annotations, classes)


def _encode_classes(annotations: Annotations, classes: tuple[str, ...]) -> Labels:
    labels = label_values.parse_classes(annotations)
    numbers_by_name = label_values.find_class_numbers(annotations, annotations.records["path"].tolist())
    names_by_number = {number: name for name, number in numbers_by_name.items()}
    # The source may identify its classes by name or by number.
    for new_names in (names_by_number, {}, numbers_by_name):
        indices = get_class_indices(rename_labels(labels, new_names), classes)
        if not np.isnan(indices).any():
            return indices
    index = int(np.isnan(get_class_indices(labels, classes)).argmax())
    close_match = find_close_match(labels[index], classes)
    choices = f"choose from {format_list(classes, 20)}, or write {NO_CLASS}"
    hint = f"did you mean {close_match}?" if close_match else choices
    raise annotations.create_error(index, f"unknown class {labels[index]}; {hint}")
