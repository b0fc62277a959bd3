"""Tiny synthetic domain pairs. Each image shows a bar, and the target differs by one known shift.

A `generate_*` function takes the task type, a random generator and `is_target`; it returns images and labels.
"""

from functools import cache

import numpy as np

from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageArray
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.task import Crop

IMAGE_COUNT = 600
CLASS_COUNT = 4


@cache
def prepare_shifted_pair(task_type, generate):
    """Prepare a pair of `task_type` from the `generate_*` function `generate`."""
    rng = np.random.default_rng(0)
    label_type = "classes" if task_type == "classification" else "numbers"
    road_crop = Crop() if task_type == "steering" else None
    domains = []
    for side in ("source", "target"):
        images, labels = generate(task_type, rng, is_target=side == "target")
        pixels = (255 * images).astype(np.uint8)
        domains.append(Domain(side, "arrays", label_type, ImageArray(pixels), labels, road_crop=road_crop))
    return prepare(*domains, DataSettings(image_size=pixels.shape[1:]))


def generate_distractor_shift(task_type, rng, is_target):
    """The target has a second bar at a fixed angle. Adaptation starts from images where it is faint."""
    images, labels = _generate_rotated_bars(task_type, rng, width=0.25)
    max_intensity = 0.6 if task_type == "classification" else 0.3
    distractor = rng.uniform(0, max_intensity, (IMAGE_COUNT, 1, 1)) * _render_bars(np.pi / 4, 0, 0.25)
    images = 0.05 + 0.3 * images
    if is_target:
        images = images + distractor
    return _add_noise(rng, images), labels


def generate_background_shift(task_type, rng, is_target):
    """The target has a gray band behind a white bar. Gamma jitter changes the band but not the bar."""
    images, labels = _generate_rotated_bars(task_type, rng, width=0.1)
    if task_type == "classification":
        background = rng.uniform(0, 1, (IMAGE_COUNT, 1, 1)) * _render_bars(np.pi / 4, 0, 0.5)
    else:
        # The band tilts either way, because a mean teacher cannot correct a bias of all its pseudo-labels.
        intensities = rng.uniform(0, 0.7, (IMAGE_COUNT, 1, 1))
        background = intensities * _render_bars(rng.choice([-0.7, 0.7], IMAGE_COUNT), 0, 0.4)
    if is_target:
        images = images + (1 - images) * background
    return _add_noise(rng, images), labels


def generate_contrast_shift(task_type, rng, is_target):
    """The target has a tenth of the contrast, which re-estimated batch-norm statistics compensate."""
    images, labels = _generate_rotated_bars(task_type, rng, width=0.25)
    images = _add_noise(rng, 0.1 + 0.8 * images)
    if is_target:
        images = images.mean() + 0.1 * (images - images.mean())
    return images, labels


def generate_inversion_shift(task_type, rng, is_target):
    """The target is inverted, which per-domain standardization cannot undo.

    The label is the bar's horizontal position. An angle would be ambiguous: a generator could mirror it.
    """
    positions = rng.uniform(-0.7, 0.7, IMAGE_COUNT)
    images = 0.1 + 0.8 * _render_bars(0, positions, 0.25, size=(8, 24))
    if is_target:
        images = 1 - images
    return _add_noise(rng, images), positions


def _generate_rotated_bars(task_type, rng, width):
    """Return bars labelled by their angle, or by its bin for classification."""
    if task_type == "classification":
        classes = np.arange(IMAGE_COUNT) % CLASS_COUNT
        labels = classes.astype(str)
        angles = (classes + rng.uniform(-0.2, 0.2, IMAGE_COUNT)) * np.pi / CLASS_COUNT
    else:
        labels = angles = rng.uniform(-0.7, 0.7, IMAGE_COUNT)
    return _render_bars(angles, rng.uniform(-0.1, 0.1, IMAGE_COUNT), width), labels


def _render_bars(angles, offsets, width, size=(16, 16)):
    y, x = np.meshgrid(np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1]), indexing="ij")
    angles, offsets = np.reshape(angles, (-1, 1, 1)), np.reshape(offsets, (-1, 1, 1))
    distances = x * np.cos(angles) + y * np.sin(angles) - offsets
    return np.exp(-((distances / width) ** 2))


def _add_noise(rng, images):
    return rng.normal(images, 0.02).clip(0, 1)
