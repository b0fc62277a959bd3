"""A priority queue of the jobs that can start now, kept in step with the plan."""

import time
from collections.abc import Callable

from analysis.run_store.job_records import RETRYABLE_STATUSES, Job, JobRecord, Search
from sweep.engine.planner import Planner
from sweep.engine.search import Pruner, SearchState
from sweep.engine.workload import compute_critical_paths

MAX_PLANNING_FRACTION = 0.05
"""While the queue has jobs to spare, replanning takes at most this fraction of the driver's time."""


class JobQueue:
    """Hands out ready jobs, the one with the longest critical path first.

    Args:
        planner: Builds the plan.
        update_records: Called after each planning pass. It returns whether it changed a record, in which case
            the pass is repeated.
    """

    def __init__(self, planner: Planner, update_records: Callable[[], bool] = lambda: False) -> None:
        self.planner = planner
        self.jobs = planner.jobs
        self._update_records = update_records
        self._search_states: dict[str, SearchState] = {}
        self._ready: dict[str, Job] = {}
        self._running_keys: set[str] = set()
        self._is_stale = True
        self._next_refresh_time = 0.0
        self.refresh()

    def __contains__(self, key: str) -> bool:
        if self._is_stale and key not in self._ready:
            self.refresh()
        return key in self._ready

    def has_more_than(self, count: int) -> bool:
        """Return whether more than `count` jobs are ready."""
        if self._is_stale and (len(self._ready) <= count or time.monotonic() > self._next_refresh_time):
            self.refresh()
        return len(self._ready) > count

    def pop(self, accepts_key: Callable[[str], bool] = lambda key: True) -> Job | None:
        """Remove and return the first ready job whose key is accepted, or None. Call `release` when it stops."""
        while self.has_more_than(0):
            key = next(filter(accepts_key, self._ready), None)
            if key is None:
                break
            job = self._ready.pop(key)
            # A parent's record may have been deleted since the job was queued.
            if self._have_parents_ended(job):
                self._running_keys.add(key)
                return job
        return None

    def release(self, job: Job) -> None:
        """Note that a job no longer runs. Unless it has ended, it is queued again."""
        self._running_keys.discard(job.key)
        self._is_stale = True

    def create_pruner(self, job: Job) -> Pruner | None:
        """Return the pruner for an attempt at a job, or None if the job is never pruned."""
        if job.search is None:
            return None
        search = next(search for search in self.jobs.plan.searches if search.id == job.search)
        return self._get_search_state(search).create_pruner(search, search.trials.index(job.key))

    def refresh(self) -> None:
        """Replan until the plan is stable, store it, and rebuild the queue."""
        start_time = time.monotonic()
        stored_plan = self.jobs.plan
        self.planner.build_plan()
        while (
            self._update_records()
            or self._sample_due_proposals()
            or self._resolve_missing_parents()
            or self._invalidate_missing_checkpoints()
        ):
            self.planner.build_plan()
        if self.jobs.plan != stored_plan:
            self.jobs.save_plan()

        priorities = compute_critical_paths(self.jobs, self.planner.config.parallel_trials)
        ordered = sorted(self._list_unblocked_jobs(), key=lambda job: -priorities[job.key])
        self._ready = {job.key: job for job in ordered if job.key not in self._running_keys}
        self._is_stale = False
        self._next_refresh_time = start_time + (time.monotonic() - start_time) / MAX_PLANNING_FRACTION

    def _have_parents_ended(self, job: Job) -> bool:
        return all(self.jobs.has_ended(key) for key in job.parents.values())

    def _list_unblocked_jobs(self) -> list[Job]:
        return [
            job
            for job in self.jobs.plan.jobs.values()
            if not job.provisional
            and not self.jobs.has_ended(job.key)
            and self._have_parents_ended(job)
            and job.key not in self.planner.blocked_keys
        ]

    def _sample_due_proposals(self) -> bool:
        for search, trial_index in self.planner.due_proposals:
            settings = self._get_search_state(search).sample_settings(search, trial_index)
            self.planner.save_proposal(search, trial_index, settings)
        return bool(self.planner.due_proposals)

    def _resolve_missing_parents(self) -> bool:
        """End each job whose parent has no result, and retrain each parent whose checkpoint was not kept."""
        has_changed = False
        for job in self._list_unblocked_jobs():
            for parent_key in job.parents.values():
                parent = self.jobs.records.get(parent_key)
                if parent is None or parent.checkpoint or self.jobs.has_ended(job.key):
                    continue
                reason = f"its parent {parent.job.name} has the status {parent.status}"
                if parent.status == "diverged":
                    self.jobs.save_record(JobRecord(job=job, status="diverged", reason=reason))
                elif parent.status in RETRYABLE_STATUSES:
                    self.jobs.save_record(JobRecord(job=job, status="skipped", reason=reason))
                else:
                    self.jobs.delete_record(parent_key)
                has_changed = True
        return has_changed

    def _invalidate_missing_checkpoints(self) -> bool:
        """Retrain each job that finished before any experiment asked for its checkpoint."""
        keys = [
            key
            for key in self.planner.checkpointed_keys
            if self.jobs.get_status(key) == "complete" and not self.jobs.records[key].checkpoint
        ]
        for key in keys:
            self.jobs.delete_record(key)
        return bool(keys)

    def _get_search_state(self, search: Search) -> SearchState:
        if search.id not in self._search_states:
            template = self.planner.get_template(search)
            self._search_states[search.id] = SearchState(
                self.jobs, template, self.planner.config.parallel_trials
            )
        return self._search_states[search.id]
