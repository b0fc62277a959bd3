"""Builds the label log entries for a command's changes, and the messages that report them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from analysis.run_store.arrays import Arrays
from analysis.run_store.label_store import (
    ImageRecord,
    Label,
    LabelChange,
    LabelLogEntry,
    LabelRecord,
    LabelRole,
    LabelState,
)
from search_spaces.labels import NO_CLASS
from search_spaces.text import format_list, pluralize
from sweep.labels.matching import MatchedTable

ROLES_BY_SPLIT: dict[str, LabelRole] = {"test": "evaluation", "validate": "training", "train": "training"}


def build_images_entry(state: LabelState, images: Sequence[ImageRecord]) -> LabelLogEntry:
    """Return the entry for those `images` that are new, or have a new path, file or split."""
    ids_by_path = state.path_mappings[-1]
    # A video can have identical frames in several splits. The state keeps the last copy.
    last_copies = {image.image_id: image for image in images}

    def is_stored(image: ImageRecord) -> bool:
        return (
            state.images.get(image.image_id) == last_copies[image.image_id]
            and ids_by_path.get(image.path) == image.image_id
            and state.ids_by_file.get(image.file_digest) == image.image_id
        )

    changed_ids = {image.image_id for image in images if not is_stored(image)}
    return LabelLogEntry(command="run", images=[image for image in images if image.image_id in changed_ids])


def build_table_entry(
    state: LabelState, table: MatchedTable, command: Literal["run", "score"]
) -> tuple[LabelLogEntry, list[str]]:
    """Compare a label table with the stored labels.

    Args:
        state: The stored labels.
        table: The table that the command was given.
        command: With `run`, a new label gets its role from the table, or else from its image's split. `score`
            assigns a role only if the table states one.

    Returns:
        The entry for the differences, and a warning for each kind of row that is ignored.
    """
    changes: dict[str, LabelChange] = {}
    first_labels: dict[str, Label | None] = {}
    corrected_paths, conflicting_paths = [], []
    for image_id, row in table.rows:
        record = state.labels.get(image_id, LabelRecord(row.path))
        change = changes.setdefault(image_id, LabelChange(image_id=image_id, path=row.path))
        if row.group and row.group != record.group:
            change.group = row.group
        if row.is_blank:
            change.is_skipped = record.round is not None and record.label is None and not record.is_skipped
        elif first_labels.setdefault(image_id, row.label) != row.label:
            conflicting_paths.append(row.path)
        elif command == "run" and record.was_corrected(table.name, row.label):
            corrected_paths.append(row.path)
        elif row.label != record.label or (command == "run" and not record.is_supplied):
            change.label = row.label
            change.is_deleted = row.is_deletion
        if row.label is not None and not record.role:
            if row.role:
                change.role, change.round = row.role, row.round
            elif command == "run" and image_id in state.images:
                change.role, change.round = ROLES_BY_SPLIT.get(state.images[image_id].split), None
            else:
                change.role, change.round = None, None

    entry = LabelLogEntry(
        command=command,
        changes=[change for change in changes.values() if not _is_empty_change(change)],
        table=table.name,
        table_digest=table.digest,
        table_ids={row.path: image_id for image_id, row in table.rows if not row.is_blank},
    )
    ignored_paths = {
        "Not stored, since the target has no such image": table.unmatched_paths,
        "Not stored, since an identical image has another label on an earlier line": conflicting_paths,
        "Corrected since this table was read, so the correction is kept (`sweep score` can change it)": (
            corrected_paths
        ),
    }
    return entry, [f"{reason}: {format_list(paths)}" for reason, paths in ignored_paths.items() if paths]


def build_data_entry(
    state: LabelState, previous_index: Arrays, index: Arrays, classes: Sequence[str]
) -> tuple[LabelLogEntry, int]:
    """Compare the data set's own labels in the previous and the current image index.

    Returns:
        The entry in which each edited label replaces a stored label, unless that is a training label; and the
        number of edited labels.
    """
    previous_values = _get_values_by_image(previous_index)
    changes = []
    edited_count = 0
    for image_id, value in _get_values_by_image(index).items():
        previous_value = previous_values.get(image_id, value)
        if value == previous_value or (math.isnan(value) and math.isnan(previous_value)):
            continue
        edited_count += 1
        record = state.labels.get(image_id)
        if record and record.label is not None and not record.is_training_label and not math.isnan(value):
            label = classes[int(value)] if classes else value
            changes.append(LabelChange(image_id=image_id, path=record.path, label=label))
    return LabelLogEntry(command="data", changes=changes), edited_count


def is_redundant(entry: LabelLogEntry, state: LabelState) -> bool:
    """Return whether applying `entry` would leave `state` unchanged."""
    is_table_stored = state.ids_by_table.get(entry.table_digest, {}) == entry.table_ids
    return is_table_stored and not entry.images and not entry.changes


def get_labels(state: LabelState) -> dict[str, Label]:
    """Return a snapshot of the current labels, by image id."""
    return {image_id: record.label for image_id, record in state.labels.items() if record.label is not None}


def describe_changes(before: Mapping[str, Label], after: Mapping[str, Label]) -> str:
    """Return the summary of added, changed and deleted labels between two results of `get_labels`."""
    changed_count = sum(before[image_id] != after[image_id] for image_id in before.keys() & after.keys())
    return (
        f"Labels: {len(after.keys() - before.keys()):,} added, {changed_count:,} changed, "
        f"{len(before.keys() - after.keys()):,} deleted; {len(after):,} stored."
    )


def describe_unused_labels(state: LabelState, index: Arrays) -> Iterator[str]:
    """Yield a warning for each kind of stored label that a run with the image `index` cannot score."""
    labels = get_labels(state)
    absent_ids = labels.keys() - set(index["image_ids"].tolist())
    if absent_ids:
        paths = sorted(state.get_path(image_id) for image_id in absent_ids)
        yield (
            "Kept but not used, since the run lacks their images: "
            f"{pluralize(len(paths), 'label')} ({format_list(paths)})"
        )
    no_class_count = list(labels.values()).count(NO_CLASS)
    if no_class_count:
        yield f'Not scored: {pluralize(no_class_count, "image")} labelled "{NO_CLASS}".'


def _is_empty_change(change: LabelChange) -> bool:
    return not change.model_dump(exclude_defaults=True, exclude={"image_id", "path"})


def _get_values_by_image(index: Arrays) -> dict[str, float]:
    return dict(zip(index["image_ids"].tolist(), index["values"].tolist(), strict=True))
