"""Tasks on point clouds with known domain shifts, and in-process training on them."""

import numpy as np
import pytest

from tests.support.point_clouds import MEANS, SETTINGS, write_cloud
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.method import load_method_class
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

OFFSET = {"means": MEANS + 1.2 * MEANS[0]}
# Each class drifts most of the way to its boundary with the next, so that no common offset undoes the shift.
DRIFT = {"means": 0.55 * MEANS + 0.45 * np.roll(MEANS, 1, axis=0) + np.eye(4, 64, 10)}
ONE_CLASS = {"class_prior": [0.01, 0.01, 0.01, 0.97]}


def write_cloud_domains(directory, shift=None, **cloud_options):
    """Write a source and a target, and return their paths. `shift` has the target's cloud options."""
    return {
        "source": write_cloud(directory / "source.npz", 0, **cloud_options),
        "target": write_cloud(directory / "target.npz", 1, **(shift or {}), **cloud_options),
    }


def prepare_cloud_pair(directory, shift=None, cloud_options=None, **settings):
    paths = write_cloud_domains(directory, shift, **(cloud_options or {}))
    return prepare(
        open_domain(paths["source"]), open_domain(paths["target"]), DataSettings(**SETTINGS | settings)
    )


def train_method(task, name, mutate=None, device="cpu", **settings):
    """Train a built-in method and its parents. `mutate(trainer, monkeypatch)` may inject a bug first."""
    import_path = METHODS[task.kind][name]
    method_class = load_method_class(import_path)
    parents = {parent: train_method(task, parent).get_state() for parent in method_class.starts_from}
    trainer = Trainer(import_path, method_class.fixed_settings | settings, task, 0, parents, device)
    with pytest.MonkeyPatch.context() as monkeypatch:
        if mutate:
            mutate(trainer, monkeypatch)
        trainer.train(range(trainer.settings.steps))
    trainer.method.eval()
    return trainer


def compute_test_error(pair, trainer):
    """Return the error rate, or the mean squared error, on the target's test split."""
    outputs = trainer.data.target_test.map(trainer.method.predict).cpu().numpy()
    labels = pair.image_index["values"][: len(outputs)]
    if pair.task.classes:
        return np.mean(outputs.argmax(axis=1) != labels)
    return np.mean((outputs - labels) ** 2)
