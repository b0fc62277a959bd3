"""An ensemble that release 8dbfce5 exported, with a frozen backbone and an out-of-distribution detector.

The ensemble has two seeds of each of the six label-free probes. Of the twelve images, four are random noise.
"""

import shutil

import pandas as pd
import pytest
import torch
from torch import nn

from search_spaces.errors import BadInput
from tests.support.helpers import STORED
from trainables.deployment.migrations import migrate_weights
from trainables.export import Model

FIXTURE = STORED / "format-2-ensemble"


def test_stored_ensemble_gives_same_predictions_and_strangeness(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURE)
    run_cli(
        "predict", "model", "images", "--probabilities", "--unknown", "--out", tmp_path / "predictions.csv"
    )
    actual = pd.read_csv(tmp_path / "predictions.csv", index_col="path")
    expected = pd.read_csv("predictions.csv", index_col="path")
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_stored_ensemble_is_verified_by_its_hidden_checksum(tmp_path):
    directory = shutil.copytree(FIXTURE / "model", tmp_path / "model")
    content = (directory / "weights.safetensors").read_bytes()
    (directory / "weights.safetensors").write_bytes(content[:-256] + bytes(256))
    with pytest.raises(BadInput, match="does not match its checksum"):
        Model(directory)


def test_buffer_is_renamed_only_where_module_has_new_name():
    module = nn.ModuleDict({"built_in": nn.Module(), "custom": nn.Module()})
    module["built_in"].register_buffer("source_center", torch.zeros(1))
    module["custom"].register_buffer("source_centre", torch.zeros(1))
    stored = {"built_in.source_centre": torch.ones(1), "custom.source_centre": torch.ones(1)}
    assert list(migrate_weights(stored, module)) == ["built_in.source_center", "custom.source_centre"]
