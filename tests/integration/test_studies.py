"""Whole studies of toy methods, trained in this process: searches, verdicts, resuming and refusals."""

import json
import shutil

import numpy as np
import pytest

import analysis
import sweep
from analysis.run_store.filesystem import FileStore
from benchmarks import trivial
from sweep.driver import lock
from tests.support.helpers import (
    collect_job_results,
    generate_stripes,
    have_equal_weights,
    run_in_process,
    write_study,
)
from tests.support.plots import skip_plot_rendering
from trainables import tune
from trainables.registry import METHODS
from trainables.training import checkpoint

TRIAL_COUNT = 8
STRIPES_TASK = "tasks: {stripes: {source: source.npz, target: target.npz}}"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def finished(study):
    return run_in_process(study, study.with_name("run"), trials=TRIAL_COUNT)


@pytest.fixture
def moved_run(study, finished, tmp_path):
    """A copy of the finished run's directory."""
    return shutil.copytree(study.with_name("run"), tmp_path / "moved")


def test_planted_effect_is_supported_and_asha_prunes_trials(finished):
    assert list(finished.verdicts["verdict"]) == ["supported"]
    pruned = finished.searches.query("status == 'stopped'")
    assert len(pruned) and (pruned["steps"] < 16).all() and (pruned["trial"] > 0).all()
    assert finished.savings["steps_saved_by_asha"].sum() == (16 - pruned["steps"]).sum()


def test_each_seed_has_separate_search_whose_winner_its_arms_share(finished):
    jobs = finished.run.plan.jobs
    child_trials = finished.searches.query("method == 'child'")
    assert child_trials.query("trial > 0")["settings"].is_unique
    parent_keys = set()
    for seed, trials in child_trials.groupby("seed"):
        winner = trials.loc[trials.query("status == 'complete'")["score"].idxmax()]
        arm_jobs = [jobs[keys[seed - 1][0]] for keys in finished.run.plan.arms[0].values()]
        assert winner["won"]
        assert {job.settings["lr"] for job in arm_jobs} == {json.loads(winner["settings"])["lr"]}
        assert {job.seed for job in arm_jobs} == {seed} != {jobs[winner["key"]].seed}
        parent_keys |= {job.parents["toy"] for job in (*arm_jobs, jobs[winner["key"]])}
    assert len(parent_keys) == 3


def test_only_confirmation_checkpoints_are_kept(finished):
    kept = [record for record in finished.run.records.values() if record.checkpoint]
    assert len(finished.run.store.list_names("checkpoints")) == len(kept)
    assert {(record.status, record.job.stage) for record in kept} == {("complete", "confirm")}


def test_moved_run_resumes_and_trains_only_added_seeds(study, finished, moved_run):
    assert run_in_process(study, moved_run, trials=TRIAL_COUNT).trained == []
    extended = run_in_process(study, moved_run, trials=TRIAL_COUNT, seeds=4)
    added = extended.trials[~extended.trials["key"].isin(finished.trials["key"])]
    assert set(added["seed"]) == {4, 5004} and len(extended.trained) == len(added)
    assert extended.verdicts["exploratory"].all()


def test_max_seeds_go_only_to_inconclusive_comparisons(tmp_path):
    no_margin = {"claim": "", "margins": {"accuracy": 0}}
    hypotheses = {
        "clear": {"claim": "", "vary": "toy.noise", "levels": [1.0, 0.0]},
        "seed-limited": no_margin | {"vary": "toy.batch_size", "levels": [7, 8]},
        "test-limited": no_margin | {"vary": "toy.lr", "levels": [0.01, 0.01001]},
    }
    study = write_study(tmp_path, hypotheses=hypotheses)
    # With this many images, the variance between seeds dominates the second comparison.
    images, labels = generate_stripes(3000, 1)
    np.savez(tmp_path / "target.npz", images=images, labels=labels)
    verdicts = run_in_process(study, tmp_path / "run", trials=0, seeds=4, max_seeds=12).verdicts
    assert list(verdicts["verdict"]) == ["supported", "inconclusive", "inconclusive"]
    assert list(verdicts["seeds"]) == [4, 12, 4]
    assert list(verdicts["level"][:2]) == pytest.approx([1 - 0.05 * 16 / 224, 1 - 0.05 * 144 / 224])
    assert verdicts["test_limited"][2] and verdicts["seeds_needed"].isna()[2]
    assert not verdicts["exploratory"].any()


def test_permuted_target_labels_change_no_weight_score_or_choice(tmp_path):
    study = write_study(tmp_path)
    study.write_text(
        f"{STRIPES_TASK}\nmethods: [adda-coral, self-training]\nbudget: smoke\nsettings: {{steps: 16}}"
    )
    original = run_in_process(study, tmp_path / "original", seeds=2, trials=2)
    arrays = dict(np.load(tmp_path / "target.npz"))
    permuted_labels = np.random.default_rng(0).permutation(arrays["labels"])
    np.savez(tmp_path / "target.npz", images=arrays["images"], labels=permuted_labels)
    permuted = run_in_process(study, tmp_path / "permuted", seeds=2, trials=2)

    assert collect_job_results(original) == collect_job_results(permuted)
    assert original.run.plan == permuted.run.plan
    assert original.methods["recommended"].equals(permuted.methods["recommended"])
    assert not original.methods["mean"].equals(permuted.methods["mean"])

    def read_weights(run, key):
        return checkpoint.read(run.store.get_uri(run.records[key].checkpoint))["weights"]

    keys = [key for key, record in original.run.records.items() if record.checkpoint]
    assert keys
    for key in keys:
        assert have_equal_weights(read_weights(original.run, key), read_weights(permuted.run, key))


def test_unlabelled_target_trains_only_candidates_until_labels_exist(tmp_path):
    study = write_study(tmp_path, methods=["toy", "child"], hypotheses={})
    arrays = dict(np.load(tmp_path / "target.npz"))
    np.savez(tmp_path / "target.npz", images=arrays["images"])
    unlabelled = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    candidates = {key for keys in unlabelled.run.plan.methods["stripes"].values() for key in keys}
    assert set(unlabelled.run.plan.jobs) == candidates
    assert unlabelled.is_complete and unlabelled.methods["recommended"].any()
    assert list(unlabelled.verdicts["verdict"]) == ["unmeasured", "unmeasured"]

    np.savez(tmp_path / "target.npz", **arrays)
    labelled = run_in_process(study, tmp_path / "run", trials=0, seeds=2)
    assert labelled.trained == ["source-only"] * 2  # With as many steps as both phases of `child`.
    assert not {"pending", "unmeasured"} & set(labelled.verdicts["verdict"])


def test_study_hypothesis_is_trained_without_labels(tmp_path):
    study = write_study(tmp_path)
    np.savez(tmp_path / "target.npz", images=np.load(tmp_path / "target.npz")["images"])
    arms = run_in_process(study, tmp_path / "run", trials=0, seeds=2).run.plan.arms[0]
    assert [len(seeds) for seeds in arms.values()] == [2, 2]


def test_every_builtin_method_has_named_trainable():
    import_paths = {path for methods in METHODS.values() for path in methods.values()}
    assert {tune.find_trainable(path).method for path in import_paths} == import_paths
    assert tune.find_trainable("toys:Toy") is tune.MethodTrainable


def test_run_steps_named_trainables_in_process(tmp_path, monkeypatch):
    stepped_classes, step = set(), tune.MethodTrainable.step

    def record_step(trainable):
        stepped_classes.add(type(trainable))
        return step(trainable)

    monkeypatch.setattr(tune.MethodTrainable, "step", record_step)
    skip_plot_rendering(monkeypatch)
    study = write_study(tmp_path)
    study.write_text(f"{STRIPES_TASK}\nmethods: [adda]\nbudget: smoke\nsettings: {{steps: 4}}")
    results = sweep.run(study, out=tmp_path / "run", executor="in-process", seeds=2, trials=0)
    assert stepped_classes == {tune.SourceOnlyTrainable, tune.AddaTrainable}
    assert results.is_complete and "in process" in results.run.manifest.hardware


@pytest.mark.parametrize(("fault", "status"), [("diverge", "diverged"), ("collapse", "collapsed")])
def test_diverged_or_collapsed_seed_is_result_and_never_recommended(tmp_path, fault, status):
    study = write_study(tmp_path, {"toy.fault": fault}, methods=["toy"], hypotheses={})
    results = run_in_process(study, tmp_path / "run")
    assert results.is_complete
    confirmations = results.trials.query("method == 'toy' and stage == 'confirm'")
    assert set(confirmations["status"]) == {status}
    assert set(confirmations["steps"]) == {4 if fault == "diverge" else 16}
    table = results.methods.query("metric == 'accuracy'").set_index("method")
    assert table.loc["toy", status] == results.verdicts.loc[0, status] == 3
    assert list(table.index[table["recommended"]]) == ["source-only (ensemble)"]
    if fault == "diverge":
        assert table.loc["toy", "mean"] == pytest.approx(table.loc["constant", "mean"])
    assert run_in_process(study, tmp_path / "run").trained == []


def test_method_with_metrics_and_no_predictions_gets_verdicts(tmp_path):
    study = trivial.write_study(tmp_path, [1, 2], {})
    assert list(run_in_process(study, tmp_path / "run").verdicts["verdict"]) == ["supported"]
    assert run_in_process(study, tmp_path / "run").trained == []


def test_torch_out_of_memory_is_retried_once_and_is_not_divergence(tmp_path):
    study = write_study(tmp_path, {"toy.fault": "memory"}, methods=["toy"], hypotheses={})
    results = run_in_process(study, tmp_path / "run", shares_gpus=True, trials=0)
    assert set(results.trials.query("method == 'toy'")["status"]) == {"failed"}
    assert sorted(results.trained) == ["source-only"] * 3 + ["toy"] * 6


@pytest.mark.parametrize("directory", ["jobs", "outputs"])
@pytest.mark.parametrize("stage", ["tune", "confirm"])
def test_corrupt_record_is_named_and_only_its_job_is_retrained(study, finished, moved_run, directory, stage):
    key = finished.trials.query(f"method == 'child' and stage == '{stage}'")["key"].iloc[2]
    (path,) = (moved_run / directory).glob(f"{key}.*")
    path.write_bytes(path.read_bytes()[:40])
    assert str(path) in analysis.load(moved_run).run.corruption_messages[0]
    resumed = run_in_process(study, moved_run, trials=TRIAL_COUNT)
    assert len(resumed.trained) == 1
    assert collect_job_results(resumed) == collect_job_results(finished)


def test_corrupt_checkpoint_is_named_and_its_job_is_retrained(study, finished, moved_run, caplog):
    run = finished.run
    child = run.plan.jobs[run.plan.methods["stripes"]["child"][0]]
    directory = moved_run / run.records[child.parents["toy"]].checkpoint
    state_file = directory / checkpoint.STATE_FILE
    state_file.write_bytes(state_file.read_bytes()[:500])
    (moved_run / "jobs" / f"{child.key}.json").unlink()
    resumed = run_in_process(study, moved_run, trials=TRIAL_COUNT)
    assert str(directory) in caplog.text
    assert resumed.trained == ["child", "toy", "child"]
    assert collect_job_results(resumed) == collect_job_results(finished)


def test_changed_source_is_refused(moved_run, tmp_path):
    study = write_study(tmp_path / "other")
    arrays = dict(np.load(study.with_name("source.npz")))
    np.savez(study.with_name("source.npz"), images=arrays["images"], labels=arrays["labels"][::-1])
    with pytest.raises(sweep.BadInput, match="the source's labels in stripes changed"):
        run_in_process(study, moved_run)


def test_unrelated_directory_is_refused_and_unchanged(study, tmp_path):
    (tmp_path / "thesis.tex").write_text("a user's file")
    with pytest.raises(sweep.BadInput, match=r"not a run directory.*thesis"):
        run_in_process(study, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_locked_run_is_refused(study, moved_run):
    with (
        lock.lock_with_heartbeat(FileStore(moved_run)),
        pytest.raises(sweep.BadInput, match="another driver"),
    ):
        run_in_process(study, moved_run)


def test_expired_heartbeat_of_another_host_is_taken_over(study, moved_run):
    heartbeat = {"host": "elsewhere", "pid": 1, "time": 0, "state": "running"}
    (moved_run / "driver.json").write_text(json.dumps(heartbeat))
    assert run_in_process(study, moved_run, trials=TRIAL_COUNT).is_complete


def test_incomplete_run_loads_with_pending_verdicts(finished, moved_run):
    (moved_run / "jobs" / f"{finished.run.plan.methods['stripes']['child'][1]}.json").unlink()
    results = analysis.load(moved_run)
    assert not results.is_complete and list(results.verdicts["verdict"]) == ["pending"]
    assert not results.methods["recommended"].any()


def test_later_format_is_refused(moved_run):
    (moved_run / "run.json").write_text('{"format": 99}')
    with pytest.raises(sweep.BadInput, match="format 99"):
        analysis.load(moved_run)
