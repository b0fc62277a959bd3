"""Estimates the duration of the remaining jobs from the jobs that have reported."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple, Self

from analysis.run_store.job_records import Job, JobRecord, Plan
from analysis.run_store.job_store import JobStore
from sweep.engine.planner import REPLICATE_SEED_OFFSET

PRUNED_STEP_FRACTION = 0.6
"""The approximate fraction of its steps that a trial trains under ASHA."""


class _Timing(NamedTuple):
    """Steps and evaluations are timed separately, since a short job on a large data set is mostly evaluation."""

    seconds_per_step: float
    seconds_per_evaluation: float

    @classmethod
    def from_records(cls, records: list[JobRecord]) -> Self:
        evaluation_seconds = [
            row.get("evaluation-seconds", 0.0) for record in records for row in record.curve
        ]
        training_seconds = sum(record.seconds for record in records) - sum(evaluation_seconds)
        step_count = sum(record.steps for record in records)
        return cls(training_seconds / step_count, fmean(evaluation_seconds))

    def estimate_seconds(self, job: Job) -> float:
        step_count = job.settings["steps"]
        evaluation_count = min(job.settings["evaluations"], step_count)
        seconds = float(step_count * self.seconds_per_step + evaluation_count * self.seconds_per_evaluation)
        return seconds * PRUNED_STEP_FRACTION if job.search else seconds


def estimate_job_seconds(jobs: JobStore) -> dict[str, float]:
    """Return the expected duration of each job that has not ended, by key, in the order of the plan.

    A method without a report gets the mean timing of the others. Before any report, a step counts as one second.
    """
    records_by_method = defaultdict(list)
    for record in jobs.records.values():
        if record.steps:
            records_by_method[record.job.task, record.job.method].append(record)
    timings = {method: _Timing.from_records(records) for method, records in records_by_method.items()}
    default_timing = _Timing(seconds_per_step=1, seconds_per_evaluation=0)
    if timings:
        default_timing = _Timing(
            seconds_per_step=fmean(timing.seconds_per_step for timing in timings.values()),
            seconds_per_evaluation=fmean(timing.seconds_per_evaluation for timing in timings.values()),
        )
    return {
        key: timings.get((job.task, job.method), default_timing).estimate_seconds(job)
        for key, job in jobs.plan.jobs.items()
        if not jobs.has_ended(key)
    }


def compute_critical_paths(jobs: JobStore, parallel_trials: int) -> dict[str, float]:
    """Return, for each job that has not ended, the seconds from its start to the end of its last dependent."""
    dependencies = _find_dependencies(jobs.plan, parallel_trials)
    path_seconds = {}
    dependent_seconds: defaultdict[str, float] = defaultdict(float)
    # A plan is in topological order.
    for key, seconds in reversed(estimate_job_seconds(jobs).items()):
        path_seconds[key] = seconds + dependent_seconds[key]
        for dependency in dependencies[key]:
            dependent_seconds[dependency] = max(dependent_seconds[dependency], path_seconds[key])
    return path_seconds


def estimate_report_interval(jobs: JobStore, task: str, method: str) -> float | None:
    """Return the longest mean time between evaluations among a method's jobs, or else among all jobs."""
    reported = [record for record in jobs.records.values() if record.curve]
    peers = [record for record in reported if (record.job.task, record.job.method) == (task, method)]
    return max((record.seconds / len(record.curve) for record in peers or reported), default=None)


def _find_dependencies(plan: Plan, parallel_trials: int) -> dict[str, list[str]]:
    """A job depends on its parents, a trial on an earlier trial, and a confirmation run on its search."""
    dependencies = {key: list(job.parents.values()) for key, job in plan.jobs.items()}
    last_trials = {}
    for search in plan.searches:
        for earlier, later in zip(search.trials, search.trials[parallel_trials:], strict=False):
            dependencies[later].append(earlier)
        last_trials[search.task, search.method, search.seed] = search.trials[-parallel_trials:]
    for key, job in plan.jobs.items():
        if job.stage == "confirm":
            seed_number = job.seed % REPLICATE_SEED_OFFSET
            dependencies[key] += last_trials.get((job.task, job.method, seed_number), [])
    return dependencies
