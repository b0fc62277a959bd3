"""A run directory: the job store, with the manifest, the target's labels and the sample indexes."""

import json
import re
from functools import lru_cache, partial
from os import PathLike
from typing import Self

import numpy as np

from analysis.run_store import migrations
from analysis.run_store.arrays import Arrays, pack_arrays, unpack_arrays
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.image_index import apply_labels, open_label_store, read_image_index
from analysis.run_store.job_records import JobRecord
from analysis.run_store.job_store import PLAN_FILE, JobStore
from analysis.run_store.label_store import LabelState, LabelStore
from analysis.run_store.manifest import Manifest
from analysis.run_store.output_directory import OutputDirectory
from search_spaces.errors import BadInput

MANIFEST_FILE = "run.json"
HEARTBEAT_FILE = "driver.json"
REPORT_FILE = "report.html"
BACKBONE_DIRECTORY = "backbones"
"""Holds the weights of frozen backbones, which checkpoints omit."""
CHECKSUM_DIRECTORY = "receipts"
SAMPLE_INDEX_DIRECTORY = "surveys"
SAMPLE_INDEX_NAME = re.compile(r"[0-9a-f]{16}\.npz")

PER_EVALUATION_OUTPUTS = ("target_validate", "source_validate", "frames")
"""The outputs whose first axis is the evaluation. All others are stored for the last evaluation only."""


class RunDirectory(JobStore):
    """The stored state of one run. Use `open` to read an existing run.

    Args:
        store: The run's directory. Its job records are read at once.
        manifest: The run's manifest. It need not have been saved yet.

    Attributes:
        get_point_predictions: A cached function from a job's key to its outputs, with class indices in place of
            the probabilities, which are too large to keep in memory for every job.
    """

    def __init__(self, store: FileStore, manifest: Manifest) -> None:
        super().__init__(store, partial(migrations.parse_job_record, manifest=manifest))
        self.manifest = manifest
        self.get_point_predictions = lru_cache(maxsize=256)(self._read_point_predictions)
        self._labels: dict[str, Arrays] = {}
        self._label_states: dict[str, LabelState] = {}

    @classmethod
    def open(cls, location: str | PathLike[str]) -> Self:
        """Read the run at a path or URI. It may be in progress.

        Raises:
            BadInput: If `location` is not a run directory, has no plan yet, or has a corrupt manifest, plan, image
                index or label store.
        """
        store = FileStore(location)
        run = cls(store, read_manifest(store))
        if not store.exists(PLAN_FILE):
            raise BadInput(f"{store.location} has no plan yet; wait a moment, or run its command again")
        run.plan = store.read(PLAN_FILE, partial(migrations.parse_plan, manifest=run.manifest))
        run.discard_corrupt_outputs([key for key in run.plan.jobs if key in run.records])
        for task in run.manifest.tasks:
            try:
                run.get_labels(task)
            except FileNotFoundError as error:
                raise BadInput(
                    f"{store.location} has no image index for task {task}; restore it, or run its command "
                    f"again: {error}"
                ) from error
        return run

    @property
    def report_files(self) -> OutputDirectory:
        """The directory as a destination for tables, figures and the report."""
        return OutputDirectory(self.store, CHECKSUM_DIRECTORY)

    def save_manifest(self) -> None:
        self.store.write(MANIFEST_FILE, migrations.serialize_manifest(self.manifest))

    def disable_image_storage(self) -> None:
        """Set `stores_images` to False in memory and in the stored manifest, whose other keys stay as they are."""
        stored_manifest = self.store.read(MANIFEST_FILE, json.loads)
        self.store.write(MANIFEST_FILE, json.dumps(stored_manifest | {"stores_images": False}))
        self.manifest.stores_images = False

    def save_record(self, record: JobRecord, outputs: Arrays | None = None) -> None:
        super().save_record(record, outputs)
        if outputs is not None:
            self.get_point_predictions.cache_clear()

    def read_outputs(self, key: str) -> Arrays:
        """Return a job's stored predictions by split, and its example frames."""
        return migrations.migrate_outputs(super().read_outputs(key), key, self.manifest, self.plan)

    def discard_corrupt_outputs(self, keys: list[str]) -> None:
        """Treat each job in `keys` whose outputs cannot be read as pending, and add to `corruption_messages`."""
        for key in keys:
            try:
                self.get_point_predictions(key)
            except (CorruptFileError, FileNotFoundError):
                path = self.store.format_path(f"outputs/{key}.npz")
                self.corruption_messages.append(f"{path} is corrupt or missing")
                del self.records[key]

    def get_labels(self, task: str) -> Arrays:
        """Return the task's image index with the user's labels applied, as `apply_labels` describes it."""
        if task not in self._labels:
            index = read_image_index(self.store, self.manifest.tasks[task])
            self.set_labels(task, index, self.open_label_store(task).read())
        return self._labels[task]

    def get_label_state(self, task: str) -> LabelState:
        """Return the content of the task's label store from which `get_labels` was built."""
        self.get_labels(task)
        return self._label_states[task]

    def set_labels(self, task: str, index: Arrays, state: LabelState) -> None:
        """Replace the task's image index and label state, in memory only."""
        self._labels[task] = apply_labels(index, state, self.manifest.tasks[task].classes)
        self._label_states[task] = state

    def open_label_store(self, task: str) -> LabelStore:
        return open_label_store(self.store, self.manifest, self.manifest.tasks[task])

    def read_sample_index(self, task: str) -> Arrays | None:
        """Return the embeddings and previews of a sample of the target, or None if they are missing or corrupt."""
        return self._read_optional_arrays(self._get_sample_index_file(task))

    def save_sample_index(self, task: str, sample_index: Arrays) -> None:
        self.store.write(self._get_sample_index_file(task), pack_arrays(sample_index))

    def remove_previews(self) -> None:
        """Remove every image from the sample indexes, including those of previous targets."""
        files_with_features = {
            self._get_sample_index_file(name)
            for name, task in self.manifest.tasks.items()
            if any(method.uses_features for method in task.methods.values())
        }
        for name in self.store.list_names(SAMPLE_INDEX_DIRECTORY):
            if not SAMPLE_INDEX_NAME.fullmatch(name):
                continue
            file = f"{SAMPLE_INDEX_DIRECTORY}/{name}"
            # Without a frozen backbone, the embeddings are downscaled images, so the whole file must go.
            sample_index = self._read_optional_arrays(file) if file in files_with_features else None
            if sample_index is None:
                self.store.delete(file)
            elif "previews" in sample_index:
                del sample_index["previews"], sample_index["preview_ends"]
                self.store.write(file, pack_arrays(sample_index))

    def _read_optional_arrays(self, file: str) -> Arrays | None:
        try:
            return self.store.read(file, unpack_arrays)
        except (FileNotFoundError, CorruptFileError):
            return None

    def _get_sample_index_file(self, task: str) -> str:
        return f"{SAMPLE_INDEX_DIRECTORY}/{self.manifest.tasks[task].digest}.npz"

    def _read_point_predictions(self, key: str) -> Arrays:
        return {name: to_point_predictions(array) for name, array in self.read_outputs(key).items()}


def to_point_predictions(stored: np.ndarray) -> np.ndarray:
    """Return each image's most probable class from stored top-k outputs. Other arrays are returned unchanged."""
    if stored.dtype.names:
        return stored["class"][..., 0].astype(np.int32)
    return stored


def read_manifest(store: FileStore) -> Manifest:
    """Read the manifest of the run directory `store`.

    Raises:
        BadInput: If there is none, it is corrupt, or a later release wrote it.
    """
    if not store.exists(MANIFEST_FILE):
        raise BadInput(f"{store.location} is not a run directory: it has no {MANIFEST_FILE}")
    return migrations.read_manifest_file(store, MANIFEST_FILE)
