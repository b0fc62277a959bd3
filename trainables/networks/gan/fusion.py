"""Horizontal fusion: two convolutional networks of one architecture, run as one grouped network.

On small images a layer's call overhead exceeds its arithmetic, and fusion halves the number of calls.
"""

from copy import copy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_FUSED_PIXELS = 1 << 15
"""The largest batch, as N·H·W, for which fusion is faster."""


def run_pair(networks: tuple[nn.Module, nn.Module], inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
    """Apply each network to its own input, fused if that is faster.

    Args:
        networks: Two networks of one architecture, in which only convolutions mix channels.
        inputs: One batch of shape (N, C, H, W) for each.

    Returns:
        The two outputs.
    """
    first, second = inputs
    pixel_count = first.numel() // first.shape[1]
    if first.is_cpu and first.shape == second.shape and pixel_count <= MAX_FUSED_PIXELS:
        return _get_fused_network(*networks)(torch.cat(inputs, dim=1)).chunk(2, dim=1)
    return networks[0](first), networks[1](second)


@lru_cache(maxsize=4)
def _get_fused_network(first: nn.Module, second: nn.Module) -> nn.Module:
    return _fuse_modules(first, second)


def _fuse_modules(first: nn.Module, second: nn.Module) -> nn.Module:
    """Build a module without parameters, which reads those of `first` and `second` at every call."""
    if isinstance(first, nn.Conv2d | nn.ConvTranspose2d):
        return _FusedConvolution(first, second)
    if isinstance(first, nn.BatchNorm2d):
        return _FusedBatchNorm(first, second)
    fused = copy(first)
    fused._modules = {
        name: _fuse_modules(child, second.get_submodule(name)) for name, child in first.named_children()
    }
    return fused


class _FusedLayer(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.layers: tuple[Any, Any] = first, second

    def concatenate(self, name: str) -> Tensor | None:
        """Concatenate both layers' parameter or buffer `name`, if they have one."""
        tensors = [getattr(layer, name) for layer in self.layers]
        return None if tensors[0] is None else torch.cat(tensors)


class _FusedConvolution(_FusedLayer):
    def forward(self, maps: Tensor) -> Tensor:
        first = self.layers[0]
        convolve: Any = F.conv_transpose2d if first.transposed else F.conv2d
        weight, bias = self.concatenate("weight"), self.concatenate("bias")
        return convolve(maps, weight, bias, first.stride, first.padding, groups=2)


class _FusedBatchNorm(_FusedLayer):
    def forward(self, maps: Tensor) -> Tensor:
        first = self.layers[0]
        uses_batch_statistics = first.training or not first.track_running_stats
        updates_statistics = first.training and first.track_running_stats and first.momentum > 0
        mean = variance = None
        if updates_statistics or not uses_batch_statistics:
            mean, variance = self.concatenate("running_mean"), self.concatenate("running_var")
        maps = F.batch_norm(
            maps,
            mean,
            variance,
            self.concatenate("weight"),
            self.concatenate("bias"),
            training=uses_batch_statistics,
            momentum=first.momentum,
            eps=first.eps,
        )
        if updates_statistics:
            self._write_back("running_mean", mean)
            self._write_back("running_var", variance)
        return maps

    def _write_back(self, name: str, concatenated: Tensor | None) -> None:
        assert concatenated is not None
        for layer, half in zip(self.layers, concatenated.chunk(2), strict=True):
            getattr(layer, name).copy_(half)
