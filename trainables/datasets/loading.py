"""Open a dataset from its spec: a built-in name or a path, with an optional distortion and options."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

from search_spaces.errors import BadInput, UnknownNameError, find_close_match
from trainables.batching.distortions import RANDOM_DISTORTIONS
from trainables.datasets.builtin.registry import open_builtin_domain
from trainables.datasets.common_options import apply_common_options
from trainables.datasets.discovery import check_image_formats, scan_directory
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles
from trainables.datasets.readers.directory_labels import UNLABELLED_DIRECTORY_FORMAT
from trainables.datasets.readers.layouts.registry import read_path
from trainables.datasets.spec import DatasetSpec, validate_option
from trainables.registry import DISTORTIONS, DOMAINS
from trainables.task import Distortion
from trainables.task_types.base import LabelType


def open_domain(name: str, data: Path | None = None, label_type: LabelType | None = None) -> Domain:
    """Open a built-in dataset, or the dataset at a path. Its images are decoded only when they are used.

    Args:
        name: A built-in name or a path, optionally followed by `+DISTORTION[:LEVEL]` and by
            `,OPTION=VALUE` pairs, as in `photos+low-pass:3,label=species`.
        data: A directory in which to look for a relative path that does not exist in the working
            directory, and for the files of built-in datasets.
        label_type: "classes" or "numbers", to read integer labels as the source domain's were read.
            By default it is inferred.

    Returns:
        The images, with the labels, groups and predefined splits that the dataset has.

    Raises:
        BadInput: If the dataset is missing or malformed, or is ambiguous. In the last case the message
            lists the options that resolve it.
    """
    spec = parse_spec(name, data)
    location, distortion = _split_distortion(spec.location, data)
    with spec.suggest_options():
        if location in DOMAINS:
            spec.check_options("a built-in dataset")
            domain = open_builtin_domain(location, data)
        else:
            domain = read_path(_require_path(location, data), spec, label_type)
        domain = apply_common_options(domain, spec)
    if distortion:
        return replace(domain, name=f"{domain.name}+{distortion}", distortion=distortion)
    return domain


def open_images(name: str, data: Path | None = None) -> Domain:
    """Open images for prediction: every image under a directory, whatever tables the directory contains.

    Any other input, and a directory with the option `table=`, is opened by `open_domain`, whose arguments
    and errors these are.
    """
    spec = parse_spec(name, data)
    path = _find_path(spec.location, data)
    inventory = scan_directory(path, spec) if path and path.is_dir() else None
    if inventory is None or not inventory.images or spec["table"]:
        return open_domain(name, data)
    with spec.suggest_options():
        spec.check_options("a directory of images")
        check_image_formats(inventory, spec)
        domain = Domain(
            name=inventory.root.resolve().name,
            format=UNLABELLED_DIRECTORY_FORMAT,
            label_type=None,
            images=ImageFiles(inventory.root, inventory.images),
            labels=None,
            notes=inventory.describe_unread([*inventory.arrays, *inventory.others]),
        )
        return apply_common_options(domain, spec)


def parse_spec(text: str, data_directory: Path | None) -> DatasetSpec:
    """Parse `text` as `DatasetSpec.parse` does, unless all of it is an existing path."""
    return DatasetSpec(text) if _find_path(text, data_directory) else DatasetSpec.parse(text)


def make_spec_absolute(text: str, *data_directories: Path | None) -> str:
    """Return the spec `text` with an absolute path, or unchanged if its path does not exist.

    A relative path is resolved against the working directory, then against each of `data_directories`.
    """
    for data_directory in data_directories:
        spec = parse_spec(text, data_directory)
        path = _find_path(spec.location, data_directory)
        if path:
            return str(spec.with_location(path.absolute()))
    return text


def parse_distortion(text: str) -> Distortion:
    """Parse `NAME` or `NAME:LEVEL`.

    Raises:
        BadInput: If the name is unknown, or the level is out of range.
    """
    name, colon, level_text = text.partition(":")
    if name not in DISTORTIONS:
        raise UnknownNameError("distortion", name, DISTORTIONS)
    try:
        level = float(level_text) if colon else DISTORTIONS[name]
    except ValueError:
        level = math.nan
    if name == "rotation" and level not in (90, 180, 270):
        raise BadInput(f"rotation takes 90, 180 or 270 degrees, not {level_text}")
    max_level = 1 if name in RANDOM_DISTORTIONS else 270
    if not 0 < level <= max_level:
        raise BadInput(f"{name} takes a level above 0 and up to {max_level}, not {level_text}")
    return Distortion(name, level)


def _split_distortion(location: str, data_directory: Path | None) -> tuple[str, Distortion | None]:
    """Split `photos+low-pass:3` into `photos` and the distortion, unless all of it is an existing path."""
    base, _, suffix = location.rpartition("+")
    if not base or "/" in suffix or _find_path(location, data_directory):
        return location, None
    return base, parse_distortion(suffix)


def _find_path(location: str, data_directory: Path | None) -> Path | None:
    if location in DOMAINS:
        return None
    candidates = [Path(location).expanduser()]
    if data_directory:
        candidates.append(data_directory / location)
    # Unlike Path.exists, os.path.exists does not raise for a name that is too long.
    return next(filter(os.path.exists, candidates), None)


def _require_path(location: str, data_directory: Path | None) -> Path:
    path = _find_path(location, data_directory)
    if path:
        return path
    # A misspelled first option is parsed as part of the path.
    option = re.search(r",(\w+)=([^,]*)", location)
    if option:
        validate_option(option[1], option[2])
    close_match = find_close_match(location.lower(), DOMAINS)
    hint = f"; did you mean {close_match}?" if close_match else ""
    raise BadInput(f"{location} is neither a built-in domain nor an existing path{hint}")
