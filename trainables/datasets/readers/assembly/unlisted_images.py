"""Account for the images in a directory that none of its tables lists."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.datasets.discovery import FileInventory
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles
from trainables.datasets.readers.directory_labels import get_directory_splits, read_class_directories
from trainables.datasets.readers.table import Table
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec


def resolve_unlisted_images(
    domain: Domain, table: Table, inventory: FileInventory, spec: DatasetSpec
) -> Domain:
    """Add the images of `inventory` that `domain` lacks, or report them in a note.

    They are added on `unlisted=keep`, or if they are other splits with class directories.

    Args:
        domain: The images that the tables list.
        table: One of those tables, for the error message.
        inventory: The directory's files.
        spec: The reading options.

    Raises:
        AmbiguousDatasetError: If most images are unlisted, so that the table may cover only a sample.
    """
    listed = domain.images.paths if isinstance(domain.images, ImageFiles) else []
    normalized_listed = {os.path.normpath(path) for path in listed}
    unlisted = [path for path in inventory.images if os.path.normpath(path) not in normalized_listed]
    if not unlisted or spec["unlisted"] == "skip":
        return domain
    note = f"{len(unlisted):,} other images are excluded: {inventory.format_paths(unlisted, limit=3)}"
    domain_with_note = replace(domain, notes=(*domain.notes, note))
    if not listed:
        return domain_with_note

    paths = [*listed, *unlisted]
    splits = get_directory_splits(ImageFiles(inventory.root, paths))
    if spec["unlisted"] == "keep":
        return _extend_domain(domain, paths, None, splits, inventory)
    if spec["table"] or spec["rows"]:
        return domain_with_note

    are_other_splits = all(splits) and set(splits[: len(listed)]).isdisjoint(splits[len(listed) :])
    if are_other_splits and domain.label_type == "classes":
        # Tiny ImageNet has class directories for training, and a table for validation.
        labels = read_class_directories(ImageFiles(inventory.root, unlisted), domain.name, spec).labels
        if labels is not None and len(set(labels) - {""}) > 1:
            domain = replace(domain, format=f"{domain.format} and class directories")
            return _extend_domain(domain, paths, labels, splits, inventory)
    if len(unlisted) > len(listed) and not are_other_splits and not domain.is_video:
        raise AmbiguousDatasetError(
            f"{table} lists only {len(listed):,} of the {len(paths):,} images in {inventory.root}",
            {
                "unlisted=keep": "to include the others without labels",
                "unlisted=skip": "to skip them",
                "table=none": "to ignore the table",
            },
        )
    return domain_with_note


def _extend_domain(
    domain: Domain,
    paths: Sequence[Path],
    new_labels: NDArray[Any] | None,
    directory_splits: list[str],
    inventory: FileInventory,
) -> Domain:
    """Extend `domain` to `paths`, which start with its own images. `directory_splits` has one per path."""
    new_count = len(paths) - len(domain)
    if new_labels is None:
        new_labels = np.full(new_count, "" if domain.label_type == "classes" else np.nan)
    splits = None
    if all(directory_splits):
        splits = np.array(directory_splits)
    elif domain.predefined_splits is not None:
        splits = np.append(domain.predefined_splits, ["train"] * new_count)

    # The directory's order keeps the splits independent of which images have labels.
    positions = {os.path.normpath(path): position for position, path in enumerate(inventory.images)}
    order = np.argsort([positions.get(os.path.normpath(path), -1) for path in paths], kind="stable")
    return replace(
        domain,
        images=ImageFiles(inventory.root, [paths[index] for index in order]),
        labels=None if domain.labels is None else np.concatenate([domain.labels, new_labels])[order],
        predefined_splits=None if splits is None else splits[order],
        groups=None if domain.groups is None else np.append(domain.groups, [""] * new_count)[order],
    )
