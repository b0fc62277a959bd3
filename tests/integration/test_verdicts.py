"""What verdicts need: independent seeds, models that learned, an unsaturated metric, a fair baseline."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks import trivial
from sweep.driver.summary import publish_results
from tests.support.helpers import prepare_study, run_in_process, write_study
from tests.support.plots import skip_plot_rendering
from trainables.training.trainer import Trainer

ONE_EVALUATION = {"evaluations": 1}
CROSSED_HYPOTHESES = {
    "noise": {"claim": "", "vary": "toy.noise", "levels": [0.6, 0.0]},
    "batch": {"claim": "", "vary": "toy.batch_size", "levels": [8, 16]},
    "decay": {"claim": "", "vary": "toy.lr_decay", "levels": [False, True]},
}


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch):
    skip_plot_rendering(monkeypatch)


def shuffle_labels(path):
    arrays = dict(np.load(path))
    np.savez(path, images=arrays["images"], labels=np.random.default_rng(0).permutation(arrays["labels"]))


def remove_labels(path):
    """Remove the labels from the data set at `path`, and return them."""
    arrays = dict(np.load(path))
    np.savez(path, images=arrays["images"])
    return arrays["labels"]


@pytest.fixture(scope="module")
def searched_study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("searched"), ONE_EVALUATION | {"steps": 4})


@pytest.fixture(scope="module")
def searched_results(searched_study):
    return run_in_process(searched_study, searched_study.with_name("run"), seeds=2, trials=2)


def test_replicates_share_splits_but_no_seed_or_proposal(searched_study, searched_results, tmp_path):
    first = searched_results
    second = run_in_process(searched_study, tmp_path / "run", seeds=2, trials=2, replicate=7)
    assert first.manifest.tasks["stripes"].digest == second.manifest.tasks["stripes"].digest
    assert set(first.trials["seed"]).isdisjoint(second.trials["seed"])
    proposals = pd.concat([first.searches, second.searches]).query("trial > 0 and method == 'child'")
    assert len(proposals) == 4 and proposals["settings"].is_unique
    default_location = prepare_study(searched_study).default_location
    assert prepare_study(searched_study, replicate=7).default_location == f"{default_location}-replicate-7"


def test_winners_table_reports_the_methods_default_as_the_papers_value(searched_results):
    row = searched_results.winners.query("method == 'child'").iloc[0]
    assert row["paper"] == 0.01
    assert 0.02 <= row["lowest"] <= row["winner"] <= row["highest"] <= 0.1


def test_unfinished_run_is_reported_as_unfinished(run_cli, searched_study, searched_results, tmp_path):
    run_directory = shutil.copytree(searched_study.with_name("run"), tmp_path / "run")
    key = searched_results.run.plan.methods["stripes"]["child"][0]
    (run_directory / "jobs" / f"{key}.json").unlink()
    assert "the run has not finished" in run_cli("report", run_directory)
    assert "the run has not finished" in (run_directory / "report.html").read_text()


def test_crossed_hypotheses_share_jobs_and_average_over_each_other(run_cli, tmp_path):
    study = write_study(
        tmp_path, ONE_EVALUATION, hypotheses=CROSSED_HYPOTHESES, cross=list(CROSSED_HYPOTHESES)
    )
    results = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    jobs = results.trials.query("arms.str.contains('noise/')")
    assert len(jobs) == 2 * 4 and jobs["arms"].str.count("/").eq(3).all()

    labels = np.load(tmp_path / "target.npz")["labels"]

    def compute_accuracy(key):
        predictions = results.predictions(key).idxmax(axis=1).astype(int)
        return np.mean(predictions == labels[predictions.index.astype(int)])

    accuracies = jobs["key"].map(compute_accuracy)
    is_clean = np.array([json.loads(settings)["noise"] == 0 for settings in jobs["settings"]])
    row = results.verdicts.iloc[0]
    assert row["effect"] == pytest.approx(accuracies[is_clean].mean() - accuracies[~is_clean].mean())
    assert row["averaged_over"] == "batch_size, lr_decay"
    assert "also averaged over all levels" in run_cli("report", tmp_path / "run")

    subset = run_in_process(study, tmp_path / "run", trials=0, seeds=2, only=["noise"])
    assert not subset.trained and subset.verdicts["effect"].item() == row["effect"]
    with_fixed_decay = prepare_study(study, set={"toy.lr_decay": True}).manifest.hypotheses
    assert [len(hypothesis.factors) for hypothesis in with_fixed_decay] == [2, 2, 3]


@pytest.mark.parametrize(
    ("cross", "message"), [(["nois"], "did you mean noise"), (["noise", "other"], "settings of one method")]
)
def test_invalid_cross_is_rejected(run_cli, tmp_path, cross, message):
    other = {"other": {"claim": "", "vary": "child.noise", "levels": [1.0, 0.0]}}
    study = write_study(tmp_path, hypotheses=CROSSED_HYPOTHESES | other, cross=cross)
    assert message in run_cli("run", study, "--dry-run", status=2)


@pytest.mark.parametrize("has_target_labels", [True, False])
def test_shuffled_source_labels_give_no_verdict_and_no_recommendation(
    run_cli, capsys, tmp_path, has_target_labels
):
    study = write_study(tmp_path, ONE_EVALUATION, methods=["toy"])
    shuffle_labels(tmp_path / "source.npz")
    if not has_target_labels:
        remove_labels(tmp_path / "target.npz")
    results = run_in_process(study, tmp_path / "run", trials=0, seeds=2, max_seeds=8)
    assert set(results.verdicts["verdict"]) == {"unlearnt"} and results.verdicts["effect"].isna().all()
    assert results.trials.query("stage == 'confirm'")["seed"].max() == 2
    assert not results.methods["recommended"].any()

    publish_results(results)
    output = capsys.readouterr().out
    assert "Nothing is recommended" in output and "source-accuracy" in output and "decides nothing" in output
    export = ["export", tmp_path / "run", "--out", tmp_path / "model"]
    assert "better than the constant" in run_cli(*export, status=2)
    run_cli(*export, "--no-onnx", "--method", "toy")


def test_arms_that_do_not_predict_get_no_verdict_if_no_predictor_learned(tmp_path):
    study = trivial.write_study(tmp_path, [1, 2], {})
    shuffle_labels(tmp_path / "source.npz")
    results = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    assert list(results.verdicts["verdict"]) == ["unlearnt"]


def test_saturated_metric_is_stuck(tmp_path):
    study = write_study(
        tmp_path, ONE_EVALUATION | {"steps": 60}, hypotheses={"batch": CROSSED_HYPOTHESES["batch"]}
    )
    for domain in ("source", "target"):
        arrays = dict(np.load(tmp_path / f"{domain}.npz"))
        # Write the label into the top rows, so that every model reaches 100%.
        arrays["images"][:, :4] = 255 * (np.arange(16) // 5 == arrays["labels"][:, None])[:, None]
        np.savez(tmp_path / f"{domain}.npz", **arrays)
    row = run_in_process(study, tmp_path / "run", trials=0, seeds=2).verdicts.iloc[0]
    assert (row["verdict"], row["arm_mean"]) == ("stuck", 1) and np.isnan(row["ci_low"])


@pytest.mark.parametrize("study", ["hypotheses", "methods"])
@pytest.mark.parametrize(("source", "target"), [("mnist-5k", "optdigits"), ("roads-game", "roads-dashcam")])
def test_baselines_match_the_steps_and_augmentation_of_every_method(study, source, target):
    (task,) = prepare_study(study, source=source, target=target, set={"max_images": 128}).tasks.values()
    methods = task.info.methods

    def count_steps(arm):
        phases = task.config.list_phases(arm.method)
        return sum((methods[phase].settings | arm.settings.get(phase, {}))["steps"] for phase in phases)

    assert task.hypotheses
    for hypothesis in task.hypotheses:
        for comparison in hypothesis.comparisons:
            arms = hypothesis.arms
            assert count_steps(arms[comparison.arm]) == count_steps(arms[comparison.baseline])
    baseline = methods["source-only"]
    for name, method in methods.items():
        if method.predicts and name != "adabn":  # AdaBN only estimates batch statistics.
            assert method.settings["augmentation"] == baseline.settings["augmentation"]
            assert method.space.get("augmentation") == baseline.space.get("augmentation")
            assert method.parents or method.space["lr"] == baseline.space["lr"]


def test_collapsed_seeds_are_attributed_to_their_arm(run_cli, tmp_path):
    settings = ONE_EVALUATION | {"source-only.fault": "collapse"}
    study = write_study(tmp_path, settings, methods=["toy"], hypotheses={})
    run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    assert "2 collapsed in source-only" in run_cli("report", tmp_path / "run")


def test_labels_added_after_the_run_leave_no_comparison_pending(run_cli, tmp_path):
    hypothesis = CROSSED_HYPOTHESES["batch"] | {"margins": {"accuracy": 0.03}}
    study = write_study(tmp_path, ONE_EVALUATION, hypotheses={"batch": hypothesis})
    labels = remove_labels(tmp_path / "target.npz")
    run_in_process(study, tmp_path / "run", trials=0, max_seeds=500)
    pd.Series(labels, name="label").to_csv(tmp_path / "labels.csv", index_label="path")
    run_cli("score", tmp_path / "run", "--labels", tmp_path / "labels.csv")
    row = pd.read_csv(tmp_path / "run/tables/verdicts.csv").iloc[0]
    assert (row["verdict"], row["seeds"]) == ("inconclusive", 3)


def test_unplanned_arm_is_unmeasured_then_pending_once_labelled_then_trained(run_cli, tmp_path):
    study = write_study(tmp_path, ONE_EVALUATION, methods=["child"], hypotheses={})
    labels, run_directory = remove_labels(tmp_path / "target.npz"), tmp_path / "run"
    unlabelled = run_in_process(study, run_directory, trials=0, seeds=2)
    assert [] in unlabelled.run.plan.arms[0].values()
    assert unlabelled.verdicts["verdict"].tolist() == ["unmeasured"]
    assert "Recommended" in run_cli("report", run_directory)

    pd.Series(labels, name="label").to_csv(tmp_path / "labels.csv", index_label="path")
    run_cli("score", run_directory, "--labels", tmp_path / "labels.csv")
    assert pd.read_csv(run_directory / "tables/verdicts.csv")["verdict"].tolist() == ["pending"]

    resumed = run_in_process(study, run_directory, trials=0, seeds=2)
    assert resumed.trained == ["source-only"] * 2
    assert resumed.verdicts["effect"].notna().all()


def test_whole_target_is_adapted_to_and_evaluated(run_cli, tmp_path):
    settings = ONE_EVALUATION | {"whole_target": True, "max_images": 100}
    study = write_study(tmp_path, settings, methods=["toy"], hypotheses={})
    results = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    (task,) = prepare_study(study).tasks.values()
    trainer = Trainer("trainables.methods.source_only:SourceOnly", {}, task.pair.task)
    assert len(trainer.batches.splits["target"]) == 300

    labels, accuracies = np.load(tmp_path / "target.npz")["labels"], []
    for key in results.run.plan.methods["stripes"]["toy"]:
        splits = [results.predictions(key, f"target_{split}") for split in ("train", "validate", "test")]
        probabilities = pd.concat(splits).rename(int).sort_index().to_numpy()
        accuracies.append(np.mean(probabilities.argmax(axis=1) == labels))
    row = results.methods.query("method == 'toy' and metric == 'accuracy'")
    assert row["mean"].item() == pytest.approx(np.mean(accuracies))
    run_cli("report", tmp_path / "run", "--out", tmp_path / "table")
    assert "adapt to the whole target" in (tmp_path / "table/comparison.tex").read_text()


def test_comparison_of_two_tasks_has_an_average_a_label_and_a_short_caption(run_cli, tmp_path):
    tasks = {
        "forward": {"source": "source.npz", "target": "target.npz"},
        "reverse": {"source": "target.npz", "target": "source.npz"},
    }
    study = write_study(tmp_path, ONE_EVALUATION, tasks=tasks, methods=["toy"], hypotheses={})
    results = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    run_cli("report", tmp_path / "run", "--out", tmp_path / "table")
    accuracies = results.methods.query("metric == 'accuracy'")
    comparison = pd.read_csv(tmp_path / "table/comparison.csv")
    averages = comparison.query("task == 'average'").set_index("method")["mean"]
    assert averages["toy"] == pytest.approx(accuracies.query("method == 'toy'")["mean"].mean())
    assert averages["recommended"] == pytest.approx(accuracies.query("recommended")["mean"].mean())
    lines = (tmp_path / "table/comparison.tex").read_text().splitlines()
    assert r"method & forward & reverse & average \\" in lines and r"\label{tab:comparison}" in lines
    assert len(next(line for line in lines if line.startswith(r"\caption"))) < 250
