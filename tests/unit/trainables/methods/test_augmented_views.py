"""Which augmented views a method trains on."""

import numpy as np
import pytest
import torch

from tests.support.trainers import build_trainer
from trainables.batching.batches import Batch
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageArray
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.task_types import TASK_TYPES


def create_noise_domain(seed, image_shape):
    pixels = np.random.default_rng(seed).integers(0, 256, (30, *image_shape), np.uint8)
    return Domain("", "", "classes", ImageArray(pixels), (np.arange(30) % 2).astype(str))


@pytest.mark.parametrize(
    ("image_shape", "overrides", "expected"),
    [((28, 28), {}, False), ((80, 80, 3), {}, False), ((80, 80, 3), {"mirror_images": True}, True)],
)
def test_images_are_flipped_only_if_mirror_images_is_set(image_shape, overrides, expected):
    settings = DataSettings(image_size=16, backbone="torch.nn:Flatten", frozen=False, **overrides)
    task = prepare(create_noise_domain(0, image_shape), create_noise_domain(1, image_shape), settings).task
    torch.manual_seed(0)
    gradients = torch.linspace(0, 1, 16).expand(50, 3, 16, 16)
    augmented, _ = TASK_TYPES["classification"].augment(task, gradients, torch.zeros(50), 1.0)
    is_flipped = augmented[..., 0].mean(dim=(1, 2)) > augmented[..., -1].mean(dim=(1, 2))
    assert is_flipped.any() == expected


@pytest.mark.parametrize("task_type", ["classification", "regression"])
@pytest.mark.parametrize("augmentation", [0.0, 0.1, 2.0])
def test_self_training_trains_on_stronger_view_than_it_pseudo_labels(
    tasks, monkeypatch, task_type, augmentation
):
    trainer = build_trainer(tasks[task_type], "self-training", augmentation=augmentation)
    student = trainer.method.student if task_type == "regression" else trainer.method
    view_target, encode_both = Batch.view_target, student.encode_both
    views_by_strength, training_views = {}, []

    def record_view(batch, strength, labels=None):
        views_by_strength[strength] = view_target(batch, strength, labels)
        return views_by_strength[strength]

    def record_training_view(batch, target_images):
        training_views.append(target_images)
        return encode_both(batch, target_images)

    monkeypatch.setattr(Batch, "view_target", record_view)
    monkeypatch.setattr(student, "encode_both", record_training_view)
    trainer.train(range(1))
    assert len(views_by_strength) == 2
    max_strength = max(views_by_strength)
    assert max_strength >= max(1, augmentation)
    assert training_views[0] is views_by_strength[max_strength][0]
