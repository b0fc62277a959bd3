"""Resolution of the arguments that several commands share: `--task`, `--method` and `--out`."""

from collections.abc import Collection
from pathlib import Path

from analysis.evaluation.loader import TaskEvaluator
from analysis.model_selection.loader import SearchObjective
from analysis.run_store.job_records import Job
from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput, UnknownNameError


def select_task(run: RunDirectory, name: str | None) -> TaskEvaluator:
    """Return the evaluator of the task `name`, or of the run's only task if `name` is None.

    Raises:
        BadInput: The run has no such task, or `name` is None and the run has several.
    """
    task_names = list(run.manifest.tasks)
    if name is None:
        if len(task_names) > 1:
            raise BadInput(f"{run.store.location} has several tasks; give --task {' or '.join(task_names)}")
        name = task_names[0]
    if name not in task_names:
        raise UnknownNameError("task", name, task_names)
    return TaskEvaluator(run, name)


def select_best_job(objective: SearchObjective, method: str) -> Job:
    """Return the job of the seed of `method` that scores highest on `objective`. It has a checkpoint.

    Raises:
        BadInput: No seed of `method` has completed.
    """
    run, task = objective.evaluator.run, objective.evaluator.task
    keys = run.plan.methods[task][method]
    best_key = keys[objective.select_best_index(keys)]
    if run.get_status(best_key) != "complete" or not run.records[best_key].checkpoint:
        raise BadInput(
            f"no seed of {method} on {task} has finished with a usable model; "
            f"seed 1 is {run.get_status(keys[0])}"
        )
    return run.plan.jobs[best_key]


def check_output_directory(directory: Path, allowed_names: Collection[str] = ()) -> None:
    """Raise BadInput unless `directory` is absent, or contains only hidden files and `allowed_names`."""
    if not directory.exists():
        return
    if not directory.is_dir() or any(path.name not in allowed_names for path in directory.glob("[!.]*")):
        raise BadInput(f"{directory} already holds other files; give another --out")
