"""Logs what has changed since the previous command in a run directory, and why jobs are trained again."""

import logging
from collections import Counter

import numpy as np

from analysis.evaluation.labels import TrainingLabels
from analysis.run_store.job_records import RETRYABLE_STATUSES, compute_digest
from analysis.run_store.manifest import Manifest, TaskInfo
from analysis.run_store.run_directory import RunDirectory
from search_spaces.text import format_list, pluralize
from sweep.config.prepare import PreparedRun
from sweep.config.prepared_task import PreparedTask
from sweep.labels import migration
from trainables.user_code.versions import VERSION_SUFFIX

logger = logging.getLogger(__name__)


def log_label_changes(name: str, task: PreparedTask) -> None:
    """Log the labels that this run adds, changes, deletes or cannot use."""
    if summary := task.history.describe_changes():
        training_count = len(TrainingLabels.from_index(task.pair.image_index).indices)
        logger.info("%s: %s %s are for training.", name, summary, f"{training_count:,}")
    for warning in task.history.warnings:
        logger.warning("%s: %s", name, warning)


def log_task_changes(previous: Manifest, prepared: PreparedRun) -> None:
    """Log each task whose inputs have changed since `previous`, and each that this run omits."""
    earlier_tasks = prepared.manifest.earlier_tasks
    for name, task in prepared.tasks.items():
        if name in earlier_tasks and (reason := _explain_retraining(earlier_tasks[name], task)):
            logger.info("%s: %s, so the models are trained again.", name, reason)
    for name in previous.tasks:
        if name in earlier_tasks and name not in prepared.tasks:
            logger.info("%s is left out of the report now. This brings it back: %s", name, previous.command)


def log_code_changes(run: RunDirectory) -> None:
    """Log, for each task, the finished jobs whose code or libraries have changed."""
    finished_counts = Counter(
        (record.job.task, record.job.method, record.job.code)
        for key, record in run.records.items()
        if run.has_ended(key) and record.status not in RETRYABLE_STATUSES
    )
    for name, task in run.manifest.tasks.items():
        previous = run.manifest.earlier_tasks.get(name)
        if previous is None or migration.needs_migration(previous):
            continue
        changed_keys: set[str] = set()
        invalidated_jobs = []
        for method, info in task.methods.items():
            previous_digests = previous.methods.get(method, info).code_digests
            job_count = finished_counts[name, method, compute_digest(previous_digests)]
            if previous_digests != info.code_digests and job_count:
                changed_keys.update(key for key, _ in previous_digests.items() ^ info.code_digests.items())
                invalidated_jobs.append(f"{pluralize(job_count, 'job')} of {method}")
        if invalidated_jobs:
            logger.warning(
                "%s: %s invalidates %s. Their results stay in the run directory, and are no longer used.",
                name,
                _describe_code_change(changed_keys),
                ", ".join(invalidated_jobs),
            )


def log_overridden_labels(run: RunDirectory) -> None:
    """Log how many of the data set's labels are overridden by different user-supplied labels."""
    for name in run.manifest.tasks:
        labels = run.get_labels(name)
        is_overridden = (labels["values"] != labels["from_data"]) & ~np.isnan(labels["from_data"])
        if is_overridden.any():
            count = pluralize(int(is_overridden.sum()), "label")
            logger.warning(
                "%s: the tables use %s from `sweep score` or --labels, not the data's.", name, count
            )


def _explain_retraining(previous: TaskInfo, task: PreparedTask) -> str | None:
    current = task.info
    if migration.needs_migration(previous):
        return migration.RETRAINING_REASON
    if previous.content_digests != current.content_digests:
        return _describe_target_change(task)
    if previous.digest == current.digest:
        return None
    if previous.notes != current.notes:
        before = "; ".join(previous.notes) or "no backbone"
        after = "; ".join(current.notes) or "none"
        return f"it had {before}, and now has {after}"
    return (
        "the backbone's weights, code or output, a library under it, or a setting of the images has changed"
    )


def _describe_target_change(task: PreparedTask) -> str:
    previous_index = task.history.previous_index
    current_ids = set(task.pair.image_index["image_ids"].tolist())
    previous_ids = set(previous_index["image_ids"].tolist()) if previous_index else current_ids
    if previous_ids == current_ids:
        return "the target's splits have changed"
    gained = pluralize(len(current_ids - previous_ids), "image")
    return f"the target has gained {gained} and lost {len(previous_ids - current_ids):,}"


def _describe_code_change(changed_keys: set[str]) -> str:
    """Describe changed keys of `MethodInfo.code_digests`, each of which is a module or a library version."""
    versions = sorted(key for key in changed_keys if key.endswith(VERSION_SUFFIX))
    modules = sorted(changed_keys.difference(versions))
    causes = []
    if versions:
        causes.append(f"the new {format_list(versions)}")
    if modules:
        causes.append(f"the edit to {format_list(modules)}")
    return ", with ".join(causes)
