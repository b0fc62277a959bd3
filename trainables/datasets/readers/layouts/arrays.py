"""Images and labels as arrays in an NPZ or HDF5 file, such as `images` and `labels`, or `x_train`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.class_names import number_classes
from trainables.datasets.discovery import ARRAY_SUFFIXES
from trainables.datasets.domain import Domain
from trainables.datasets.readers.headers import LABEL_HEADERS, NUMBER_HEADERS
from trainables.datasets.readers.layouts.array_files import StoredArrays, is_image_array, open_arrays
from trainables.datasets.readers.layouts.base import DatasetPath, LayoutAdapter
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.datasets.split_names import SPLIT_NAMES
from trainables.task_types.base import LabelType

IMAGE_WORDS = {"images", "image", "imgs", "x", "data"}
LABEL_WORDS = {*LABEL_HEADERS, "targets", "values", "classes"}
NUMBER_WORDS = {*NUMBER_HEADERS, "values"}
CLASS_NAME_KEYS = ("class_names", "label_names", "target_names", "classes")


class ArrayFileAdapter(LayoutAdapter):
    """Reads an NPZ or HDF5 file."""

    def detect(self, dataset: DatasetPath) -> bool:
        return dataset.path.suffix.lower() in ARRAY_SUFFIXES

    def read(self, dataset: DatasetPath) -> Domain:
        return _read_array_file(dataset.path, dataset.path.stem, dataset.spec, dataset.label_type)


class ArrayDirectoryAdapter(LayoutAdapter):
    """Reads a directory with exactly one NPZ or HDF5 file."""

    def detect(self, dataset: DatasetPath) -> bool:
        return len(dataset.inventory.arrays) == 1

    def read(self, dataset: DatasetPath) -> Domain:
        path = dataset.inventory.arrays[0]
        domain = _read_array_file(path, dataset.directory_name, dataset.spec, dataset.label_type)
        return dataset.report_unread_files(domain, used_array=path)


def _read_array_file(path: Path, name: str, spec: DatasetSpec, label_type: LabelType | None) -> Domain:
    spec.check_options("arrays", "images", "type", "unit", "positive")
    arrays = open_arrays(path)
    image_keys = _select_image_keys(path, arrays, spec)
    image_counts = {split: len(arrays[key]) for split, key in image_keys.items()}

    other_keys = [key for key, array in arrays.items() if array.shape and key not in image_keys.values()]
    # An array with one element per image holds labels, even if it is named `classes`.
    non_label_keys = {key for key in other_keys if len(arrays[key]) not in image_counts.values()}
    class_names_key = next((key for key in CLASS_NAME_KEYS if key in non_label_keys), None)
    other_keys = [key for key in other_keys if key != class_names_key]
    label_keys = _select_label_keys(path, arrays, other_keys, image_keys, spec)
    unread_keys = [key for key in other_keys if key not in label_keys.values()]

    has_splits = all(image_keys)
    domain = Domain(
        name=name,
        format=f"arrays in {path.name}",
        label_type=None,
        images=StoredArrays([path], [arrays[key] for key in image_keys.values()], tuple(image_keys.values())),
        labels=None,
        predefined_splits=np.repeat(list(image_counts), list(image_counts.values())) if has_splits else None,
        notes=(f"arrays not read: {format_list(unread_keys, 3)}",) if unread_keys else (),
    )
    if not label_keys:
        return domain

    labels = {split: _flatten_labels(path, arrays[key][:]) for split, key in label_keys.items()}
    if _choose_label_type(labels, label_keys, spec, label_type) == "numbers":
        try:
            numbers = _concatenate_labels(labels, image_counts, fill_value=np.nan).astype(float)
        except ValueError as error:
            raise BadInput(f"cannot read the labels in {path} as numbers: {error}") from error
        return replace(domain, label_type="numbers", labels=numbers)

    class_names = _flatten_labels(path, arrays[class_names_key][:]) if class_names_key else np.array([])
    class_numbers = number_classes([str(class_name) for class_name in class_names])
    index_arrays = [values for values in labels.values() if values.dtype.kind != "U"]
    if any(np.nan_to_num(indices).max() >= len(class_numbers) for indices in index_arrays):
        class_numbers = {}
    classes = {
        split: _convert_to_class_names(values, list(class_numbers)) for split, values in labels.items()
    }
    return replace(
        domain,
        label_type="classes",
        labels=_concatenate_labels(classes, image_counts, fill_value=""),
        class_numbers=class_numbers,
    )


def _select_image_keys(path: Path, arrays: Mapping[str, Any], spec: DatasetSpec) -> dict[str, str]:
    candidates = [key for key, array in arrays.items() if is_image_array(array)]
    image_keys = _select_keys_by_split(path, candidates, IMAGE_WORDS, "images", spec)
    if not image_keys:
        contents = format_list([f"{key} {array.shape}" for key, array in arrays.items()]) or "nothing"
        raise BadInput(f"{path} has no array of images, such as `images` of N×H×W×C; it contains {contents}")
    return image_keys


def _select_label_keys(
    path: Path, arrays: Mapping[str, Any], keys: list[str], image_keys: dict[str, str], spec: DatasetSpec
) -> dict[str, str]:
    if spec["label"] == "none":
        return {}
    if not spec["label"]:
        # numpy.savez names positional arguments arr_0, arr_1 and so on.
        keys = [key for key in keys if LABEL_WORDS.intersection(_split_words(key)) or "arr" in key]
    keys_by_split = _select_keys_by_split(path, keys, LABEL_WORDS, "label", spec)
    label_keys = {split: key for split, key in keys_by_split.items() if split in image_keys}
    for split, label_key in label_keys.items():
        image_count, label_count = len(arrays[image_keys[split]]), len(arrays[label_key])
        if label_count != image_count:
            raise BadInput(f"{path} has {image_count} {image_keys[split]} but {label_count} {label_key}")
    return label_keys


def _select_keys_by_split(
    path: Path, keys: list[str], preferred_words: set[str], option: str, spec: DatasetSpec
) -> dict[str, str]:
    """Return one key per split, or under "" if there are no splits. `spec[option]` is a glob pattern."""
    pattern = spec[option]
    if pattern:
        keys = [key for key in keys if fnmatchcase(key, pattern)]
        if not keys:
            raise BadInput(f"{path} has no suitable array that matches {option}={pattern}")
    else:
        keys = [key for key in keys if preferred_words.intersection(_split_words(key))] or keys

    keys_by_split: dict[str, str] = {}
    for key in keys:
        splits = [SPLIT_NAMES[word] for word in _split_words(key) if word in SPLIT_NAMES]
        split = splits[-1] if splits else ""
        if split in keys_by_split:
            conflicting_keys = (keys_by_split[split], key)
            patterns = [re.sub("|".join(SPLIT_NAMES), "*", name) for name in conflicting_keys]
            raise AmbiguousDatasetError(
                f"{path} has both {' and '.join(conflicting_keys)}",
                {f"{option}={value}": "" for value in patterns},
            )
        keys_by_split[split] = key
    return keys_by_split


def _split_words(key: str) -> list[str]:
    return re.split(r"[\W_]+", key.casefold())


def _flatten_labels(path: Path, labels: NDArray[Any]) -> NDArray[Any]:
    """Return one string or number per image, from a vector, a column or a one-hot matrix."""
    if labels.dtype.kind in "SO":
        labels = np.char.decode(labels.astype("S"))
    if labels.dtype.kind not in "biufU" or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise BadInput(f"the labels in {path} contain values that are neither strings nor finite numbers")
    if labels.size == len(labels):
        return labels.ravel()
    is_one_hot = labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    if not is_one_hot:
        raise BadInput(
            f"the labels in {path} have the shape {labels.shape}; an image takes one class or number"
        )
    return labels.argmax(axis=1)


def _choose_label_type(
    labels: dict[str, NDArray[Any]], keys: dict[str, str], spec: DatasetSpec, default_type: LabelType | None
) -> LabelType:
    float_arrays = [values for values in labels.values() if values.dtype.kind == "f"]
    if spec["type"] == "numbers" or any(np.any(np.nan_to_num(values) % 1) for values in float_arrays):
        return "numbers"
    if spec["type"] == "classes":
        return "classes"
    if default_type is None:
        has_number_key = any(NUMBER_WORDS.intersection(_split_words(key)) for key in keys.values())
        return "numbers" if has_number_key else "classes"
    has_strings = any(values.dtype.kind == "U" for values in labels.values())
    return "classes" if has_strings else default_type


def _convert_to_class_names(labels: NDArray[Any], class_names: list[str]) -> NDArray[np.str_]:
    """NaN and negative indices mean no label, as −1 does in scikit-learn."""
    if labels.dtype.kind == "U":
        return labels
    indices = np.nan_to_num(labels.astype(float), nan=-1).clip(-1, 1e18).astype(int)
    names = np.array(class_names)[indices] if class_names else indices.astype(str)
    return np.where(indices < 0, "", names)


def _concatenate_labels(
    labels: dict[str, NDArray[Any]], image_counts: dict[str, int], fill_value: str | float
) -> NDArray[Any]:
    """Concatenate the labels in the order of the image arrays, with `fill_value` for unlabelled splits."""
    parts = [labels.get(split, np.full(count, fill_value)) for split, count in image_counts.items()]
    return np.concatenate(parts)
