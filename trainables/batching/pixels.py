"""Conversion between stored uint8 pixels and the float images that networks receive."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Pixels = NDArray[np.uint8]
"""Images as N×H×W×C."""


def to_float_images(pixels: Pixels | Tensor) -> Tensor:
    """Convert N×H×W×C uint8 `pixels` to N×C×H×W floats from 0 to 1, in channels-last memory format."""
    return torch.as_tensor(pixels).permute(0, 3, 1, 2) / 255


def to_uint8_pixels(images: Tensor) -> Pixels:
    """Convert N×C×H×W floats to N×H×W×C uint8. Values are clamped to the range 0 to 1, and NaN becomes 0."""
    levels = (images.nan_to_num().clamp(0, 1) * 255).round().byte()
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
