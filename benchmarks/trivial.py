"""A method with negligible cost, and a study of it, for measuring the driver's overhead."""

import time

import numpy as np
import torch
import yaml

from trainables.method import Method, Settings, log_range, setting


class TrivialSettings(Settings):
    level: float = setting(1.0, "scales the score", log_range(0.1, 10))
    pause: float = setting(0.0, "seconds to sleep at each step")


class Trivial(Method):
    """Its score is a sum of random numbers, scaled by `level`."""

    settings_class = TrivialSettings
    predicts = False
    score = "retention"

    def __init__(self, settings, task, parents):
        super().__init__(settings, task, parents)
        self.register_buffer("total", torch.zeros(()))

    def update(self, batch):
        time.sleep(self.settings.pause)
        self.total += torch.rand(()) * self.settings.level
        return {}

    def measure(self, data):
        return {"retention": float(self.total)}


def write_study(directory, levels, settings):
    """Write two domains and a study whose one hypothesis has an arm for each of `levels`. Return its path."""
    for seed, side in enumerate(("source", "target")):
        # The classes are dark and light images, so that the baseline converges in a few steps.
        labels = np.arange(100) % 2
        images = np.random.default_rng(seed).integers(0, 56, (100, 16, 16)) + 200 * labels[:, None, None]
        np.savez(directory / f"{side}.npz", images=images.astype(np.uint8), labels=labels)
    hypothesis = {"claim": "", "vary": "trivial.level", "levels": levels, "metrics": ["retention"]}
    study = {
        "tasks": {"noise": {"source": "source.npz", "target": "target.npz"}},
        "define": {"trivial": "benchmarks.trivial:Trivial"},
        "budget": "smoke",
        "settings": {"source-only.steps": 20} | settings,
        "hypotheses": {"level": hypothesis},
    }
    path = directory / "study.yaml"
    path.write_text(yaml.safe_dump(study))
    return path
