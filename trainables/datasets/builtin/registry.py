"""Open a built-in dataset by name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.datasets.builtin import digits, imagenet16, roads
from trainables.datasets.cache import get_cache_directory
from trainables.datasets.domain import Domain
from trainables.datasets.readers.layouts import comma
from trainables.datasets.readers.layouts.registry import read_path
from trainables.datasets.spec import DatasetSpec

SIMULATOR_LOG_NAME = "driving_log.csv"


def open_builtin_domain(name: str, data_directory: Path | None) -> Domain:
    """Open a dataset of `trainables.registry.DOMAINS`.

    Args:
        name: The dataset's name.
        data_directory: Where downloads are stored, and where the user has put datasets that cannot be
            downloaded.

    Raises:
        BadInput: If the dataset's files are missing or corrupt.
    """
    match name:
        case "mnist-5k":
            return digits.load_mnist_5k()
        case "optdigits":
            return digits.load_optdigits()
        case "mnist" | "usps":
            return digits.load_torchvision_digits(name, data_directory or get_cache_directory() / "downloads")
        case "imagenet16":
            root = _find_root(name, data_directory, imagenet16.is_imagenet_directory, "train/SYNSET/")
            return imagenet16.read_imagenet16(root)
        case "comma-ai":
            root = _find_root(name, data_directory, comma.is_comma_directory, "camera/NAME.h5")
            return comma.read_comma_drives(root, name)
        case "udacity-simulator":
            root = _find_root(name, data_directory, _has_simulator_log, SIMULATOR_LOG_NAME)
            return replace(read_path(root / SIMULATOR_LOG_NAME, DatasetSpec(), label_type=None), name=name)
    return roads.load_roads(name)


def _has_simulator_log(directory: Path) -> bool:
    return (directory / SIMULATOR_LOG_NAME).exists()


def _find_root(
    name: str, data_directory: Path | None, is_root: Callable[[Path], bool], expected_content: str
) -> Path:
    """Return `data_directory` if it satisfies `is_root`, or else its only subdirectory that does."""
    if data_directory is None or not data_directory.is_dir():
        raise BadInput(f"{name} cannot be downloaded; pass --data a directory with {expected_content}")
    if is_root(data_directory):
        return data_directory
    roots = [path for path in sorted(data_directory.iterdir()) if path.is_dir() and is_root(path)]
    if len(roots) == 1:
        return roots[0]
    message = f"{name} needs one directory with {expected_content}, at or directly under {data_directory}"
    if roots:
        message += f", but found {' and '.join(root.name for root in roots)}; pass the path of one"
    raise BadInput(message)
