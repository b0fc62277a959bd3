"""The progress of a run: job counts, remaining time, stalled jobs, failures and verdicts.

The state goes to the heartbeat, which `sweep status` reads, and each new event is logged once.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from analysis.evaluation.loader import TaskEvaluators
from analysis.hypothesis_testing.loader import load_hypothesis_tests
from analysis.hypothesis_testing.sequential_test import TestResult
from analysis.report.formatting import format_interval
from analysis.run_store.heartbeat import Heartbeat, format_duration, format_progress
from analysis.run_store.run_directory import RunDirectory
from search_spaces.progress import ProgressCallback, report_progress
from sweep.engine import workload
from sweep.engine.dispatcher import Dispatcher, RunningJob
from sweep.formatting import VERDICT_STYLES

logger = logging.getLogger(__name__)

# A job is stalled after no report for the timeout and for this multiple of its peers' report interval.
STALL_TIMEOUT_SECONDS = float(os.environ.get("SWEEP_SILENT_SECONDS", 60))
STALL_FACTOR = 10

# An update reads every job, so the pause between updates grows with the duration of one.
MIN_UPDATE_INTERVAL_SECONDS = 1.0
UPDATE_INTERVAL_FACTOR = 50


class ProgressMonitor:
    """Keeps `heartbeat` up to date while `dispatcher` trains the jobs of `run`.

    Verdicts that the run has already reached go to the heartbeat, and are not logged.
    """

    def __init__(
        self, run: RunDirectory, evaluators: TaskEvaluators, dispatcher: Dispatcher, heartbeat: Heartbeat
    ) -> None:
        self.run = run
        self.evaluators = evaluators
        self.dispatcher = dispatcher
        self.heartbeat = heartbeat
        self._reported_rows: set[tuple[int, int]] = set()
        """The indices of the hypothesis and of the row, for each verdict in the heartbeat."""
        self._logged_reasons: set[str] = set()
        self._stall_warnings: dict[str, str] = {}
        """By job key."""
        self._next_update_time = 0.0
        self._progress_callback: ProgressCallback | None = None
        self.update(slots=1, log_verdicts=False)

    @contextmanager
    def show_progress(self) -> Iterator[None]:
        """Within this context, `poll` reports a progress line through `search_spaces.progress`."""
        try:
            with report_progress() as self._progress_callback:
                yield
        finally:
            self._progress_callback = None

    def poll(self, slots: int) -> None:
        """Call `update` and report the progress line, unless the last update was too recent."""
        start_time = time.monotonic()
        if start_time < self._next_update_time:
            return
        self.update(slots)
        update_seconds = time.monotonic() - start_time
        self._next_update_time = start_time + max(
            MIN_UPDATE_INTERVAL_SECONDS, UPDATE_INTERVAL_FACTOR * update_seconds
        )
        if self._progress_callback:
            self._progress_callback(self._format_progress_line(), self.heartbeat.done, self.heartbeat.total)

    def update(self, slots: int, *, log_verdicts: bool = True) -> None:
        """Recompute the heartbeat, and log new stalls, failures and verdicts.

        Args:
            slots: The number of jobs that can train at once, for the estimate of the remaining time.
            log_verdicts: If False, new verdicts go only to the heartbeat.
        """
        jobs = self.run.plan.jobs
        self.heartbeat.done = sum(self.run.has_ended(key) for key in jobs)
        self.heartbeat.total = len(jobs)
        self._update_running_jobs()
        self._update_failures()
        self.heartbeat.seconds_left = self._estimate_remaining_seconds(slots)
        for verdict, line in self._collect_new_verdicts():
            self.heartbeat.verdicts.append(line)
            if log_verdicts:
                logger.info(line, extra={"style": VERDICT_STYLES.get(verdict)})

    def _format_progress_line(self) -> str:
        line = format_progress(self.heartbeat)
        warnings = list(self._stall_warnings.values())
        if warnings:
            line += f"; {warnings[0]}"
        if len(warnings) > 1:
            line += f" (and {len(warnings) - 1} more)"
        return line

    def _update_running_jobs(self) -> None:
        stall_warnings, descriptions = {}, []
        for running in self.dispatcher.running.values():
            warning = self._get_stall_warning(running)
            if warning is None:
                descriptions.append(running.describe())
                continue
            stall_warnings[running.job.key] = warning
            if running.job.key not in self._stall_warnings:
                logger.warning(f"This job may hang: {warning}")
        self._stall_warnings = stall_warnings
        self.heartbeat.training = [*stall_warnings.values(), *descriptions]

    def _get_stall_warning(self, running: RunningJob) -> str | None:
        """Return a description of the job if it is stalled, else None."""
        silent_seconds = time.monotonic() - running.last_report_time
        if silent_seconds < STALL_TIMEOUT_SECONDS:
            return None
        peer_interval = workload.estimate_report_interval(self.run, running.job.task, running.job.method)
        if peer_interval is None or silent_seconds < STALL_FACTOR * peer_interval:
            return None
        return (
            f"{running.describe()}, silent for {format_duration(silent_seconds)} where others report within "
            f"{format_duration(max(peer_interval, 1))}"
        )

    def _update_failures(self) -> None:
        """Log each distinct reason once, however many jobs or workers it affects."""
        failures = self.run.failures
        self.heartbeat.failures = [f"{record.job.name}: {record.reason}" for record in failures]
        for record in failures:
            if record.reason not in self._logged_reasons:
                self._logged_reasons.add(record.reason)
                logger.error(f"Failed: {record.job.name}: {record.reason}")
        for reason in self.dispatcher.quarantined.values():
            if reason not in self._logged_reasons:
                self._logged_reasons.add(reason)
                logger.warning(f"A worker is quarantined, and its jobs are rescheduled: {reason}")

    def _estimate_remaining_seconds(self, slots: int) -> float | None:
        """Return None while a job is stalled, and before any job has been timed."""
        if self._stall_warnings or not any(record.steps for record in self.run.records.values()):
            return None
        return sum(workload.estimate_job_seconds(self.run).values()) / max(slots, 1)

    def _collect_new_verdicts(self) -> Iterator[tuple[str, str]]:
        """Yield each verdict that has become final since the last call, with its description."""
        for test_index, test in enumerate(load_hypothesis_tests(self.run, self.evaluators)):
            hypothesis = test.hypothesis
            row_ids = [(test_index, row_index) for row_index in range(len(test.list_rows()))]
            if self._reported_rows.issuperset(row_ids):
                continue
            for row_id, (comparison, metric, result) in zip(row_ids, test.list_results(), strict=True):
                if row_id in self._reported_rows or not self._is_final(result):
                    continue
                self._reported_rows.add(row_id)
                arm = hypothesis.get_display_name(comparison.arm)
                baseline = hypothesis.get_display_name(comparison.baseline)
                effect = format_interval(metric, *result.effect, signed=True)
                description = (
                    f"{hypothesis.name} on {hypothesis.task}, {arm} against {baseline}, {metric} {effect}"
                )
                yield result.verdict, f"{result.verdict}: {description}"

    def _is_final(self, result: TestResult) -> bool:
        if result.verdict == "inconclusive":
            # Before the last interim analysis, more seeds may still be planned for its arms.
            max_seed_count = self.run.manifest.interim_analyses[-1].seed_count
            return result.seed_count >= max_seed_count or self.dispatcher.is_finished
        return result.verdict not in ("pending", "unmeasured")
