"""Domains whose 8×8 images encode points of a Gaussian mixture, and a backbone that decodes the points."""

import numpy as np
from torch import nn

CLASS_COUNT = 4
MEANS = np.eye(CLASS_COUNT, 64)
SETTINGS = {"backbone": f"{__name__}:PointBackbone", "frozen": True, "image_size": 8, "views": 0}


class PointBackbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.PReLU(init=1)  # An identity function that gives the backbone a weight.

    def forward(self, images):
        return self.scale(images[:, 0].flatten(1) - 0.5)


def write_cloud(path, seed, means=MEANS, class_prior=None, noise=0.1, count=500, numbers=False):
    """Write a domain to the `.npz` file `path`, and return the path. `numbers` selects regression."""
    generator = np.random.default_rng(seed)
    labels = generator.choice(CLASS_COUNT, count, p=class_prior)
    points = generator.normal(means[labels], noise) + np.eye(64)[-1]
    images = (128 + 50 * points).clip(0, 255).astype(np.uint8).reshape(-1, 8, 8)
    np.savez(path, images=images, labels=labels + 0.5 if numbers else labels)
    return str(path)
