"""The tables of jobs and of their training cost: `trials`, `curves` and `savings`."""

import json
from collections import defaultdict
from itertools import chain

import pandas as pd

from analysis.evaluation.loader import TaskEvaluators
from analysis.model_selection.loader import load_search_objective
from analysis.run_store.job_records import Plan
from analysis.run_store.run_directory import RunDirectory

CURVE_COLUMNS = ("key", "task", "method", "stage", "seed", "step", "measure", "value")


def get_lineage(plan: Plan, key: str) -> set[str]:
    """Return `key` and the keys of all the job's ancestors."""
    parents = plan.jobs[key].parents.values() if key in plan.jobs else ()
    return {key}.union(*(get_lineage(plan, parent) for parent in parents))


def count_total_steps(plan: Plan, key: str) -> int:
    """Return a job's planned steps, including those of its earlier phases."""
    return sum(plan.jobs[phase].settings["steps"] for phase in get_lineage(plan, key) if phase in plan.jobs)


def count_earlier_steps(plan: Plan, key: str) -> int:
    """Return the planned steps of a job's earlier phases."""
    return count_total_steps(plan, key) - int(plan.jobs[key].settings["steps"])


def build_trials_table(run: RunDirectory, evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return one row per planned job."""
    arms_by_job = _find_arms_by_job(run)
    rows = []
    for key, job in run.plan.jobs.items():
        record = run.records.get(key)
        objective = load_search_objective(evaluators[job.task], job.method)
        rows.append(
            {
                "key": key,
                "task": job.task,
                "method": job.method,
                "arms": "; ".join(dict.fromkeys(arms_by_job[key])),
                "stage": job.stage,
                "seed": job.seed,
                "status": run.get_status(key),
                "steps": record.steps if record else 0,
                "seconds": record.seconds if record else 0.0,
                "device": record.device if record else "",
                "score": objective.load_latest_score(key),
                "label": job.label,
                "settings": json.dumps(job.settings),
                "error": record.reason if record else "",
            }
        )
    return pd.DataFrame(rows)


def build_curves_table(run: RunDirectory, evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return one row per job, evaluation and logged metric."""
    rows = [
        (key, job.task, job.method, job.stage, job.seed, int(evaluation["step"]), name, value)
        for key, job in run.plan.jobs.items()
        if key in run.records
        for evaluation in evaluators[job.task].load_curve(key)
        for name, value in evaluation.items()
        if name != "step"
    ]
    frame = pd.DataFrame(rows, columns=CURVE_COLUMNS)
    earlier_steps = {key: count_earlier_steps(run.plan, key) for key in run.plan.jobs}
    return frame.assign(total_step=frame["step"] + frame["key"].map(earlier_steps))


def build_savings_table(run: RunDirectory) -> pd.DataFrame:
    """Return each task's saved steps, relative to a sweep without pruning and without shared jobs."""
    rows = []
    for task in run.manifest.tasks:
        records = {
            key: run.records[key]
            for key, job in run.plan.jobs.items()
            if job.task == task and key in run.records
        }
        unshared_steps = sum(
            records[phase].steps
            for key in _list_requested_jobs(run.plan, task)
            if key in records
            for phase in get_lineage(run.plan, key)
            if phase in records
        )
        trained_steps = sum(record.steps for record in records.values())
        pruned = [record for record in records.values() if record.status == "stopped"]
        rows.append(
            {
                "task": task,
                "jobs": len(records),
                "stopped": len(pruned),
                "steps_trained": trained_steps,
                "steps_saved_by_asha": sum(record.job.settings["steps"] - record.steps for record in pruned),
                "steps_saved_by_sharing": unshared_steps - trained_steps,
                "seconds": sum(record.seconds for record in records.values()),
            }
        )
    return pd.DataFrame(rows)


def _find_arms_by_job(run: RunDirectory) -> defaultdict[str, list[str]]:
    """Return, by job key, each `HYPOTHESIS/ARM` that uses the job directly or as an earlier phase."""
    arms_by_job = defaultdict(list)
    for hypothesis, arms in zip(run.manifest.hypotheses, run.plan.arms, strict=True):
        for arm, seeds in arms.items():
            for key in chain.from_iterable(seeds):
                for phase in get_lineage(run.plan, key):
                    arms_by_job[phase].append(f"{hypothesis.name}/{hypothesis.get_display_name(arm)}")
    return arms_by_job


def _list_requested_jobs(plan: Plan, task: str) -> list[str]:
    """Return a key for each trial, each use by an arm, and each remaining seed of the task's methods."""
    keys = [key for search in plan.searches for key in search.trials]
    keys += [key for arms in plan.arms for seeds in arms.values() for key in chain.from_iterable(seeds)]
    listed_keys = set(keys)
    return keys + [key for seeds in plan.methods[task].values() for key in seeds if key not in listed_keys]
