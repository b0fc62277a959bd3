"""Tiny-16-Class-ImageNet, built from an ImageNet directory with `train/SYNSET/` and `val/SYNSET/`."""

import math
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from search_spaces.errors import BadInput
from trainables.datasets.builtin.imagenet16_synsets import SYNSETS
from trainables.datasets.discovery import scan_directory
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles

TRAINING_IMAGE_COUNT = 10_015
VALIDATION_IMAGE_COUNT = 1_269


def is_imagenet_directory(directory: Path) -> bool:
    """Return whether `directory` has `train/SYNSET/` for any synset of the 16 classes."""
    return any((directory / "train" / synset).is_dir() for synset in chain(*SYNSETS.values()))


def read_imagenet16(directory: Path) -> Domain:
    """Read the 16 coarse classes of Geirhos et al. (2018).

    The training and validation splits come from `train`, from different synsets if a class has several.
    The test split is `val`. Classes without images are listed in the domain's `caveat`.

    Raises:
        BadInput: If `val` has no synset directories.
    """
    paths: list[Path] = []
    labels, splits, missing_classes = [], [], []
    for class_index, (class_name, synsets) in enumerate(SYNSETS.items()):
        synset_images = _list_synset_images(directory / "train", synsets)
        if not synset_images:
            missing_classes.append(class_name)
            continue
        paths_by_split = _split_training_images(synset_images, class_index)
        paths_by_split["test"] = list(chain(*_list_synset_images(directory / "val", synsets)))
        for split, split_paths in paths_by_split.items():
            paths += split_paths
            labels += [class_name] * len(split_paths)
            splits += [split] * len(split_paths)
    if "test" not in splits:
        raise BadInput(
            f"{directory / 'val'} has no synset directories; sort its images into one directory per synset"
        )
    caveat = f"the ImageNet directory lacks the classes {', '.join(missing_classes)}"
    return Domain(
        name="imagenet16",
        format="an ImageNet directory",
        label_type="classes",
        images=ImageFiles(directory, paths),
        labels=np.array(labels),
        predefined_splits=np.array(splits),
        caveat=caveat if missing_classes else "",
    )


def _list_synset_images(directory: Path, synsets: list[str]) -> list[list[Path]]:
    """Return the image paths of each synset that has any."""
    subdirectories = [directory / synset for synset in synsets if (directory / synset).is_dir()]
    image_lists = [scan_directory(subdirectory).images for subdirectory in subdirectories]
    return [images for images in image_lists if images]


def _split_training_images(synset_images: list[list[Path]], class_index: int) -> dict[str, list[Path]]:
    """Hold out a fifth of one class's synsets for validation, or a fifth of its only synset."""
    training_quota = len(range(class_index, TRAINING_IMAGE_COUNT, len(SYNSETS)))
    validation_quota = len(range(class_index, VALIDATION_IMAGE_COUNT, len(SYNSETS)))
    if len(synset_images) == 1:
        images = synset_images[0]
        validation_count = min(validation_quota, math.ceil(len(images) / 5))
        synset_images = [images[:-validation_count], images[-validation_count:]]
    held_out_count = max(1, len(synset_images) // 5)
    return {
        "train": _take_round_robin(synset_images[:-held_out_count], training_quota),
        "validate": _take_round_robin(synset_images[-held_out_count:], validation_quota),
    }


def _take_round_robin(image_lists: list[list[Path]], count: int) -> list[Path]:
    interleaved = (path for path in chain(*zip_longest(*image_lists)) if path is not None)
    return list(islice(interleaved, count))
