"""A task's image index: the target's images in the order of the stored predictions, with their labels.

`run` derives the index from the dataset, so it can be rebuilt. User-supplied labels are in the label store.
docs/reference/run-directory.md lists the index's arrays.
"""

from collections.abc import Sequence

import numpy as np

from analysis.run_store import migrations
from analysis.run_store.arrays import Arrays, pack_arrays, unpack_arrays
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.label_store import Label, LabelState, LabelStore
from analysis.run_store.manifest import Manifest, TaskInfo
from search_spaces.labels import NO_CLASS

NO_CLASS_INDEX = -1
"""The class index of an image that belongs to none of the classes."""


def read_image_index(store: FileStore, task: TaskInfo) -> Arrays:
    """Read the image index of `task` from the run directory `store`.

    Raises:
        FileNotFoundError: If the index is missing.
        CorruptFileError: If it cannot be parsed.
    """
    if not task.has_image_ids:
        return migrations.read_path_keyed_index(store, task)
    try:
        return store.read(_get_index_file(task), unpack_arrays)
    except CorruptFileError as error:
        raise CorruptFileError(
            f"{error}; repeating the run's command rebuilds it, and no label is lost"
        ) from error


def write_image_index(store: FileStore, task: TaskInfo, index: Arrays) -> None:
    store.write(_get_index_file(task), pack_arrays(index))


def open_label_store(store: FileStore, manifest: Manifest, task: TaskInfo) -> LabelStore:
    """Return the label store of `task` in the run directory `store`."""
    directory = f"labels/{task.label_store_name}"
    if task.has_image_ids:
        return LabelStore(store, directory)
    return LabelStore(store, directory, migrations.read_path_keyed_labels(store, task, manifest.replicate))


def encode_labels(labels: Sequence[Label | None], classes: Sequence[str]) -> np.ndarray:
    """Convert labels to floats.

    Args:
        labels: N class names, regression targets, NO_CLASS or None.
        classes: The task's class names. Empty for regression.

    Returns:
        N class indices or regression targets. None becomes NaN. NO_CLASS becomes NO_CLASS_INDEX, or NaN for
        regression.
    """
    if not classes:
        return np.array([np.nan if isinstance(label, str | None) else label for label in labels], float)
    indices: dict[Label | None, int] = {NO_CLASS: NO_CLASS_INDEX}
    indices.update((name, index) for index, name in enumerate(classes))
    return np.array([indices.get(label, np.nan) for label in labels], float)


def apply_labels(index: Arrays, state: LabelState, classes: Sequence[str]) -> Arrays:
    """Override the dataset's labels in an image index with the user's, except for training labels.

    Args:
        index: The stored image index.
        state: The content of the task's label store.
        classes: The task's class names. Empty for regression.

    Returns:
        A copy of `index` with new `values` and three more arrays: `from_data`, the dataset's labels;
        `is_labelled`, which is also true for NO_CLASS; and `is_random_draw`.
    """
    records = [state.labels.get(image_id) for image_id in index["image_ids"].tolist()]
    labels = [record.label if record and not record.is_training_label else None for record in records]
    has_user_label = np.array([label is not None for label in labels])
    return index | {
        "values": np.where(has_user_label, encode_labels(labels, classes), index["values"]),
        "from_data": index["values"],
        "is_labelled": has_user_label | ~np.isnan(index["values"]),
        "is_random_draw": np.array([bool(record and record.is_random_draw) for record in records]),
    }


def _get_index_file(task: TaskInfo) -> str:
    return f"images/{task.label_store_name}.npz"
