"""Distortions against SciPy, and their use in a task's splits."""

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from search_spaces.errors import BadInput
from tests.support.helpers import generate_stripes
from trainables.batching.batches import BatchSchedule, JobData
from trainables.batching.distortions import distort_images
from trainables.datasets.loading import open_domain, parse_distortion
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings

IMAGES = np.random.default_rng(0).random((4, 3, 112, 112))
GRAY = 0.2125 * IMAGES[:, 0] + 0.7154 * IMAGES[:, 1] + 0.0721 * IMAGES[:, 2]
LOW_CONTRAST = 0.3 * GRAY + 0.35
MEAN_GRAY = 0.4423


def apply_distortion(name):
    generator = torch.Generator().manual_seed(0)
    return distort_images(torch.tensor(IMAGES).float(), parse_distortion(name), generator).numpy()


def blur_with_scipy(sigma):
    return ndimage.gaussian_filter(GRAY, (0, sigma, sigma), mode="constant", cval=MEAN_GRAY)


def test_filters_and_rotation_match_scipy():
    detail = GRAY - blur_with_scipy(0.35)
    expected_images = {
        "low-pass": blur_with_scipy(3.5),
        "low-pass:80": blur_with_scipy(40),
        "high-pass": detail - detail.mean(axis=(1, 2), keepdims=True) + MEAN_GRAY,
        "rotation": np.rot90(GRAY, 1, (1, 2)),
        "rotation:180": GRAY[:, ::-1, ::-1],
    }
    for name, expected in expected_images.items():
        assert np.allclose(apply_distortion(name), expected.clip(0, 1)[:, None], atol=1e-5), name


def test_uniform_noise_is_gray_uniform_and_clipped():
    images = apply_distortion("uniform-noise")
    assert np.ptp(images, axis=1).max() == 0
    assert stats.kstest((images[:, 0] - LOW_CONTRAST).ravel(), stats.uniform(-0.35, 0.7).cdf).pvalue > 0.01
    clipped_images = apply_distortion("uniform-noise:0.5")
    assert (clipped_images.min(), clipped_images.max()) == (0, 1)


def test_salt_and_pepper_replaces_expected_fraction():
    images = apply_distortion("salt-and-pepper")[:, 0]
    assert [np.mean(images == 0), np.mean(images == 1)] == pytest.approx([0.1, 0.1], abs=0.005)
    is_unchanged = (images > 0) & (images < 1)
    assert np.allclose(images[is_unchanged], LOW_CONTRAST[is_unchanged], atol=1e-6)


def test_color_noise_is_uniform():
    is_unclipped = abs(IMAGES - 0.5) < 0.4
    noise = (apply_distortion("colour-noise:0.1") - IMAGES)[is_unclipped]
    assert stats.kstest(noise, stats.uniform(-0.1, 0.2).cdf).pvalue > 0.01


@pytest.mark.parametrize("name", ["low-pas", "rotation:45", "uniform-noise:2", "low-pass:x", "low-pass:nan"])
def test_invalid_distortion_is_named_in_error(name):
    with pytest.raises(BadInput, match=name.split(":")[-1]):
        open_domain(f"optdigits+{name}")


def test_noise_is_redrawn_in_training_and_fixed_in_evaluation(tmp_path):
    path = tmp_path / "stripes.npz"
    images, labels = generate_stripes(120, seed=0)
    np.savez(path, images=images, labels=labels)

    def prepare_pair():
        source, target = open_domain(str(path)), open_domain(f"{path}+uniform-noise:0.2")
        return prepare(source, target, DataSettings(image_size=16), also_test_on=["low-pass"])

    pair = prepare_pair()
    data, indices = JobData(pair.task, torch.device("cpu")), torch.arange(4)
    assert pair.task.digest == prepare_pair().task.digest
    assert data.target_test[indices].equal(data.target_test[indices])
    assert not data.target_test[indices].equal(data.extra_test_splits["target_test.on clean"][indices])
    assert not data.target_train[indices].equal(data.target_train[indices])
    assert not BatchSchedule(data, steps=1, batch_size=4, augmentation=0, seed=(0,)).has_deterministic_inputs(
        "target"
    )
    source = pair.domains["source"]
    assert set(source.get_names(np.arange(len(source)))).isdisjoint(pair.image_index["names"])
