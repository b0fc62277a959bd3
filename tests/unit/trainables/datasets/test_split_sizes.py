"""The sizes and disjointness of splits."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.helpers import draw_noise
from trainables.datasets import splitting
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageArray
from trainables.datasets.splitting import compute_split_indices
from trainables.datasets.video_splitting import VIDEO_GAP


@pytest.mark.parametrize("image_count", [20, 21, 57, 400, 1000])
def test_image_splits_are_disjoint_with_a_fifth_for_testing(image_count):
    domain = Domain("", "", None, ImageArray(draw_noise(image_count)), None)
    splits = compute_split_indices(domain, "target", None)
    indices = np.concatenate(list(splits.values()))
    assert len(set(indices)) == len(indices)
    binomial_standard_error = math.sqrt(0.2 * 0.8 * image_count)
    assert abs(len(splits["test"]) - 0.2 * image_count) < 4 * binomial_standard_error


@given(st.integers(20, 2000))
def test_video_splits_are_disjoint_and_separated_by_gaps(frame_count):
    domain = Domain("", "", None, ImageArray(draw_noise(frame_count)), None, is_video=True)
    splits = compute_split_indices(domain, "target", None)
    indices = np.concatenate(list(splits.values()))
    assert len(set(indices)) == len(indices)
    if frame_count >= 400:
        test_neighbors = np.add.outer(splits["test"], np.arange(-VIDEO_GAP, VIDEO_GAP + 1))
        assert not np.isin(test_neighbors, np.concatenate([splits["train"], splits["validate"]])).any()


@pytest.mark.parametrize(("has_predefined_splits", "expected_test_size"), [(False, 400), (True, 1200)])
def test_max_images_bounds_every_split(monkeypatch, has_predefined_splits, expected_test_size):
    # A tenth of the real limits, so that a tenth as many images exceed them.
    for name in (
        "MAX_VALIDATION_IMAGES",
        "MIN_TEST_LIMIT",
        "MIN_PREDEFINED_TEST_LIMIT",
        "MIN_SCANNED_IMAGES",
    ):
        monkeypatch.setattr(splitting, name, getattr(splitting, name) // 10)
    predefined_splits = np.resize(["train", "test"], 20_000) if has_predefined_splits else None
    domain = Domain("", "", None, ImageArray(draw_noise(20_000)), None, predefined_splits)
    sizes = {name: len(indices) for name, indices in compute_split_indices(domain, "target", 400).items()}
    assert sizes == {"train": 400, "validate": 100, "test": expected_test_size}
