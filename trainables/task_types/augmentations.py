"""Batched data augmentation, on the device of the images.

`images` are floats in [0, 1] of shape (N, C, H, W). Each image gets its own random parameters, whose range
is proportional to `strength`; 1 is the standard strength.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

COLOR_REMAP_PROBABILITY = 0.7
"""Per image, at strength 1."""
MAX_SHEAR = 0.25
"""The largest horizontal shift of a frame's top edge at strength 1, in units of half the frame's width."""
RADIANS_PER_SHEAR = 0.6
"""The steering correction for a shift of half the frame's width."""


def random_affine(images: Tensor, strength: float) -> Tensor:
    """Scale, stretch, rotate and translate each image."""
    scale = _sample_uniform(images, 0.3 * strength).exp()
    aspect = _sample_uniform(images, 0.15 * strength).exp()
    angle = _sample_uniform(images, 0.2 * strength)
    shift_x = _sample_uniform(images, 0.12 * strength)
    shift_y = _sample_uniform(images, 0.12 * strength)
    scale_x, scale_y = scale * aspect, scale / aspect
    return _apply_affine(
        images,
        [scale_x * angle.cos(), -scale_x * angle.sin(), shift_x],
        [scale_y * angle.sin(), scale_y * angle.cos(), shift_y],
    )


def random_blur(images: Tensor, strength: float) -> Tensor:
    """Blur or sharpen each image with a 3×3 box filter. With gamma jitter, this varies the stroke width."""
    blur_weight = (_sample_uniform(images, 0.75) + 0.25).view(-1, 1, 1, 1) * min(strength, 1)
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    vertical_sums = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    blurred = (vertical_sums[..., :-2] + vertical_sums[..., 1:-1] + vertical_sums[..., 2:]) / 9
    return images.lerp(blurred, blur_weight).clamp(0, 1)


def jitter_gain_and_gamma(images: Tensor, strength: float) -> Tensor:
    """Map each image to `gain * image ** gamma`, clipped at 1."""
    gain = _sample_uniform(images, 0.3 * strength).exp().view(-1, 1, 1, 1)
    gamma = _sample_uniform(images, 0.4 * strength).exp().view(-1, 1, 1, 1)
    return (images.clamp(min=1e-6).log_().mul_(gamma).exp_() * gain).clamp_(max=1)


def jitter_color(images: Tensor, strength: float) -> Tensor:
    """Desaturate each image, and scale each of its channels. The result may exceed 1."""
    desaturation = (_sample_uniform(images, 0.5) + 0.5).view(-1, 1, 1, 1) * min(strength, 1)
    channel_gain = ((torch.rand(*images.shape[:2], 1, 1, device=images.device) - 0.5) * 0.3 * strength).exp()
    return images.lerp(images.mean(dim=1, keepdim=True), desaturation) * channel_gain


def remap_colors(images: Tensor, strength: float) -> Tensor:
    """Map black and white to random levels per channel, which may invert the image.

    Low-frequency noise is added to the black level.
    """
    black, white = torch.rand(2, *images.shape[:2], 1, 1, device=images.device)
    noise = (torch.rand(len(images), 1, 5, 5, device=images.device) - 0.5) * 0.5 * strength
    black = (black + F.interpolate(noise, images.shape[2:], mode="bilinear")).clamp(0, 1)
    is_remapped = torch.rand(len(images), 1, 1, 1, device=images.device) < COLOR_REMAP_PROBABILITY * strength
    return torch.where(is_remapped, black + (white - black) * images, images)


def random_flip(images: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """Flip each image horizontally with probability 0.5, and negate the steering `angles` of those."""
    is_flipped = _sample_uniform(images, 1) < 0
    images = torch.where(is_flipped.view(-1, 1, 1, 1), images.flip(3), images)
    return images, torch.where(is_flipped, -angles, angles)


def random_shear(images: Tensor, angles: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Shear each frame horizontally about its bottom edge, shift it vertically, and correct its angle."""
    shear = _sample_uniform(images, MAX_SHEAR * strength)
    shift_y = _sample_uniform(images, 0.15 * strength)
    ones, zeros = torch.ones_like(shear), torch.zeros_like(shear)
    images = _apply_affine(images, [ones, shear / 2, -shear / 2], [zeros, ones, shift_y])
    return images, angles + RADIANS_PER_SHEAR * shear


def _sample_uniform(images: Tensor, limit: float) -> Tensor:
    """Draw one value per image from U(-limit, limit)."""
    return (torch.rand(len(images), device=images.device) * 2 - 1) * limit


def _apply_affine(images: Tensor, x_row: list[Tensor], y_row: list[Tensor]) -> Tensor:
    """Resample with the 2×3 matrices whose entries, each of shape (N,), are `x_row` and `y_row`."""
    matrices = torch.stack(x_row + y_row, dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
