"""A prepared task's named inputs, and the checks across its two domains."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch import nn

from search_spaces.errors import BadInput
from tests.support.cloud_tasks import prepare_cloud_pair
from trainables.batching.batches import BatchSchedule, JobData
from trainables.datasets.backbones.description import describe_extra_inputs
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.datasets.target_images import attach_labelled_target, map_target_images
from trainables.networks.geometry import normalize_features

CLOUD_OPTIONS = {"count": 50}
SECOND_INPUT = {"backbone": f"{__name__}:QuadrantMeans", "image_size": 16}


class QuadrantMeans(nn.Sequential):
    def __init__(self):
        super().__init__(nn.AdaptiveAvgPool2d(2), nn.Flatten())


@pytest.fixture(scope="module")
def prepare_pair(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clouds")
    return lambda **settings: prepare_cloud_pair(directory, cloud_options=CLOUD_OPTIONS, **settings)


@pytest.fixture(scope="module")
def pair(prepare_pair):
    return prepare_pair(inputs={"second": SECOND_INPUT})


def test_each_input_has_separate_preprocessing_and_the_same_images(pair, prepare_pair):
    assert list(pair.full_task.inputs) == ["pixels", "features", "second"]
    assert list(pair.task.inputs) == ["features"]
    second = pair.select_inputs(["second"])
    assert (pair.task.shape, second.shape) == ((3, 8, 8), (3, 16, 16))

    pixels = np.load(prepare_pair(image_size=16, frozen=False).task.get_array_path("target_test"))
    expected = (
        (pixels / 255).reshape(-1, 2, 8, 2, 8, 3).mean(axis=(2, 4)).transpose(0, 3, 1, 2).reshape(-1, 12)
    )
    assert np.allclose(np.load(second.get_array_path("target_test"))[:, 0], expected, atol=1e-6)
    assert describe_extra_inputs(pair.full_task) == [
        f"the input second is frozen, untrained {SECOND_INPUT['backbone']} on whole images resized to 16×16"
    ]


def test_batch_concatenates_inputs_in_declared_order(pair):
    def get_source_batch(task):
        return BatchSchedule(JobData(task, torch.device("cpu")), 1, 8, 0, (0,))[0].source

    task = pair.select_inputs(["second", "features"])
    assert task.feature_slices == {"second": slice(0, 12), "features": slice(12, 76)}
    assert task.feature_count == 76
    batch = get_source_batch(task)
    normalized = normalize_features(batch, task)
    for name, columns in task.feature_slices.items():
        assert batch[:, columns].equal(get_source_batch(pair.select_inputs([name])))
        assert normalized[:, columns].square().sum(dim=1).tolist() == pytest.approx([0.5] * 8)


def test_digest_and_files_cover_only_selected_inputs(pair, prepare_pair):
    without_second = prepare_pair()
    changed_second = prepare_pair(inputs={"second": SECOND_INPUT | {"image_size": 12}})
    for name in ("pixels", "features"):
        tasks = [variant.select_inputs([name]) for variant in (pair, without_second, changed_second)]
        assert tasks[0] == tasks[1] == tasks[2]
        assert tasks[0].digest == tasks[1].digest == tasks[2].digest

    both = pair.select_inputs(["features", "second"])
    assert both.digest != changed_second.select_inputs(["features", "second"]).digest
    assert both.digest != pair.select_inputs(["second", "features"]).digest
    assert set(both.required_files) == {
        *pair.task.required_files,
        *pair.select_inputs(["second"]).required_files,
    }
    assert len(both.custom_backbone_paths) == 2


def test_feature_settings_do_not_change_pixel_digest(pair, prepare_pair):
    changed = prepare_pair(views=1, feature_precision="bfloat16")
    assert changed.task.digest != pair.task.digest
    assert changed.select_inputs(["pixels"]).digest == pair.select_inputs(["pixels"]).digest


def test_extra_input_needs_no_main_backbone(pair, prepare_pair):
    without_backbone = prepare_pair(backbone=None, inputs={"second": SECOND_INPUT})
    assert list(without_backbone.task.inputs) == ["pixels"]
    assert without_backbone.task.shape.channels == 1
    assert without_backbone.select_inputs(["second"]).digest == pair.select_inputs(["second"]).digest
    with pytest.raises(BadInput, match="no input features, only pixels, second; set `backbone`"):
        without_backbone.select_inputs(["features"])


def test_labelled_target_is_attached_to_every_input(pair):
    indices = np.array([7, 2, 30])
    labelled = attach_labelled_target(
        pair.full_task, indices, np.array([0.0, 1.0, 2.0]), np.eye(2, 3, dtype=bool)
    )
    for names in (["pixels"], ["second", "features"]):
        target = JobData(labelled.select_inputs(names), torch.device("cpu")).labelled_target
        assert target.images[torch.arange(3)].equal(map_target_images(pair.select_inputs(names), indices))
        assert target.labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["third"], r"no input third.*inputs: \{third: \{backbone: NAME\}\}"),
        (["pixels", "second"], "`pixels` alone"),
        (["second", "second"], "distinct"),
    ],
)
def test_invalid_input_selection_is_rejected(pair, names, message):
    with pytest.raises(BadInput, match=message):
        pair.select_inputs(names)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"features": SECOND_INPUT}, "reserved"),
        ({"second": {"image_size": 16}}, "backbone"),
        ({"second": SECOND_INPUT | {"frozen": False}}, "frozen"),
    ],
)
def test_invalid_input_settings_are_rejected(inputs, message):
    with pytest.raises(ValidationError, match=message):
        DataSettings(inputs=inputs)


def test_steering_task_rejects_extra_input():
    with pytest.raises(BadInput, match="cannot use the backbone"):
        prepare(
            open_domain("roads-game"),
            open_domain("roads-dashcam"),
            DataSettings(inputs={"second": SECOND_INPUT}),
        )


def test_small_color_target_keeps_its_color(tmp_path):
    generator = np.random.default_rng(0)
    gray_images = generator.integers(0, 256, (40, 16, 16), np.uint8)
    color_images = generator.integers(0, 256, (40, 16, 16, 3), np.uint8)
    np.savez(tmp_path / "gray.npz", images=gray_images, labels=np.arange(40) % 2)
    np.savez(tmp_path / "color.npz", images=color_images)
    source, target = open_domain(str(tmp_path / "gray.npz")), open_domain(str(tmp_path / "color.npz"))
    task = prepare(source, target, DataSettings(image_size=16)).task
    assert task.recolor_images
    for image in np.load(task.get_array_path("target_test")):
        assert (color_images == image).all(axis=(1, 2, 3)).any()
