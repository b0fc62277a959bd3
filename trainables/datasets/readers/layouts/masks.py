"""Find masks, depth maps and thumbnails, which accompany an image of the same name and are not samples."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from search_spaces.text import format_list
from trainables.datasets.images import ImageFiles
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec

_MASK = r"(?:mask|seg|segmentation|gt|ground[\W_]?truth|annotation|label|trimap|matte|depth|thumb(?:nail)?)s?"
MASK_DIRECTORY = re.compile(rf"(?i)(?:.*[\W_])?{_MASK}(?:[\W_].*|class|object|maps?)?")
MASK_AFFIX = re.compile(rf"(?i)[\W_]{_MASK}(?:[\W_]?\d{{1,2}})?$|^{_MASK}[\W_]")
IMAGE_DIRECTORY = re.compile(r"(?i)(?:jpeg)?(?:images?|imgs?)|rgb")
MIN_PAIRED_FRACTION = 0.8
"""The fraction of a directory's files that must pair with images for it to count as their companion."""


class _FileKey(NamedTuple):
    directories: tuple[str, ...]
    stem: str


def drop_masks(images: ImageFiles, spec: DatasetSpec) -> tuple[ImageFiles, tuple[str, ...]]:
    """Return `images` without their masks, and a note that lists any masks.

    Raises:
        AmbiguousDatasetError: If files pair with images by name, nothing marks them as masks, and `masks=`
            is not set.
    """
    if spec["masks"] == "keep":
        return images, ()
    names = [images.get_name(index) for index in range(len(images))]
    keys = [
        _FileKey(tuple(name.split("/")[:-1]), path.stem)
        for name, path in zip(names, images.paths, strict=True)
    ]
    base_keys = [_FileKey(key.directories, MASK_AFFIX.sub("", key.stem)) for key in keys]
    known_keys = set(keys)
    masks = {index for index, key in enumerate(base_keys) if key != keys[index] and key in known_keys}
    possible_masks = _find_paired_pngs(images, keys)
    for directory_name, indices in _find_companion_directories(base_keys):
        if MASK_DIRECTORY.fullmatch(directory_name):
            masks.update(indices)
        else:
            possible_masks.update(indices)

    possible_masks -= masks
    if possible_masks and not spec["masks"]:
        examples = format_list([names[index] for index in sorted(possible_masks)], 3)
        raise AmbiguousDatasetError(
            f"{len(possible_masks):,} files in {images.root} have the names of other images, as masks do: "
            f"{examples}",
            {"masks=skip": "to skip them", "masks=keep": "if they are samples"},
        )
    masks |= possible_masks
    if not masks:
        return images, ()
    examples = format_list([names[index] for index in sorted(masks)], 3)
    note = f"{len(masks):,} masks or similar files are excluded (masks=keep reads them): {examples}"
    kept_paths = [path for index, path in enumerate(images.paths) if index not in masks]
    return replace(images, paths=kept_paths), (note,)


def _find_paired_pngs(images: ImageFiles, keys: list[_FileKey]) -> set[int]:
    """Return the indices of the PNG files, if most files come in pairs such as 1.jpg and 1.png."""
    png_indices = {index for index, path in enumerate(images.paths) if path.suffix.lower() == ".png"}
    other_keys = {key for index, key in enumerate(keys) if index not in png_indices}
    paired_indices = {index for index in png_indices if keys[index] in other_keys}
    return paired_indices if len(paired_indices) >= MIN_PAIRED_FRACTION * len(keys) / 2 else set()


def _find_companion_directories(keys: list[_FileKey]) -> Iterator[tuple[str, list[int]]]:
    """Yield the name and files of each directory that mirrors a sibling `images` or, as masks, its parent."""
    known_keys = set(keys)
    directory_names = {name for key in keys for name in key.directories}
    image_directory_names = {name for name in directory_names if IMAGE_DIRECTORY.fullmatch(name)}
    indices_by_directory = defaultdict(list)
    for index, key in enumerate(keys):
        for depth in range(1, len(key.directories) + 1):
            indices_by_directory[key.directories[:depth]].append(index)

    for directory, indices in indices_by_directory.items():
        parent, name = directory[:-1], directory[-1]
        if name in image_directory_names:
            continue
        counterparts = [(*parent, sibling_name) for sibling_name in image_directory_names]
        if MASK_DIRECTORY.fullmatch(name):
            counterparts.append(parent)
        for counterpart in counterparts:
            paired_count = sum(
                _FileKey(counterpart + keys[index].directories[len(directory) :], keys[index].stem)
                in known_keys
                for index in indices
            )
            if paired_count >= MIN_PAIRED_FRACTION * len(indices):
                yield name, indices
                break
