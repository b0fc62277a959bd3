"""Read target images by their position in the image index, and attach the user-labelled ones to a task."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.batching.batches import JobData
from trainables.batching.pixels import to_uint8_pixels
from trainables.batching.splits import Network
from trainables.datasets import cache
from trainables.datasets.images import Indices
from trainables.task import Task
from trainables.task_types import TASK_TYPES


def map_target_images(task: Task, indices: Indices, network: Network | None = None) -> Tensor:
    """Apply `network` to target images on the CPU.

    Args:
        task: The task. A distortion of its target is applied with a fixed seed.
        indices: Positions in the concatenation of the test, validation and training splits.
        network: A function of a batch of inputs. By default, the inputs themselves are returned.

    Returns:
        One output for each of `indices`, in the same order.
    """
    data = JobData(task, torch.device("cpu"))
    order = indices.argsort()
    outputs, split_start = [], 0
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for split in (data.target_test, data.target_validate, data.target_train):
            offsets = torch.from_numpy(indices[order] - split_start)
            offsets = offsets[(offsets >= 0) & (offsets < len(split))]
            if len(offsets):
                outputs.append(split.map(network or torch.nn.Identity(), offsets))
            split_start += len(split)
    return torch.cat(outputs)[order.argsort()]


def attach_labelled_target(
    task: Task, indices: Indices, labels: NDArray[Any], held_out: NDArray[np.bool_]
) -> Task:
    """Return `task` with user-labelled target images added to each input, for methods with `uses_labels`.

    Args:
        task: The task.
        indices: The labelled images, as for `map_target_images`.
        labels: The encoded label of each of `indices`.
        held_out: A folds×images mask of the images that each fold evaluates on.
    """
    inputs = {}
    for name, task_input in task.inputs.items():
        values = map_target_images(task.select_inputs([name]), indices)
        array = values[:, None].numpy() if task_input.frozen else to_uint8_pixels(values)
        arrays = task_input.arrays | {"target_given": cache.store_array(array)}
        inputs[name] = task_input.model_copy(update={"arrays": arrays})
    label_arrays = {
        "labels_given": cache.store_array(labels.astype(TASK_TYPES[task.kind].label_dtype)),
        "held_out_given": cache.store_array(held_out),
    }
    return task.model_copy(update={"inputs": inputs, "shared_arrays": task.shared_arrays | label_arrays})
