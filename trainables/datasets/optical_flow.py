"""The horizontal optical flow of a driving video, a label-free proxy for the steering angle."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trainables.datasets import cache
from trainables.datasets.decoding import read_chunks
from trainables.datasets.domain import Domain
from trainables.datasets.images import Indices
from trainables.task import Crop, Shape

HORIZON_CROP = Crop(0.2, 0.5)
"""Near the horizon, objects are distant and move only when the car turns."""
FRAME_SHAPE = Shape(1, 24, 160)
MAX_SHIFT = 8
"""In pixels of FRAME_SHAPE."""
NEIGHBOR_OFFSETS = np.arange(-1, 2)
"""A frame's flow is the mean over the frame pairs that start at these offsets from it."""
MIN_AUTOCORRELATION = 0.4
"""At a lag of two frames. Below it, the frames are out of order, far apart or stationary."""


def measure_flow(video: Domain, splits: dict[str, Indices]) -> dict[str, str]:
    """Store the flow at each frame of each split, unless the cache has it.

    Returns:
        The digest of each split's array, or an empty dict if the flow is too noisy to use.
    """
    split_lists = [(name, indices.tolist()) for name, indices in splits.items()]
    return cache.get_or_compute(
        request=("optical flow", cache.hash_decoding_code(), video.images.compute_fingerprint(), split_lists),
        compute=lambda: _store_flow(video, splits),
        list_arrays=dict.values,
    )


def compute_horizontal_flow(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Estimate the shift between consecutive frames by block matching with sub-pixel refinement.

    Args:
        frames: N×H×W gray frames.

    Returns:
        N - 1 shifts in pixels. A positive value means that the image moves left, as in a right turn.
    """
    frames = frames - frames.mean(axis=(1, 2), keepdims=True)
    next_frames = frames[1:, :, MAX_SHIFT:-MAX_SHIFT]
    windows_by_shift = np.moveaxis(sliding_window_view(frames[:-1], next_frames.shape[2], axis=2), 2, 0)
    errors = np.stack([abs(windows - next_frames).mean(axis=(1, 2)) for windows in windows_by_shift])
    best = errors.argmin(axis=0).clip(1, len(errors) - 2)
    left_error, best_error, right_error = (
        errors[best + step, np.arange(len(next_frames))] for step in (-1, 0, 1)
    )
    # The absolute error is V-shaped around the true shift, so two lines locate its minimum between pixels.
    slope = np.maximum(left_error, right_error) - best_error
    subpixel_offset = (left_error - right_error) / (2 * slope).clip(1e-6)
    shifts = best - MAX_SHIFT + subpixel_offset.clip(-1, 1)
    has_texture = np.ptp(errors, axis=0) > 0
    return np.where(has_texture, shifts, 0).astype(np.float32)


def _store_flow(video: Domain, splits: dict[str, Indices]) -> dict[str, str]:
    pair_starts = {
        name: (indices[:, None] + NEIGHBOR_OFFSETS).clip(0, len(video) - 2)
        for name, indices in splits.items()
    }
    all_starts = np.concatenate([starts.ravel() for starts in pair_starts.values()])
    frame_indices = np.union1d(all_starts, all_starts + 1)
    shifts = _read_shifts(video, frame_indices)
    neighbor_shifts = {
        name: shifts[np.searchsorted(frame_indices, starts)] for name, starts in pair_starts.items()
    }

    earlier, _, later = np.concatenate(list(neighbor_shifts.values())).T
    is_varying = min(earlier.std(), later.std()) > 0
    if not is_varying or np.corrcoef(earlier, later)[0, 1] < MIN_AUTOCORRELATION:
        return {}
    return {name: cache.store_array(values.mean(axis=1)) for name, values in neighbor_shifts.items()}


def _read_shifts(video: Domain, frame_indices: Indices) -> NDArray[np.float32]:
    """Return the shift from each of `frame_indices` to the next of them."""
    title = f"Measuring the optical flow of {video.name}"
    shifts = []
    frames = np.empty((0, FRAME_SHAPE.height, FRAME_SHAPE.width), np.float32)
    for pixels in read_chunks(video.images, frame_indices, FRAME_SHAPE, HORIZON_CROP, title):
        frames = np.concatenate([frames[-1:], pixels[..., 0]])
        shifts.append(compute_horizontal_flow(frames))
    return np.concatenate(shifts)
