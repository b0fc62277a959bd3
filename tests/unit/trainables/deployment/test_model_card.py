"""An exported model describes itself accurately, and contains no credential or absolute path."""

import shutil

import pytest

from sweep.cli.commands.export import export_model
from tests.support.exported_models import NOISE_IMAGES, TWO_TASKS
from tests.support.helpers import run_in_process, write_study
from tests.support.toys import Toy
from trainables.deployment.exported_model import Model
from trainables.deployment.model_card import LICENSE_FILE, README_FILE, find_license
from trainables.deployment.model_config import CONFIG_FILE
from trainables.method import setting
from trainables.task import Provenance


class ToyWithSecrets(Toy):
    class settings_class(Toy.settings_class):
        hub_token: str = setting("hunter2", "a credential")
        table: str = setting("/home/someone/my data/table.csv", "an absolute path")


@pytest.mark.parametrize(
    ("method", "expected_claim"), [("source-only", "was not adapted to"), ("adabn", "was adapted with")]
)
def test_card_claims_only_what_happened(tmp_path, method, expected_claim):
    run_directory = shutil.copytree(TWO_TASKS / "run", tmp_path / "run")
    export_model(str(run_directory), tmp_path / "model", task_name="digits", method=method, with_onnx=False)
    card = (tmp_path / "model" / README_FILE).read_text()
    assert expected_claim in card
    assert "calibrated" not in card
    assert "Licence" not in card


def test_card_states_calibration(exported_model):
    assert "calibrated on labels of the target" in (exported_model / README_FILE).read_text()


def test_backbone_license_is_named_and_included(exported_model):
    assert "have the licence apache-2.0" in (exported_model / README_FILE).read_text()
    assert "Apache License\n" in (exported_model / LICENSE_FILE).read_text()


@pytest.mark.parametrize(
    ("changes", "expected_statement"),
    [
        ({"name": "resnet50.fb_swsl_ig1b_ft_in1k"}, "cc-by-nc-4.0"),
        ({"provenance": Provenance(is_local_file=True)}, "local file"),
    ],
)
def test_license_without_bundled_text_is_only_described(exported_model, changes, expected_statement):
    backbone_license = find_license(Model(exported_model).task.backbone.model_copy(update=changes))
    assert expected_statement in backbone_license.statement
    assert not backbone_license.text


def test_export_contains_no_credential_or_absolute_path(tmp_path):
    define = {"source-only": "toys:Baseline", "toy": f"{__name__}:ToyWithSecrets", "child": "toys:Child"}
    study = write_study(
        tmp_path, {"steps": 4, "evaluations": 1}, define=define, methods=["toy"], hypotheses={}
    )
    run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    model_directory = tmp_path / "model"
    export_model(str(tmp_path / "run"), model_directory, method="toy", with_onnx=False)
    text = (model_directory / CONFIG_FILE).read_text() + (model_directory / README_FILE).read_text()
    assert "table.csv" in text
    assert not any(secret in text for secret in ("hunter2", "someone", "my data", str(tmp_path)))
    assert len(Model(model_directory, trust_code=True).predict(NOISE_IMAGES)) == 2
