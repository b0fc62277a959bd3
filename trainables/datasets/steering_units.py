"""Convert steering angles to radians, positive to the right. A drive is a recording of frames and angles."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from trainables.datasets.domain import Domain
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.task import Crop

RADIANS_PER_UNIT = {"radians": 1.0, "degrees": math.pi / 180}
UNIT_PATTERN = "(rad|deg)(?:ians?|rees?|s)?"
FULL_LOCK_RADIANS = math.radians(25)
"""The angle for a steering value of 1 in the Udacity simulator."""
MAX_STEERING_RADIANS = 3 * math.pi
"""The largest angle of a steering wheel. Larger values must be in another unit."""


class DriveLogFormat(NamedTuple):
    """The conventions of one recorder's driving log.

    Attributes:
        name: The format's name in messages.
        scale: Radians per unit, negative if left turns are positive. None if the format does not define it.
        road_crop: The part of a frame between the horizon and the hood.
        frame_directory: Where the recorder stores its frames, whatever the paths in the log say.
        assumed_unit: A description of `scale`, if that is only an assumption.
    """

    name: str
    scale: float | None
    road_crop: Crop = Crop()
    frame_directory: str = ""
    assumed_unit: str = ""


GENERIC_DRIVE_LOG = DriveLogFormat("driving log", scale=None)


def parse_angle_scale(header_key: str) -> float | None:
    """Return the radians per unit if a normalized header ends in a unit, as `steeringdeg` does."""
    match = re.search(f"{UNIT_PATTERN}$", header_key)
    if match is None:
        return None
    return RADIANS_PER_UNIT["radians" if match[1] == "rad" else "degrees"]


def resolve_angle_scale(spec: DatasetSpec, default_scale: float | None, dataset_name: str) -> float:
    """Return the factor that converts stored angles to radians, positive to the right.

    Args:
        spec: Its options `unit=` and `positive=` override the magnitude and sign of `default_scale`.
        default_scale: The factor that the data itself implies, if any.
        dataset_name: For the error message.

    Raises:
        AmbiguousDatasetError: If neither `spec` nor `default_scale` gives the unit.
    """
    if spec["unit"]:
        magnitude = RADIANS_PER_UNIT.get(spec["unit"]) or math.radians(float(spec["unit"]))
    elif default_scale:
        magnitude = abs(default_scale)
    else:
        raise AmbiguousDatasetError(
            f"{dataset_name} does not specify what unit its angles have; add positive=left if left turns "
            "are positive",
            {"unit=degrees": "", "unit=radians": "", "unit=25": "if 1 means 25°"},
        )
    default_direction = "left" if default_scale and default_scale < 0 else "right"
    positive_direction = spec["positive"] or default_direction
    return -magnitude if positive_direction == "left" else magnitude


def convert_to_drive(domain: Domain, default_crop: Crop | None = None) -> Domain:
    """Return `domain` as a drive: its images are video frames, and its labels are angles in radians.

    Args:
        domain: A drive already, or any images with numeric labels or none.
        default_crop: The road crop to use if `domain` has none of its own.

    Raises:
        AmbiguousDatasetError: If `domain` has labels of an unknown unit.
    """
    is_drive = domain.road_crop is not None
    labels = domain.labels
    if not is_drive and labels is not None:
        with domain.spec.suggest_options():
            scale = resolve_angle_scale(domain.spec, domain.angle_unit, f"{domain.name} ({domain.format})")
        labels = labels * scale
    has_road_crop = domain.road_crop not in (None, Crop())
    return replace(
        domain,
        labels=labels,
        road_crop=domain.road_crop if has_road_crop else default_crop or Crop(),
        is_video=domain.is_video or not is_drive,
    )
