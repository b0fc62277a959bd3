"""Hands ready jobs to an executor, and records their results. It is the only writer of job records."""

import logging
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analysis.run_store.job_records import Curve, Job, JobRecord, Status
from analysis.run_store.job_store import LOG_DIRECTORY
from search_spaces.errors import UnknownNameError
from search_spaces.redaction import remove_credentials
from sweep.engine.checkpoints import CheckpointManager, create_checkpoint_template
from sweep.engine.derived_metrics import backfill_derived_metrics
from sweep.engine.interfaces import JobCallback, Launcher
from sweep.engine.job_queue import JobQueue
from sweep.engine.planner import Planner
from sweep.engine.search import Pruner
from trainables.execution.messages import JobSpec, StepResult

logger = logging.getLogger(__name__)

MAX_LOST_WORKERS = 3
"""A job fails when it has lost more workers than this."""
CHECKPOINT_INTERVAL_SECONDS = float(os.environ.get("SWEEP_CHECKPOINT_SECONDS", 15))
"""A running job is checkpointed at its first evaluation after this interval."""


@dataclass(kw_only=True)
class RunningJob:
    """The driver's state of one attempt at a job."""

    job: Job
    checkpoint_template: str
    pruner: Pruner | None
    curve: Curve = field(default_factory=list)
    series: dict[str, list[Any]] = field(default_factory=dict)
    checkpoint: str | None = None
    start_time: float = field(default_factory=time.monotonic)
    last_report_time: float = field(default_factory=time.monotonic)

    def describe(self) -> str:
        step = self.curve[-1]["step"] if self.curve else 0
        return f"{self.job.name}: step {step:.0f} of {self.job.settings['steps']}"


class Dispatcher:
    """The engine's interface to an executor.

    For each free worker, an executor calls `start_job` with an id for the attempt. It then passes each of the
    attempt's results to `handle_result`, until that returns False.

    Attributes:
        running: The attempts in progress, by id.
        quarantined: By id, the attempts that only occupy a worker whose GPU is unusable, each with the reason.
        shares_gpus: Set by the executor if jobs get a fraction of a GPU. A job that then runs out of memory is
            retried on a whole one.
        whole_gpu_keys: The jobs that are retried in that way.
    """

    def __init__(self, planner: Planner, launcher: Launcher, callbacks: Sequence[JobCallback] = ()) -> None:
        self.planner = planner
        self.jobs = planner.jobs
        self.launcher = launcher
        self.callbacks = callbacks
        self.checkpoints = CheckpointManager(planner)
        self.queue = JobQueue(planner, lambda: backfill_derived_metrics(self.jobs, launcher))
        self.checkpoint_interval = CHECKPOINT_INTERVAL_SECONDS
        self.running: dict[str, RunningJob] = {}
        self.quarantined: dict[str, str] = {}
        self.shares_gpus = False
        self.whole_gpu_keys: set[str] = set()
        self._lost_worker_counts: Counter[str] = Counter()

    @property
    def is_finished(self) -> bool:
        return not self.running and not self.queue.has_more_than(0)

    def count_whole_gpu_jobs(self) -> int:
        """Return how many ready jobs wait for a whole GPU."""
        return sum(key in self.queue for key in self.whole_gpu_keys if not self.jobs.has_ended(key))

    def start_job(self, attempt_id: str, whole_gpu: bool | None = None) -> JobSpec | None:
        """Start an attempt at the ready job with the highest priority.

        Args:
            attempt_id: Identifies the attempt in later calls.
            whole_gpu: If given, consider only the jobs that need a whole GPU, or only those that do not.

        Returns:
            What to send to the worker, or None if no job is ready.
        """
        job = self.queue.pop(lambda key: whole_gpu is None or whole_gpu == (key in self.whole_gpu_keys))
        if job is None:
            return None
        running = RunningJob(
            job=job, checkpoint_template=create_checkpoint_template(job), pruner=self.queue.create_pruner(job)
        )
        self._restore_progress(running)
        self.running[attempt_id] = running
        logger.debug("Starting job %s (%s) from checkpoint %s", job.key, job.name, running.checkpoint)

        store, records = self.jobs.store, self.jobs.records
        return JobSpec(
            name=job.name,
            launch=self.launcher.build_launch(job),
            seed=job.seed,
            step_count=job.settings["steps"],
            parent_uris={
                name: store.get_uri(records[key].checkpoint or "") for name, key in job.parents.items()
            },
            resume_uri=store.get_uri(running.checkpoint) if running.checkpoint else None,
            evaluation_count=len(running.curve),
            checkpoint_uri_template=store.get_uri(running.checkpoint_template),
            checkpoint_interval=self.checkpoint_interval,
            keep_final_checkpoint=self.checkpoints.should_keep(job.key),
        )

    def handle_result(self, attempt_id: str, result: StepResult) -> bool:
        """Record one result of an attempt, and return whether the attempt continues.

        Raises:
            OSError: If the worker could not write a checkpoint.
        """
        if result.status == "unusable":
            return self._update_quarantine(attempt_id, result.reason)
        job = self.running[attempt_id].job
        logger.debug("Job %s: %s", job.key, result.summary)
        if result.captured_output:
            self._append_log(job, result.captured_output)
        match result.status:
            case "unwritable":
                raise OSError(result.reason)
            case "unreadable":
                self.checkpoints.invalidate(job, result.reason)
                self._end_attempt(attempt_id)
            case "out-of-memory" if self.shares_gpus and job.key not in self.whole_gpu_keys:
                self.whole_gpu_keys.add(job.key)
                self._end_attempt(attempt_id)
            case "failed" | "out-of-memory":
                self._fail_job(attempt_id, result.reason, result.traceback)
            case status:
                return self._handle_evaluation(attempt_id, status, result)
        return False

    def handle_lost_worker(self, attempt_id: str, error: str) -> None:
        """Requeue the job of a worker that has died. It resumes from its last checkpoint."""
        self.quarantined.pop(attempt_id, None)
        if attempt_id not in self.running:
            return
        key = self.running[attempt_id].job.key
        logger.debug("The worker of job %s died: %s", key, error)
        self._lost_worker_counts[key] += 1
        if self._lost_worker_counts[key] > MAX_LOST_WORKERS:
            self._fail_job(attempt_id, f"its worker died {self._lost_worker_counts[key]} times", error)
        else:
            self._end_attempt(attempt_id)

    def _restore_progress(self, running: RunningJob) -> None:
        """Load the curve and series of an interrupted job, up to its checkpoint."""
        record = self.jobs.records.get(running.job.key)
        if record is None or not record.checkpoint:
            return
        running.curve = list(record.curve)
        running.checkpoint = record.checkpoint
        for name, values in self.jobs.read_outputs(running.job.key).items():
            if name in self.launcher.series_names:
                running.series[name] = list(values[: len(record.curve)])

    def _update_quarantine(self, attempt_id: str, reason: str) -> bool:
        """Requeue the attempt's job, and keep its worker occupied for as long as it reports a `reason`."""
        if attempt_id in self.running:
            self._end_attempt(attempt_id)
        if reason and not self.is_finished:
            self.quarantined[attempt_id] = reason
            return True
        self.quarantined.pop(attempt_id, None)
        return False

    def _handle_evaluation(self, attempt_id: str, status: Status, result: StepResult) -> bool:
        running = self.running[attempt_id]
        running.last_report_time = time.monotonic()
        job = running.job
        template = self.planner.get_template(job)
        metrics = result.metrics | self.launcher.derive_metrics(job, result.outputs)
        if running.curve:
            metrics["seconds"] += running.curve[-1]["seconds"]

        required_metric = template.objective.required_metric
        if (
            job.stage == "tune"
            and status != "diverged"
            and required_metric
            and required_metric not in metrics
        ):
            error = UnknownNameError("score", required_metric, metrics)
            self._fail_job(attempt_id, f"its trials cannot be ranked: {error}")
            return False

        running.curve.append(metrics)
        for name in result.outputs.keys() & self.launcher.series_names:
            running.series.setdefault(name, []).append(result.outputs[name])
        for callback in self.callbacks:
            callback.on_evaluation(job, metrics, result.outputs)

        if status == "running" and running.pruner:
            scores = template.objective.compute_scores(running.curve, running.series)
            if not running.pruner.observe(job.key, scores):
                status = "stopped"
        if result.has_checkpoint or status != "running":
            self._save_record(running, status, result)
        if status != "running":
            self._end_attempt(attempt_id)
        return status == "running"

    def _save_record(self, running: RunningJob, status: Status, result: StepResult) -> None:
        """Write the job's record, and then delete the checkpoints that it no longer references."""
        job = running.job
        checkpoints = [running.checkpoint] if running.checkpoint else []
        running.checkpoint = None
        if result.has_checkpoint:
            checkpoints.append(running.checkpoint_template.format(evaluation=len(running.curve)))
            if status != "stopped":
                running.checkpoint = checkpoints.pop()

        previous_record = self.jobs.records.get(job.key)
        previous_dependencies = previous_record.dependencies if previous_record else {}
        record = JobRecord(
            job=job,
            status=status,
            curve=running.curve,
            checkpoint=running.checkpoint,
            derived_metric_digests=self.launcher.get_derived_metric_digests(job),
            device=result.device,
            dependencies=previous_dependencies | result.dependencies,
        )
        stacked_series = {name: np.stack(values) for name, values in running.series.items()}
        self.jobs.save_record(record, result.outputs | stacked_series)
        for path in checkpoints:
            self.jobs.store.delete_directory(path)

    def _append_log(self, job: Job, text: str) -> None:
        store = self.jobs.store
        name = f"{LOG_DIRECTORY}/{job.path}.log"
        content = store.read(name, bytes) if store.exists(name) else b""
        store.write(name, content + remove_credentials(text).encode(errors="backslashreplace"))

    def _fail_job(self, attempt_id: str, reason: str, traceback: str = "") -> None:
        job = self.running[attempt_id].job
        self._append_log(job, traceback or f"{reason}\n")
        self.jobs.save_record(JobRecord(job=job, status="failed", reason=reason))
        self._end_attempt(attempt_id)

    def _end_attempt(self, attempt_id: str) -> None:
        job = self.running.pop(attempt_id).job
        for callback in self.callbacks:
            callback.on_attempt_end(job)
        self.queue.release(job)
