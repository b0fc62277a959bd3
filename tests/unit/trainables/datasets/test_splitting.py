"""Splits depend on content alone, and keep dependent images together."""

import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageArray
from trainables.datasets.preparation import decode_pair
from trainables.datasets.settings import DataSettings
from trainables.datasets.splitting import SplitHistory, compute_split_indices, split_domain
from trainables.datasets.video_splitting import VIDEO_GAP


def draw_textures(count, seed=0):
    cells = np.random.default_rng(seed).integers(20, 236, (count, 6, 6, 3), np.uint8)
    return np.stack([Image.fromarray(cell).resize((48, 48), Image.Resampling.BICUBIC) for cell in cells])


def reencode_as_jpeg(images):
    decoded_images = []
    for pixels in images:
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "jpeg", quality=85, subsampling=0)
        decoded_images.append(np.asarray(Image.open(buffer)))
    return np.stack(decoded_images)


def build_domain(pixels, **fields):
    return Domain(
        "images", "arrays", "classes", ImageArray(pixels), np.resize(["a", "b"], len(pixels)), **fields
    )


def list_split_names(indices_by_split, image_count):
    names = np.full(image_count, "", object)
    for name, indices in indices_by_split.items():
        names[indices] = name
    return names


def compute_splits(domain, side="target"):
    return list_split_names(compute_split_indices(domain, side, max_images=None), len(domain))


TEXTURES = draw_textures(400)


@pytest.fixture(scope="module")
def full_splits():
    return {side: compute_splits(build_domain(TEXTURES), side) for side in ("source", "target")}


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), count=st.integers(150, 400), side=st.sampled_from(["source", "target"]))
def test_split_of_image_is_independent_of_other_images(full_splits, seed, count, side):
    indices = np.random.default_rng(seed).permutation(len(TEXTURES))[:count]
    assert np.array_equal(compute_splits(build_domain(TEXTURES[indices]), side), full_splits[side][indices])


@pytest.mark.parametrize("side", ["source", "target"])
def test_exact_lossy_noisy_and_darker_copies_share_a_split(side):
    originals = TEXTURES[:60]
    noisy = (originals + np.random.default_rng(0).integers(-12, 13, originals.shape)).clip(0, 255)
    versions = [originals, originals, reencode_as_jpeg(originals), noisy, originals * 0.8]
    result = split_domain(build_domain(np.concatenate(versions).astype(np.uint8)), side, None, SplitHistory())
    splits = list_split_names(result.indices, 300).reshape(5, 60)
    assert (splits == splits[0]).all()
    assert len(np.unique(result.units)) == 60


def test_class_of_similar_images_spans_all_splits():
    noise = np.random.default_rng(0).integers(-10, 11, (150, 48, 48, 3))
    pixels = (np.resize(TEXTURES[:3], noise.shape) + noise).clip(0, 255).astype(np.uint8)
    splits = compute_splits(build_domain(pixels))
    for class_index in range(3):
        assert set(splits[class_index::3]) == {"train", "validate", "test"}


def test_group_keeps_its_split_as_it_grows():
    groups = (np.arange(400) % 50).astype(str)
    splits_before = compute_splits(build_domain(TEXTURES[300:], groups=groups[300:]))[:50]
    splits_after = compute_splits(build_domain(TEXTURES, groups=groups)).reshape(8, 50)
    assert (splits_after == splits_before).all()


def test_too_few_groups_error_names_option():
    with pytest.raises(BadInput, match=r"only 2 such sets.*group=none"):
        compute_splits(build_domain(TEXTURES, groups=np.resize(["x", "y"], 400)))


def test_copies_of_test_images_are_dropped_from_predefined_training_split():
    pixels = np.concatenate([TEXTURES[:100], TEXTURES[90:120]])
    splits = compute_splits(build_domain(pixels, predefined_splits=np.repeat(["train", "test"], [100, 30])))
    assert "" not in splits[:90]
    assert set(splits[90:100]) == {""}
    assert set(splits[100:]) == {"test"}


@pytest.mark.parametrize("seed", range(10))
def test_smallest_domain_fills_every_split(seed):
    indices_by_split = compute_split_indices(build_domain(draw_textures(20, seed)), "target", max_images=None)
    assert min(len(indices) for indices in indices_by_split.values()) >= 2


def test_growing_video_keeps_its_splits_and_gaps():
    frames = np.random.default_rng(0).integers(0, 256, (1800, 4, 4), np.uint8)

    def split_video(pixels, previous_splits):
        result = split_domain(
            build_domain(pixels, is_video=True), "target", None, SplitHistory(previous_splits)
        )
        return result.splits, dict(zip(result.scan.ids.tolist(), result.splits.tolist(), strict=True))

    splits_before, history = split_video(frames[30:1000], {})
    splits_after, history = split_video(frames, history)
    assert np.array_equal(splits_after[30:1000], splits_before)
    assert {"train", "validate", "test"} <= set(splits_after[1000:])
    assert np.array_equal(split_video(frames, history)[0], splits_after)
    used_indices = np.flatnonzero(splits_after != "")
    is_boundary = splits_after[used_indices[1:]] != splits_after[used_indices[:-1]]
    assert np.diff(used_indices)[is_boundary].min() > VIDEO_GAP


def test_lossy_copy_of_source_image_in_test_split_is_rejected():
    source, target = build_domain(TEXTURES[:100]), build_domain(TEXTURES[100:200])
    decode_pair(source, target, DataSettings(image_size=8))
    leaking_pixels = np.concatenate([TEXTURES[100:170], reencode_as_jpeg(TEXTURES[:30])])
    with pytest.raises(BadInput, match="also in the test split"):
        decode_pair(source, replace(target, images=ImageArray(leaking_pixels)), DataSettings(image_size=8))
