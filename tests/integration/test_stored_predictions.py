"""A run's stored probabilities, and the custom scores that a study computes from them."""

import re
import shutil

import numpy as np
import pytest
import torch

from tests.support.helpers import generate_stripes, run_in_process, write_study
from trainables.deployment.exported_model import Model

CUSTOM_SCORES = """
import numpy as np
from scipy import stats

def confidence(predictions):
    return -stats.entropy(predictions.target, axis=1).mean() / np.log(3)

def uncertainty(predictions):
    return -confidence(predictions)

def source_hit_rate(predictions):
    return np.mean(predictions.source.argmax(axis=1) == predictions.source_labels)

def regression_spread(predictions):
    return predictions.target.std() if predictions.target.ndim == 1 else None

def broken(predictions):
    return predictions.taget
"""
SMALL_SEARCH = {"seeds": 2, "trials": 2}


def write_study_with_scores(directory, *score_names, method="toy"):
    (directory / "custom_scores.py").write_text(CUSTOM_SCORES)
    scores = {name: f"custom_scores:{name}" for name in score_names}
    return write_study(directory, {"evaluations": 2}, methods=[method], hypotheses={}, scores=scores)


def find_fully_evaluated_jobs(results):
    """Return the stages and seeds of the jobs whose first evaluation was not brief."""
    run = results.run
    return {
        (job.stage, job.seed) for key, job in run.plan.jobs.items() if "combined" in run.records[key].curve[0]
    }


def get_full_evaluations(results):
    return results.curves.pivot_table("value", ["key", "step"], "measure").dropna(subset="combined")


@pytest.fixture(scope="module")
def base_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("predictions")


@pytest.fixture(scope="module")
def base_results(base_directory):
    """A run without custom scores, whose searches read a score that brief evaluations have."""
    study = write_study_with_scores(base_directory)
    return run_in_process(study, base_directory / "run", select_by="infomax", **SMALL_SEARCH)


def test_stored_probabilities_match_the_exported_model_on_every_split(
    run_cli, base_directory, base_results, tmp_path
):
    output = run_cli(
        "export", base_directory / "run", "--no-onnx", "--method", "toy", "--out", tmp_path / "model"
    )
    seed = int(re.search(r"seed (\d+)", output)[1])
    key = base_results.run.plan.methods["stripes"]["toy"][seed - 1]
    method = Model(tmp_path / "model", trust_code=True).pipeline.method
    target_names = set()
    for split in ("source_validate", "target_test", "target_validate", "target_train"):
        is_target = split.startswith("target")
        probabilities = base_results.predictions(key, split)
        images, _ = generate_stripes(300, seed=int(is_target))
        logits = method.predict(torch.from_numpy(images[probabilities.index.astype(int)])[:, None] / 255)
        assert list(probabilities.columns) == ["0", "1", "2"]
        assert np.allclose(probabilities, logits.detach().softmax(dim=1), atol=1e-3)
        if is_target:
            target_names.update(probabilities.index)
    assert len(target_names) == 300


@pytest.mark.usefixtures("base_results")
def test_adding_or_editing_a_score_trains_nothing(base_directory, tmp_path):
    run_directory = shutil.copytree(base_directory / "run", tmp_path / "run")
    study = write_study_with_scores(tmp_path, "confidence", "source_hit_rate", "regression_spread")
    added = run_in_process(study, run_directory, select_by="infomax", **SMALL_SEARCH)
    curves = get_full_evaluations(added)
    assert added.trained == [] and "regression_spread" not in curves
    assert np.allclose(curves["confidence"], curves["entropy"], atol=1e-3)
    assert np.allclose(curves["source_hit_rate"], curves["source-accuracy"])
    assert "confidence" in set(added.scores["score"])

    (tmp_path / "custom_scores.py").write_text(CUSTOM_SCORES.replace("return -stats", "return +stats"))
    edited = run_in_process(study, run_directory, select_by="infomax", **SMALL_SEARCH)
    assert edited.trained == []
    assert np.allclose(get_full_evaluations(edited)["confidence"], -curves["confidence"])


def test_custom_score_drives_search_pruning_and_recommendation(tmp_path):
    study = write_study_with_scores(tmp_path, "confidence", "uncertainty", method="source-only")
    by_confidence, by_uncertainty, by_entropy = (
        run_in_process(study, tmp_path / "run", seeds=2, trials=5, select_by=name)
        for name in ("confidence", "uncertainty", "entropy")
    )
    winners = by_confidence.winners["winner"].tolist()
    assert winners == by_entropy.winners["winner"].tolist()
    assert winners != by_uncertainty.winners["winner"].tolist()
    assert by_confidence.trials["status"].tolist() == by_entropy.trials["status"].tolist()
    assert "stopped" in set(by_confidence.trials["status"])
    assert by_confidence.methods["recommended"].any()


@pytest.mark.parametrize(
    ("name", "message"), [("broken", "custom_scores.py, line 18: AttributeError"), ("entropy", "is taken")]
)
def test_invalid_score_is_rejected_before_training(run_cli, tmp_path, name, message):
    assert message in run_cli("run", write_study_with_scores(tmp_path, name), "--dry-run", status=2)


def test_brief_objective_computes_expensive_scores_only_for_the_first_seed_and_at_the_end(base_results):
    assert find_fully_evaluated_jobs(base_results) == {("confirm", 1)}
    complete_keys = base_results.trials.query("status == 'complete'")["key"]
    assert all("combined" in base_results.run.records[key].curve[-1] for key in complete_keys)


def test_expensive_objective_is_computed_at_every_evaluation_of_its_trials(tmp_path):
    study = write_study_with_scores(tmp_path, method="source-only")
    results = run_in_process(study, tmp_path / "run", select_by="combined", **SMALL_SEARCH)
    assert find_fully_evaluated_jobs(results) == {("confirm", 1), ("tune", 5001), ("tune", 5002)}
    assert all("combined" in results.run.records[key].curve[0] for key in results.searches["key"])
