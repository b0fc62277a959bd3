"""The engine, driven by a toy Trainable whose results have a closed form."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.engine import workload
from sweep.engine.executor import InProcessExecutor
from tests.support.toy_sweep import MINIMUM, STEP_COUNT, create_dispatcher, run_sweep
from trainables.execution.attempt import Attempt
from trainables.execution.messages import StepResult


def collect_results(jobs):
    """Return each planned job's status, settings and errors, by key."""
    records = {key: jobs.records[key] for key in jobs.plan.jobs}
    return {
        key: (record.status, record.job.settings, [row["error/absolute"] for row in record.curve])
        for key, record in records.items()
    }


def find_record(jobs, method):
    (record,) = [record for record in jobs.records.values() if record.job.method == method]
    return record


def list_launched_methods(dispatcher):
    return [job.method for job in dispatcher.launcher.launched]


def test_engine_imports_no_image_code(tmp_path):
    command = [sys.executable, "-m", "tests.support.toy_sweep", tmp_path]
    report = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[4]))
    assert report["job_count"] == 2 * (3 + 1)
    forbidden = ("torch.", "PIL.", "trainables.datasets.", "trainables.task.", "analysis.evaluation.")
    assert [name for name in report["modules"] if f"{name}.".startswith(forbidden)] == []


def test_child_continues_from_parent_checkpoint(tmp_path):
    jobs = run_sweep(tmp_path).jobs
    child = find_record(jobs, "child")
    # Seed 1 starts at 11, and each step multiplies the error by 1 − 2 lr.
    expected = (11 - MINIMUM) * 0.9 ** np.arange(STEP_COUNT + 1, 2 * STEP_COUNT + 1)
    assert [row["error/absolute"] for row in child.curve] == pytest.approx(expected)
    assert jobs.read_outputs(child.job.key)["position"][:, 0] == pytest.approx(MINIMUM + expected)


def test_search_prunes_trials_and_confirms_winner_on_fresh_seed(tmp_path):
    jobs = run_sweep(tmp_path, trial_count=12).jobs
    search = jobs.plan.searches[0]
    trials = [jobs.records[key] for key in search.trials]
    # The optimal rate is 0.5, and the error depends only on the distance from it.
    best = min(trials, key=lambda trial: abs(trial.job.settings["lr"] - 0.5))
    assert trials[search.winner] is best
    pruned = [trial for trial in trials if trial.status == "stopped"]
    assert pruned and all(trial.steps in (2, 4) for trial in pruned)
    (confirmation,) = [
        job for job in jobs.plan.jobs.values() if (job.method, job.stage) == ("parent", "confirm")
    ]
    assert confirmation.settings == best.job.settings
    assert (confirmation.seed, best.job.seed) == (1, 5001)


@settings(max_examples=8)
@given(worker_count=st.integers(2, 5), random=st.randoms(use_true_random=False))
def test_results_do_not_depend_on_timing_or_lost_workers(tmp_path_factory, worker_count, random):
    options = {"trial_count": 6, "parallel_trials": 2}
    expected = collect_results(run_sweep(tmp_path_factory.mktemp("sequential"), **options).jobs)

    dispatcher = create_dispatcher(tmp_path_factory.mktemp("interleaved"), **options)
    dispatcher.checkpoint_interval = 0
    attempts, losses_left = {}, 3
    while not dispatcher.is_finished:
        for worker in map(str, range(worker_count)):
            if worker not in attempts and (spec := dispatcher.start_job(worker)):
                attempts[worker] = Attempt(spec, device="cpu", capture_output=False)
        worker = random.choice(sorted(attempts))
        if losses_left and random.randrange(20) == 19:
            losses_left -= 1
            dispatcher.handle_lost_worker(worker, "killed")
            del attempts[worker]
        elif not dispatcher.handle_result(worker, attempts[worker].step()):
            del attempts[worker]
    assert collect_results(dispatcher.jobs) == expected


def test_interrupted_job_resumes_from_checkpoint(tmp_path):
    dispatcher = create_dispatcher(tmp_path / "interrupted")
    dispatcher.checkpoint_interval = 0
    attempt = Attempt(dispatcher.start_job("killed"), device="cpu")
    for _ in range(3):
        assert dispatcher.handle_result("killed", attempt.step())

    resumed = create_dispatcher(tmp_path / "interrupted")
    attempt = Attempt(resumed.start_job("resumed"), device="cpu")
    steps = []
    while resumed.handle_result("resumed", result := attempt.step()):
        steps.append(result.metrics["step"])
    assert steps == [4, 5, 6, 7]
    InProcessExecutor().run(resumed)
    assert collect_results(resumed.jobs) == collect_results(run_sweep(tmp_path / "uninterrupted").jobs)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"child_fields": {"method": "renamed", "task": "renamed"}}, []),
        ({"child_fields": {"code_digest": "edited"}}, ["child"]),
        ({"child_fields": {"input_digest": "edited"}}, ["child"]),
        ({"parent_settings": {"lr": 0.1}}, ["parent", "child"]),
        ({"seed_count": 2}, ["parent", "child"]),
        ({"keep_checkpoint": True}, ["child"]),
    ],
)
def test_change_retrains_only_affected_jobs(tmp_path, changes, expected):
    run_sweep(tmp_path)
    assert list_launched_methods(run_sweep(tmp_path, **changes)) == expected


def test_derived_metric_is_backfilled_without_training(tmp_path):
    run_sweep(tmp_path)
    for scale in (2, 10):
        dispatcher = run_sweep(tmp_path, scale=scale)
        curve = find_record(dispatcher.jobs, "child").curve
        assert list_launched_methods(dispatcher) == []
        expected = [scale * (MINIMUM + row["error/absolute"]) for row in curve]
        assert [row["scaled"] for row in curve] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fault", "parent_status", "child_status"),
    [("raise", "failed", "skipped"), ("diverge", "diverged", "diverged")],
)
def test_parent_failure_propagates_to_child(tmp_path, fault, parent_status, child_status):
    dispatcher = run_sweep(tmp_path, parent_settings={"fault": fault})
    assert find_record(dispatcher.jobs, "parent").status == parent_status
    assert find_record(dispatcher.jobs, "child").status == child_status
    assert list_launched_methods(dispatcher) == ["parent"]


def test_exception_is_recorded_with_location_and_traceback(tmp_path):
    record = find_record(run_sweep(tmp_path, parent_settings={"fault": "raise"}).jobs, "parent")
    assert "toy_sweep.py, line" in record.reason and record.reason.endswith("RuntimeError: injected failure")
    assert "Traceback" in (tmp_path / "logs" / f"{record.job.path}.log").read_text()


def test_trial_without_objective_metric_fails_with_suggestion(tmp_path):
    jobs = run_sweep(tmp_path, trial_count=2, required_metric="error/absolut").jobs
    assert "did you mean error/absolute" in jobs.records[jobs.plan.searches[0].trials[0]].reason


def test_corrupt_parent_checkpoint_is_retrained(tmp_path, caplog):
    jobs = run_sweep(tmp_path).jobs
    expected = collect_results(jobs)
    checkpoint = tmp_path / find_record(jobs, "parent").checkpoint
    (checkpoint / "state.json").write_text("{")
    jobs.delete_record(find_record(jobs, "child").job.key)
    with caplog.at_level("INFO", "sweep"):
        dispatcher = run_sweep(tmp_path)
    assert str(checkpoint) in caplog.text
    assert list_launched_methods(dispatcher) == ["child", "parent", "child"]
    assert collect_results(dispatcher.jobs) == expected


def test_only_referenced_checkpoints_remain(tmp_path):
    dispatcher = create_dispatcher(tmp_path, trial_count=6)
    dispatcher.checkpoint_interval = 0
    InProcessExecutor().run(dispatcher)
    (parent,) = [record for record in dispatcher.jobs.records.values() if record.checkpoint]
    assert (parent.job.method, parent.job.stage) == ("parent", "confirm")
    assert list((tmp_path / "checkpoints").iterdir()) == [tmp_path / parent.checkpoint]

    (tmp_path / f"checkpoints/{parent.job.key}-0123abcd-1").mkdir()
    (tmp_path / "checkpoints/user-file").mkdir()
    dispatcher.checkpoints.delete_orphans()
    assert set((tmp_path / "checkpoints").iterdir()) == {
        tmp_path / parent.checkpoint,
        tmp_path / "checkpoints/user-file",
    }


def test_job_fails_after_four_lost_workers(tmp_path):
    dispatcher = create_dispatcher(tmp_path)
    while dispatcher.start_job("worker"):
        dispatcher.handle_lost_worker("worker", "killed")
    assert find_record(dispatcher.jobs, "parent").reason == "its worker died 4 times"


def test_out_of_memory_on_shared_gpu_is_retried_once(tmp_path):
    dispatcher = create_dispatcher(tmp_path, parent_settings={"fault": "memory"})
    dispatcher.shares_gpus = True
    InProcessExecutor().run(dispatcher)
    assert list_launched_methods(dispatcher) == ["parent", "parent"]
    assert find_record(dispatcher.jobs, "parent").status == "failed"


def test_out_of_memory_job_goes_only_to_whole_gpu(tmp_path):
    dispatcher = create_dispatcher(tmp_path, seed_count=3)
    dispatcher.shares_gpus = True
    large_job = dispatcher.start_job("first", whole_gpu=False).name
    dispatcher.handle_result("first", StepResult("out-of-memory"))
    assert dispatcher.count_whole_gpu_jobs() == 1
    assert dispatcher.start_job("fraction", whole_gpu=False).name != large_job
    assert dispatcher.start_job("whole", whole_gpu=True).name == large_job
    assert dispatcher.start_job("second whole", whole_gpu=True) is None
    assert dispatcher.count_whole_gpu_jobs() == 0


def test_longest_critical_path_starts_first(tmp_path):
    dispatcher = create_dispatcher(tmp_path, seed_count=2, trial_count=4, parallel_trials=2)
    paths = workload.compute_critical_paths(dispatcher.jobs, parallel_trials=2)
    seconds = {dispatcher.jobs.plan.jobs[key].name: value for key, value in paths.items()}
    # Before any report a step counts as a second. Trial 2 waits for trial 0, and the confirmation for trial 2.
    phase_seconds = (1 + workload.PRUNED_STEP_FRACTION + 1) * STEP_COUNT
    assert seconds["parabola child trial 0 for seed 1"] == pytest.approx(phase_seconds)
    assert seconds["parabola parent trial 0 for seed 2"] == pytest.approx(2 * phase_seconds)
    started = [spec.name for spec in map(dispatcher.start_job, "abcdef") if spec]
    assert started == [
        f"parabola parent trial {trial} for seed {seed}" for trial in (0, 1) for seed in (1, 2)
    ]


def test_duration_estimate_separates_steps_from_evaluations(tmp_path):
    dispatcher = create_dispatcher(tmp_path, child_fields={"settings": {"steps": 1000, "evaluations": 2}})
    dispatcher.start_job("first")
    for status, step, evaluation_seconds in (("running", 4, 30), ("complete", 8, 50)):
        metrics = {"step": step, "seconds": 2 + evaluation_seconds, "evaluation-seconds": evaluation_seconds}
        dispatcher.handle_result("first", StepResult(status, metrics))
    assert list(workload.estimate_job_seconds(dispatcher.jobs).values()) == [1000 * 0.5 + 2 * 40]
