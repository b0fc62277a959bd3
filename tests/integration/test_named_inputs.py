"""A study with two frozen backbones, each of which sees half of the information about the class."""

import shutil

import numpy as np
import pytest
import yaml

from search_spaces.errors import BadInput
from tests.support.helpers import prepare_study, run_in_process
from trainables.datasets.loading import open_domain
from trainables.deployment.exported_model import Model

USER_MODULE = """
from torch import nn

from trainables.methods.linear_probe import LinearProbe
from trainables.predictor import FineTuning
from trainables.probe import Probe


class TopHalf(nn.Module):
    def forward(self, images):
        return images[:, 0].chunk(2, dim=1)[0].flatten(1) - 0.5


class BottomHalf(nn.Module):
    def forward(self, images):
        return images[:, 0].chunk(2, dim=1)[1].flatten(1) - 0.5


class BothInputs(Probe):
    inputs = ("features", "second")

    def fit(self, source, labels, weights, target):
        second_features = source[:, self.task.feature_slices["second"]]
        assert second_features.shape[1] == self.task.backbones["second"].feature_count
        self.fit_ridge(source, labels, weights, 0.1)


class SecondInput(LinearProbe):
    inputs = ("second",)


class MismatchedParent(FineTuning):
    inputs = ("second",)
"""
CLASS_NAMES = {"both": "BothInputs", "second-only": "SecondInput", "mismatched": "MismatchedParent"}
SECOND_INPUT = {"backbone": "two_inputs:BottomHalf", "image_size": 12}


def write_domain(path, seed, count=120):
    """The top half of an image encodes one bit of its class, and the bottom half the other."""
    labels = np.arange(count) % 4
    images = np.random.default_rng(seed).normal(128, 25, (count, 8, 8))
    images[:, :4] += np.where(labels // 2, 50, -50)[:, None, None]
    images[:, 4:] += np.where(labels % 2, 50, -50)[:, None, None]
    np.savez(path, images=images.clip(0, 255).astype(np.uint8), labels=labels)


def write_study(directory, methods, second_input=None):
    (directory / "two_inputs.py").write_text(USER_MODULE)
    settings = {
        "backbone": "two_inputs:TopHalf",
        "frozen": True,
        "image_size": 8,
        "views": 1,
        "steps": 4,
        "evaluations": 1,
    }
    if second_input:
        settings["inputs"] = {"second": second_input}
    study = {
        "tasks": {"halves": {"source": "source.npz", "target": "target.npz"}},
        "define": {name: f"two_inputs:{CLASS_NAMES[name]}" for name in methods if name in CLASS_NAMES},
        "methods": methods,
        "budget": "smoke",
        "trials": 0,
        "settings": settings,
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    return directory / "study.yaml"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-inputs")
    write_domain(directory / "source.npz", seed=0)
    write_domain(directory / "target.npz", seed=1)
    return directory


@pytest.fixture(scope="module")
def runs(directory):
    """The results of three successive studies in one run directory."""

    def run(methods, second_input=None):
        return run_in_process(write_study(directory, methods, second_input), directory / "run", seeds=2)

    all_methods = ["linear-probe", "both", "second-only"]
    return {
        "one input": run(["linear-probe"]),
        "second added": run(all_methods, SECOND_INPUT),
        "second changed": run(all_methods, SECOND_INPUT | {"image_size": 8}),
    }


def test_method_that_declares_both_inputs_learns_from_both(runs):
    accuracies = runs["second added"].methods.query("metric == 'accuracy'").set_index("method")["mean"]
    assert accuracies["both"] > 0.95
    assert max(accuracies["linear-probe"], accuracies["second-only"]) < 0.8


def test_only_readers_of_an_input_are_retrained(runs):
    assert set(runs["one input"].trained) == {"source-only", "linear-probe"}
    assert set(runs["second added"].trained) == {"both", "second-only"}
    assert set(runs["second changed"].trained) == {"both", "second-only"}


def test_export_rejects_several_inputs(runs, directory, run_cli, tmp_path):
    error = run_cli(
        "export", directory / "run", "--no-onnx", "--method", "both", "--out", tmp_path / "model", status=2
    )
    assert "reads several inputs" in error
    assert not (tmp_path / "model" / "model.json").exists()


def test_model_on_extra_input_is_exported_with_its_backbone(runs, directory, run_cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty-cache"))
    shutil.copytree(directory / "run", tmp_path / "run")
    run_cli("export", tmp_path / "run", "--no-onnx", "--method", "second-only", "--out", tmp_path / "model")
    model = Model(tmp_path / "model", trust_code=True)
    assert model.task.backbone.name == SECOND_INPUT["backbone"]
    target = open_domain(str(directory / "target.npz"))
    assert np.array_equal(model.predict(target.images).astype(int) % 2, target.labels.astype(int) % 2)


@pytest.mark.parametrize(
    ("method", "second_input", "message"),
    [
        ("both", None, "both: the task has no input second"),
        ("mismatched", SECOND_INPUT, "starts from source-only, which reads features"),
    ],
)
def test_unsatisfiable_inputs_are_rejected_before_training(directory, method, second_input, message):
    with pytest.raises(BadInput, match=message):
        prepare_study(write_study(directory, [method], second_input))
