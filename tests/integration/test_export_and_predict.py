"""From images to predictions, through `run`, `score`, `export` and `predict`."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import analysis
from sweep.cli.commands.export import export_model
from tests.support import point_clouds
from tests.support.backbone_weights import write_random_weights
from tests.support.helpers import run_in_process, write_class_directories
from tests.support.plots import skip_plot_rendering
from tests.support.point_clouds import MEANS, write_cloud

TASK = "source-to-target"
KNOWN_CLASS_PRIOR = [0.4, 0.3, 0.3, 0]


def predict_by_name(run_cli, model_directory, image_directory):
    """Return the prediction for each path relative to `image_directory`."""
    output_path = model_directory.with_name("predictions.csv")
    run_cli("predict", model_directory, image_directory, "--out", output_path)
    table = pd.read_csv(output_path)
    return dict(zip(table["path"].str.removeprefix(f"{image_directory}/"), table["prediction"], strict=True))


@pytest.mark.parametrize("backbone", [None, "frozen", "fine-tuned"])
def test_exported_model_reproduces_accuracy_scored_after_run(run_cli, tmp_path, monkeypatch, backbone):
    skip_plot_rendering(monkeypatch)
    contrast = 120 if backbone else 14  # The backbone's weights are random, so it needs an easier task.
    domains = {side: tmp_path / side for side in ("source", "target")}
    write_class_directories(domains["source"], 150, contrast=contrast)
    labels = write_class_directories(domains["target"], 100, seed=1, flat=True, contrast=contrast)
    settings = {"evaluations": 2}
    if backbone:
        settings |= {
            "backbone": "test_resnet",
            "weights": write_random_weights("test_resnet", tmp_path),
            "frozen": backbone == "frozen",
            "image_size": 32,
            "mcc.steps": 10,
        }
    run_directory, model_directory = tmp_path / "run", tmp_path / "model"
    trial_count = 0 if backbone else 2
    unscored = run_in_process(
        "methods",
        run_directory,
        **domains,
        budget="smoke",
        trials=trial_count,
        seeds=2,
        only=["mcc"],
        set=settings,
    )
    assert set(unscored.verdicts["verdict"]) == {"unmeasured"}
    assert unscored.methods.query("metric == 'accuracy'")["mean"].isna().all()
    (recommended,) = set(unscored.methods.query("recommended")["method"])

    if not backbone:
        pd.Series(labels).head(30).to_csv(tmp_path / "few.csv", header=False)
        assert "30 test images" in run_cli("score", run_directory, "--labels", tmp_path / "few.csv")
    pd.Series(labels).to_csv(tmp_path / "all.csv", sep=";", header=False)
    test_count = unscored.manifest.tasks[TASK].sizes["target_test"]
    assert f" {test_count} test images" in run_cli("score", run_directory, "--labels", tmp_path / "all.csv")
    scored = analysis.load(run_directory)
    assert scored.run.records == unscored.run.records
    assert set(scored.methods.query("recommended")["method"]) == {recommended}
    accuracy = scored.methods.query("recommended and metric == 'accuracy'")["mean"].item()
    test_names = scored.run.get_labels(TASK)["names"][:test_count]

    run_cli("export", run_directory, "--no-onnx", "--out", model_directory)
    origin = json.loads((model_directory / "model.json").read_text())["origin"]
    assert (origin["method"], origin["test"]["accuracy"]) == (recommended, accuracy)
    shutil.rmtree(run_directory)
    predictions = predict_by_name(run_cli, model_directory, domains["target"])
    assert predictions.keys() == labels.keys()
    assert np.mean([predictions[name] == labels[name] for name in test_names]) == accuracy


def test_regression_targets_from_table_are_learned_and_predicted(run_cli, tmp_path):
    domains = {side: tmp_path / side for side in ("source", "target")}
    for seed, directory in enumerate(domains.values()):
        labels = write_class_directories(directory, 300, seed, ("100.5", "110.5", "120.5"), flat=True)
        pd.Series(labels).to_csv(directory / "weights.csv", header=False)
    settings = {"steps": 150, "evaluations": 1}
    results = run_in_process(
        "methods",
        tmp_path / "run",
        **domains,
        budget="smoke",
        seeds=2,
        trials=0,
        only=["adabn"],
        set=settings,
    )
    errors = results.methods.query("metric == 'mse'").set_index("method")["mean"]
    assert errors["constant"] == pytest.approx(200 / 3, rel=0.3)
    assert errors["adabn"] < 0.8 * errors["constant"]

    run_cli("export", tmp_path / "run", "--no-onnx", "--out", tmp_path / "model")
    predictions = predict_by_name(run_cli, tmp_path / "model", domains["target"])
    target_values = [float(label) for label in labels.values()]
    assert np.corrcoef([predictions[name] for name in labels], target_values)[0, 1] > 0.6


@pytest.fixture(scope="module")
def open_set(tmp_path_factory):
    """A run and its model, adapted to a target of which a tenth belongs to no source class."""
    directory = tmp_path_factory.mktemp("open-set")
    target_means = np.vstack([MEANS[:3], np.eye(64)[20]])
    source = write_cloud(directory / "source.npz", 0, class_prior=KNOWN_CLASS_PRIOR)
    target = write_cloud(directory / "target.npz", 1, target_means, [0.3, 0.3, 0.3, 0.1])
    arrays = dict(np.load(target))
    np.savez(target, images=arrays["images"])
    settings = point_clouds.SETTINGS | {"steps": 10, "evaluations": 1}
    run_in_process(
        "methods", directory / "run", source=source, target=target, only=["graph"], seeds=2, set=settings
    )
    export_model(str(directory / "run"), directory / "model", with_onnx=False)
    return SimpleNamespace(
        run=directory / "run", model=directory / "model", target=target, is_ood=arrays["labels"] == 3
    )


def test_predict_writes_confidence_probabilities_and_unknown(run_cli, open_set, tmp_path):
    arguments = ["predict", open_set.model, open_set.target, "--trust-code"]
    assert "drifted" not in run_cli(*arguments, "--out", tmp_path / "default.csv")
    default_table = pd.read_csv(tmp_path / "default.csv", dtype={"prediction": str})
    assert list(default_table) == ["path", "prediction", "confidence"]
    assert set(default_table["prediction"]) == {"0", "1", "2"}

    run_cli(*arguments, "--probabilities", "--unknown", "--out", tmp_path / "full.csv")
    full_table = pd.read_csv(tmp_path / "full.csv", dtype={"prediction": str})
    probabilities = full_table[["p(0)", "p(1)", "p(2)"]].to_numpy()
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.allclose(probabilities.max(axis=1), default_table["confidence"])
    is_unknown = full_table["prediction"] == "unknown"
    assert roc_auc_score(open_set.is_ood, full_table["strangeness"]) > 0.99
    assert is_unknown[open_set.is_ood].mean() > 0.95
    assert is_unknown[~open_set.is_ood].mean() < 0.08


@pytest.mark.parametrize(
    ("changes", "expects_drift"),
    [
        ({}, False),
        ({"class_prior": [1, 0, 0, 0]}, False),
        ({"means": MEANS + np.eye(64)[30]}, True),
        ({"noise": 0.03}, True),
    ],
    ids=["new sample", "one class", "shifted means", "less noise"],
)
def test_drift_is_reported_only_for_covariate_shift(run_cli, open_set, tmp_path, changes, expects_drift):
    images = write_cloud(tmp_path / "new.npz", 7, count=100, **{"class_prior": KNOWN_CLASS_PRIOR} | changes)
    output = run_cli("predict", open_set.model, images, "--trust-code", "--out", tmp_path / "new.csv")
    assert ("drifted" in output) == expects_drift


def test_model_with_backbone_omits_network_setting(open_set, tmp_path):
    export_model(str(open_set.run), tmp_path, method="source-only", with_onnx=False)
    assert "network" not in json.loads((tmp_path / "model.json").read_text())["spec"]["settings"]
