"""Compute a frozen backbone's features for every split. No image passes through a backbone twice."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from search_spaces.progress import track_progress
from trainables.batching.distortions import distort_images
from trainables.batching.pixels import Pixels, to_float_images, to_uint8_pixels
from trainables.batching.splits import get_chunk_size
from trainables.datasets import cache
from trainables.datasets.features.vector_table import VectorTable
from trainables.networks.frozen import FrozenBackbone, disable_tf32
from trainables.task import BACKBONE_METADATA, Backbone, Distortion, Task, TaskInput
from trainables.task_types import TASK_TYPES
from trainables.user_code import CodeClosure
from trainables.user_code.versions import get_library_versions

FEATURE_VERSION = 1
"""Part of the key of all cached features, and so of every job on features. Increment it when a change to this
module alters the features. A golden-value test detects that. The training code that it calls is hashed."""
MAX_BATCH_SIZE = 512

Features = NDArray[np.float32]
PendingFeatures = Callable[[], Features]
"""Blocks until a submitted batch is computed, and returns its N×D features."""


class FeatureExtractor:
    """Runs a frozen backbone in this process. The backbone is built on first use.

    Args:
        task: A task whose first input has the frozen backbone.
        device: A torch device; CUDA by default, if it is available.
    """

    max_pending_batches = 0
    """The number of further batches that may be submitted before the oldest result is awaited."""

    def __init__(self, task: Task, device: str | None = None) -> None:
        self.task = task
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.batch_size = min(
            get_chunk_size(task.shape.height, task.shape.width, self.device), MAX_BATCH_SIZE
        )

    @cached_property
    def backbone(self) -> FrozenBackbone:
        return FrozenBackbone(self.task).to(self.device)

    def compute(self, pixels: Pixels) -> Features:
        """Return the N×D features of N×H×W×3 `pixels`."""
        batches = (
            pixels[start : start + self.batch_size] for start in range(0, len(pixels), self.batch_size)
        )
        with disable_tf32():
            return np.concatenate([self.backbone(to_float_images(batch)).cpu().numpy() for batch in batches])

    def submit(self, pixels: Pixels) -> PendingFeatures:
        """Schedule `compute`. A subclass may start it asynchronously."""
        return partial(self.compute, pixels)


ExtractorFactory = Callable[[Task], AbstractContextManager[FeatureExtractor]]
_extractor_factory: ContextVar[ExtractorFactory] = ContextVar(
    "extractor_factory", default=lambda task: nullcontext(FeatureExtractor(task))
)


@contextmanager
def use_extractor(factory: ExtractorFactory) -> Iterator[None]:
    """Make `extract_features` obtain its extractor from `factory` within this context."""
    token = _extractor_factory.set(factory)
    try:
        yield
    finally:
        _extractor_factory.reset(token)


class FeatureStore:
    """A persistent cache in front of `extractor`, keyed by pixel content and shared by all tasks.

    Attributes:
        key: A digest of everything but the pixels that the features depend on.
    """

    def __init__(self, extractor: FeatureExtractor) -> None:
        task = extractor.task
        assert task.backbone
        self.extractor = extractor
        libraries = [*CodeClosure(*task.custom_backbone_paths).libraries, *task.backbone_libraries]
        backbone_fields = task.backbone.model_dump(exclude=BACKBONE_METADATA)
        self.key = cache.compute_key(
            FEATURE_VERSION,
            CodeClosure(FrozenBackbone.__module__).digest,
            get_library_versions(libraries),
            backbone_fields,
            task.shape,
        )
        self._table = VectorTable(self.key)

    def submit(self, pixels: Pixels) -> PendingFeatures:
        """Request the features of `pixels`. Only the images that are not cached go to the extractor."""
        keys = [_hash_pixels(image) for image in pixels]
        vectors = self._table.read(keys)
        missing_indices = {key: index for index, key in enumerate(keys) if key not in vectors}
        pending = self.extractor.submit(pixels[list(missing_indices.values())]) if missing_indices else None

        def collect_features() -> Features:
            if pending:
                computed = {
                    key: vector.tobytes() for key, vector in zip(missing_indices, pending(), strict=True)
                }
                self._table.write(computed)
                vectors.update(computed)
            return np.stack([np.frombuffer(vectors[key], np.float32) for key in keys])

        return collect_features


def extract_features(pixel_task: Task, backbone: Backbone, augmented_view_count: int) -> TaskInput:
    """Compute the features of every split, unless the cache has them.

    Args:
        pixel_task: A task whose one input holds pixels.
        backbone: The frozen backbone, whose weights are in the task's directory.
        augmented_view_count: The number of augmented views of each training image.

    Returns:
        The feature input. Its arrays are N×views×D, where view 0 is unaugmented.
    """
    task = pixel_task.with_input_fields(backbone=backbone)
    pixel_input = task.first_input
    array_keys = {}
    view_code = CodeClosure(type(TASK_TYPES[task.kind]).__module__, distort_images.__module__).digest
    with _extractor_factory.get()(task) as extractor:
        store = FeatureStore(extractor)
        for name, pixel_digest in pixel_input.arrays.items():
            side, _, split_name = name.partition("_")
            view_count, distortion = 1, None
            if split_name in ("train", "whole"):
                view_count += augmented_view_count
                distortion = pixel_input.distortions.get("source" if side == "source" else "target")
            elif name == "target_validate" and augmented_view_count:
                view_count += 1  # For the `consistency` score.
            # Features differ between machines in their last bits, so the key hashes the request instead.
            key = cache.compute_key(
                pixel_digest, store.key, view_code, task.kind, task.mirror_images, view_count, distortion
            )
            if not cache.has_array(key):
                pixels = cache.load_array(pixel_digest)
                title = f"Computing features, {side} {split_name}"
                chunks = _generate_features(store, pixels, view_count, distortion, title)
                cache.store_chunks(
                    chunks, (len(pixels), view_count, backbone.feature_count), np.dtype(np.float32), key
                )
            array_keys[name] = key
    return pixel_input.model_copy(update={"arrays": array_keys, "distortions": {}})


def _generate_features(
    store: FeatureStore, pixels: Pixels, view_count: int, distortion: Distortion | None, title: str
) -> Iterator[Features]:
    """Yield N×views×D chunks in order, keeping the extractor's queue full."""
    extractor = store.extractor
    chunk_size = max(1, extractor.batch_size // view_count)
    pending = deque[PendingFeatures]()

    def collect_oldest() -> Features:
        features = pending.popleft()()
        return features.reshape(-1, view_count, features.shape[1])

    for index in track_progress(math.ceil(len(pixels) / chunk_size), title):
        images = pixels[index * chunk_size : (index + 1) * chunk_size]
        views = [_draw_views(extractor.task, image, view_count, distortion) for image in images]
        pending.append(store.submit(np.concatenate(views)))
        if len(pending) > extractor.max_pending_batches:
            yield collect_oldest()
    while pending:
        yield collect_oldest()


def _draw_views(task: Task, image: Pixels, view_count: int, distortion: Distortion | None) -> Pixels:
    """Seed the views from the image's content, so that another task finds the same views in the store."""
    if view_count == 1 and not distortion:
        return image[None]
    task_type = TASK_TYPES[task.kind]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int.from_bytes(_hash_pixels(image)[:7]))
        first_view = to_float_images(image[None])
        if distortion:
            first_view = distort_images(first_view, distortion)
        augmented_views = [
            task_type.augment_preserving_labels(task, first_view) for _ in range(view_count - 1)
        ]
        return to_uint8_pixels(torch.cat([first_view, *augmented_views]))


def _hash_pixels(image: Pixels) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()
