"""The embeddings and previews that a run stores, so that later commands work without the dataset."""

import io
import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from trainables.batching.batches import JobData
from trainables.batching.pixels import Pixels, to_uint8_pixels
from trainables.datasets.images import Indices
from trainables.datasets.preparation import DomainPair
from trainables.datasets.target_images import map_target_images
from trainables.networks.geometry import compute_embeddings
from trainables.task import PIXELS, Task

MAX_SAMPLE_SIZE = 5000
PREVIEW_SIDE = 160
PREVIEW_CHUNK_SIZE = 128


def build_sample_index(pair: DomainPair, with_previews: bool = True) -> dict[str, NDArray[Any]]:
    """Embed evenly spaced samples of both domains, using the task's default input.

    Args:
        pair: The prepared task.
        with_previews: Also encode a JPEG preview of each sampled target image.

    Returns:
        The arrays that docs/reference/run-directory.md describes.
    """
    task = pair.task
    data = JobData(task, torch.device("cpu"))
    embed = partial(compute_embeddings, task=task)

    target_count = len(pair.image_index["names"])
    target_indices = (
        np.linspace(0, target_count - 1, min(target_count, MAX_SAMPLE_SIZE)).round().astype(np.int64)
    )
    source_indices = data.source_train.get_spaced_indices(MAX_SAMPLE_SIZE)
    target_embeddings = map_target_images(task, target_indices, embed)
    source_embeddings = data.source_train.map(embed, source_indices)
    validation_embeddings = data.source_validate.map(embed)

    labels = data.labels_train[source_indices] if task.classes else torch.zeros_like(source_indices)
    class_counts, class_means = _compute_class_means(source_embeddings, labels, len(task.classes))
    previews = _encode_previews(pair.select_inputs([PIXELS]), target_indices) if with_previews else {}
    return previews | {
        "rows": target_indices,
        "points": target_embeddings.half().numpy(),
        "source_counts": class_counts.numpy(),
        "source_means": class_means.numpy(),
        "target_distances": torch.cdist(target_embeddings, source_embeddings).amin(dim=1).numpy(),
        "source_distances": torch.cdist(validation_embeddings, source_embeddings).amin(dim=1).numpy(),
    }


def _compute_class_means(embeddings: Tensor, labels: Tensor, class_count: int) -> tuple[Tensor, Tensor]:
    """Return the number of distinct embeddings in each class, and their mean."""
    # An exported model holds these means, and the mean of many copies of one image would reveal that image.
    distinct = torch.from_numpy(np.unique(embeddings.numpy(), axis=0, return_index=True)[1])
    counts = labels[distinct].bincount(minlength=class_count)
    sums = embeddings.new_zeros(len(counts), embeddings.shape[1]).index_add(
        0, labels[distinct], embeddings[distinct]
    )
    return counts, sums / counts.clamp(min=1)[:, None]


def _encode_previews(pixel_task: Task, indices: Indices) -> dict[str, NDArray[Any]]:
    previews = []
    for chunk in np.array_split(indices, math.ceil(len(indices) / PREVIEW_CHUNK_SIZE)):
        previews += [_encode_jpeg(image) for image in to_uint8_pixels(map_target_images(pixel_task, chunk))]
    return {
        "previews": np.frombuffer(b"".join(previews), np.uint8),
        "preview_ends": np.cumsum([len(preview) for preview in previews]),
    }


def _encode_jpeg(pixels: Pixels) -> bytes:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BILINEAR)
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=80 if max(image.size) > 64 else 95)
    return buffer.getvalue()
