"""Fingerprint a backbone by its output on fixed images, to detect any change to its forward pass."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from trainables.task import Shape

PROJECTION_COUNT = 8
QUANTIZATION_STEP = 1 / 256
"""Relative to the output's root mean square. Machines differ by about 1e-6 in float32."""


def sample_output(network: nn.Module, shape: Shape) -> tuple[float, ...]:
    """Summarize the output of `network`, which is in evaluation mode on the CPU, on four fixed images.

    Returns:
        The output's root mean square, followed by `PROJECTION_COUNT` fixed random projections of that scale.
    """
    # The stream of the legacy generator is the same in every version of NumPy.
    generator = np.random.RandomState(0)
    noise = generator.uniform(size=shape)
    ramp = np.linspace(0, 1, noise.size).reshape(shape)
    images = torch.from_numpy(np.stack([noise, ramp, noise * ramp / 4, 1 - noise * ramp / 4])).float()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        outputs = network(images).double().flatten().numpy()
    projections = generator.normal(size=(PROJECTION_COUNT, outputs.size)) @ outputs / math.sqrt(outputs.size)
    return float(np.sqrt(np.mean(outputs**2))), *projections.tolist()


def compute_fingerprint(output_sample: Sequence[float]) -> str:
    """Return a digest of a finite `output_sample` that rounding errors of the forward pass rarely change."""
    scale, *projections = output_sample
    scale = scale or 1.0
    values = [math.log2(scale), *(projection / scale for projection in projections)]
    quantized = [round(value / QUANTIZATION_STEP) for value in values]
    return hashlib.sha256(repr(quantized).encode()).hexdigest()[:16]


def samples_match(expected: Sequence[float], actual: Sequence[float]) -> bool:
    """Return whether two results of `sample_output` are equal to within twice `QUANTIZATION_STEP`."""
    tolerance = 2 * QUANTIZATION_STEP * abs(expected[0])
    return len(expected) == len(actual) and np.allclose(actual, expected, rtol=0, atol=tolerance)
