"""Driving logs: each recorder's format, angle units and frame order."""

import json
import math
import shutil
from collections.abc import Callable
from typing import NamedTuple

import h5py
import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    get_labels_by_name,
    get_suggested_specs,
    read_domain,
    read_pair,
    save_table,
    write_noise_images,
)
from tests.support.helpers import REAL_DATA, needs_real_data
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.task import Crop

STEERING_VALUES = [round(0.5 * math.sin(index), 3) for index in range(1, 25)]
ANGLES_IN_DEGREES = [round(15 * np.sin(index / 3), 2) for index in range(12)]


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    """A Udacity simulator log with only the center camera."""
    root = tmp_path_factory.mktemp("simulator")
    write_noise_images(root, [f"IMG/c{index}.jpg" for index in range(24)])
    save_table(
        root / "driving_log.csv",
        [(f"C:\\IMG\\c{index}.jpg", "", "", value, 1, 0, 30) for index, value in enumerate(STEERING_VALUES)],
    )
    return root


@pytest.mark.parametrize(
    "line",
    [
        "IMG/{0},IMG/l.jpg,IMG/r.jpg,{1},1,0,30",
        "C:\\Users\\Zoë\\my sim\\IMG\\{0}, C:\\l.jpg, C:\\r.jpg, {1:E}, 1, 0, 30.1",
        "/a/b c/IMG/{0};l.jpg;r.jpg;{2};1;0;30,1",
        "{0}, l.jpg, r.jpg, {2}, 1, 0, 30,1",
    ],
)
def test_simulator_log_dialects_are_equivalent(tmp_path, line):
    values = {"c1.jpg": -0.25, "c2.jpg": 0.0, "c3.jpg": 1.0}
    write_noise_images(tmp_path / "IMG", values)
    lines = [line.format(name, value, str(value).replace(".", ",")) for name, value in values.items()]
    (tmp_path / "driving_log.csv").write_text("\n".join(lines), "utf-8")
    assert read_domain(tmp_path).labels == pytest.approx(np.radians([-6.25, 0, 25]))
    (tmp_path / "IMG/c2.jpg").unlink()
    with pytest.raises(BadInput, match=r"c2\.jpg"):
        read_domain(tmp_path)


def test_simulator_log_may_lack_side_cameras_but_not_have_ambiguous_commas(simulator, tmp_path):
    assert read_domain(simulator).labels == pytest.approx(np.radians(25 * np.array(STEERING_VALUES)))
    write_noise_images(tmp_path, ["IMG/c.jpg"])
    (tmp_path / "log.csv").write_text(
        "center,left,right,steering,throttle,brake,speed\nc.jpg,l.jpg,r.jpg,0,25,1,0,30"
    )
    get_suggested_specs("line 2.*decimal points", read_domain, tmp_path)


@needs_real_data
def test_real_simulator_log_dialects_are_equivalent(tmp_path):
    (tmp_path / "IMG").symlink_to(REAL_DATA / "udacity-lake/IMG")
    full_drive = get_labels_by_name(read_domain(REAL_DATA / "udacity-lake"))
    logs = sorted((REAL_DATA / "driving-logs").glob("*.csv"))
    drives = [get_labels_by_name(read_domain(shutil.copy(log, tmp_path))) for log in logs]
    assert len(drives[0]) == 40
    assert all(
        drive == pytest.approx({name: full_drive[name] for name in drives[0]}, abs=1e-6) for drive in drives
    )


class LogCase(NamedTuple):
    header: tuple[str, ...] | None
    build_row: Callable
    degrees_per_unit: float


LOG_CASES = {
    "data.txt": LogCase(None, lambda index, value: (f"{index}.jpg", f"{20 * value:.4f}"), 20),
    "2018/data.txt": LogCase(
        None, lambda index, value: (f"{index}.jpg", f"{20 * value:.4f},2018-07-01 17:09:{index}:912"), 20
    ),
    "labels.csv": LogCase(
        ("filename", "angle_degrees"), lambda index, value: (f"{index}.jpg", 20 * value), 20
    ),
    "catalog_0.catalog": LogCase(
        ("_index", "cam/image_array", "user/angle"), lambda index, value: (index, f"{index}.jpg", value), 25
    ),
    "interpolated.csv": LogCase(
        ("index", "frame_id", "filename", "angle"),
        lambda index, value: (index, "center_camera", f"frames/{index}.jpg", value),
        -180 / math.pi,
    ),
}


@pytest.mark.parametrize("file_name", LOG_CASES)
def test_driving_log_is_read_as_video_with_radians(simulator, tmp_path, file_name):
    case = LOG_CASES[file_name]
    write_noise_images((tmp_path / file_name).parent, [f"frames/{index}.jpg" for index in range(24)])
    rows = [case.build_row(index, value) for index, value in enumerate(STEERING_VALUES)]
    if file_name == "interpolated.csv":
        rows.insert(0, (0, "left_camera", "left/0.jpg", 0))
    save_table(tmp_path / file_name, [case.header, *rows] if case.header else rows)
    target = read_pair(simulator, tmp_path).domains["target"]
    assert target.is_video
    assert np.degrees(target.labels) == pytest.approx(case.degrees_per_unit * np.array(STEERING_VALUES))


def test_challenge_2_log_keeps_long_ids_and_negates_angles(tmp_path):
    write_noise_images(tmp_path / "center", ["1479425441182877835.jpg", "1479425441182877836.jpg"])
    (tmp_path / "log.csv").write_text(
        "frame_id,steering_angle\n1479425441182877836,0.5\n1479425441182877835,-0.1"
    )
    assert get_labels_by_name(read_domain(tmp_path)) == {
        "center/1479425441182877836.jpg": -0.5,
        "center/1479425441182877835.jpg": 0.1,
    }


@pytest.mark.parametrize(("directory", "scale"), [("frames", 1), ("frames", 0.05), ("center", 1)])
def test_frame_id_log_requires_unit_unless_it_matches_challenge_2(tmp_path, directory, scale):
    write_noise_images(tmp_path, [f"{directory}/f{index}.png" for index in range(12)])
    rows = [(f"f{index}", scale * angle) for index, angle in enumerate(ANGLES_IN_DEGREES)]
    save_table(tmp_path / "log.csv", [("frame_id", "steering_angle"), *rows])
    spec = get_suggested_specs("what unit.*positive=left", read_domain, tmp_path)["unit=degrees"]
    assert np.degrees(read_domain(f"{spec},positive=right").labels) == pytest.approx(
        scale * np.array(ANGLES_IN_DEGREES)
    )


def test_tub_omits_deleted_records_and_may_have_one_file_per_record(tmp_path):
    records = [
        {"_index": index, "cam/image_array": f"{index}_cam.jpg", "user/angle": index / 20}
        for index in range(12)
    ]
    for tub in ("new/images", "old"):
        write_noise_images(tmp_path / tub, [record["cam/image_array"] for record in records])
    for part in range(2):
        (tmp_path / f"new/catalog_{part}.catalog").write_text(
            "\n".join(map(json.dumps, records[6 * part :][:6]))
        )
    (tmp_path / "new/manifest.json").write_text('["cam/image_array"]\n{"deleted_indexes": [1, 7]}')
    for index, record in enumerate(records):
        (tmp_path / f"old/record_{index}.json").write_text(json.dumps(record))
    angles = np.radians(25 * np.arange(12) / 20)
    assert read_domain(tmp_path / "old").labels == pytest.approx(angles)
    assert read_domain(tmp_path / "new").labels == pytest.approx(np.delete(angles, [1, 7]))


def test_tub_catalog_of_only_deleted_records_is_ignored(tmp_path):
    write_noise_images(tmp_path, [f"images/{index}.jpg" for index in range(4)])
    header = ("_index", "_timestamp_ms", "cam/image_array", "user/angle", "user/mode")
    rows = [(index, 50 * index, f"{index}.jpg", index / 10, "user") for index in range(4)]
    save_table(tmp_path / "catalog_0.catalog", [header, *rows[:2]])
    save_table(tmp_path / "catalog_1.catalog", [header, *rows[2:]])
    manifest = tmp_path / "manifest.json"
    manifest.write_text('["cam/image_array"]\n{"deleted_indexes": [0, 1]}')
    assert read_domain(tmp_path).labels == pytest.approx(np.radians([5, 7.5]))
    manifest.write_text('["cam/image_array"]\n{"deleted_indexes": [0, 1, 2, 3]}')
    with pytest.raises(BadInput, match="lists no images"):
        read_domain(tmp_path)


def test_cell_with_two_cameras_is_ambiguous(tmp_path):
    write_noise_images(
        tmp_path, [f"images/{camera}_{index}.png" for camera in ("scene", "depth") for index in range(12)]
    )
    rows = [(i, angle / 25, f"scene_{i}.png;depth_{i}.png") for i, angle in enumerate(ANGLES_IN_DEGREES)]
    save_table(tmp_path / "airsim_rec.txt", [("TimeStamp", "Steering", "ImageFile"), *rows], separator="\t")
    suggestions = get_suggested_specs("scene_0.*depth_0", read_domain, tmp_path, "unit=25")
    domain = read_domain(suggestions["unit=25,path=ImageFile2"])
    expected = {
        f"images/depth_{index}.png": np.radians(angle) for index, angle in enumerate(ANGLES_IN_DEGREES)
    }
    assert get_labels_by_name(domain) == pytest.approx(expected)


def test_angles_without_unit_are_ambiguous_in_source_and_target(simulator, tmp_path):
    write_noise_images(tmp_path, [f"{index}.jpg" for index in range(24)])
    save_table(
        tmp_path / "labels.csv",
        [("path", "angle"), *((f"{index}.jpg", value) for index, value in enumerate(STEERING_VALUES))],
    )
    spec = get_suggested_specs("what unit", read_pair, simulator, tmp_path)["unit=degrees"]
    target = read_pair(simulator, f"{spec},positive=left").domains["target"]
    assert target.labels == pytest.approx(-np.radians(STEERING_VALUES))
    spec = get_suggested_specs("another unit", read_pair, tmp_path, simulator)["unit=radians"]
    assert read_pair(spec, simulator).task.kind == "steering"


@pytest.mark.parametrize("order", [[3, 9, 0, 1, 11, 4, 8, 2, 7, 5, 10, 6], sorted(range(12), key=str)])
def test_drive_rows_are_sorted_by_frame_number(tmp_path, order):
    write_noise_images(tmp_path, [f"{index}.png" for index in order])
    save_table(
        tmp_path / "log.csv",
        [("path", "steering_degrees"), *((f"{i}.png", ANGLES_IN_DEGREES[i]) for i in order)],
    )
    domain = read_domain(tmp_path)
    assert np.degrees(domain.labels) == pytest.approx(ANGLES_IN_DEGREES)
    assert "out of order" in domain.notes[0]
    rows = [(time, f"{i}.png", ANGLES_IN_DEGREES[i]) for time, i in enumerate(order)]
    save_table(tmp_path / "log.csv", [("timestamp", "path", "steering_degrees"), *rows])
    assert list(get_labels_by_name(read_domain(tmp_path))) == [f"{index}.png" for index in order]


def test_frames_without_log_have_same_splits_and_crop(simulator, tmp_path):
    write_noise_images(tmp_path, [f"video/{index}.jpg" for index in range(24)])
    without_log = read_pair(simulator, tmp_path, crop_to_road=True)
    save_table(
        tmp_path / "log.csv",
        [
            ("path", "steering_radians"),
            *((f"{index}.jpg", value) for index, value in enumerate(STEERING_VALUES)),
        ],
    )
    assert without_log.task == read_pair(simulator, tmp_path, crop_to_road=True).task
    assert without_log.task.is_video
    assert without_log.task.crops["target"] == without_log.task.crops["source"] != Crop()


def test_comma_frames_are_aligned_and_split_by_drive(tmp_path):
    random = np.random.default_rng(0)
    drives = ("2016-01-30--11-24-51", "2016-06-02--21-39-29", "2016-07-01--10-00-00", "2016-08-01--10-00-00")
    for directory in ("camera", "log"):
        (tmp_path / directory).mkdir()
    for number, drive in enumerate(drives):
        frames = random.integers(0, 256, (60, 3, 16, 32), np.uint8)
        frames[:, 0], frames[:, 1] = np.arange(60)[:, None, None], number
        pointers = np.repeat(np.arange(60), random.integers(1, 9, 60) * (np.arange(60) != 7))
        with h5py.File(tmp_path / "camera" / f"{drive}.h5", "w") as file:
            file["X"] = frames
        with h5py.File(tmp_path / "log" / f"{drive}.h5", "w") as file:
            file.update(
                cam1_ptr=pointers.astype(float), steering_angle=5.0 * pointers - 50, speed=0 * pointers
            )

    pair = prepare(
        open_domain("roads-game"),
        open_domain("comma-ai", tmp_path),
        DataSettings(image_size=(16, 32), max_images=100),
    )
    first_pixels = {
        name: np.load(pair.task.get_array_path(f"target_{name}"))[:, 0, 0]
        for name in ("test", "validate", "train")
    }
    assert {name: set(pixels[:, 1]) for name, pixels in first_pixels.items()} == {
        "test": {1},
        "validate": {3},
        "train": {0, 2},
    }
    frames = np.concatenate(list(first_pixels.values()))[:, 0].astype(float)
    assert set(frames) == set(range(60)) - {7}
    assert np.degrees(pair.label_limit) == pytest.approx(20)
    assert pair.image_index["values"] == pytest.approx(np.radians((5 * frames - 50) / 10))
