"""Runs on a frozen backbone: their methods, their recommendation, and the exported model."""

import json

import numpy as np
import pytest
import timm

from analysis.report import captions
from tests.support import point_clouds
from tests.support.cloud_tasks import DRIFT, ONE_CLASS, write_cloud_domains
from tests.support.helpers import PROBES, prepare_study, run_in_process, write_class_directories, write_study
from trainables.datasets.loading import open_domain
from trainables.deployment.exported_model import Model

TASK_NAME = "source-to-target"


def test_exported_hub_model_needs_no_hub(run_cli, tmp_path, monkeypatch):
    network = timm.create_model("test_vit", depth=1)
    timm.models._hub.save_for_hf(network, tmp_path, model_args={"depth": 1}, safe_serialization=True)
    domains = {side: tmp_path / side for side in ("source", "target")}
    for seed, directory in enumerate(domains.values()):
        write_class_directories(directory, 45, seed, contrast=120)
    methods = ["aligned-probe", "fine-tuning"]
    settings = {"backbone": "hf-hub:someone/tiny", "image_size": 32, "steps": 4, "evaluations": 1, "views": 1}
    with monkeypatch.context() as mock_hub:
        mock_hub.setattr(
            timm.models._hub, "hf_hub_download", lambda repo_id, filename, **_: str(tmp_path / filename)
        )
        results = run_in_process(
            "methods", tmp_path / "run", **domains, only=methods, seeds=2, trials=0, set=settings
        )

    target = open_domain(str(domains["target"]))
    for method in methods:
        run_cli("export", tmp_path / "run", "--no-onnx", "--method", method, "--out", tmp_path / method)
        model = Model(tmp_path / method)
        assert model.task.frozen == (method == "aligned-probe")
        job_key = json.loads((tmp_path / method / "model.json").read_text())["origin"]["key"]
        expected = results.predictions(job_key).idxmax(axis=1)
        predictions = dict(
            zip(target.get_names(np.arange(len(target))), model.predict(target.images), strict=True)
        )
        assert [predictions[name] for name in expected.index] == list(expected)


@pytest.mark.parametrize(("gpus_per_trial", "extra_methods"), [(0, []), (1, ["fine-tuning"])])
def test_frozen_backbone_selects_probes_and_fine_tuning_needs_gpu(tmp_path, gpus_per_trial, extra_methods):
    domains = write_cloud_domains(tmp_path, count=50)
    run = prepare_study("methods", **domains, set=point_clouds.SETTINGS, gpus_per_trial=gpus_per_trial)
    task = run.tasks[TASK_NAME]
    assert set(task.info.methods) == {"source-only", *PROBES, *extra_methods}
    probe_arms = {
        hypothesis.name: list(hypothesis.arms) for hypothesis in task.hypotheses if hypothesis.name in PROBES
    }
    assert probe_arms == {probe: ["source-only", probe] for probe in PROBES}


@pytest.mark.parametrize(
    ("shift", "uses_fallback"), [(DRIFT, False), (ONE_CLASS, True)], ids=["drift", "one class"]
)
def test_recommended_model_is_accurate_and_exported_as_evaluated(run_cli, tmp_path, shift, uses_fallback):
    domains = write_cloud_domains(tmp_path, shift)
    settings = point_clouds.SETTINGS | {"steps": 40, "evaluations": 1}
    results = run_in_process("methods", tmp_path / "run", **domains, seeds=3, set=settings)
    accuracies = results.methods.query("metric == 'accuracy'").set_index("method")
    assert accuracies.loc[accuracies["recommended"], "mean"].item() > 0.98
    assert not accuracies["collapsed"].any()
    assert (accuracies.loc["linear-probe", "mean"] > 0.98) == uses_fallback
    assert ("cannot tell" in " ".join(captions.describe_recommendation(results, TASK_NAME))) == uses_fallback

    run_cli("export", tmp_path / "run", "--no-onnx", "--out", tmp_path / "model")
    predictions = Model(tmp_path / "model", trust_code=True).predict(open_domain(domains["target"]).images)
    image_indices = results.run.get_labels(TASK_NAME)["names"].astype(int)
    expected = results.recommendations[TASK_NAME].ensemble.target_predictions
    assert np.array_equal(predictions[image_indices].astype(int), expected)


def test_correct_model_on_single_class_target_is_not_collapsed(tmp_path):
    study = write_study(tmp_path, {"steps": 60, "lr": 0.03}, methods=["toy"], hypotheses={})
    write_cloud_domains(tmp_path, ONE_CLASS)
    results = run_in_process(study, tmp_path / "run", trials=0, set={"image_size": 8})
    assert set(results.trials["status"]) == {"complete"}
    assert results.methods.query("recommended and metric == 'accuracy'")["mean"].item() > 0.98
