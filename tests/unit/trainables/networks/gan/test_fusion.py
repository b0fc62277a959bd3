"""Two fused networks compute what they would separately."""

from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from torch import nn

from trainables.networks.gan.architectures import Generator, freeze_running_statistics
from trainables.networks.gan.fusion import run_pair
from trainables.task import Shape


def run_separately(networks, inputs):
    return networks[0](inputs[0]), networks[1](inputs[1])


@pytest.mark.parametrize("mode", ["train", "frozen-statistics", "eval"])
def test_fusion_preserves_outputs_gradients_and_statistics(mode):
    torch.manual_seed(0)
    generators = nn.ModuleList(
        Generator(Shape(3, 8, 12), 0.2, "leaky", skip_connection=True, middle_layer_count=1) for _ in range(2)
    )
    images = torch.randn(2, 4, 3, 8, 12)
    for generator, batch in zip(generators, images, strict=True):
        generator(3 * batch + 1)  # Gives the two different running statistics.

    def compute_results(networks, run):
        networks.train(mode != "eval")
        with freeze_running_statistics(networks) if mode == "frozen-statistics" else nullcontext():
            outputs = torch.stack(run(tuple(networks), tuple(images)))
        gradients = torch.autograd.grad((outputs - images).square().mean(), list(networks.parameters()))
        statistics = [buffer for buffer in networks.buffers() if buffer.is_floating_point()]
        return outputs, gradients, statistics

    expected = compute_results(deepcopy(generators), run_separately)
    torch.testing.assert_close(compute_results(generators, run_pair), expected, rtol=1e-3, atol=1e-4)
