"""Loads what a run directory has stored about a task's target, and records what the current run changes."""

from collections.abc import Collection, Sequence

import numpy as np

from analysis.run_store.arrays import Arrays
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.image_index import open_label_store, read_image_index
from analysis.run_store.label_store import ImageRecord, LabelLogEntry, LabelRole, LabelState
from analysis.run_store.manifest import Manifest, TaskInfo
from analysis.run_store.migrations import check_resumable
from analysis.run_store.run_directory import MANIFEST_FILE, read_manifest
from search_spaces.errors import BadInput
from search_spaces.text import pluralize
from sweep.labels import changes, migration
from sweep.labels.matching import MatchedTable
from trainables.datasets.domain import Domain
from trainables.datasets.image_hashing import scan_images
from trainables.datasets.preparation import DomainPair
from trainables.datasets.splitting import SplitHistory

MAX_PROBED_IMAGES = 500
"""The number of a target's images that are hashed to recognize a renamed task."""


class TaskHistory:
    """A task's stored labels and splits, plus the current run's changes, which are not stored yet.

    Attributes:
        state: The label state, including `pending_entries`.
        previous_name: The task's name in the run directory. Empty for a new task.
        previous_index: Its image index from the previous run. None if it is new, or the index is lost.
        label_store_name: The name of its label store. Empty if it needs a new one.
        previous_labels: The labels before this run's changes, by image id.
        previous_image_ids: Every image that a previous run has seen.
        pending_entries: The entries that the driver must append to the label store.
        warnings: Messages about edited, ignored and unused labels.
    """

    def __init__(
        self,
        state: LabelState,
        previous_name: str = "",
        previous_index: Arrays | None = None,
        label_store_name: str = "",
    ) -> None:
        self.state = state
        self.previous_name = previous_name
        self.previous_index = previous_index
        self.label_store_name = label_store_name
        self.previous_labels = changes.get_labels(state)
        self.previous_image_ids = set(state.images)
        # A new label store must receive every entry.
        self.pending_entries = [] if label_store_name else list(state.entries)
        self.warnings: list[str] = []

    def build_split_history(self, table: MatchedTable | None) -> SplitHistory:
        """Return the constraints on splitting: the stored splits, groups and roles, and those of `table`."""
        groups: dict[str, str | None] = {}
        roles: dict[str, LabelRole | None] = {}
        pinned_paths = {}
        for image_id, record in self.state.labels.items():
            groups[image_id] = record.group
            roles[image_id] = record.role
            if record.role or record.label is not None:
                pinned_paths[image_id] = self.state.get_path(image_id)
        for image_id, row in table.rows if table else ():
            groups[image_id] = row.group or groups.get(image_id)
            if row.label is not None:
                pinned_paths[image_id] = row.path
                roles[image_id] = roles.get(image_id) or row.role
        return SplitHistory(
            splits={image_id: image.split for image_id, image in self.state.images.items()},
            ids_by_file=self.state.ids_by_file,
            groups={image_id: group for image_id, group in groups.items() if group},
            pinned_paths=pinned_paths,
            is_evaluation={image_id: role == "evaluation" for image_id, role in roles.items() if role},
        )

    def record_changes(self, pair: DomainPair, table: MatchedTable | None) -> None:
        """Apply the target's current images and labels, then the `table` of `--labels`, in memory."""
        self._add_entry(changes.build_images_entry(self.state, _list_target_images(pair)))
        if self.previous_index:
            entry, edited_count = changes.build_data_entry(
                self.state, self.previous_index, pair.image_index, pair.task.classes
            )
            self._add_entry(entry)
            if edited_count:
                self.warnings.append(
                    f"The target's data has changed {pluralize(edited_count, 'label')} since the last run."
                )
        if table:
            entry, table_warnings = changes.build_table_entry(self.state, table, "run")
            self._add_entry(entry)
            self.warnings += table_warnings
        self.warnings += changes.describe_unused_labels(self.state, pair.image_index)

    def describe_changes(self) -> str | None:
        """Return a summary of the added, changed and deleted labels, or None if the task has no labels."""
        labels = changes.get_labels(self.state)
        if not (labels or self.previous_labels):
            return None
        return changes.describe_changes(self.previous_labels, labels)

    def _add_entry(self, entry: LabelLogEntry) -> None:
        if not changes.is_redundant(entry, self.state):
            self.state.apply(entry)
            self.pending_entries.append(entry)


class RunHistory:
    """The tasks that a run directory has stored.

    Args:
        store: The run directory, which need not exist.
        study_task_names: The tasks of the current study. Any other stored task may have been renamed.

    Raises:
        BadInput: If the directory has a run that cannot be resumed.
    """

    def __init__(self, store: FileStore, study_task_names: Collection[str]) -> None:
        self._store = store
        self._manifest = read_resumable_manifest(store)
        self._tasks = self._manifest.earlier_tasks | self._manifest.tasks if self._manifest else {}
        self._unclaimed_names = [name for name in self._tasks if name not in study_task_names]

    def load_task(self, name: str, task_type: str, classes: Sequence[str], target: Domain) -> TaskHistory:
        """Return the history of the task `name`, or else of a renamed task with the same classes and images.

        Raises:
            BadInput: If its label store is corrupt, or cannot be migrated.
        """
        if not self._manifest:
            return TaskHistory(LabelState())
        if name in self._tasks:
            state = open_label_store(self._store, self._manifest, self._tasks[name]).read()
            return self._build_history(self._manifest, name, state, target)
        for previous_name in self._unclaimed_names:
            info = self._tasks[previous_name]
            if info.task_type != task_type or info.classes != list(classes):
                continue
            state = open_label_store(self._store, self._manifest, info).read()
            if _is_same_target(info, state, target):
                self._unclaimed_names.remove(previous_name)
                return self._build_history(self._manifest, previous_name, state, target)
        return TaskHistory(LabelState())

    def _build_history(self, manifest: Manifest, name: str, state: LabelState, target: Domain) -> TaskHistory:
        info = self._tasks[name]
        if migration.needs_migration(info):
            state, migrated_index = migration.migrate_labels(self._store, manifest, name, state, target)
            return TaskHistory(state, name, migrated_index)
        try:
            index = read_image_index(self._store, info)
        except (FileNotFoundError, CorruptFileError):
            index = None  # This run rebuilds it.
        return TaskHistory(state, name, index, info.label_store_name)


def read_resumable_manifest(store: FileStore) -> Manifest | None:
    """Return the manifest in `store`, or None if it has none.

    Raises:
        BadInput: If the manifest is corrupt, or its run cannot be resumed.
    """
    if not store.exists(MANIFEST_FILE):
        return None
    try:
        manifest = read_manifest(store)
    except CorruptFileError as error:
        raise BadInput(f"{error}; restore it, or give another --out") from error
    check_resumable(manifest, store.location)
    return manifest


def _is_same_target(info: TaskInfo, state: LabelState, target: Domain) -> bool:
    if migration.needs_migration(info):
        return migration.has_stored_paths(target, state)
    indices = np.unique(np.linspace(0, len(target) - 1, MAX_PROBED_IMAGES).astype(np.int64))
    scan = scan_images(target, indices).with_known_ids(state.ids_by_file)
    return not state.images.keys().isdisjoint(scan.ids.tolist())


def _list_target_images(pair: DomainPair) -> list[ImageRecord]:
    scan = pair.target_split.scan
    paths = pair.domains["target"].get_names(scan.indices)
    columns = (scan.ids.tolist(), scan.file_digests.tolist(), paths, pair.target_split.splits.tolist())
    return [ImageRecord(*fields) for fields in zip(*columns, strict=True)]
