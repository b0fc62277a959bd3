"""Detect labels that parse but may be unintended: placeholders, and labels that directories contradict."""

from collections import Counter

import pandas as pd

from search_spaces.text import format_list
from trainables.datasets.class_names import normalize_class_name
from trainables.datasets.readers.cells import are_numbers, find_bijection
from trainables.datasets.readers.directory_labels import could_be_classes, is_unlabelled_name
from trainables.datasets.readers.headers import LABEL_HEADERS, NUMBER_HEADERS
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec

MIN_PLACEHOLDER_COUNT = 5
SIGNIFICANCE_LEVEL = 1e-4
"""A split of one label is plausible if its probability, at the label's frequency elsewhere, exceeds this."""
SENTINEL_LABELS = ("-", "todo", "tbd", "-999", "-9999")
MIN_AGREEMENT_FRACTION = 0.8
"""The fraction of images that must have their directory's most common label for directories to be classes."""


def remove_placeholder_labels(annotations: Annotations, spec: DatasetSpec) -> Annotations:
    """Remove the labels of a split in which all are −1, as a test split with withheld labels often has.

    Raises:
        AmbiguousDatasetError: If `label=` is not set, and a split has an implausibly constant label or a
            label such as `todo` may mean "unlabelled".
    """
    title = annotations.label_title
    if not title:
        return annotations
    labels, splits = annotations.labels, annotations.records["split"]
    constant_labels = {
        split: group.iloc[0] for split, group in labels.groupby(splits) if group.nunique() == 1
    }
    for split, label in constant_labels.items():
        is_in_split = splits == split
        if label in ("-1", "-1.0") and not labels[~is_in_split].eq(label).any():
            labels = labels.mask(is_in_split, "")
        elif not spec["label"] and _is_implausible_constant(label, labels, is_in_split, annotations):
            subject = "every label" if is_in_split.all() else f"every {split} label"
            table = annotations.select(is_in_split).first_table
            raise AmbiguousDatasetError(
                f"{subject} in {table} is {label[:80]}, which may be a placeholder",
                {"label=none": "for no labels", f"label={title}": "if the labels are real"},
            )

    sentinel = None if spec["label"] else _find_sentinel(labels.unique().tolist(), annotations)
    if sentinel:
        table = annotations.select(labels == sentinel).first_table
        raise AmbiguousDatasetError(
            f"the label {sentinel} in {table} may mark unlabelled images",
            {f"blank={sentinel}": "if it does", f"label={title}": "if it is a real label"},
        )
    return annotations.with_columns(label=labels)


def check_label_source(annotations: Annotations, directories: list[str], spec: DatasetSpec) -> None:
    """Raise AmbiguousDatasetError if a column with an unknown header competes with class directories.

    Args:
        annotations: The records.
        directories: Each record's nearest directory.
        spec: Its options `label=`, `type=` and `unit=` confirm the column.
    """
    labels = annotations.labels
    if annotations.drive_log or annotations.label_key in LABEL_HEADERS:
        return
    if spec["label"] or spec["type"] or spec["unit"]:
        return
    if not annotations.has_labels or not could_be_classes(directories):
        return
    if not annotations.label_key and are_numbers(labels):  # A list of `path number` lines.
        return
    is_labelled = labels != ""
    if find_bijection(pd.Series(directories, dtype=object)[is_labelled], labels[is_labelled]):
        return
    has_groups_or_splits = annotations.group_title or annotations.records["split"].nunique() > 1
    directory_option = "label=folders" if has_groups_or_splits else "table=none"
    raise AmbiguousDatasetError(
        f"the classes could be the directories {format_list(list(dict.fromkeys(directories)), 3)}, or the "
        f"column {annotations.label_title} of {annotations.first_table}",
        {directory_option: "for the directories", f"label={annotations.label_title}": ""},
    )


def check_directories_agree(
    annotations: Annotations, labels: list[str], directories: list[str], image_names: list[str]
) -> None:
    """Raise AmbiguousDatasetError if the directories are classes, and an image's label contradicts its own.

    Args:
        annotations: The records.
        labels: Each record's parsed class.
        directories: Each record's nearest directory.
        image_names: Each record's image name.
    """
    pairs = list(zip(directories, labels, strict=True))
    pair_counts = Counter((directory, label) for directory, label in pairs if directory and label)
    expected_classes = _infer_directory_classes(pair_counts)
    conflicting_pairs = {
        (directory, label)
        for directory, label in pair_counts
        if directory in expected_classes and expected_classes[directory] != normalize_class_name(label)
    }
    conflicts = [
        f"{name} is labelled {label}"
        for name, (directory, label) in zip(image_names, pairs, strict=True)
        if (directory, label) in conflicting_pairs
    ]
    if conflicts:
        raise AmbiguousDatasetError(
            f"{annotations.first_table} and the class directories disagree: {format_list(conflicts, 3)}",
            {f"label={annotations.label_title}": "for the table", "label=folders": "for the directories"},
        )


def _is_implausible_constant(
    label: str, labels: pd.Series, is_in_split: pd.Series, annotations: Annotations
) -> bool:
    count = is_in_split.sum()
    if not label or count < MIN_PLACEHOLDER_COUNT:
        return False
    if annotations.drive_log and label.strip("0.,"):  # A constant non-zero angle is a steady turn.
        return False
    frequency_elsewhere = labels[~is_in_split].eq(label).mean()  # NaN if there is no other split.
    return not (frequency_elsewhere < 1 and frequency_elsewhere**count > SIGNIFICANCE_LEVEL)


def _find_sentinel(labels: list[str], annotations: Annotations) -> str | None:
    """Return a label that may mean "unlabelled". Among classes numbered from 0, that includes −1."""
    are_class_indices = (
        not annotations.drive_log
        and annotations.label_key not in NUMBER_HEADERS
        and "0" in labels
        and all(label in ("", "-1") or label.isdecimal() for label in labels)
    )
    sentinels = (*SENTINEL_LABELS, "-1") if are_class_indices else SENTINEL_LABELS
    return next(
        (label for label in labels if label.casefold() in sentinels or is_unlabelled_name(label)), None
    )


def _infer_directory_classes(pair_counts: Counter[tuple[str, str]]) -> dict[str, str]:
    """Map directories to normalized classes: by name, or else by each directory's most common label."""
    directories = {directory for directory, _ in pair_counts}
    classes = {normalize_class_name(label) for _, label in pair_counts}
    by_name = {
        name: normalize_class_name(name) for name in directories if normalize_class_name(name) in classes
    }
    if 2 * len(by_name) >= len(directories):
        return by_name

    majority_labels: dict[str, str] = {}
    for (directory, label), _ in pair_counts.most_common():
        majority_labels.setdefault(directory, label)
    agreeing_count = sum(pair_counts[pair] for pair in majority_labels.items())
    is_one_to_one = len(set(majority_labels.values())) == len(directories) == len(classes) > 1
    if is_one_to_one and agreeing_count >= MIN_AGREEMENT_FRACTION * pair_counts.total():
        return {directory: normalize_class_name(label) for directory, label in majority_labels.items()}
    return {}
