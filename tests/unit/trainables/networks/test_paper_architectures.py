"""The networks have the layer sizes of their papers."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from trainables.networks.encoders import LeNet
from trainables.networks.gan.architectures import Discriminator, Generator, unpool
from trainables.task import Shape

FRAME_SHAPE = Shape(3, 80, 160)


def test_generator_matches_table_1():
    generator = Generator(FRAME_SHAPE, 1.0, "leaky")
    convolutions = [
        layer for layer in generator.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
    ]
    assert [layer.out_channels for layer in convolutions] == [24, 48, 64, 48, 24, 3]
    assert [layer.kernel_size[0] for layer in convolutions] == [5, 5, 3, 3, 5, 3]

    frames = torch.rand(2, *FRAME_SHAPE)
    _, poolings = generator.encode(frames)
    assert [pooling.output.shape[1:] for pooling in poolings] == [(24, 40, 80), (48, 20, 40), (64, 19, 39)]
    assert generator(frames).shape == frames.shape


def test_discriminator_matches_table_1():
    discriminator = Discriminator(FRAME_SHAPE, 1.0, "leaky")
    weight_shapes = [layer.weight.shape for layer in discriminator if isinstance(layer, nn.Linear)]
    assert weight_shapes == [(100, 64 * 19 * 39), (2, 100)]


def test_lenet_has_standard_layer_sizes(tasks):
    network = LeNet(tasks["classification"].with_input_fields(shape=Shape(1, 28, 28)), 1.0)
    weight_shapes = [parameter.shape for parameter in network.parameters() if parameter.ndim > 1]
    assert weight_shapes == [(20, 1, 5, 5), (50, 20, 5, 5), (500, 800)]


@pytest.mark.parametrize("stride", [1, 2])
def test_unpool_matches_torch_and_passes_gradcheck(stride):
    maps = torch.rand(2, 3, 6, 8, dtype=torch.double)
    size = maps.shape[2:]
    pooled, indices = F.max_pool2d(maps, 2, stride, return_indices=True)
    assert torch.allclose(
        unpool(pooled, indices, size), F.max_unpool2d(pooled, indices, 2, stride, output_size=size)
    )
    assert torch.autograd.gradcheck(lambda values: unpool(values, indices, size), pooled.requires_grad_())
