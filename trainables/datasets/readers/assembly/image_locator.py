"""Resolve the paths of annotation records to images."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.discovery import FileInventory
from trainables.datasets.images import ImageFiles, Images, get_relative_name
from trainables.datasets.readers.formats.parquet import EmbeddedImages
from trainables.datasets.readers.label_values import create_encoding_error
from trainables.datasets.readers.path_matching import ImageFinder
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec


class LocatedImages(NamedTuple):
    """Images with one annotation record each, and the paths that `unreadable=skip` dropped as missing."""

    annotations: Annotations
    images: Images
    missing_paths: list[str]


class ImageLocator:
    """Locates a table's images in its directory or, if that has no images, in a parent directory.

    Args:
        root: The dataset's directory, or the table's directory if the user gave a table's path.
        spec: Its option `images=` overrides the search, and `skip=` and `unreadable=` allow missing files.
        inventory: The files under `root`, if the user gave a directory.
    """

    def __init__(self, root: Path, spec: DatasetSpec, inventory: FileInventory | None = None) -> None:
        self.root = root
        self.spec = spec
        self.inventory = inventory
        self._finders: dict[Path, ImageFinder] = {}

    def choose_finder(self, table_path: Path, example_path: str = "") -> ImageFinder:
        """Return the finder for the images of the table at `table_path`, which lists `example_path`.

        Raises:
            BadInput: If `images=` is not a directory.
        """
        if self.spec["images"]:
            directory = self.root / Path(self.spec["images"]).expanduser()
            if not directory.is_dir():
                raise BadInput(f"images= takes a directory, and {directory} is not one")
            return self._get_finder(directory)
        local_finder = self._get_finder(table_path.parent)
        if (example_path and local_finder.contains(example_path)) or local_finder.images:
            return local_finder
        if self.inventory and self.inventory.images:
            return self._get_finder(self.root)
        parent_finder = self._get_finder(table_path.parent.resolve().parent)
        if example_path and parent_finder.contains_subpath(example_path):
            return parent_finder
        return local_finder

    def locate_images(self, annotations: Annotations) -> LocatedImages:
        """Find each record's image, and merge the records that refer to the same file.

        Raises:
            BadInput: If a path matches several files or none, or two records of one image conflict.
        """
        records = annotations.records
        if annotations.first_table.embedded_images is not None:
            names = records["path"] if records["path"].is_unique else map(str, range(len(records)))
            images = EmbeddedImages(records["table"].tolist(), records["line"].tolist(), list(names))
            return LocatedImages(annotations, images, missing_paths=[])

        finders: dict[Path, ImageFinder] = {}
        files = []
        is_found = np.zeros(len(records), bool)
        columns = zip(records["table"], records["path"], records["split"], strict=True)
        for index, (table, path, split) in enumerate(columns):
            if table.file not in finders:
                finders[table.file] = self.choose_finder(table.file, path)
            matches = finders[table.file].find(path, split)
            if len(matches) > 1:
                raise self._create_ambiguous_path_error(annotations, index, matches)
            files += matches
            is_found[index] = bool(matches)

        missing_paths = [path for path in records["path"][~is_found] if not self.spec.is_skipped(path)]
        if missing_paths and not (files and self.spec["unreadable"]):
            missing = annotations.select(~is_found)
            directory = finders[missing.first_table.file].directory
            raise _create_missing_images_error(missing, missing_paths, directory, are_all_missing=not files)

        root = self.root
        if not self.inventory and not self.spec["images"]:
            root = finders[annotations.first_table.file].directory
        annotations, files = _merge_duplicate_records(annotations.select(is_found), files, self.spec)
        return LocatedImages(annotations, ImageFiles(root, files), missing_paths)

    def _get_finder(self, directory: Path) -> ImageFinder:
        if directory not in self._finders:
            images = self.inventory.images if self.inventory and directory == self.root else None
            self._finders[directory] = ImageFinder(directory, images)
        return self._finders[directory]

    def _create_ambiguous_path_error(
        self, annotations: Annotations, index: int, matches: list[Path]
    ) -> BadInput:
        path = annotations.records["path"].iloc[index]
        problem = f"{len(matches)} images are named {path}; include its directory or its extension"
        error = annotations.create_error(index, problem)
        match_counts = Counter(get_relative_name(self.root, match.parent) or "." for match in matches)
        choices = {f"images={directory}": "" for directory, count in match_counts.items() if count == 1}
        return AmbiguousDatasetError(str(error), choices) if choices else error


def _create_missing_images_error(
    missing: Annotations, paths: list[str], directory: Path, are_all_missing: bool
) -> AmbiguousDatasetError:
    if missing.first_table.guessed_encoding and not paths[0].isascii():
        return create_encoding_error(missing.first_table)
    error = missing.create_error(0, f"it lists images that are not in {directory}: {format_list(paths)}")
    if are_all_missing:
        return AmbiguousDatasetError(str(error), {"images=DIR": "to specify their directory"})
    return AmbiguousDatasetError(str(error), {"unreadable=skip": "to skip them"})


def _merge_duplicate_records(
    annotations: Annotations, files: list[Path], spec: DatasetSpec
) -> tuple[Annotations, list[Path]]:
    """Keep one record per file. Its duplicates must have the same split, and the same label or none."""
    if annotations.drive_log and annotations.drive_log.frame_directory:
        # These recorders log a frame twice when they lag.
        return annotations, files
    labels = annotations.labels.tolist()
    splits = annotations.records["split"].tolist()
    first_indices: dict[str, int] = {}
    for index, file in enumerate(files):
        first_index = first_indices.setdefault(os.path.normpath(file), index)
        labels[first_index] = labels[first_index] or labels[index]
        if labels[index] not in ("", labels[first_index]):
            problem = _describe_duplicate(annotations, index, first_index)
            raise AmbiguousDatasetError(
                f"{problem} with another label, but an image takes one", {"label=none": "for no labels"}
            )
        if splits[index] != splits[first_index] and spec["split"] != "none":
            problem = _describe_duplicate(annotations, index, first_index)
            raise AmbiguousDatasetError(
                f"{problem} in another split", {"split=none": "to ignore the predefined splits"}
            )

    kept_indices = list(first_indices.values())
    duplicate_count = len(files) - len(kept_indices)
    if duplicate_count:
        notes = (*annotations.notes, f"{duplicate_count:,} duplicate rows are read once")
        is_first = np.isin(np.arange(len(files)), kept_indices)
        annotations = replace(annotations.with_columns(label=labels), notes=notes).select(is_first)
    return annotations, [files[index] for index in kept_indices]


def _describe_duplicate(annotations: Annotations, index: int, first_index: int) -> str:
    record = annotations.records.iloc[index]
    first_record = annotations.records.iloc[first_index]
    location = f"line {first_record['line']}"
    if first_record["table"] is not record["table"]:
        location += f" of {first_record['table']}"
    return str(annotations.create_error(index, f"{record['path']} is already on {location}"))
