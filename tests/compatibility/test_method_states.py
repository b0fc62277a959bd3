"""The final checkpoints of every built-in method at format 2 still load.

The fixture holds each checkpoint's task, model spec, and `state_dict` keys and shapes, as release 8dbfce5
wrote them. Only the backbone's import path was changed, to `TinyBackbone`.
"""

import json

import pytest
import torch
from torch import nn

from tests.support.helpers import STORED
from trainables.deployment.exported_model import load_method
from trainables.deployment.migrations import migrate_task
from trainables.probe import Probe
from trainables.registry import METHODS
from trainables.task import Task
from trainables.training.checkpoint import ModelSpec

FIXTURE = json.loads((STORED / "format-2-method-states.json").read_text())


class TinyBackbone(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(2), nn.Flatten())


class Format2Probe(Probe):
    """A user's subclass that overrides and reads members by their names at format 2."""

    def predict(self, images):
        return self.head(self.unit(images) - self.target_centre)


def read_state(name):
    """Return the task, the model spec, and weights in which every tensor is filled with ones."""
    state = FIXTURE["states"][name]
    task = Task(**migrate_task(FIXTURE["tasks"][state["task"]]))
    weights = {
        key: torch.ones([int(size) for size in shape.split("x") if size])
        for key, shape in state["shapes"].items()
    }
    return task, ModelSpec(**state["recipe"]), weights


def test_every_stored_import_path_is_registered():
    stored_paths = {state["recipe"]["method"] for state in FIXTURE["states"].values()}
    assert len(stored_paths) == 28
    assert stored_paths <= {path for methods in METHODS.values() for path in methods.values()}


@pytest.mark.parametrize("name", FIXTURE["states"])
def test_format_2_state_fills_every_inference_tensor(name):
    task, spec, weights = read_state(name)
    method = load_method(spec, task, weights)
    for key, tensor in method.state_dict().items():
        if key.partition(".")[0] not in method.training_only_modules:
            assert (tensor == 1).all(), key


def test_stored_custom_probe_predicts_with_deprecated_names():
    task, _, weights = read_state("classification-frozen aligned-probe")
    method = load_method(ModelSpec(method=f"{__name__}:Format2Probe", settings={}), task, weights)
    features = torch.rand(4, task.feature_count)
    with pytest.deprecated_call(match="rename it to"):
        outputs = method.predict(features)
    torch.testing.assert_close(outputs, method.head(method.normalize_features(features) - 1))
    assert not hasattr(method, "scaled")  # Only a Predictor had that member.


def test_overrides_under_deprecated_names_take_effect():
    with pytest.deprecated_call(match="rename it to"):

        class Overriding(Probe):
            scaffolding = ("discriminator",)

            def unit(self, features):
                return 2 * features

    task, _, _ = read_state("classification-frozen aligned-probe")
    method = Overriding(None, task, {})
    features = torch.rand(4, task.feature_count)
    assert method.training_only_modules == ("discriminator",)
    assert torch.equal(method.embed(features)[0], 2 * features)
