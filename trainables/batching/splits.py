"""One split of a task as a tensor of pixels or of frozen features."""

import mmap
from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batching.distortions import distort_images
from trainables.batching.pixels import to_float_images
from trainables.task import Distortion, Task
from trainables.task_types import TASK_TYPES

Network = Callable[[Tensor], Tensor]

CPU_CHUNK_PIXELS = 1 << 17
"""Inference runs on about this many pixels at a time, which keeps its activations in the CPU's cache."""
GPU_CHUNK_PIXELS = 1 << 21
"""Enough pixels to saturate a GPU, with activations of well under a gigabyte."""
MAX_GPU_MEMORY_FRACTION = 1 / 8
"""A split is copied to the GPU if it takes less than this fraction of the free memory."""
MAX_RESIDENT_BYTES = 256 << 20
"""The pages of a larger array are released after each read, so that they stay out of this process's RSS."""
FEATURE_DROPOUT = 0.15


def get_chunk_size(height: int, width: int, device: torch.device | str) -> int:
    """Return the number of images of this size that inference on `device` processes at a time."""
    pixel_count = CPU_CHUNK_PIXELS if torch.device(device).type == "cpu" else GPU_CHUNK_PIXELS
    return max(8, pixel_count // (height * width))


class Split:
    """The uint8 images of one split. Indexing returns N×C×H×W floats from 0 to 1 on `device`.

    Args:
        task: The task, whose inputs are concatenated along the last axis if it has several.
        name: The array's name, such as `source_train`.
        device: The device of the returned tensors. The array is memory-mapped unless it fits there.
        distortion: Applied anew on every read.
    """

    def __init__(self, task: Task, name: str, device: torch.device, distortion: Distortion | None) -> None:
        self.task = task
        self.device = device
        self.distortion = distortion
        self.digest = " ".join(task_input.arrays[name] for task_input in task.inputs.values())
        arrays = [np.load(task.get_array_path(name, input_name), mmap_mode="c") for input_name in task.inputs]
        array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
        fits_on_gpu = (
            device.type == "cuda"
            and array.nbytes < MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
        )
        self.tensor = torch.from_numpy(array).to(device if fits_on_gpu else "cpu")
        self.chunk_size = get_chunk_size(array.shape[1], array.shape[2], device)
        releases_pages = (
            not fits_on_gpu and array.nbytes > MAX_RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED")
        )
        self._memory_map = array.base if releases_pages and isinstance(array.base, mmap.mmap) else None

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, indices: Tensor) -> Tensor:
        images = to_float_images(self._gather(indices))
        return distort_images(images, self.distortion) if self.distortion else images

    def get_augmented(self, indices: Tensor, strength: float, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return randomly augmented inputs at `indices`, and `labels` transformed to match."""
        with torch.autocast(self.device.type, enabled=False):
            images, labels = TASK_TYPES[self.task.kind].augment(self.task, self[indices], labels, strength)
        return images.contiguous(memory_format=torch.channels_last), labels

    def get_perturbed(self, indices: Tensor) -> Tensor:
        """Return the inputs at `indices` under a random augmentation that preserves every label."""
        return TASK_TYPES[self.task.kind].augment_preserving_labels(self.task, self[indices])

    def get_spaced_indices(self, count: int) -> Tensor:
        """Return at most `count` evenly spaced indices."""
        positions = torch.linspace(0, len(self) - 1, min(count, len(self)), device=self.tensor.device)
        return positions.round().long()

    def get_index_chunks(self, indices: Tensor | None = None) -> tuple[Tensor, ...]:
        """Divide `indices` (default: all) into chunks of `chunk_size`."""
        if indices is None:
            indices = torch.arange(len(self), device=self.tensor.device)
        return indices.split(self.chunk_size)

    @torch.no_grad()
    def map(self, network: Network, indices: Tensor | None = None, perturb: bool = False) -> Tensor:
        """Apply `network` chunk by chunk, without gradients.

        Args:
            network: A function of a batch of inputs.
            indices: The inputs to apply it to; all by default.
            perturb: Pass the inputs through `get_perturbed` first.

        Returns:
            The outputs, concatenated along the first axis.
        """
        chunks = self.get_index_chunks(indices)
        outputs = (network(self.get_perturbed(chunk) if perturb else self[chunk]) for chunk in chunks)
        first_output = next(outputs)
        # A list of small outputs would fragment the heap between the large activations, and cost gigabytes on
        # a long video, so the result is preallocated.
        result = first_output.new_empty(sum(len(chunk) for chunk in chunks), *first_output.shape[1:])
        for destination, output in zip(
            result.split(self.chunk_size), chain([first_output], outputs), strict=True
        ):
            destination.copy_(output)
        return result

    def _gather(self, indices: Tensor) -> Tensor:
        selected = self.tensor.index_select(0, indices.to(self.tensor.device))
        if self._memory_map:
            self._memory_map.madvise(mmap.MADV_DONTNEED)
        return selected.to(self.device, non_blocking=True)


class FeatureSplit(Split):
    """The frozen features of one split, stored as N×views×D. Indexing returns N×D.

    View 0 is the unaugmented image. Augmentation draws one of the other stored views.
    """

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self._gather(indices)[:, 0]

    def get_augmented(self, indices: Tensor, strength: float, labels: Tensor) -> tuple[Tensor, Tensor]:
        views, count = self._gather(indices), len(indices)
        view_indices = torch.randint(views.shape[1], (count,), device=self.device)
        view_indices *= torch.rand(count, device=self.device) < strength
        features = views[torch.arange(count, device=self.device), view_indices]
        # A model soon memorizes a few stored views, so dropout is applied too.
        return F.dropout(features, FEATURE_DROPOUT * strength), labels

    def get_perturbed(self, indices: Tensor) -> Tensor:
        views = self._gather(indices)
        return views[:, -1] if views.shape[1] > 1 else F.dropout(views[:, 0], FEATURE_DROPOUT)
