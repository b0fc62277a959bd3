"""An exported model detects corruption of its files, and tolerates unreadable images."""

import json
import os
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from search_spaces.errors import BadInput
from sweep.cli.commands.export import export_model
from tests.support.exported_models import (
    DELETE,
    NOISE_IMAGES,
    PHOTOS,
    TWO_TASKS,
    copy_with_edit,
    replace_field,
)
from trainables.datasets.image_formats import decoders
from trainables.datasets.images import ImageFiles
from trainables.deployment.exported_model import Model
from trainables.deployment.model_config import CONFIG_FILE, WEIGHTS_FILE


def list_field_paths(value, keys=()):
    """Yield the path of every element of nested dicts and lists."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*keys, key)
            yield from list_field_paths(child, (*keys, key))


def corrupt_file(path):
    """Zero 256 bytes, well after the header."""
    content = bytearray(path.read_bytes())
    offset = len(content) * 3 // 4
    content[offset : offset + 256] = bytes(256)
    path.write_bytes(content)


@pytest.mark.parametrize(
    "model_directory",
    [TWO_TASKS / "digits-model", TWO_TASKS / "roads-model", PHOTOS / "model"],
    ids=["digits", "roads", "photos"],
)
def test_edited_config_without_checksum_predicts_or_raises_bad_input(tmp_path, model_directory):
    values = [DELETE, None, -1, 0, 10**12, 0.5, float("nan"), "", "x", [], {}, [1], True]
    fields = json.loads((model_directory / CONFIG_FILE).read_text())
    edits = [(keys, value) for keys in list_field_paths(fields) for value in values]
    shutil.copytree(model_directory, tmp_path, dirs_exist_ok=True)
    refused_count = 0
    sample_size = int(os.environ.get("SWEEP_FUZZ_EDITS", 40))
    for index in np.random.default_rng(0).permutation(len(edits))[:sample_size]:
        (tmp_path / CONFIG_FILE).write_text(json.dumps(replace_field(fields, *edits[index])))
        try:
            (batch,) = Model(tmp_path, "cpu").predict_batches(NOISE_IMAGES)
            assert np.isfinite(batch.outputs).all(), edits[index]
        except BadInput:
            refused_count += 1
    assert refused_count > 10


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b"\xff\xfe\x00",
        b'{"format": "3"}',
        b"[" * 100_000,
        b'{"format": 2, "task": 1, "recipe": []}',
    ],
    ids=["empty", "list", "binary", "text format", "deeply nested", "wrong types"],
)
def test_malformed_config_is_reported(tmp_path, content):
    (tmp_path / CONFIG_FILE).write_bytes(content)
    with pytest.raises(BadInput, match=r"model\.json is corrupt"):
        Model(tmp_path)


def test_later_format_is_refused(exported_model, tmp_path):
    with pytest.raises(BadInput, match="has format 99"):
        Model(copy_with_edit(exported_model, tmp_path, ("format",), 99))


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("task", "inputs", "features", "backbone", "mean", 0), 0.4),
        (("temperature",), 2.0),
        (("spec", "parents", "0", "settings", "centring"), 0.5),
        (("weights_sha256",), DELETE),
        (("config_sha256",), DELETE),
    ],
    ids=str,
)
def test_edit_that_could_change_predictions_is_refused(exported_model, tmp_path, keys, value):
    with pytest.raises(BadInput, match="corrupt or edited"):
        Model(copy_with_edit(exported_model, tmp_path, keys, value))


def test_config_with_second_input_is_refused(exported_model, tmp_path):
    inputs = json.loads((exported_model / CONFIG_FILE).read_text())["task"]["inputs"]
    with pytest.raises(BadInput, match="inputs must have one entry"):
        Model(copy_with_edit(exported_model, tmp_path, ("task", "inputs", "second"), inputs["features"]))


def test_classes_may_be_renamed(exported_model, tmp_path):
    renamed_model = Model(
        copy_with_edit(exported_model, tmp_path, ("task", "classes"), ["CAT", "DOG", "FOX"])
    )
    expected = [name.upper() for name in Model(exported_model).predict(NOISE_IMAGES)]
    assert list(renamed_model.predict(NOISE_IMAGES)) == expected


def test_config_that_lacks_a_class_is_reported(exported_model, tmp_path):
    with pytest.raises(BadInput, match="does not describe the weights"):
        Model(copy_with_edit(exported_model, tmp_path, ("task", "classes"), ["cat", "dog"]))


def test_corrupt_weights_are_detected_without_hidden_files(exported_model, tmp_path):
    shutil.copytree(exported_model, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    Model(tmp_path)
    corrupt_file(tmp_path / WEIGHTS_FILE)
    with pytest.raises(BadInput, match=r"weights\.safetensors is corrupt"):
        Model(tmp_path)


def test_corrupt_backbone_in_run_is_reported_or_read_from_cache(exported_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run_directory = shutil.copytree(PHOTOS / "run", tmp_path / "run")
    (backbone_path,) = (run_directory / "backbones").iterdir()
    corrupt_file(backbone_path)
    with pytest.raises(BadInput, match=f"{backbone_path.name} is corrupt"):
        export_model(str(run_directory), tmp_path / "model", with_onnx=False)

    shutil.copy(PHOTOS / "run/backbones" / backbone_path.name, tmp_path / "sweep")
    export_model(str(run_directory), tmp_path / "model", with_onnx=False)
    assert (tmp_path / "model" / WEIGHTS_FILE).read_bytes() == (exported_model / WEIGHTS_FILE).read_bytes()


def test_unreadable_file_is_reported_and_other_predictions_are_written(run_cli, exported_model, tmp_path):
    image_directory = shutil.copytree(PHOTOS / "target", tmp_path / "images")
    run_cli("predict", exported_model, image_directory, "--out", tmp_path / "all.csv")
    (image_directory / "30.png").write_bytes(b"<html>")
    assert "30.png" in run_cli(
        "predict", exported_model, image_directory, "--out", tmp_path / "rest.csv", status=2
    )
    expected = pd.read_csv(tmp_path / "all.csv", index_col="path").drop(str(image_directory / "30.png"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "rest.csv", index_col="path"), expected, atol=1e-4)


def test_file_without_decoder_does_not_lose_other_predictions(exported_model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    decoders._register_heif.cache_clear()
    (tmp_path / "photo.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    images = ImageFiles(tmp_path, [tmp_path / "photo.heic", PHOTOS / "target/0.png"])
    batches = Model(exported_model).predict_batches(images)
    assert list(next(batches).indices) == [1]
    with pytest.raises(BadInput, match=r"photo\.heic .*pillow-heif"):
        next(batches)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_file_name_that_is_not_utf8_is_predicted(run_cli, exported_model, tmp_path):
    (tmp_path / "images").mkdir()
    shutil.copy(PHOTOS / "target/0.png", tmp_path / "images" / os.fsdecode(b"caf\xe9.png"))
    run_cli("predict", exported_model, tmp_path / "images", "--out", tmp_path / "predictions.csv")
    assert re.search(rb"caf.+\.png,(cat|dog|fox),", (tmp_path / "predictions.csv").read_bytes())


def test_unusable_device_is_reported(exported_model):
    with pytest.raises(BadInput, match="cannot use the device gpu"):
        Model(exported_model, "gpu")
