"""Parse the text labels of `Annotations` as class names, numbers or steering angles."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from trainables.datasets.readers.cells import (
    are_numbers,
    find_ambiguous_numbers,
    find_bijection,
    parse_number,
    remove_thousands_separators,
)
from trainables.datasets.readers.directory_labels import get_nearest_directories
from trainables.datasets.readers.headers import CLASS_HEADERS, GENERIC_LABEL_HEADERS, NUMBER_HEADERS
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.readers.table import Table
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.datasets.steering_units import (
    FULL_LOCK_RADIANS,
    MAX_STEERING_RADIANS,
    parse_angle_scale,
    resolve_angle_scale,
)
from trainables.task_types.base import LabelType

MAX_LABEL_LENGTH = 300
MAX_LABEL_MAGNITUDE = 1e18
MAX_CLASS_NUMBER = 1e9
WESTERN_TEXT = re.compile(r"(?=.*[ -~])(?:[ -~]|[À-ÖØ-öø-ÿŒœŠšŽž’–°€]{1,2}(?![^ -~]))*")  # noqa: RUF001
"""Plausible Windows-1252 text. Other encodings decode to unusual symbols or to long runs of accents."""
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)")
SUGGESTED_ENCODINGS = {"gbk": "Chinese", "cp932": "Japanese", "cp1251": "Cyrillic", "cp1252": "Western"}


def infer_label_type(annotations: Annotations) -> LabelType:
    """Infer from the label column's header and values whether it holds classes or numbers.

    Raises:
        AmbiguousDatasetError: If it holds integers that could be either.
    """
    header_key = annotations.label_key
    if header_key in CLASS_HEADERS or annotations.class_numbers or _has_class_number_lists(annotations):
        return "classes"
    values = _parse_floats(annotations.labels)[annotations.labels != ""]
    numbers = values[~np.isnan(values)]
    # A minority of text cells among measurements are typos, which `parse_numbers` reports.
    is_mostly_numeric = 2 * len(numbers) > len(values)
    if header_key in NUMBER_HEADERS or (is_mostly_numeric and (numbers % 1).any()):
        return "numbers"
    if len(numbers) < len(values) or header_key in GENERIC_LABEL_HEADERS or _are_class_indices(numbers):
        return "classes"
    raise AmbiguousDatasetError(
        f"the integers in {annotations.first_table} could be classes or regression targets, and their "
        "column is not named `class` or `value`",
        {"type=classes": "", "type=numbers": ""},
    )


def parse_numbers(annotations: Annotations) -> NDArray[np.float64]:
    """Return the labels as numbers, with NaN for no label.

    Raises:
        BadInput: If a label is not a number, is too large, or has an ambiguous separator.
    """
    labels = annotations.labels
    values = _parse_floats(labels)
    _reject_labels(annotations, np.isnan(values) & (labels != ""), "{label} is not a number")
    _reject_labels(annotations, abs(values) > MAX_LABEL_MAGNITUDE, "{label} exceeds the limit of 1e18")
    _reject_labels(
        annotations,
        find_ambiguous_numbers(labels),
        "the separator in {label} could mark decimals or thousands; remove any thousands separators",
    )
    return values


def parse_angles(
    annotations: Annotations, spec: DatasetSpec, fallback_scale: float | None = None
) -> NDArray[np.float64]:
    """Return the labels as steering angles in radians, positive to the right, with NaN for no label.

    Args:
        annotations: The log's format, or else the label column's header, may imply the unit.
        spec: Its options `unit=` and `positive=` take precedence.
        fallback_scale: The radians per unit if nothing else gives them.

    Raises:
        BadInput: If a label is not a number or is out of range, or the unit is unknown.
    """
    values = parse_numbers(annotations)
    log_scale = annotations.drive_log.scale if annotations.drive_log else None
    scale = log_scale or parse_angle_scale(annotations.label_key)
    if scale == FULL_LOCK_RADIANS and not spec["unit"]:
        problem = "the steering value {label} is outside the recorder's range of −1 to 1"
        _reject_labels(annotations, abs(values) > 1, problem)
    is_too_large_for_radians = scale in (1, -1) and (abs(values) > MAX_STEERING_RADIANS).any()
    default_scale = None if is_too_large_for_radians else scale or fallback_scale
    return values * resolve_angle_scale(spec, default_scale, str(annotations.first_table))


def parse_classes(annotations: Annotations) -> NDArray[np.str_]:
    """Return the labels as class names, with "" for no label.

    Raises:
        BadInput: If a label cannot be one class's name, or was decoded with the wrong encoding.
    """
    labels = annotations.labels
    _reject_labels(annotations, labels.str.len() > MAX_LABEL_LENGTH, "{label} is too long for a class name")
    _reject_labels(annotations, labels.str.fullmatch(SPREADSHEET_ERROR), "{label} is a spreadsheet error")
    _reject_labels(
        annotations, labels.str.fullmatch(r"(?s)\{.*\}"), "{label} is an object, but an image takes one class"
    )
    _check_single_label(annotations)
    _check_encoding(annotations)
    return np.array(_normalize_integer_labels(labels).tolist(), str)


def find_class_numbers(annotations: Annotations, image_names: Sequence[str]) -> dict[str, str]:
    """Return each class's number by its name, or {} unless both are known.

    A table may have both. Otherwise it may number the classes while the directories in `image_names`, one
    name per record, name them.
    """
    if annotations.class_numbers:
        return annotations.class_numbers
    directories = pd.Series(get_nearest_directories(image_names), dtype=object)
    if are_numbers(directories) or not are_numbers(annotations.labels):
        return {}
    is_labelled = annotations.labels != ""
    numbers = pd.Series(parse_classes(annotations), dtype=object)
    return find_bijection(directories[is_labelled], numbers[is_labelled])


def create_encoding_error(table: Table) -> AmbiguousDatasetError:
    """Return the error for a table whose guessed encoding gives implausible text."""
    return AmbiguousDatasetError(
        f"{table} is not in UTF-8, and its encoding cannot be detected; save it as UTF-8, or specify the "
        "encoding",
        {f"encoding={encoding}": f"({script})" for encoding, script in SUGGESTED_ENCODINGS.items()},
    )


def _parse_floats(labels: pd.Series) -> NDArray[np.float64]:
    return np.array([parse_number(label) for label in remove_thousands_separators(labels)], float)


def _reject_labels(annotations: Annotations, is_invalid: ArrayLike, template: str) -> None:
    """Raise BadInput for the first invalid record, with its label in place of `{label}` in `template`."""
    indices = np.flatnonzero(is_invalid)
    if indices.size:
        label = annotations.labels.iloc[indices[0]][:MAX_LABEL_LENGTH]
        raise annotations.create_error(indices[0], template.format(label=repr(label)))


def _check_single_label(annotations: Annotations) -> None:
    list_indices = np.flatnonzero(annotations.labels.str.fullmatch(r"(?s)\[.*,.*\]"))
    if list_indices.size:
        record = annotations.records.iloc[list_indices[0]]
        problem = f"{record['path']} has the labels {record['label']}, but an image takes one class"
        error = annotations.create_error(list_indices[0], problem)
        raise AmbiguousDatasetError(str(error), {"label=none": "for no labels"})


def _check_encoding(annotations: Annotations) -> None:
    for table, label in zip(annotations.records["table"], annotations.labels, strict=True):
        if table.guessed_encoding and not label.isascii() and not WESTERN_TEXT.fullmatch(label):
            raise create_encoding_error(table)


def _normalize_integer_labels(labels: pd.Series) -> pd.Series:
    """If all labels are integers, turn 3.0 into 3. Turn 03 into 3 too, unless that merges two classes."""
    values = {label: parse_number(label) for label in labels.unique().tolist() if label}
    if not all(value.is_integer() and abs(value) < MAX_CLASS_NUMBER for value in values.values()):
        return labels
    without_decimals = {label: re.sub(r"[.,]0*$", "", label) for label in values}
    canonical = {label: str(int(value)) for label, value in values.items()}
    merges_classes = len(set(canonical.values())) != len(set(without_decimals.values()))
    new_labels = without_decimals if merges_classes else canonical
    return labels.map(new_labels | {"": ""})


def _has_class_number_lists(annotations: Annotations) -> bool:
    """Under a plural header, `0,2` beside `0` and `2` is a list of classes, not a decimal number."""
    if annotations.label_key not in ("labels", "classes", "tags"):
        return False
    labels = set(annotations.labels)
    return any(labels.issuperset(label.split(",")) for label in labels if "," in label)


def _are_class_indices(integers: NDArray[np.float64]) -> bool:
    """Return whether `integers` are consecutive from 0 or 1, and each occurs twice on average."""
    distinct = np.unique(integers)
    is_consecutive = np.ptp(distinct) == len(distinct) - 1
    return bool(distinct[0] in (0, 1) and is_consecutive and 2 * len(distinct) <= len(integers))
