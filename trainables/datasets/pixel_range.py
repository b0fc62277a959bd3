"""Infer which sample values are black and white in high bit depth images, whether in files or arrays."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.task import PixelRange

RANGE_SAMPLE_SIZE = 64
UNIT_RANGE = PixelRange(0, 1)
STANDARD_RANGES = [
    UNIT_RANGE,
    PixelRange(-1, 1),
    *(PixelRange(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)),
]
OVERSHOOT_FRACTION = 0.1
"""Resampling and noise push values slightly beyond their nominal range."""
MIN_FILLED_FRACTION = 1 / 8
"""A standard range is used only if the values span at least this fraction of it."""
OUTLIER_PIXEL_FRACTION = 0.001
OUTLIER_IMAGE_FRACTION = 0.03
FILL_VALUES = (-99999, -32768, -32767, -9999, -999, 32767, 65535)
MIN_FLOAT_FILL = 1e19
"""Conventional markers of missing data, which files often use without declaring them."""


def infer_pixel_range(images: Iterable[NDArray[Any]]) -> PixelRange | None:
    """Infer the range of the first RANGE_SAMPLE_SIZE `images`, ignoring outliers and fill values.

    Returns:
        The narrowest standard range that contains their values, if they fill enough of it, and otherwise
        their observed range. None if they have no finite value.
    """
    samples = (_select_valid_values(image) for image in islice(images, RANGE_SAMPLE_SIZE))
    extremes = [_find_robust_extremes(values) for values in samples if values.size]
    if not extremes:
        return None
    minima, maxima = np.sort(extremes, axis=0).T.tolist()
    outlier_count = round(OUTLIER_IMAGE_FRACTION * len(extremes))
    low, high = minima[outlier_count], maxima[-1 - outlier_count]
    for black, white in STANDARD_RANGES:
        span = white - black
        if black - OVERSHOOT_FRACTION * span <= low and high <= white + OVERSHOOT_FRACTION * span:
            if high == low or high - low >= MIN_FILLED_FRACTION * span:
                return PixelRange(black, white)
            break
    return PixelRange(low, high if high > low else low + 1)


def scale_to_uint8(samples: NDArray[Any], pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    """Map `pixel_range` (default: inferred from `samples`) to 0 to 255, with clipping. NaN is black."""
    if samples.dtype == np.uint8:
        is_binary_mask = pixel_range == UNIT_RANGE and samples.max() <= 1
        if not is_binary_mask:
            return samples
    black, white = pixel_range or infer_pixel_range([samples]) or UNIT_RANGE
    scaled = (samples.astype(float).clip(black, white) - black) * (255 / (white - black))
    return np.nan_to_num(scaled).round().astype(np.uint8)


def sample_indices(count: int, max_size: int) -> list[int]:
    """Return a fixed random sample of at most `max_size` distinct indices below `count`."""
    return np.random.default_rng(0).choice(count, min(count, max_size), replace=False).tolist()


def _select_valid_values(image: NDArray[Any]) -> NDArray[Any]:
    """Return the finite values other than fill values, unless that would leave only one level."""
    finite = image[np.isfinite(image)]
    valid = finite[~np.isin(finite, FILL_VALUES) & (np.abs(finite.astype(float)) < MIN_FLOAT_FILL)]
    return valid if valid.size and valid.min() < valid.max() else finite


def _find_robust_extremes(values: NDArray[Any]) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, excluding a few hot and dead pixels."""
    outlier_count = min(max(2, int(OUTLIER_PIXEL_FRACTION * values.size)), (values.size - 1) // 2)
    partitioned = np.partition(values, (outlier_count, values.size - 1 - outlier_count))
    return float(partitioned[outlier_count]), float(partitioned[-1 - outlier_count])
