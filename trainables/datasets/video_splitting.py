"""Split a video into contiguous blocks, because neighboring frames are near duplicates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trainables.datasets.images import Indices

MAX_BLOCKS = 50
BLOCKS_PER_CYCLE = 5
"""The length of a split pattern. The number of blocks is a multiple of it."""
VIDEO_GAP = 20
"""The number of frames dropped between blocks of different splits: one second at 20 Hz."""
MIN_BLOCK_LENGTH = 4 * VIDEO_GAP
RUN_LENGTH = 10


def get_block_numbers(indices: Indices, frame_count: int) -> Indices:
    """Return the block that each of `indices` falls into, in a video of `frame_count` frames."""
    cycle_count = max(1, frame_count // MIN_BLOCK_LENGTH // BLOCKS_PER_CYCLE)
    block_count = min(MAX_BLOCKS, cycle_count * BLOCKS_PER_CYCLE)
    return indices * block_count // frame_count


def assign_blocks(frame_count: int, pattern: Sequence[str]) -> NDArray[np.str_]:
    """Return the split of each frame, with "" in the gaps. Consecutive blocks cycle through `pattern`."""
    blocks = get_block_numbers(np.arange(frame_count), frame_count)
    splits = np.array(pattern)[blocks % len(pattern)]
    # Each side of a boundary loses half of the gap, but at most a quarter of a block.
    half_gap = max(1, min(VIDEO_GAP // 2, int(np.bincount(blocks).min()) // 4))
    for boundary in np.flatnonzero(splits[1:] != splits[:-1]) + 1:
        splits[boundary - half_gap : boundary + half_gap] = ""
    return splits


def extend_blocks(previous_splits: Sequence[str | None], pattern: Sequence[str]) -> NDArray[np.str_]:
    """Return the split of each frame, keeping `previous_splits` wherever it is not None.

    Each run of new frames is split as a separate video or, if it is short, joins the adjacent split. A new
    frame within VIDEO_GAP of an old frame of another split is dropped.
    """
    default_splits = assign_blocks(len(previous_splits), pattern)
    is_new = np.array([split is None for split in previous_splits])
    splits = np.array([split or "" for split in previous_splits], default_splits.dtype)
    if (splits == default_splits)[~is_new].all():
        return default_splits
    run_boundaries = np.flatnonzero(np.diff(is_new, prepend=False, append=False))
    for start, stop in run_boundaries.reshape(-1, 2).tolist():
        if stop - start >= len(pattern) * VIDEO_GAP:
            splits[start:stop] = assign_blocks(stop - start, pattern)
        else:
            splits[start:stop] = splits[start - 1 if start else stop]
    window = np.ones(2 * VIDEO_GAP + 1)
    for name in set(pattern):
        is_near_split = np.convolve((splits == name) & ~is_new, window)[VIDEO_GAP:-VIDEO_GAP] > 0
        splits[is_new & is_near_split & (splits != name)] = ""
    return splits


def sample_runs(indices: Indices, limit: int) -> Indices:
    """Return `limit` of `indices` in runs of consecutive frames, so that smoothness stays measurable."""
    runs = np.array_split(indices, math.ceil(len(indices) / RUN_LENGTH))
    order = np.random.default_rng(0).permutation(len(runs))
    return np.concatenate([runs[index] for index in order])[:limit]
