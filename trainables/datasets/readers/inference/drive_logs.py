"""Stage 3: recognize a driving log by its columns. Each recorder has one function in `DETECTORS`."""

import json
import re
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import NamedTuple

import pandas as pd

from trainables.datasets.readers.cells import is_image_path, is_number
from trainables.datasets.readers.headers import LABEL_HEADERS
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.spec import DatasetSpec
from trainables.datasets.steering_units import (
    FULL_LOCK_RADIANS,
    GENERIC_DRIVE_LOG,
    RADIANS_PER_UNIT,
    UNIT_PATTERN,
    DriveLogFormat,
)
from trainables.task import Crop

ANGLE_HEADERS = ("steering", "steeringangle", "steer", "angle")
STEERING_HEADER_KEY = re.compile(f"steer(ing)?((wheel)?angle)?({UNIT_PATTERN})?")
SIMULATOR_HEADERS = ("center", "left", "right", "steering", "throttle", "brake", "speed")

UDACITY_SIMULATOR = DriveLogFormat(
    "Udacity simulator log", scale=FULL_LOCK_RADIANS, road_crop=Crop(0.35, 0.85), frame_directory="IMG"
)
UDACITY_CHALLENGE = DriveLogFormat(
    "Udacity challenge 2 log", scale=-1.0, road_crop=Crop(0.45, 0.95), frame_directory="center"
)
DONKEY_CAR_TUB = DriveLogFormat(
    "Donkey Car tub", scale=FULL_LOCK_RADIANS, assumed_unit="fractions of a full lock of 25°"
)
DATA_TXT = DriveLogFormat("frame list", scale=RADIANS_PER_UNIT["degrees"], assumed_unit="degrees")


class DriveLog(NamedTuple):
    """A recognized driving log: its rows of usable frames, its format, and its steering angle columns."""

    table: ImageTable
    log_format: DriveLogFormat
    angle_columns: list[int]


def detect_drive_log(table: ImageTable, spec: DatasetSpec) -> DriveLog | None:
    """Return `table` as a driving log whose first angle column is the label.

    Returns:
        None if `table` is not a driving log, or if `type=` or `label=` selects labels other than angles.

    Raises:
        AmbiguousDatasetError: If several columns could be the label.
    """
    if spec["type"] or spec["label"] in ("folders", "one-hot"):
        return None
    drive = next(filter(None, (detect(table) for detect in DETECTORS)), None)
    if drive is None:
        return None
    drive = drive._replace(table=_relocate_frames(drive.table, drive.log_format))

    if spec["label"] == "none":
        return drive
    if spec["label"]:
        column = table.resolve_title(spec["label"])
        return drive._replace(angle_columns=[column]) if column in drive.angle_columns else None
    candidates = list(drive.angle_columns)
    if drive.log_format == GENERIC_DRIVE_LOG:
        candidates += table.find_columns(LABEL_HEADERS)
    if len(candidates) > 1:
        raise table.create_ambiguity_error("the label could be", "label", candidates)
    return drive


def infer_simulator_headers(cells: list[str]) -> list[str]:
    """Return the headers that the Udacity simulator's log omits if `cells` is one of its rows, else []."""
    if len(cells) < 4 or not is_image_path(cells[0]):
        return []
    has_side_cameras = all(map(is_image_path, cells[1:3]))
    has_empty_side_cameras = len(cells) >= len(SIMULATOR_HEADERS) and not any(cells[1:3])
    return list(SIMULATOR_HEADERS) if has_side_cameras or has_empty_side_cameras else []


def _detect_simulator(table: ImageTable) -> DriveLog | None:
    angle_columns = table.find_columns(ANGLE_HEADERS)
    if angle_columns and table.keys[table.path_column] in ("center", "centre"):
        return DriveLog(table, UDACITY_SIMULATOR, angle_columns)
    return None


def _detect_frame_id_log(table: ImageTable) -> DriveLog | None:
    """Any log may use `frame_id`. In Udacity's challenge 2, ids are timestamps of files in `center/`."""
    angle_columns = table.find_columns(ANGLE_HEADERS)
    if not angle_columns or table.keys[table.path_column] != "frameid":
        return None
    has_timestamps = table.paths.str.fullmatch(r"14\d{17}(\.jpg|\.png)?").all()
    is_challenge = has_timestamps or (table.source.file.parent / UDACITY_CHALLENGE.frame_directory).is_dir()
    return DriveLog(table, UDACITY_CHALLENGE if is_challenge else GENERIC_DRIVE_LOG, angle_columns)


def _detect_interpolated_log(table: ImageTable) -> DriveLog | None:
    """In `interpolated.csv` of Udacity's challenge 2, `frame_id` names one of three cameras."""
    angle_columns = table.find_columns(ANGLE_HEADERS)
    camera_columns = table.find_columns({"frameid"})
    if angle_columns and camera_columns and table.rows[camera_columns[0]].eq("center_camera").any():
        return DriveLog(
            table.filter_rows(camera_columns[0], ["center_camera"]), UDACITY_CHALLENGE, angle_columns
        )
    return None


def _detect_donkey_car_tub(table: ImageTable) -> DriveLog | None:
    angle_columns = table.find_columns({"userangle"})
    if angle_columns and table.keys[table.path_column] == "camimagearray":
        return DriveLog(_drop_deleted_records(table), DONKEY_CAR_TUB, angle_columns)
    return None


def _detect_data_txt(table: ImageTable) -> DriveLog | None:
    """Sully Chen's `data.txt`, and its many imitations, have lines such as `0.jpg -3.5`."""
    if table.source.file.name.lower() != "data.txt" or table.headers or len(table.keys) < 2:
        return None
    file_name, angle = table.rows.iloc[0, :2]
    if re.fullmatch(r"\d+\.\w+", file_name) and "." in angle and is_number(angle):
        return DriveLog(table, DATA_TXT, angle_columns=[1])
    return None


def _detect_generic_log(table: ImageTable) -> DriveLog | None:
    angle_columns = [column for column, key in enumerate(table.keys) if STEERING_HEADER_KEY.fullmatch(key)]
    return DriveLog(table, GENERIC_DRIVE_LOG, angle_columns) if angle_columns else None


DETECTORS = (
    _detect_simulator,
    _detect_frame_id_log,
    _detect_interpolated_log,
    _detect_donkey_car_tub,
    _detect_data_txt,
    _detect_generic_log,
)
"""In order of precedence."""


def _drop_deleted_records(tub: ImageTable) -> ImageTable:
    """A tub's catalog retains deleted records, whose indices are listed in `manifest.json`."""
    manifest = tub.source.file.with_name("manifest.json")
    index_columns = tub.find_columns({"index"})
    if not index_columns or not manifest.is_file():
        return tub
    match = re.search(rb'"deleted_indexes": *(\[[\d, ]*\])', manifest.read_bytes())
    if match is None:
        return tub
    is_deleted = tub.rows[index_columns[0]].isin(json.loads(match[1], parse_int=str))
    return replace(tub, rows=tub.rows[~is_deleted])


def _relocate_frames(table: ImageTable, log_format: DriveLogFormat) -> ImageTable:
    """Replace the recording machine's directories with the format's frame directory, if that exists."""
    directory = log_format.frame_directory
    if not directory or not (table.source.file.parent / directory).is_dir():
        return table
    # PureWindowsPath splits at both kinds of slash.
    paths = [f"{directory}/{PureWindowsPath(path).name}" if path else "" for path in table.paths]
    return table.with_paths(pd.Series(paths, table.rows.index, dtype=object))
