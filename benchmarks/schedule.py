"""Simulates the driver's scheduling of a finished run's jobs on any number of workers."""

import heapq
import shutil
import tempfile

from analysis.evaluation.loader import create_evaluators
from analysis.run_store.run_directory import RunDirectory
from sweep.engine.job_queue import JobQueue
from sweep.experiments.planning import create_planner


def simulate_makespan(results, worker_count):
    """Return the seconds until the last job ends, if each job takes its recorded time.

    With an infinite `worker_count`, this is the length of the run's critical path.
    """
    # The queue rewrites the plan, so the simulation uses a copy of the run directory.
    with tempfile.TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("checkpoints", "tensorboard")
        shutil.copytree(results.run.store.root, directory, ignore=ignore, dirs_exist_ok=True)
        return _replay_jobs(RunDirectory.open(directory), results.run.records, worker_count)


def _replay_jobs(run, finished_records, worker_count):
    run.records.clear()
    queue = JobQueue(create_planner(run, create_evaluators(run)))
    clock = 0.0
    end_events = []
    while True:
        while len(end_events) < worker_count and (job := queue.pop()):
            heapq.heappush(end_events, (clock + finished_records[job.key].seconds, job.key))
        if not end_events:
            return clock
        clock, key = heapq.heappop(end_events)
        run.records[key] = finished_records[key]
        queue.release(finished_records[key].job)
        queue.refresh()
