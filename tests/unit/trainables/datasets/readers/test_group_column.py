"""Columns that identify a patient, a video or another group of dependent images."""

import pytest

from tests.support.dataset_files import (
    get_labels_by_name,
    get_suggested_specs,
    read_domain,
    save_table,
    write_labelled_images,
    write_noise_images,
)
from trainables.datasets.joining import join_sources
from trainables.datasets.summary import summarize_domains

PATIENTS = [f"p{index // 4}" for index in range(24)]


def write_dataset(root, **columns):
    """Write 24 images and a table with their labels and `columns`. Return the labels by path."""
    labels = write_labelled_images(root, count=24)
    rows = zip(labels, labels.values(), *columns.values(), strict=True)
    save_table(root / "labels.csv", [("path", "label", *columns), *rows])
    return labels


@pytest.mark.parametrize("header", ["patient_id", "PatientID", "subject", "Lesion ID", "video", "burst"])
def test_identifier_column_is_used_by_default_and_reported(tmp_path, header):
    write_dataset(tmp_path, **{header: PATIENTS})
    domain = read_domain(tmp_path)
    assert domain.groups.tolist() == PATIENTS
    assert f"6 groups by {header}" in next(summarize_domains({"target": domain}))
    assert read_domain(tmp_path, "group=none").groups is None


def test_option_selects_any_column_and_missing_values_have_no_group(tmp_path):
    write_dataset(tmp_path, farm=["1.0", "1", "NA", "", "North", "north"] * 4)
    assert read_domain(tmp_path).groups is None
    assert read_domain(tmp_path, "group=farm").groups.tolist() == ["1", "1", "", "", "north", "north"] * 4


def test_outermost_of_nested_groups_is_used(tmp_path):
    write_dataset(tmp_path, lesion_id=[index // 2 for index in range(24)], patient_id=PATIENTS)
    assert read_domain(tmp_path).groups.tolist() == PATIENTS


@pytest.mark.parametrize(
    "columns", [{"group": ["control", "treated"] * 12}, {"subject": PATIENTS, "session": list(range(6)) * 4}]
)
def test_ambiguous_groups_require_option(tmp_path, columns):
    write_dataset(tmp_path, **columns)
    assert list(get_suggested_specs("one split", read_domain, tmp_path)) == [
        f"group={name}" for name in (*columns, "none")
    ]


def test_identifier_is_not_a_label_but_single_scene_column_is(tmp_path):
    labels = write_labelled_images(tmp_path, count=24)
    rows = zip(labels, labels.values(), PATIENTS, strict=True)
    assert (
        get_labels_by_name(
            read_domain(save_table(tmp_path / "a.csv", [("path", "diagnosis", "patient_id"), *rows]))
        )
        == labels
    )
    scenes = read_domain(save_table(tmp_path / "a.csv", [("path", "scene"), *labels.items()]))
    assert get_labels_by_name(scenes) == labels
    assert scenes.groups is None


def test_unlisted_images_have_no_group(tmp_path):
    write_dataset(tmp_path, patient_id=PATIENTS)
    write_noise_images(tmp_path, ["99.png"])
    assert read_domain(tmp_path, "unlisted=keep").groups.tolist() == [*PATIENTS, ""]


def test_joined_sources_keep_their_groups(tmp_path):
    write_dataset(tmp_path / "a", patient_id=PATIENTS)
    write_dataset(tmp_path / "b")
    write_dataset(tmp_path / "c", patient_id=PATIENTS[::-1])
    joined = join_sources([read_domain(tmp_path / name) for name in "abc"])
    assert joined.groups.tolist() == [*PATIENTS, *[""] * 24, *PATIENTS[::-1]]
