"""Build a domain from the selected tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles, Images, get_relative_name
from trainables.datasets.readers import directory_labels, label_values
from trainables.datasets.readers.assembly import label_checks
from trainables.datasets.readers.assembly.image_locator import ImageLocator
from trainables.datasets.readers.assembly.table_selection import parse_table_name
from trainables.datasets.readers.assembly.unlisted_images import resolve_unlisted_images
from trainables.datasets.readers.cells import find_bijection
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.inference.pipeline import infer_annotations_with_splits
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.spec import DatasetSpec
from trainables.datasets.steering_units import GENERIC_DRIVE_LOG, parse_angle_scale
from trainables.task_types.base import LabelType

SUPPORTED_OPTIONS = (
    *("table", "images", "path", "rows", "group", "encoding", "unlisted"),
    *("class", "blank", "type", "unit", "positive"),
)


def build_domain(
    tables: list[ImageTable], locator: ImageLocator, name: str, label_type: LabelType | None
) -> Domain:
    """Build a domain from the tables of one dataset.

    Args:
        tables: At least one table.
        locator: Finds the tables' images, and has the dataset's spec and inventory.
        name: The domain's name.
        label_type: How to read the labels unless `type=` is set. None infers it.

    Raises:
        BadInput: If the tables are malformed or ambiguous, or list missing images.
    """
    spec, inventory = locator.spec, locator.inventory
    spec.check_options("a table", *SUPPORTED_OPTIONS)
    parts = _infer_all_annotations(tables, locator)
    annotations, images, missing_paths = locator.locate_images(Annotations.concatenate(parts))
    image_names = [images.get_name(index) for index in range(len(images))]
    directories = directory_labels.get_nearest_directories(image_names)

    # A table that was merely found beside the images is checked against their directories.
    is_discovered = inventory is not None and not spec["table"]
    has_splits_or_metadata = len(parts) > 1 or (is_discovered and len(tables[0].headers) > 1)
    has_label_column = spec["label"] or annotations.label_title
    if spec["label"] == "folders" or (has_splits_or_metadata and not has_label_column):
        annotations = _take_labels_from_directories(annotations, directories, spec)
    annotations = annotations.restore_missing_labels([*spec.get_all("class"), *directories])
    if is_discovered:
        label_checks.check_label_source(annotations, directories, spec)
    annotations = label_checks.remove_placeholder_labels(annotations, spec)

    file_names = dict.fromkeys(get_relative_name(locator.root, table.source.file) for table in tables)
    table_names = format_list(list(file_names), 3)
    tool = annotations.first_table.tool
    domain = Domain(
        name=name,
        format=f"table {table_names}, a {tool} export" if tool else f"table {table_names}",
        label_type=None,
        images=images,
        labels=None,
        predefined_splits=_get_predefined_splits(annotations, images),
        groups=np.array(annotations.records["group"].tolist(), str) if annotations.group_title else None,
        group_column=annotations.group_title,
    )
    if annotations.drive_log or spec["unit"]:
        domain = _add_angles(domain, annotations, spec, table_names)
    elif annotations.has_labels:
        if _choose_label_type(annotations, image_names, spec, label_type) == "numbers":
            domain = _add_numbers(domain, annotations)
        else:
            labels = label_values.parse_classes(annotations)
            if is_discovered and not spec["label"]:
                label_checks.check_directories_agree(annotations, labels.tolist(), directories, image_names)
            domain = _add_classes(domain, annotations, labels, image_names, spec)

    domain = replace(domain, notes=(*domain.notes, *_collect_notes(annotations, missing_paths)))
    if inventory is None:
        return domain
    return resolve_unlisted_images(domain, annotations.first_table, inventory, spec)


def _infer_all_annotations(tables: list[ImageTable], locator: ImageLocator) -> list[Annotations]:
    """Return the annotations of each table that has any."""
    parts = []
    for table in tables:
        default_split = parse_table_name(locator.root, table.source).split
        annotations = infer_annotations_with_splits(table, locator.spec, default_split)
        if len(annotations.records):
            parts.append(annotations)
    if not parts:
        raise BadInput(f"{tables[0].source} lists no images")
    if len({part.first_table.embedded_images is None for part in parts}) > 1:
        raise BadInput(
            f"{tables[0].source} and the other tables cannot be joined, since only some embed their images"
        )
    return parts


def _take_labels_from_directories(
    annotations: Annotations, directories: list[str], spec: DatasetSpec
) -> Annotations:
    """Label images by directory. Without `label=folders`, only if those look like classes and not groups."""
    if not spec["label"]:
        are_groups = find_bijection(pd.Series(directories, dtype=object), annotations.records["group"])
        if are_groups or not directory_labels.could_be_classes(directories):
            return annotations
    labels = ["" if directory_labels.is_unlabelled_name(name) else name for name in directories]
    return replace(annotations.with_columns(label=labels), label_key="class", drive_log=None)


def _get_predefined_splits(annotations: Annotations, images: Images) -> NDArray[np.str_] | None:
    """Return the splits of the tables, or else of the directories, if they cover all images and differ."""
    splits = annotations.records["split"].tolist()
    if len(set(splits)) == 1 and isinstance(images, ImageFiles):
        splits = directory_labels.get_directory_splits(images)
    return np.array(splits) if all(splits) and len(set(splits)) > 1 else None


def _is_path_list(annotations: Annotations, spec: DatasetSpec) -> bool:
    is_text_file = annotations.first_table.file.suffix.lower() == ".txt"
    return is_text_file and not annotations.label_key and not spec["label"]


def _choose_label_type(
    annotations: Annotations, image_names: list[str], spec: DatasetSpec, default_type: LabelType | None
) -> LabelType:
    if spec["type"]:
        return "classes" if spec["type"] == "classes" else "numbers"
    if default_type:
        return default_type
    if (
        _is_path_list(annotations, spec)
        and annotations.labels.str.fullmatch(r"\d*").all()
        and label_values.find_class_numbers(annotations, image_names)
    ):
        return "classes"
    return label_values.infer_label_type(annotations)


def _add_angles(domain: Domain, annotations: Annotations, spec: DatasetSpec, table_names: str) -> Domain:
    log_format = annotations.drive_log or GENERIC_DRIVE_LOG
    domain = replace(
        domain, format=f"{log_format.name} {table_names}", road_crop=log_format.road_crop, is_video=True
    )
    if not annotations.has_labels:
        return domain
    if log_format.assumed_unit and not spec["unit"]:
        note = f"its angles are assumed to be {log_format.assumed_unit}; unit= overrides that"
        domain = replace(domain, notes=(note,))
    return replace(domain, label_type="numbers", labels=label_values.parse_angles(annotations, spec))


def _add_numbers(domain: Domain, annotations: Annotations) -> Domain:
    return replace(
        domain,
        label_type="numbers",
        labels=label_values.parse_numbers(annotations),
        angle_unit=parse_angle_scale(annotations.label_key),
    )


def _add_classes(
    domain: Domain,
    annotations: Annotations,
    labels: NDArray[np.str_],
    image_names: list[str],
    spec: DatasetSpec,
) -> Domain:
    class_numbers = label_values.find_class_numbers(annotations, image_names)
    if class_numbers and _is_path_list(annotations, spec):
        # Each domain's list may number the classes differently, so the directory names are the labels.
        labels = np.where(labels == "", "", directory_labels.get_nearest_directories(image_names))
    cells = annotations.records["missing_label"]
    return replace(
        domain,
        label_type="classes",
        labels=labels,
        class_numbers=class_numbers,
        missing_labels={name: cell for name, cell in zip(image_names, cells, strict=True) if cell},
    )


def _collect_notes(annotations: Annotations, missing_paths: list[str]) -> list[str]:
    notes = list(annotations.notes)
    if missing_paths:
        notes.append(f"{len(missing_paths):,} listed images are missing: {format_list(missing_paths, 3)}")
    encoding = annotations.first_table.guessed_encoding
    if encoding and not all(label.isascii() for label in annotations.labels):
        notes.append(f"the table is not in UTF-8, and was read as {encoding}; encoding= overrides that")
    return notes
