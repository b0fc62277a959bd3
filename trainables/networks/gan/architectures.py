"""The networks in Table 1 of paper 1."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.errors import BadInput
from trainables.task import Shape

Activation = Literal["relu", "leaky"]

CHANNELS = (24, 48, 64)
KERNEL_SIZES = (5, 5, 3)
POOL_STRIDES = (2, 2, 1)
DECODER_KERNEL_SIZES = (3, 5, 3)
DISCRIMINATOR_HIDDEN_UNITS = 100


class Block(nn.Module):
    """Convolution, batch norm, activation and 2×2 max pooling."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, pool_stride: int, activation: Activation
    ) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(
            in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False
        )
        self.norm = nn.BatchNorm2d(out_channels)
        self.activation = _build_activation(activation)
        self.pool_stride = pool_stride

    def forward(self, maps: Tensor) -> Tensor:
        return self.forward_with_indices(maps)[0]

    def forward_with_indices(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and the indices of the pooling maxima."""
        maps = self.norm(self.convolution(maps))
        # The activations are monotonic, so pooling first gives the same result with less computation.
        pooled, indices = F.max_pool2d(maps, 2, self.pool_stride, return_indices=True)
        return self.activation(pooled), indices


class Trunk(nn.Module):
    """The convolutional encoder of the regressor, the generators and the discriminators.

    Args:
        shape: The shape of an input image.
        width: The multiplier of every block's channel count.
        activation: The activation function of every block.
        block_count: 2 or 3.

    Attributes:
        channels: The channel counts of the input and of each block's output.
        features: The length of the flattened output.

    Raises:
        BadInput: If `shape` is too small for the pooling layers.
    """

    def __init__(self, shape: Shape, width: float, activation: Activation, block_count: int = 3) -> None:
        super().__init__()
        self.channels = [shape.channels]
        self.blocks = nn.Sequential()
        rows, columns = shape.height, shape.width
        for index in range(block_count):
            out_channels, stride = max(1, round(CHANNELS[index] * width)), POOL_STRIDES[index]
            self.blocks.append(
                Block(self.channels[-1], out_channels, KERNEL_SIZES[index], stride, activation)
            )
            self.channels.append(out_channels)
            rows, columns = (rows - 2) // stride + 1, (columns - 2) // stride + 1
        if min(rows, columns) < 1:
            raise BadInput(
                f"the steering networks need images of at least 8×8 pixels, got {shape.height}×{shape.width}"
            )
        self.features = self.channels[-1] * rows * columns

    def forward(self, images: Tensor) -> Tensor:
        return _flatten_channels_last(self.blocks(images))


class Discriminator(nn.Sequential):
    """A `Trunk`, one hidden layer, and two logits for the source and the target domain."""

    def __init__(self, shape: Shape, width: float, activation: Activation) -> None:
        trunk = Trunk(shape, width, activation)
        super().__init__(
            trunk,
            nn.Linear(trunk.features, DISCRIMINATOR_HIDDEN_UNITS),
            _build_activation(activation),
            nn.Linear(DISCRIMINATOR_HIDDEN_UNITS, 2),
        )
        initialize_xavier(self)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # Always use batch statistics: running statistics would mix real and generated batches.
                layer.track_running_stats = False
                layer.running_mean = layer.running_var = layer.num_batches_tracked = None

    @property
    def blocks(self) -> nn.Module:
        """The convolutional part."""
        return self[0].get_submodule("blocks")

    def classify(self, maps: Tensor) -> Tensor:
        """Map the output of `blocks` to logits of shape (N, 2)."""
        _, hidden_layer, activation, output_layer = self
        return output_layer(activation(hidden_layer(_flatten_channels_last(maps))))


class PoolingResult(NamedTuple):
    """What the decoder needs to invert one encoder block."""

    output: Tensor
    indices: Tensor
    input_size: torch.Size


class Generator(nn.Module):
    """A `Trunk`, then three blocks of max unpooling and transposed convolution. The last layer is linear.

    Args:
        shape: The shape of an input image, and of the output.
        width: The multiplier of every block's channel count.
        activation: The activation function of the hidden layers.
        skip_connection: Whether to add the output of block 2 to that of block 4.
        middle_layer_count: The number of 3×3 convolutions between the encoder and the decoder.
    """

    def __init__(
        self,
        shape: Shape,
        width: float,
        activation: Activation,
        skip_connection: bool = False,
        middle_layer_count: int = 0,
    ) -> None:
        super().__init__()
        self.skip_connection = skip_connection
        self.trunk = Trunk(shape, width, activation)
        channels = self.trunk.channels[::-1]
        self.up = nn.ModuleList()
        for index, kernel_size in enumerate(DECODER_KERNEL_SIZES):
            is_last = index == len(DECODER_KERNEL_SIZES) - 1
            layer = nn.ConvTranspose2d(
                channels[index], channels[index + 1], kernel_size, padding=kernel_size // 2, bias=is_last
            )
            self.up.append(layer if is_last else _append_norm_and_activation(layer, activation))
        self.middle = nn.Sequential()
        for _ in range(middle_layer_count):
            convolution = nn.Conv2d(channels[0], channels[0], 3, padding=1, bias=False)
            self.middle.append(_append_norm_and_activation(convolution, activation))
        initialize_xavier(self)

    def forward(self, images: Tensor) -> Tensor:
        maps, poolings = self.encode(images)
        return self.decode(self.middle(maps), poolings)

    def encode(self, maps: Tensor) -> tuple[Tensor, list[PoolingResult]]:
        """Return the trunk's feature maps, and each block's pooling result for `decode`."""
        poolings = []
        for block in self.trunk.blocks:
            input_size = maps.shape[2:]
            maps, indices = cast(Block, block).forward_with_indices(maps)
            poolings.append(PoolingResult(maps, indices, input_size))
        return maps, poolings

    def decode(self, maps: Tensor, poolings: list[PoolingResult]) -> Tensor:
        """Map the results of `encode` to images."""
        for index, (layer, pooling) in enumerate(zip(self.up, reversed(poolings), strict=True)):
            maps = layer(unpool(maps, pooling.indices, pooling.input_size))
            if self.skip_connection and index == 0:
                maps = maps + poolings[1].output
        return maps


def initialize_xavier(network: nn.Module) -> None:
    """Apply Xavier uniform initialization to every convolutional and linear layer of `network`."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)


def unpool(maps: Tensor, indices: Tensor, output_size: torch.Size) -> Tensor:
    """Invert max pooling: scatter `maps` to `indices` in zeros of spatial size `output_size`.

    Overlapping windows can share a maximum. `F.max_unpool2d` then writes one value but backpropagates to
    every window, which gives a wrong gradient. This function averages over those windows in both passes.
    """
    batch_size, channel_count = maps.shape[:2]
    values = maps.permute(0, 2, 3, 1).reshape(batch_size, -1, channel_count)
    indices = indices.permute(0, 2, 3, 1).reshape(batch_size, -1, channel_count)
    output = values.new_zeros(batch_size, output_size.numel(), channel_count)
    windows_overlap = 2 * maps.shape[3] > output_size[1]
    if windows_overlap:
        window_counts = output.scatter_add(1, indices, torch.ones_like(values)).gather(1, indices)
        values = values / window_counts
    output.scatter_add_(1, indices, values)
    return output.view(batch_size, *output_size, channel_count).permute(0, 3, 1, 2)


@contextmanager
def freeze_running_statistics(network: nn.Module) -> Iterator[None]:
    """Keep the batch-norm layers of `network` from updating their running statistics in training mode."""
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)}
    for layer in momenta:
        layer.momentum = 0.0
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum


def _build_activation(name: Activation) -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True) if name == "leaky" else nn.ReLU(inplace=True)


def _append_norm_and_activation(
    layer: nn.Conv2d | nn.ConvTranspose2d, activation: Activation
) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), _build_activation(activation))


def _flatten_channels_last(maps: Tensor) -> Tensor:
    """Flatten in memory order, which avoids a copy."""
    return maps.permute(0, 2, 3, 1).flatten(1)
