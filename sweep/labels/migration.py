"""Resuming a run of format 2, which identified images by path and split them by position.

`analysis.run_store.migrations` reads such a run. Resuming it also requires decoding the target's images to
compute their ids, which `analysis` cannot do. No other module of `sweep` knows how the formats differ.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.run_store.arrays import Arrays
from analysis.run_store.filesystem import FileStore
from analysis.run_store.image_index import read_image_index
from analysis.run_store.label_store import LabelLogEntry, LabelState
from analysis.run_store.manifest import Manifest, TaskInfo
from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput
from trainables.datasets.decoding import decode_splits, distort_split
from trainables.datasets.domain import Domain
from trainables.datasets.image_hashing import scan_images
from trainables.datasets.preparation import IMAGE_SIZE, SOURCE_LABELS, TARGET_IMAGES
from trainables.deployment.migrations import migrate_task
from trainables.task import Crop, Shape, Task
from trainables.training import checkpoint

RETRAINING_REASON = "the run has format 2, which split its source by position and not by content"


def needs_migration(task: TaskInfo) -> bool:
    """Return whether a stored task has an earlier format, whose digests and image ids are not comparable."""
    return not task.has_image_ids


def has_stored_paths(target: Domain, state: LabelState) -> bool:
    """Return whether `target` has every path of the unmigrated `state`."""
    return state.path_mappings[-1].keys() <= set(target.get_names(np.arange(len(target))))


def find_incompatible_change(previous: TaskInfo, current: TaskInfo) -> str | None:
    """Return the part of the data that has detectably changed since the unmigrated task `previous`."""
    if previous.content_digests[IMAGE_SIZE] != current.content_digests[IMAGE_SIZE]:
        return IMAGE_SIZE
    if previous.classes != current.classes:
        return SOURCE_LABELS
    return None


def migrate_labels(
    store: FileStore, manifest: Manifest, task_name: str, state: LabelState, target: Domain
) -> tuple[LabelState, Arrays | None]:
    """Replace paths by image ids in a task's label state and image index. Nothing is written.

    Returns:
        The migrated state and index. If the target's files have changed and there is no label to lose,
        an empty state and None.

    Raises:
        BadInput: If there are labels, and a stored path is missing or now has different pixels.
    """
    info = (manifest.earlier_tasks | manifest.tasks)[task_name]
    index = read_image_index(store, info)
    indices_by_path = {
        path: position for position, path in enumerate(target.get_names(np.arange(len(target))))
    }
    indices = np.array([indices_by_path.get(path, -1) for path in index["names"].tolist()], np.int64)
    if (indices < 0).any() or not _has_same_pixels(
        target, indices, info, _read_crop(store, manifest, task_name)
    ):
        if not state.label_count:
            return LabelState(), None
        raise BadInput(
            f"{store.location} holds {state.label_count:,} labels by file name, as releases before 0.3.0 "
            f"did, and some of those files of {target.name} have since been changed, renamed or removed. "
            "Run once on the original files, after which labels are tied to image content. Or export the "
            f"labels with `sweep labels {store.location}`, check their paths, and pass them to a new run "
            "with --labels"
        )
    scan = scan_images(target, np.unique(indices))
    order = scan.indices.searchsorted(indices)
    old_ids = index["image_ids"].tolist()
    new_ids = dict(zip(old_ids, scan.ids[order].tolist(), strict=True))
    file_digests = dict(zip(old_ids, scan.file_digests[order].tolist(), strict=True))
    entries = [_migrate_entry(entry, new_ids, file_digests) for entry in state.entries]
    return LabelState(entries), index | {"image_ids": scan.ids[order]}


def _migrate_entry(
    entry: LabelLogEntry, new_ids: Mapping[str, str], file_digests: Mapping[str, str]
) -> LabelLogEntry:
    images = [
        image._replace(image_id=new_ids[image.image_id], file_digest=file_digests[image.image_id])
        for image in entry.images
    ]
    changes = [change.model_copy(update={"image_id": new_ids[change.image_id]}) for change in entry.changes]
    table_ids = {path: new_ids[image_id] for path, image_id in entry.table_ids.items()}
    return entry.model_copy(update={"images": images, "changes": changes, "table_ids": table_ids})


def _has_same_pixels(target: Domain, indices: NDArray[np.int64], info: TaskInfo, crop: Crop) -> bool:
    """Decode `indices` as format 2 did, and compare the result with the stored digests of its splits."""
    test, validate, train = np.split(indices, [info.validation_slice.start, info.validation_slice.stop])
    splits = {"train": train, "test": test, "validate": validate}
    with target.spec.suggest_options():
        decoded = decode_splits(target.images, splits, Shape(*info.shape), crop, target.name)
    if target.distortion:
        decoded |= {name: distort_split(decoded[name], target.distortion) for name in ("test", "validate")}
    return {split.digest for split in decoded.values()} <= set(info.content_digests[TARGET_IMAGES].split())


def _read_crop(store: FileStore, manifest: Manifest, task_name: str) -> Crop:
    """Read the target's crop from a checkpoint, since format 2 stored it nowhere else."""
    for record in RunDirectory(store, manifest).records.values():
        if record.job.task == task_name and record.checkpoint:
            try:
                state = checkpoint.read(store.get_uri(record.checkpoint))
            except checkpoint.UnreadableCheckpointError:
                continue
            return Task(**migrate_task(state["task"])).crops["target"]
    return Crop()
