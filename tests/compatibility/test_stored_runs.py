"""Runs and models that earlier releases stored still open, and give the same results.

Never regenerate the directories in tests/stored: add new ones for a new format. In the runs with two tasks, the
target of `digits` had no labels, and `score` added some afterwards.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import analysis
from analysis.report.captions import describe_recommendation
from analysis.run_store.migrations import FORMAT_VERSION
from sweep import BadInput
from tests.support.helpers import STORED, run_in_process
from tests.support.plots import skip_plot_rendering
from trainables.datasets.builtin import roads
from trainables.datasets.loading import open_domain
from trainables.deployment.exported_model import Model

LABELLED_FIXTURE = STORED / "format-2-labels"
LABELLED_TASK = "source-to-target"
INTERVAL_COLUMNS = ["ci_low", "ci_high", "test_low", "test_high", "gain_low", "gain_high"]
DERIVED_COLUMNS = ["p_value", "level", "seeds_needed", "verdict", "gain", "rank"]
INDEX_COLUMNS = {
    "methods": ["task", "method", "metric"],
    "verdicts": ["hypothesis", "task", "arm", "baseline", "metric"],
}

for_two_task_fixtures = pytest.mark.parametrize(
    "stored", [STORED / "format-1-two-tasks", STORED / "format-2-two-tasks"], ids=lambda path: path.name
)


@pytest.fixture
def labelled_copy(tmp_path):
    return shutil.copytree(LABELLED_FIXTURE, tmp_path / "copy")


def assert_table_unchanged(stored, run, name):
    """Compare means and counts. Intervals now also cover the test sample, and step-matched baselines add rows."""
    expected = pd.read_csv(stored / f"{name}.csv", index_col=INDEX_COLUMNS[name])
    actual = pd.read_csv(run / f"tables/{name}.csv", index_col=INDEX_COLUMNS[name]).loc[expected.index]
    columns = expected.columns.difference(INTERVAL_COLUMNS + DERIVED_COLUMNS)
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    if name == "verdicts":
        is_significant = actual["verdict"].isin(["supported", "refuted"])
        assert actual.loc[is_significant, "verdict"].equals(expected.loc[is_significant, "verdict"])


def export_labels(run_cli, run):
    run_cli("labels", run, "--out", run.with_name("stored.csv"))
    return pd.read_csv(run.with_name("stored.csv"), index_col="path")


def assert_has_supplied_labels(labels):
    """Compare with the fixture's label tables: two rounds of `suggest`, and then one for `score`."""
    names = ("round-1", "round-2", "scored")
    supplied = pd.concat(pd.read_csv(LABELLED_FIXTURE / f"{name}.csv", index_col="path") for name in names)
    roles = ["training"] * 9 + ["evaluation"] * 6 + ["training"] * 6 + ["evaluation"] * 4 + [np.nan] * 8
    expected = supplied.assign(role=roles).dropna(subset="label").sort_index()
    pd.testing.assert_frame_equal(labels[["label", "role"]].sort_index(), expected)


def resume_labelled_run(directory):
    settings = {
        "backbone": "test_efficientnet",
        "weights": str(next((LABELLED_FIXTURE / "run/backbones").iterdir())),
        "image_size": 32,
        "source-only.steps": 10,
    }
    domains = {"source": directory / "source", "target": directory / "target"}
    return run_in_process("methods", directory / "run", **domains, only=["graph"], seeds=2, set=settings)


def get_paths_by_split(results):
    validation = results.manifest.tasks[LABELLED_TASK].validation_slice
    paths = results.run.get_labels(LABELLED_TASK)["names"]
    return [set(split) for split in np.split(paths, [validation.start, validation.stop])]


def test_format_1_run_and_model_reproduce_their_results(run_cli, tmp_path):
    stored = STORED / "format-1"
    run = shutil.copytree(stored / "run", tmp_path / "run")
    assert "finished" in run_cli("status", run)
    run_cli("report", run)
    assert_table_unchanged(stored, run, "methods")

    run_cli("export", run, "--no-onnx", "--out", tmp_path / "model")
    expected = pd.read_csv(stored / "predictions.csv")["prediction"]
    for model in (stored / "model", tmp_path / "model"):
        run_cli("predict", model, "optdigits", "--out", tmp_path / "predictions.csv")
        actual = pd.read_csv(tmp_path / "predictions.csv")["prediction"].head(len(expected))
        assert actual.eq(expected).mean() > 0.98  # Another CPU may break a near tie differently.


@for_two_task_fixtures
def test_stored_run_reproduces_tables_and_accepts_more_labels(run_cli, tmp_path, monkeypatch, stored):
    skip_plot_rendering(monkeypatch)
    run = shutil.copytree(stored / "run", tmp_path / "run")
    assert "were seen unlabelled" in run_cli("report", run)
    assert_table_unchanged(stored, run, "methods")
    assert_table_unchanged(stored, run, "verdicts")

    table_directory = run / "tables"
    if stored.name.startswith("format-1"):
        shutil.rmtree(run / "receipts")  # That release wrote no checksums, so its tables must be kept.
        table_directory = run / "regenerated/tables"
    labels_path = tmp_path / "labels.csv"
    pd.Series(load_digits().target[:300]).to_csv(labels_path, index_label="path", header=["label"])
    assert "60 test images" in run_cli("score", run, "--task", "digits", "--labels", labels_path)
    assert "60 test images" in (table_directory / "methods.md").read_text()


@for_two_task_fixtures
@pytest.mark.parametrize(
    ("task", "method", "dataset"),
    [("digits", "adabn", "optdigits"), ("roads", "cyclic-gan", "roads-dashcam")],
)
def test_stored_models_and_checkpoints_reproduce_predictions(
    run_cli, tmp_path, stored, task, method, dataset
):
    run_cli("export", stored / "run", "--no-onnx", "--task", task, "--method", method, "--out", tmp_path)
    expected = pd.read_csv(stored / f"{task}.csv")["prediction"]
    images = open_domain(dataset).select(np.arange(len(expected))).images
    for model in (stored / f"{task}-model", tmp_path):
        actual = Model(model).predict(images).astype(float)
        assert np.isclose(actual, expected, atol=1e-4).mean() > 0.98


@for_two_task_fixtures
def test_stored_generator_reproduces_translation(run_cli, tmp_path, monkeypatch, stored):
    monkeypatch.setattr(roads, "SCENE_COUNT", 10)
    run_cli("translate", stored / "run", "--out", tmp_path)
    expected = np.asarray(Image.open(stored / "translated-3.png"), int)
    actual = np.asarray(Image.open(tmp_path / "frames/0000003.png"), int)
    assert abs(actual - expected).mean() < 0.5


def test_format_1_run_has_no_probabilities_and_cannot_be_resumed(run_cli, tmp_path):
    run = shutil.copytree(STORED / "format-1/run", tmp_path / "run")
    results = analysis.load(run)
    with pytest.raises(BadInput, match="no probabilities"):
        results.predictions(results.trials["key"][0])
    arguments_without_location = results.manifest.command.split()[3:-1]
    assert "has format 1" in run_cli(*arguments_without_location, run, status=2)
    assert (run / "run.json").read_bytes() == (STORED / "format-1/run/run.json").read_bytes()


def test_format_2_run_with_backbone_reproduces_tables_labels_and_predictions(run_cli, labelled_copy):
    run = labelled_copy / "run"
    run_cli("report", run)
    assert_table_unchanged(LABELLED_FIXTURE, run, "methods")
    labels = export_labels(run_cli, run)
    assert_has_supplied_labels(labels)
    assert labels.query("role == 'evaluation'")["round"].value_counts().to_dict() == {1: 6, 2: 4}

    run_cli("export", run, "--no-onnx", "--out", labelled_copy / "exported")
    expected = pd.read_csv(LABELLED_FIXTURE / "predictions.csv").drop(columns="path")
    columns_by_model = {
        LABELLED_FIXTURE / "model": list(expected),
        labelled_copy / "exported": ["confidence", "p(cat)", "p(dog)", "p(fox)"],
    }
    table_path = labelled_copy / "actual.csv"
    for model, columns in columns_by_model.items():
        run_cli(
            "predict", model, labelled_copy / "target", "--probabilities", "--unknown", "--out", table_path
        )
        pd.testing.assert_frame_equal(pd.read_csv(table_path)[columns], expected[columns], atol=0.01)


def test_format_2_run_resumes_with_its_labels_roles_and_splits(run_cli, labelled_copy):
    run, target = labelled_copy / "run", labelled_copy / "target"
    expected_splits = get_paths_by_split(analysis.load(run))
    run_cli("suggest", run, "--count", 3, "--out", labelled_copy / "round-3.csv")
    results = resume_labelled_run(labelled_copy)
    assert results.is_complete
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT_VERSION
    assert get_paths_by_split(results) == expected_splits
    assert len(results.evaluators[LABELLED_TASK].training_labels.indices) == 14
    first_sentence = describe_recommendation(results, LABELLED_TASK)[0]
    assert "On 10 labelled" in first_sentence
    assert "95%" in first_sentence

    for path in list(target.iterdir()):
        path.rename(target / f"new-{path.name}")
    assert resume_labelled_run(labelled_copy).trained == []
    assert_has_supplied_labels(
        export_labels(run_cli, run).rename(index=lambda path: path.removeprefix("new-"))
    )


def test_format_2_run_is_not_resumed_after_files_were_swapped(labelled_copy):
    first, second = labelled_copy / "target/0.png", labelled_copy / "target/1.png"
    first_content = first.read_bytes()
    second.replace(first)
    second.write_bytes(first_content)
    with pytest.raises(BadInput, match="32 labels by file name"):
        resume_labelled_run(labelled_copy)
    assert (labelled_copy / "run/run.json").read_bytes() == (LABELLED_FIXTURE / "run/run.json").read_bytes()
