"""Decode a domain's splits into the cache, in parallel and only once."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image

from search_spaces.progress import track_progress
from trainables.batching.distortions import distort_images
from trainables.batching.pixels import Pixels, to_float_images, to_uint8_pixels
from trainables.datasets import cache
from trainables.datasets.images import Images, Indices, UnreadableImagesError, map_readable
from trainables.execution.process import count_cores
from trainables.task import Crop, Distortion, Shape

CHUNK_BYTES = 1 << 22
MAX_CHUNK_SIZE = 128
DISTORTION_CHUNK_SIZE = 64
MAX_THREADS = 16

Result = TypeVar("Result")


class DecodedSplit(NamedTuple):
    """A cached N×H×W×C array, with the mean and standard deviation of its pixels on a scale of 0 to 1."""

    digest: str
    mean: float
    std: float


def map_chunks(
    read: Callable[[Indices], Result], indices: Indices, chunk_size: int, title: str
) -> Iterator[Result]:
    """Yield `read(chunk)` for consecutive chunks of `indices`, in order, computed on a thread pool.

    Progress is reported under `title`.

    Raises:
        UnreadableImagesError: After the last chunk, merged from every call that raised it.
    """
    chunks = [indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size)]
    thread_count = min(count_cores(), MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as pool:

        def generate_futures() -> Iterator[Future[Result]]:
            # Bounded prefetching keeps memory flat when the consumer is slower than the pool.
            unsubmitted = iter(chunks)
            pending = deque(pool.submit(read, chunk) for chunk in islice(unsubmitted, 2 * thread_count))
            for _ in track_progress(len(chunks), title):
                pending.extend(pool.submit(read, chunk) for chunk in islice(unsubmitted, 1))
                yield pending.popleft()

        yield from map_readable(lambda future: future.result(), generate_futures())


def read_chunks(images: Images, indices: Indices, shape: Shape, crop: Crop, title: str) -> Iterator[Pixels]:
    """Yield `images.read` of `indices` in chunks of a few megabytes, as `map_chunks` does."""
    chunk_size = int(np.clip(CHUNK_BYTES // np.prod(shape), 1, MAX_CHUNK_SIZE))
    return map_chunks(lambda chunk: images.read(chunk, shape, crop), indices, chunk_size, title)


def find_readable_indices(images: Images, title: str) -> Indices:
    """Return the indices of the `images` that can be decoded. `title` names them in the progress display."""

    def is_readable(index: int) -> bool:
        try:
            images.open(index)
        except UnreadableImagesError:
            return False
        return True

    def filter_chunk(chunk: Indices) -> list[int]:
        return [index for index in chunk.tolist() if is_readable(index)]

    def check_all_images() -> list[int]:
        chunks = map_chunks(filter_chunk, np.arange(len(images)), chunk_size=8, title=f"Checking {title}")
        return [index for chunk in chunks for index in chunk]

    request = "readable", cache.hash_decoding_code(), images.compute_fingerprint()
    return np.array(cache.get_or_compute(request, check_all_images, list_arrays=lambda _: []), np.int64)


def decode_splits(
    images: Images, splits: dict[str, Indices], shape: Shape, crop: Crop, title: str
) -> dict[str, DecodedSplit]:
    """Decode each split into the cache, unless an earlier call did.

    Args:
        images: The domain's images.
        splits: The indices of each split, by name.
        shape: The size of the decoded images.
        crop: The region to keep.
        title: The domain's name in the progress display.

    Raises:
        UnreadableImagesError: Naming every image, in any split, that cannot be decoded.
    """

    def decode_split(name: str) -> tuple[str, DecodedSplit]:
        chunks = read_chunks(images, splits[name], shape, crop, f"Reading {title}, {name}")
        return name, _store_pixels(chunks, len(splits[name]), shape)

    split_lists = [(name, indices.tolist()) for name, indices in splits.items()]
    record = cache.get_or_compute(
        request=(cache.hash_decoding_code(), images.compute_fingerprint(), shape, crop, split_lists),
        compute=lambda: dict(map_readable(decode_split, splits)),
        list_arrays=lambda record: [DecodedSplit(*fields).digest for fields in record.values()],
    )
    return {name: DecodedSplit(*fields) for name, fields in record.items()}


def distort_split(split: DecodedSplit, distortion: Distortion) -> DecodedSplit:
    """Store a distorted copy of `split`. Its noise is seeded from the split's digest."""
    pixels = cache.load_array(split.digest)
    image_count, height, width, channels = pixels.shape
    generator = torch.Generator().manual_seed(int(split.digest[:8], 16))

    def generate_chunks() -> Iterator[Pixels]:
        for start in range(0, image_count, DISTORTION_CHUNK_SIZE):
            images = to_float_images(pixels[start : start + DISTORTION_CHUNK_SIZE])
            yield to_uint8_pixels(distort_images(images, distortion, generator))

    return _store_pixels(generate_chunks(), image_count, Shape(channels, height, width))


def _store_pixels(chunks: Iterator[Pixels], image_count: int, shape: Shape) -> DecodedSplit:
    histogram = np.zeros(256, np.int64)

    def accumulate_histogram() -> Iterator[Pixels]:
        for pixels in chunks:
            # Pillow's histogram is several times faster than NumPy's bincount.
            histogram[:] += Image.fromarray(pixels.reshape(len(pixels), -1)).histogram()
            yield pixels

    array_shape = (image_count, shape.height, shape.width, shape.channels)
    digest = cache.store_chunks(accumulate_histogram(), array_shape, np.dtype(np.uint8))
    levels = np.arange(256) / 255
    mean = float(np.average(levels, weights=histogram))
    std = float(np.average((levels - mean) ** 2, weights=histogram) ** 0.5)
    return DecodedSplit(digest, mean, std)
