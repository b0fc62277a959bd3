"""Conversion of stored manifests to the current records."""

import json
import shutil

import pytest

from analysis.run_store import migrations
from analysis.run_store.filesystem import FileStore
from analysis.run_store.manifest import ArmInfo, Manifest, MethodInfo, TaskInfo
from analysis.run_store.run_directory import RunDirectory, read_manifest
from search_spaces.errors import BadInput
from tests.support.helpers import STORED


@pytest.mark.parametrize(
    ("new_names", "record_class"),
    [
        (migrations.MANIFEST_KEYS, Manifest),
        (migrations.TASK_KEYS, TaskInfo),
        (migrations.METHOD_KEYS, MethodInfo),
        (migrations.ARM_KEYS, ArmInfo),
    ],
)
def test_keys_are_renamed_to_current_fields_and_never_from_them(new_names, record_class):
    assert set(new_names.values()) <= record_class.model_fields.keys()
    assert new_names.keys().isdisjoint(record_class.model_fields)


def test_renamed_keys_keep_their_values():
    location = STORED / "format-2-labels/run"
    (stored_task,) = json.loads((location / "run.json").read_text())["tasks"].values()
    (task,) = read_manifest(FileStore(location)).tasks.values()
    assert (task.notes, task.validators) == (stored_task["facts"], stored_task["scores"])
    assert task.semi_supervised_method == "labelled-probe"
    assert task.methods["graph"].uses_features
    assert not task.has_image_ids


@pytest.mark.parametrize("name", ["format-1-two-tasks", "format-2-two-tasks"])
def test_migrated_manifest_round_trips_through_current_format(tmp_path, name):
    manifest = read_manifest(FileStore(STORED / name / "run"))
    RunDirectory(FileStore(tmp_path), manifest).save_manifest()
    assert json.loads((tmp_path / "run.json").read_text())["format"] == migrations.FORMAT_VERSION
    assert read_manifest(FileStore(tmp_path)).model_dump_json() == manifest.model_dump_json()


def test_disabling_images_keeps_the_stored_format(tmp_path):
    run = shutil.copytree(STORED / "format-1/run", tmp_path / "run")
    RunDirectory.open(run).disable_image_storage()
    assert json.loads((run / "run.json").read_text())["format"] == 1
    assert not RunDirectory.open(run).manifest.stores_images


def test_later_format_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(BadInput, match="has format 99"):
        read_manifest(FileStore(tmp_path))
