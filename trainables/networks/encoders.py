"""The trainable encoders, whose attribute `features` is their output width, and a domain discriminator."""

from typing import Literal

import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.networks.backbone import BackboneEncoder
from trainables.task import Task

SmallNetwork = Literal["lenet", "convnet"]


def build_encoder(task: Task, network: SmallNetwork, width: float) -> nn.Module:
    """Build the encoder for the task's input: a bottleneck on features, its backbone, or a small network.

    Args:
        task: The task.
        network: The architecture to use if the task has no backbone.
        width: Multiplies the layer widths of a small network or bottleneck.
    """
    if task.frozen:
        return Bottleneck(task.feature_count, width)
    if task.backbone:
        return BackboneEncoder(task)
    return LeNet(task, width) if network == "lenet" else ConvNet(task, width)


def count_features(encoder: nn.Module) -> int:
    """Return the width of the output of `encoder`."""
    return vars(encoder)["features"]


def build_feature_discriminator(feature_count: int, hidden_width: int) -> nn.Sequential:
    """Build an MLP with two hidden layers that maps N×`feature_count` features to N×2 domain logits."""
    return nn.Sequential(
        nn.Linear(feature_count, hidden_width),
        nn.ReLU(inplace=True),
        nn.Linear(hidden_width, hidden_width),
        nn.ReLU(inplace=True),
        nn.Linear(hidden_width, 2),
    )


class _SmallEncoder(nn.Module):
    """Standardizes its images, and applies `layers`."""

    layers: nn.Sequential

    def __init__(self, task: Task) -> None:
        super().__init__()
        # Both domains use the source's statistics: ADDA collapses when they are standardized separately.
        self.mean, self.std = task.pixel_moments["source"]

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(((images - self.mean) / self.std).to(memory_format=torch.channels_last))


class LeNet(_SmallEncoder):
    """Two 5×5 convolutions of 20 and 50 channels and a linear layer of 500 units, each scaled by `width`."""

    def __init__(self, task: Task, width: float) -> None:
        super().__init__(task)
        first_channels, second_channels, self.features = _scale_widths((20, 50, 500), width)
        map_height, map_width = (((side - 4) // 2 - 4) // 2 for side in task.shape[1:])
        if min(map_height, map_width) < 1:
            raise BadInput("LeNet needs images of at least 16×16 pixels")
        # Max pooling commutes with ReLU, and pooling first leaves ReLU a quarter of the work.
        self.layers = nn.Sequential(
            nn.Conv2d(task.shape.channels, first_channels, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(first_channels, second_channels, 5),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.ReLU(),
            nn.Linear(second_channels * map_height * map_width, self.features),
            nn.ReLU(inplace=True),
        )


class ConvNet(_SmallEncoder):
    """Three 3×3 convolutions and a linear layer, each with batch norm. It costs about as much as LeNet."""

    def __init__(self, task: Task, width: float) -> None:
        super().__init__(task)
        *channel_counts, self.features = _scale_widths((16, 32, 64, 128), width)
        self.layers = nn.Sequential()
        in_channels = task.shape.channels
        for out_channels in channel_counts:
            convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
            self.layers.extend(
                [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
            )
            in_channels = out_channels
        cell_count = (task.shape.height // 8) * (task.shape.width // 8)
        self.layers.extend([nn.Flatten(), *_build_linear_block(in_channels * cell_count, self.features)])


class Bottleneck(nn.Sequential):
    """A trainable linear layer of 256 × `width` units with batch norm, on top of frozen features."""

    def __init__(self, in_features: int, width: float) -> None:
        (out_features,) = _scale_widths((256,), width)
        super().__init__(*_build_linear_block(in_features, out_features))
        self.features = out_features


def _scale_widths(unit_counts: tuple[int, ...], factor: float) -> list[int]:
    return [max(1, round(count * factor)) for count in unit_counts]


def _build_linear_block(in_features: int, out_features: int) -> list[nn.Module]:
    return [
        nn.Linear(in_features, out_features, bias=False),
        nn.BatchNorm1d(out_features),
        nn.ReLU(inplace=True),
    ]
