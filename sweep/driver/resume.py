"""Starts or resumes a run directory: checks its compatibility, then stores the manifest and the labels."""

import logging
import re

from analysis.run_store.filesystem import FileStore
from analysis.run_store.heartbeat import Heartbeat
from analysis.run_store.image_index import write_image_index
from analysis.run_store.job_records import RETRYABLE_STATUSES, JobRecord
from analysis.run_store.job_store import PLAN_FILE
from analysis.run_store.manifest import Manifest, TaskInfo
from analysis.run_store.run_directory import BACKBONE_DIRECTORY, HEARTBEAT_FILE, MANIFEST_FILE, RunDirectory
from search_spaces.errors import BadInput
from search_spaces.filesystem import PARTIAL_SUFFIX_PATTERN
from search_spaces.text import format_list, pluralize
from sweep.config.prepare import PreparedRun
from sweep.config.prepared_task import PreparedTask
from sweep.driver import change_log
from sweep.driver.lock import LOCK_FILE
from sweep.engine.stale_jobs import find_stale_jobs
from sweep.labels import migration
from sweep.labels.history import read_resumable_manifest
from trainables.datasets.backbones.loading import compute_weights_digest
from trainables.datasets.cache import get_cache_directory
from trainables.datasets.preparation import TARGET_IMAGES
from trainables.datasets.sample_index import build_sample_index
from trainables.task import Backbone

logger = logging.getLogger(__name__)

FILES_BEFORE_MANIFEST = re.compile(
    rf"{LOCK_FILE}|{HEARTBEAT_FILE}|({HEARTBEAT_FILE}|{MANIFEST_FILE}){PARTIAL_SUFFIX_PATTERN}|\.DS_Store"
)
"""The files that a directory can have if its driver was killed before it wrote the manifest."""


def check_run_directory(store: FileStore, prepared: PreparedRun) -> Manifest | None:
    """Check that `prepared` can be stored in `store`. Nothing is written.

    Returns:
        The stored manifest, or None if the directory has neither jobs nor labels to keep.

    Raises:
        BadInput: If the directory has unrelated files, or results for other data or another task.
    """
    previous = read_resumable_manifest(store)
    if previous is None:
        _check_is_empty(store)
        return None
    has_labels = any(task.history.previous_labels for task in prepared.tasks.values())
    if not (store.list_names("jobs") or has_labels):
        return None
    previous_tasks = _merge_previous_tasks(previous, prepared)
    for name, task in prepared.tasks.items():
        change = _find_incompatible_change(previous_tasks[name], task) if name in previous_tasks else None
        if change:
            remedy = "give another --out"
            if has_labels:
                remedy += f". `sweep labels {store.location}` exports its labels, for --labels in the new run"
            raise BadInput(
                f"since {store.location} was started, {change} in {name} changed. "
                f"Results are never mixed: {remedy}"
            )
    if previous_tasks.keys().isdisjoint(prepared.study_task_names):
        raise BadInput(
            f"{store.location} holds the results of another task ({', '.join(previous.tasks)}), whose report "
            "and models this run would replace; give another --out"
        )
    return previous


def reopen_run(store: FileStore, prepared: PreparedRun) -> RunDirectory:
    """Return the records in `store` under the new manifest, and log what has changed. Nothing is written.

    Raises:
        BadInput: If `check_run_directory` does.
    """
    manifest = prepared.manifest
    previous = check_run_directory(store, prepared)
    run = RunDirectory(store, manifest)
    for name, task in prepared.tasks.items():
        run.set_labels(name, task.pair.image_index, task.history.state)
        change_log.log_label_changes(name, task)
    if previous:
        manifest.hardware = previous.hardware
        manifest.earlier_tasks = _merge_previous_tasks(previous, prepared)
        manifest.stores_images &= previous.stores_images
        if any(record.job.stage == "confirm" for record in run.records.values()):
            manifest.declared_analyses = previous.declared_analyses
        change_log.log_task_changes(previous, prepared)
        change_log.log_code_changes(run)
    change_log.log_overridden_labels(run)
    _invalidate_stale_jobs(run)
    return run


def start_run(run: RunDirectory, prepared: PreparedRun) -> None:
    """Store the manifest, labels, sample indexes and backbones, and delete the records of jobs to retry.

    Args:
        run: The result of `reopen_run`. The caller must hold its lock.
        prepared: The run to start.
    """
    run.discard_corrupt_outputs(list(run.records))
    for key, record in list(run.records.items()):
        if record.status in RETRYABLE_STATUSES:
            run.delete_record(key)
    run.store.delete(PLAN_FILE)
    # In a new directory the manifest is written first, to mark it as a run directory. Otherwise it is written
    # after the labels, because it may name a new label store, which must be complete by then.
    if not run.store.exists(MANIFEST_FILE):
        run.save_manifest()
    for name, task in prepared.tasks.items():
        _store_labels(run, name, task)
    run.save_manifest()
    for name, task in prepared.tasks.items():
        _store_sample_index(run, name, task)
        for backbone in task.pair.full_task.backbones.values():
            if backbone.frozen:
                _store_backbone(run.store, backbone)


def _check_is_empty(store: FileStore) -> None:
    for name in store.list_names():
        if not FILES_BEFORE_MANIFEST.fullmatch(name):
            raise BadInput(f"{store.location} is not a run directory, and holds {name}; give another --out")
    if store.exists(HEARTBEAT_FILE):
        store.read(HEARTBEAT_FILE, Heartbeat.model_validate_json)  # Raises for another program's file.


def _merge_previous_tasks(previous: Manifest, prepared: PreparedRun) -> dict[str, TaskInfo]:
    """Return the latest version of every stored task, with all its methods, under its current name."""
    tasks = dict(previous.earlier_tasks)
    for name, info in previous.tasks.items():
        earlier_methods = tasks[name].methods if name in tasks else {}
        tasks[name] = info.model_copy(update={"methods": earlier_methods | info.methods})
    for name, task in prepared.tasks.items():
        previous_name = task.history.previous_name
        if previous_name in tasks and name not in tasks:
            tasks[name] = tasks.pop(previous_name)
    return tasks


def _find_incompatible_change(previous: TaskInfo, task: PreparedTask) -> str | None:
    """Return the first part of the data that differs. The target may change if it keeps any of its images."""
    if migration.needs_migration(previous):
        return migration.find_incompatible_change(previous, task.info)
    for part, digest in task.info.content_digests.items():
        if part != TARGET_IMAGES and previous.content_digests[part] != digest:
            return part
    previous_ids = task.history.previous_image_ids
    if previous_ids and previous_ids.isdisjoint(task.pair.target_split.scan.ids.tolist()):
        return f"all of {TARGET_IMAGES}"
    return None


def _invalidate_stale_jobs(run: RunDirectory) -> None:
    """Mark the jobs that read a changed file as skipped, in memory. `start_run` deletes their records."""
    stale_keys, changed_paths = find_stale_jobs(run)
    if stale_keys:
        paths = format_list(sorted(changed_paths))
        logger.warning("The change to %s invalidates %s.", paths, pluralize(len(stale_keys), "job"))
    for key in stale_keys:
        run.records[key] = JobRecord(job=run.records[key].job, status="skipped")


def _store_labels(run: RunDirectory, name: str, task: PreparedTask) -> None:
    label_store = run.open_label_store(name)
    with label_store.lock():
        for entry in task.history.pending_entries:
            label_store.append(entry)
        write_image_index(run.store, task.info, task.pair.image_index)
        # `score` or `suggest` may have appended entries while the data was being prepared.
        run.set_labels(name, task.pair.image_index, label_store.refresh(task.history.state))


def _store_sample_index(run: RunDirectory, name: str, task: PreparedTask) -> None:
    stores_images = run.manifest.stores_images
    # Without a frozen backbone, the embeddings are downscaled images.
    if (stores_images or task.pair.task.frozen) and not run.read_sample_index(name):
        run.save_sample_index(name, build_sample_index(task.pair, with_previews=stores_images))


def _store_backbone(store: FileStore, backbone: Backbone) -> None:
    name = f"{BACKBONE_DIRECTORY}/{backbone.weights_filename}"
    if not store.exists(name) or store.read(name, compute_weights_digest) != backbone.weights_digest:
        store.write(name, (get_cache_directory() / backbone.weights_filename).read_bytes())
