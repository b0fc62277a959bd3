"""`sweep labels`: exports every stored label as a table that `--labels` and `score` can read."""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd

from analysis.report.typesetting import to_csv
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.image_index import open_label_store, read_image_index
from analysis.run_store.label_store import LabelState
from analysis.run_store.manifest import Manifest, TaskInfo
from analysis.run_store.output_directory import OutputDirectory
from analysis.run_store.run_directory import read_manifest
from search_spaces.errors import BadInput, UnknownNameError
from search_spaces.text import pluralize

logger = logging.getLogger(__name__)


def write_labels(location: str, out: Path, task: str | None) -> None:
    """Write a task's labels as CSV. Only the manifest and the label store must be intact.

    Args:
        location: The run directory.
        out: The file to write.
        task: A current or earlier task of the run. It may be None if the run has only one current task.

    Raises:
        BadInput: If an argument is invalid, or the label store is corrupt.
    """
    output_directory = OutputDirectory.for_file(out)
    store = FileStore(location)
    manifest = read_manifest(store)
    info = _get_task_info(manifest, task, store.location)
    table = _build_table(open_label_store(store, manifest, info).read(), _read_paths(store, info))
    output_directory.write({out.name: to_csv(table)})
    logger.info("Wrote %s to %s", pluralize(len(table), "label"), out)


def _get_task_info(manifest: Manifest, task: str | None, location: str) -> TaskInfo:
    tasks = manifest.earlier_tasks | manifest.tasks
    if task is None:
        if len(manifest.tasks) > 1:
            raise BadInput(f"{location} has several tasks; give --task {' or '.join(tasks)}")
        return next(iter(manifest.tasks.values()))
    if task not in tasks:
        raise UnknownNameError("task", task, tasks)
    return tasks[task]


def _read_paths(store: FileStore, task: TaskInfo) -> dict[str, list[str]]:
    """Return the paths of each image in the run. Identical copies share a label, and each gets a row."""
    paths_by_image = defaultdict(list)
    with suppress(FileNotFoundError, CorruptFileError):
        index = read_image_index(store, task)
        for image_id, path in zip(index["image_ids"].tolist(), index["names"].tolist(), strict=True):
            paths_by_image[image_id].append(path)
    return paths_by_image


def _build_table(state: LabelState, paths_by_image: dict[str, list[str]]) -> pd.DataFrame:
    labelled_paths = [
        (path, record)
        for image_id, record in state.labels.items()
        if record.label is not None
        for path in paths_by_image.get(image_id) or [_describe_absent_image(state, image_id)]
    ]
    labelled_paths.sort(key=lambda item: (item[1].round or 0, item[0]))
    rows = [(path, record.label, record.role, record.round, record.group) for path, record in labelled_paths]
    table = pd.DataFrame(rows, columns=["path", "label", "role", "round", "group"], dtype=object)
    if table["group"].isna().all():
        del table["group"]
    return table


def _describe_absent_image(state: LabelState, image_id: str) -> str:
    """Return the image's last path, with a marker if that path now refers to another image."""
    path = state.get_path(image_id)
    if image_id in state.images and state.path_mappings[-1][path] != image_id:
        return f"{path} (removed image {image_id})"
    return path
