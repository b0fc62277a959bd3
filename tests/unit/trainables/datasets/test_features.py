"""Frozen feature extraction and its cache."""

from pathlib import Path

import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support import point_clouds
from tests.support.cloud_tasks import prepare_cloud_pair, write_cloud_domains
from trainables.datasets.features.extraction import FEATURE_VERSION
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.networks.frozen import FrozenBackbone
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

IMAGE_COUNT = 50


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("views", [0, 2])
def test_backbone_processes_each_image_once(tmp_path, monkeypatch, empty_cache, views):
    first, second = (open_domain(path) for path in write_cloud_domains(tmp_path, count=IMAGE_COUNT).values())
    settings = DataSettings(**point_clouds.SETTINGS | {"views": views})
    processed_images = []
    forward = FrozenBackbone.forward

    def record_images(backbone, images):
        processed_images.extend(image.numpy().tobytes() for image in images)
        return forward(backbone, images)

    monkeypatch.setattr(FrozenBackbone, "forward", record_images)
    prepare(first, second, settings)
    prepare(second, first, settings)
    prepare(first.select(np.arange(10, IMAGE_COUNT)), second, settings)
    assert len(processed_images) == len(set(processed_images))
    assert 2 * IMAGE_COUNT <= len(processed_images) <= 2 * IMAGE_COUNT * (1 + views)


def test_corrupt_feature_store_is_rebuilt(tmp_path, empty_cache):
    task = prepare_cloud_pair(tmp_path, cloud_options={"count": IMAGE_COUNT}).task
    expected = np.load(task.get_array_path("source_train"))
    (store_path,) = task.directory.glob("*.sqlite")
    store_path.write_bytes(store_path.read_bytes()[:9000])
    task.get_array_path("source_train").unlink()

    task = prepare_cloud_pair(tmp_path, cloud_options={"count": IMAGE_COUNT}).task
    assert np.array_equal(np.load(task.get_array_path("source_train")), expected)


@pytest.mark.parametrize(
    ("cloud_options", "settings", "expected"),
    [
        ({}, {}, [0.19497, 0.15956, 1.47225, 1.13725]),
        ({}, {"mirror_images": True}, [0.19497, 0.17916, 1.47225, 1.16079]),
        ({"numbers": True}, {}, [0.19497, 0.22410, 1.47225, 1.45270]),
    ],
    ids=["classification", "mirrored", "regression"],
)
def test_feature_version_matches_golden_values(tmp_path, cloud_options, settings, expected):
    """If these values change, cached features are stale: increment FEATURE_VERSION, and update the values."""
    paths = write_cloud_domains(tmp_path, count=IMAGE_COUNT, **cloud_options)
    source, target = open_domain(paths["source"]), open_domain(f"{paths['target']}+uniform-noise")
    task = prepare(source, target, DataSettings(**point_clouds.SETTINGS | {"views": 1} | settings)).task
    projection = np.random.RandomState(0).normal(size=64)
    actual = []
    for name in ("source_train", "target_train"):
        actual += abs(np.load(task.get_array_path(name)) @ projection).mean(axis=0).tolist()
    assert (FEATURE_VERSION, actual) == (1, pytest.approx(expected, rel=1e-3))


def test_missing_pixel_input_error_names_select_inputs(tmp_path):
    pair = prepare_cloud_pair(tmp_path, cloud_options={"count": IMAGE_COUNT})
    import_path = METHODS["classification"]["fine-tuning"]
    with pytest.raises(BadInput, match=r"no input pixels, only features; pass `pair.select_inputs"):
        Trainer(import_path, {}, pair.task)
    assert not Trainer(import_path, {}, pair.select_inputs(["pixels"])).method.task.frozen


@pytest.mark.parametrize("module", ["networks.frozen", "task_types.classification", "distortions"])
def test_edit_of_training_code_invalidates_features(tmp_path, monkeypatch, module):
    paths = write_cloud_domains(tmp_path, count=IMAGE_COUNT)
    domains = open_domain(paths["source"]), open_domain(paths["target"])
    settings = DataSettings(**point_clouds.SETTINGS)
    original = prepare(*domains, settings).task
    edited_suffix, read_bytes = f"{module.replace('.', '/')}.py", Path.read_bytes

    def read_edited_bytes(path):
        return read_bytes(path) + (b"\nEDITED = 1\n" if path.as_posix().endswith(edited_suffix) else b"")

    assert prepare(*domains, settings).task.digest == original.digest
    monkeypatch.setattr(Path, "read_bytes", read_edited_bytes)
    assert prepare(*domains, settings).task.digest != original.digest
