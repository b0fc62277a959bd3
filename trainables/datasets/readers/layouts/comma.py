"""The comma.ai driving dataset of 2016: `camera/NAME.h5` at 20 Hz, and `log/NAME.h5` at 100 Hz."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.readers.layouts.array_files import StoredArrays, open_arrays
from trainables.datasets.readers.layouts.base import DatasetPath, LayoutAdapter
from trainables.task import Crop

CAMERA_PATTERN = "camera/[!.]*.h5"
TEST_DRIVES = ("2016-06-02--21-39-29", "2016-06-08--11-46-01")
"""The drives that the dataset's authors hold out."""
MAX_ANGLE_DEGREES = 20.0
"""The authors discard frames with larger angles."""
ROAD_CROP = Crop(0.35, 0.85)


class CommaAdapter(LayoutAdapter):
    """Reads a directory of comma.ai drives."""

    def detect(self, dataset: DatasetPath) -> bool:
        return is_comma_directory(dataset.path)

    def read(self, dataset: DatasetPath) -> Domain:
        root, inventory = dataset.path, dataset.inventory
        dataset.spec.check_options("comma.ai drives")
        other_arrays = [
            path for path in inventory.arrays if path.parent not in (root / "camera", root / "log")
        ]
        notes = inventory.describe_unread(
            [*inventory.images, *inventory.tables, *other_arrays, *inventory.others]
        )
        return replace(read_comma_drives(root, dataset.directory_name), notes=notes)


def is_comma_directory(directory: Path) -> bool:
    """Return whether `directory` has any `camera/NAME.h5`."""
    return any(directory.glob(CAMERA_PATTERN))


def read_comma_drives(directory: Path, name: str) -> Domain:
    """Read all drives in `directory` as the domain `name`, without the frames that the logs do not cover.

    Raises:
        BadInput: If a file is missing or corrupt, or lacks an array.
    """
    camera_paths = sorted(directory.glob(CAMERA_PATTERN))
    frame_arrays = [_open_array(path, "X") for path in camera_paths]
    frame_counts = [len(frames) for frames in frame_arrays]
    angles = [
        _read_angles(directory / "log" / path.name, frame_count)
        for path, frame_count in zip(camera_paths, frame_counts, strict=True)
    ]
    splits = _assign_splits([path.stem for path in camera_paths])
    domain = Domain(
        name=name,
        format="comma.ai drives",
        label_type="numbers",
        images=StoredArrays(camera_paths, frame_arrays),
        labels=np.concatenate(angles),
        predefined_splits=np.repeat(splits, frame_counts) if splits else None,
        road_crop=ROAD_CROP,
        max_angle=MAX_ANGLE_DEGREES,
        is_video=True,
    )
    return domain.select(np.flatnonzero(domain.is_labelled))


def _open_array(path: Path, key: str) -> Any:
    arrays = open_arrays(path)
    if key not in arrays:
        raise BadInput(f"{path} lacks the array {key}, which the comma.ai format requires")
    return arrays[key]


def _read_angles(log_path: Path, frame_count: int) -> NDArray[np.float64]:
    """Return each frame's mean angle in radians over the log rows that point to it, or NaN."""
    frame_indices = _open_array(log_path, "cam1_ptr")[:]
    decidegrees = _open_array(log_path, "steering_angle")[:]
    is_valid = np.isfinite(decidegrees) & (frame_indices >= 0) & (frame_indices < frame_count)
    frame_indices = frame_indices[is_valid].astype(int)
    sums = np.bincount(frame_indices, weights=decidegrees[is_valid], minlength=frame_count)
    counts = np.bincount(frame_indices, minlength=frame_count)
    with np.errstate(invalid="ignore"):
        return np.radians(sums / counts / 10)


def _assign_splits(drive_names: list[str]) -> list[str]:
    """Assign whole drives to splits, or return [] if there are too few."""
    test_drives = [name for name in drive_names if name in TEST_DRIVES] or drive_names[-1:]
    other_drives = [name for name in drive_names if name not in test_drives]
    if len(other_drives) < 2:
        return []
    splits = dict.fromkeys(test_drives, "test") | {other_drives[-1]: "validate"}
    return [splits.get(name, "train") for name in drive_names]
