"""Conversion between pixel values in [0, 1] and the input units of the steering networks."""

from typing import Literal

from torch import Tensor

from trainables.task import Side, Task

Normalization = Literal["raw", "standardised"]


class PixelNormalizer:
    """An invertible affine map of pixel values, per domain.

    Args:
        task: Supplies each domain's pixel mean and standard deviation.
        normalization: `raw` scales to [0, 255]; `standardised` gives each domain mean 0 and variance 1.
    """

    def __init__(self, task: Task, normalization: Normalization) -> None:
        if normalization == "raw":
            self.moments = dict.fromkeys(task.pixel_moments, (0.0, 1 / 255))
        else:
            self.moments = task.pixel_moments

    def normalize(self, pixels: Tensor, side: Side) -> Tensor:
        mean, std = self.moments[side]
        return (pixels - mean) / std

    def denormalize(self, images: Tensor, side: Side) -> Tensor:
        mean, std = self.moments[side]
        return images * std + mean
