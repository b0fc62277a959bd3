"""The image distortions of Geirhos et al. (2018), "Generalisation in humans and deep neural networks"."""

import torch
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.task import Distortion

LUMINANCE_WEIGHTS = (0.2125, 0.7154, 0.0721)
MEAN_GRAY = 0.4423
REDUCED_CONTRAST = 0.3
"""The contrast of an image before grayscale noise is added."""
REFERENCE_SIDE = 224
"""The level of a filter is its standard deviation in pixels, for an image of this size."""
RANDOM_DISTORTIONS = ("uniform-noise", "salt-and-pepper", "colour-noise")


def distort_images(
    images: Tensor, distortion: Distortion, generator: torch.Generator | None = None
) -> Tensor:
    """Apply `distortion` to a batch. All distortions but `colour-noise` also convert it to grayscale.

    Args:
        images: N×C×H×W floats from 0 to 1.
        distortion: The distortion's name and level.
        generator: The source of noise; torch's global generator by default.

    Returns:
        Images of the same shape and range, on the same device.

    Raises:
        BadInput: If a rotation by 90 or 270 degrees is applied to non-square images.
    """
    name, level = distortion
    base = images if name == "colour-noise" else _to_grayscale(images)

    def draw_uniform() -> Tensor:
        return torch.rand(base.shape, generator=generator, device=base.device)

    match name:
        case "uniform-noise":
            result = _reduce_contrast(base) + level * (2 * draw_uniform() - 1)
        case "colour-noise":
            result = base + level * (2 * draw_uniform() - 1)
        case "salt-and-pepper":
            noise = draw_uniform()
            result = torch.where(noise < level, (noise < level / 2).to(base.dtype), _reduce_contrast(base))
        case "low-pass":
            result = _blur(base, level)
        case "high-pass":
            detail = base - _blur(base, level)
            result = detail - detail.mean(dim=(2, 3), keepdim=True) + MEAN_GRAY
        case _:
            quarter_turns = round(level / 90)
            if quarter_turns % 2 and base.shape[2] != base.shape[3]:
                raise BadInput(
                    f"a rotation by {level:g} degrees needs square images; set image_size to one number"
                )
            result = base.rot90(quarter_turns, (2, 3))
    return result.clamp(0, 1).expand_as(images).contiguous(memory_format=torch.channels_last)


def _to_grayscale(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images
    red, green, blue = images.split(1, dim=1)
    return LUMINANCE_WEIGHTS[0] * red + LUMINANCE_WEIGHTS[1] * green + LUMINANCE_WEIGHTS[2] * blue


def _reduce_contrast(images: Tensor) -> Tensor:
    return REDUCED_CONTRAST * images + (1 - REDUCED_CONTRAST) / 2


def _blur(images: Tensor, level: float) -> Tensor:
    """Apply a Gaussian filter, truncated at 4 sigma and padded with MEAN_GRAY, as two matrix products."""
    height, width = images.shape[2:]
    sigma = level * min(height, width) / REFERENCE_SIDE
    radius = int(4 * sigma + 0.5)

    def compute_weights(offsets: Tensor) -> Tensor:
        return (-0.5 * (offsets / sigma) ** 2).exp() * (offsets.abs() <= radius)

    def build_matrix(size: int) -> Tensor:
        positions = torch.arange(size, device=images.device)
        total_weight = compute_weights(torch.arange(-radius, radius + 1)).sum()
        return compute_weights(positions[:, None] - positions) / total_weight

    with torch.autocast(images.device.type, enabled=False):
        return build_matrix(height) @ (images - MEAN_GRAY) @ build_matrix(width) + MEAN_GRAY
