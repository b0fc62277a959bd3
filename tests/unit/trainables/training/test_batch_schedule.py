"""The splits and batches that a method receives."""

import weakref

import pytest
import torch

from trainables.batching.batches import BatchSchedule, JobData

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def digits(tasks):
    return JobData(tasks["classification"], CPU)


def build_schedule(data, steps, batch_size):
    return BatchSchedule(data, steps, batch_size, augmentation=0.0, seed=(1, 0))


def test_both_digit_domains_span_unit_range_on_dark_background(digits):
    for split in (digits.source_train, digits.target_train):
        images = split[torch.arange(len(split))]
        assert images.min() == 0
        assert 0.95 < images.max() <= 1
        assert images[..., 0, 0].mean() < 0.05


def test_batches_are_full_and_each_epoch_covers_every_image(digits):
    batches = build_schedule(digits, steps=20, batch_size=127)
    assert {len(batches[step].target) for step in range(20)} == {127}
    first_epoch = batches.indices["source"].flatten()[:128]
    assert sorted(first_epoch.tolist()) == list(range(128))


def test_frozen_outputs_are_computed_once_per_image(digits):
    batches = build_schedule(digits, steps=40, batch_size=32)
    input_counts = []

    def flatten(images):
        input_counts.append(len(images))
        return images.flatten(1)

    for step in range(40):
        assert torch.equal(batches[step].frozen("source", flatten), batches[step].source.flatten(1))
    assert sum(input_counts) == 128


@pytest.mark.parametrize("batch_size", [2, 7, 300])
def test_prefetched_batches_match_their_step_indices(digits, batch_size):
    batches = build_schedule(digits, steps=70, batch_size=batch_size)
    for step in (*range(40), 69, 3):
        batch = batches[step]
        source_indices, target_indices = batches.indices["source"][step], batches.indices["target"][step]
        assert torch.equal(batch.source, digits.source_train[source_indices])
        assert torch.equal(batch.labels, digits.labels_train[source_indices])
        assert torch.equal(batch.target, digits.target_train[target_indices])


def test_map_releases_each_chunk_output(tasks):
    """Retained outputs fragment the heap, which cost 2.8 GB over 20,000 frames."""
    split = JobData(tasks["steering"], CPU).target_train
    split.chunk_size = 5
    references, live_counts = [], []

    def compute_brightness(images):
        live_counts.append(sum(reference() is not None for reference in references))
        brightness = images.mean(dim=(2, 3))
        references.append(weakref.ref(brightness))
        return brightness

    expected = split[torch.arange(len(split))].mean(dim=(2, 3))
    torch.testing.assert_close(split.map(compute_brightness), expected)
    assert len(live_counts) > 10
    assert max(live_counts) <= 3
