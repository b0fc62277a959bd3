"""A model or run from someone else executes no code without `--trust-code`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.exported_models import PHOTOS, TWO_TASKS, copy_with_edit
from trainables.deployment.exported_model import Model
from trainables.deployment.onnx_export import ONNX_FILE
from trainables.deployment.trust import UntrustedCodeError
from trainables.training import checkpoint

# Importing this module creates the marker file in the working directory.
MARKER_FILE = Path("executed")
MODULE_SOURCE = f"open('{MARKER_FILE}', 'w').close()\nfrom trainables.deployment.ensemble import Ensemble\n"


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# The keys are those of format 2, whose config has no checksum that would reject the edit first.
@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("recipe", "method"), "model.helper:Ensemble"),
        (("recipe", "method"), "trainables.deployment.exported_model:torch.load"),
        (("recipe", "method"), "trainables.tune:CoralTrainable"),
        (("recipe", "parents", "1", "method"), "model.helper.Ensemble"),
        (("task", "backbone", "architecture"), "model.helper:Ensemble"),
        (("task", "backbone", "architecture"), "hf-hub:someone/tiny"),
        (("task", "backbone", "architecture"), "local-dir:model"),
        (("task", "backbone", "arguments"), {"checkpoint_path": "weights"}),
        (("task", "backbone", "arguments"), {"pretrained_cfg_overlay": {"file": "weights"}}),
        (("task", "backbone", "arguments"), {"act_layer": "../weights"}),
    ],
    ids=str,
)
def test_predict_refuses_names_outside_package(run_cli, tmp_path, monkeypatch, keys, value):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("timm.create_model", lambda *_, **__: pytest.fail("a network was built"))
    model_directory = copy_with_edit(PHOTOS / "model", tmp_path / "model", keys, value)
    (model_directory / "helper.py").write_text(MODULE_SOURCE)
    assert "--trust-code" in run_cli("predict", model_directory, PHOTOS / "target", status=2)
    with pytest.raises(UntrustedCodeError):
        Model(model_directory)
    assert not MARKER_FILE.exists()


def test_trust_code_imports_named_module(run_cli, tmp_path):
    copy_with_edit(PHOTOS / "model", tmp_path / "model", ("recipe", "method"), "trusted_helper:Ensemble")
    Path("trusted_helper.py").write_text(MODULE_SOURCE)
    run_cli("predict", "model", PHOTOS / "target", "--trust-code")
    assert MARKER_FILE.exists()
    assert len(pd.read_csv("predictions.csv")) == 75


def test_export_and_translate_import_nothing_from_foreign_run(run_cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("trainables.datasets.builtin.roads.SCENE_COUNT", 10)
    Path("foreign_helper.py").write_text(MODULE_SOURCE)
    run_directory = shutil.copytree(TWO_TASKS / "run", tmp_path / "run")
    for path in (run_directory / "checkpoints").iterdir():
        state = checkpoint.read(str(path))
        state["recipe"]["method"] = "foreign_helper:Ensemble"
        checkpoint.write(str(path), state)

    assert "--trust-code" in run_cli(
        "export", "run", "--task", "digits", "--method", "adabn", "--out", "model"
    )
    assert not Path("model", ONNX_FILE).exists()
    assert "--trust-code" in run_cli("translate", "run", "--out", "frames", status=2)
    assert not MARKER_FILE.exists()
