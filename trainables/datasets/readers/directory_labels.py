"""Derive classes and splits from the names of the directories that contain the images."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from search_spaces.text import format_list
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles
from trainables.datasets.readers.headers import normalize_header
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.datasets.split_names import parse_split_name

UNLABELLED_DIRECTORY_FORMAT = "a directory"
"""The `Domain.format` of a directory of images without labels."""
GENERIC_DIRECTORY_NAMES = ("images", "imgs", "img")
"""A directory with one of these names is never a class."""
UNLABELLED_NAME = re.compile(
    r"(un|not|non)(labell?ed|annotated)(images?|imgs|data|set)?|(no|without|to)labels?"
    r"|unsorted|uncategori[sz]ed"
)
MAX_SUGGESTED_SKIPS = 10

Parents = tuple[str, ...]
"""The names of the directories that lead to an image, outermost first."""


def read_class_directories(images: ImageFiles, name: str, spec: DatasetSpec) -> Domain:
    """Read `images` stored as `[SPLIT/][CLASS/]IMAGE`, possibly inside wrapper directories.

    Args:
        images: The image files.
        name: The domain's name.
        spec: Its options `label=`, `split=`, `level=` and `class=` apply.

    Raises:
        AmbiguousDatasetError: If it is unclear which directories are splits, or which level has the classes.
    """
    wrappers, parents = _split_off_wrappers(images)
    splits = _read_splits(images, parents, len(wrappers), spec)
    if splits is not None:
        parents = [directories[1:] for directories in parents]

    if spec["label"] != "none" and not is_unlabelled_name(images.root.resolve().name):
        labels = _read_classes(images, _keep_class_candidates(parents, wrappers, spec), spec)
        if (labels != "").any():
            layout_name = (
                "class directories" if splits is None else "class directories under split directories"
            )
            return Domain(name, layout_name, "classes", images, labels=labels, predefined_splits=splits)
    return Domain(name, UNLABELLED_DIRECTORY_FORMAT, None, images, labels=None, predefined_splits=splits)


def get_directory_splits(images: ImageFiles) -> list[str]:
    """Return the split of each image's split directory, or "" for an image outside any."""
    _, parents = _split_off_wrappers(images)
    splits = _find_split_directories(parents)
    return [splits.get(directories[0], "") if directories else "" for directories in parents]


def get_nearest_directories(image_names: Sequence[str]) -> list[str]:
    """Return for each image name the innermost directory that could be its class, or ""."""
    nearest_directories = []
    for name in image_names:
        candidates = _drop_generic_names(tuple(name.split("/")[:-1]))
        nearest_directories.append(candidates[-1] if candidates else "")
    return nearest_directories


def could_be_classes(directory_names: Sequence[str]) -> bool:
    """Return whether there are several distinct `directory_names`, and not all of them denote splits."""
    names = set(directory_names) - {""}
    return len(names) > 1 and not all(parse_split_name(name).split for name in names)


def is_unlabelled_name(name: str) -> bool:
    """Return whether a directory name or a label marks unlabelled images, as `no_label` does."""
    return bool(UNLABELLED_NAME.fullmatch(normalize_header(name)))


def _split_off_wrappers(images: ImageFiles) -> tuple[Parents, list[Parents]]:
    """Return the common outer directories, as an extracted archive has, and each image's other parents."""
    parents = [tuple(images.get_name(index).split("/")[:-1]) for index in range(len(images))]
    depth = 0
    while all(len(names) > depth + 1 and names[depth] == parents[0][depth] for names in parents):
        depth += 1
    return parents[0][:depth], [names[depth:] for names in parents]


def _find_split_directories(parents: list[Parents]) -> dict[str, str]:
    """Map top-level directories to splits. A lone `train` among other names is a class, not a split."""
    top_names = dict.fromkeys(directories[0] if directories else "" for directories in parents)
    parsed_names = {name: parse_split_name(name) for name in top_names}
    if all(parsed.split and not parsed.remainder for parsed in parsed_names.values()):
        return {name: parsed.split for name, parsed in parsed_names.items()}
    split_counts = Counter(
        parsed.remainder for parsed in dict.fromkeys(parsed_names.values()) if parsed.split
    )
    if max(split_counts.values(), default=0) < 2:
        return {}
    common_remainder, _ = split_counts.most_common(1)[0]
    return {
        name: parsed.split
        for name, parsed in parsed_names.items()
        if parsed.split and parsed.remainder == common_remainder
    }


def _read_splits(
    images: ImageFiles, parents: list[Parents], wrapper_depth: int, spec: DatasetSpec
) -> NDArray[np.str_] | None:
    """Return each image's split if all of them are in split directories."""
    top_names = [directories[0] if directories else "" for directories in parents]
    splits = _find_split_directories(parents)
    if not splits:
        if not spec["split"] and all(parse_split_name(name).split for name in top_names):
            raise AmbiguousDatasetError(
                f"the directories {format_list(list(dict.fromkeys(top_names)))} in {images.root} are named "
                "like splits, but not of one dataset; pass the path of one, or rename them to train, val "
                "and test",
                {"split=none": "if they are not splits"},
            )
        return None

    outside_indices = [index for index, name in enumerate(top_names) if name not in splits]
    if not outside_indices:
        return np.array([splits[name] for name in top_names])
    if spec["split"] == "none":
        return None
    outside_paths = (images.get_name(index).split("/")[: wrapper_depth + 1] for index in outside_indices)
    outside_names = list(dict.fromkeys("/".join(parts) for parts in outside_paths))
    choices = {}
    if len(outside_names) <= MAX_SUGGESTED_SKIPS:
        choices[",".join(f"skip={name}" for name in outside_names)] = "to skip those"
    raise AmbiguousDatasetError(
        f"{images.root} has the split directories {format_list(list(splits))}, and images outside them: "
        f"{format_list(outside_names)}",
        choices | {"split=none": "if they are not splits"},
    )


def _keep_class_candidates(parents: list[Parents], wrappers: Parents, spec: DatasetSpec) -> list[Parents]:
    """Drop generic names, and all parents of an image that is below a directory such as `no_label`."""
    names = set(wrappers).union(*parents)
    unlabelled_names = {name for name in names if is_unlabelled_name(name)} - set(spec.get_all("class"))
    return [
        () if unlabelled_names.intersection((*wrappers, *directories)) else _drop_generic_names(directories)
        for directories in parents
    ]


def _drop_generic_names(directories: Parents) -> Parents:
    return tuple(name for name in directories if name.casefold() not in GENERIC_DIRECTORY_NAMES)


def _read_classes(images: ImageFiles, parents: list[Parents], spec: DatasetSpec) -> NDArray[np.str_]:
    nested = [directories for directories in parents if len(directories) > 1]
    if not spec["level"] and 2 * len(nested) > len(parents):
        outer_names = format_list(list(dict.fromkeys(directories[0] for directories in nested)), 3)
        inner_names = format_list(list(dict.fromkeys(directories[1] for directories in nested)), 3)
        raise AmbiguousDatasetError(
            f"the directories {outer_names} in {images.root} have subdirectories, so the classes may be one "
            "level deeper; if the outer directories are domains, pass the path of one",
            {
                "level=1": f"for the classes {outer_names}",
                "level=2": f"for {inner_names}",
                "label=none": "for no labels",
            },
        )
    level = int(spec["level"] or 1)
    return np.array([directories[level - 1] if len(directories) >= level else "" for directories in parents])
