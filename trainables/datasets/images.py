"""Collections of images in files or arrays, and their conversion to a network's input size."""

import hashlib
import io
import os
import re
import struct
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from search_spaces.text import MAX_ITEM_LENGTH, format_list
from trainables.batching.pixels import Pixels
from trainables.datasets.image_formats.decoders import MissingDecoderError, get_orientation, open_image
from trainables.datasets.image_formats.raster import BandOptions, Raster, apply_orientation, flatten_image
from trainables.datasets.pixel_range import RANGE_SAMPLE_SIZE, infer_pixel_range, sample_indices
from trainables.datasets.spec import AmbiguousDatasetError
from trainables.task import Crop, PixelRange, Shape

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".tga"),
    *(".webp", ".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm", ".pnm"),
)
MAX_LISTED_CAUSES = 5
MAX_LISTED_PATHS = 10
DECODER_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError),
    *(LookupError, TypeError, ArithmeticError, struct.error),  # Corrupt TIFF tags raise these.
)

Indices = NDArray[np.int64]
Item = TypeVar("Item")
Result = TypeVar("Result")


class UnreadableImagesError(AmbiguousDatasetError):
    """Image files cannot be decoded.

    Args:
        paths: The files.
        causes: The reason for each of `paths`, where it is known.
    """

    def __init__(self, paths: list[Path], causes: Mapping[Path, str] | None = None) -> None:
        self.paths = paths
        self.causes = dict(causes or {})
        paths_by_cause = defaultdict(list)
        for path in paths:
            paths_by_cause[self.causes.get(path, "")].append(path)
        descriptions = []
        for cause, affected_paths in paths_by_cause.items():
            listed_paths = format_list(affected_paths, MAX_LISTED_PATHS)
            descriptions.append(f"{listed_paths} ({cause})" if cause else listed_paths)
        if len(descriptions) > MAX_LISTED_CAUSES:
            descriptions[MAX_LISTED_CAUSES:] = [f"{len(paths):,} files in all"]
        super().__init__(
            f"cannot read as an image: {'; '.join(descriptions)}", {"unreadable=skip": "to skip them"}
        )

    @classmethod
    def merge(cls, errors: Iterable["UnreadableImagesError"]) -> Self:
        """Return one error with the paths and causes of all `errors`, sorted by path."""
        causes = {path: error.causes.get(path, "") for error in errors for path in error.paths}
        return cls(sorted(causes), causes)


def map_readable(read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `read(item)` for each item, continuing past unreadable images so that one error names them all.

    Raises:
        UnreadableImagesError: After the last item, merged from every call that raised it.
    """
    errors = []
    for item in items:
        try:
            result = read(item)
        except UnreadableImagesError as error:
            errors.append(error)
        else:
            yield result
    if errors:
        raise UnreadableImagesError.merge(errors)


class Images(ABC):
    """An indexed collection of images that are decoded on demand."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def compute_fingerprint(self) -> str:
        """Return a cache key that changes whenever the pixels may have, and costs far less than decoding."""

    @abstractmethod
    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        """Decode one image as 8-bit gray or RGB.

        Args:
            index: The image's position.
            size_hint: The size that the caller needs. The result may then be smaller than the stored image.

        Raises:
            UnreadableImagesError: If it cannot be decoded.
        """

    def get_name(self, index: int) -> str:
        """Return the name by which predictions and label tables refer to an image."""
        return str(index)

    def read_stored_bytes(self, index: int) -> bytes:
        """Return the image as it is stored, before any decoding; empty if it exists only in memory."""
        return b""

    @property
    def pixel_range(self) -> PixelRange | None:
        """The sample values that map to black and white, or None for 8-bit images."""
        return None

    def with_pixel_range(self, pixel_range: PixelRange | None) -> Self:
        """Return these images with `pixel_range` in place of the inferred one, unless one is already set."""
        return self

    def read(self, indices: Indices, shape: Shape, crop: Crop) -> Pixels:
        """Decode, crop and resize the images at `indices` into an N×H×W×C array.

        Raises:
            UnreadableImagesError: Naming every image that cannot be decoded.
        """
        pixels = np.empty((len(indices), shape.height, shape.width, shape.channels), np.uint8)
        images = map_readable(
            lambda index: resize_image(self.open(index, shape), shape, crop), indices.tolist()
        )
        for position, image in enumerate(images):
            pixels[position] = image
        return pixels


def resize_image(image: Image.Image, shape: Shape, crop: Crop) -> Pixels:
    """Return the region `crop` of `image` as an H×W×C array of size `shape`."""
    left, top, bottom = 0.0, crop.top * image.height, crop.bottom * image.height
    if crop.center_fraction:
        scale = crop.center_fraction * min(image.width / shape.width, (bottom - top) / shape.height)
        left = max(0, (image.width - scale * shape.width) / 2)
        margin = max(0, (bottom - top - scale * shape.height) / 2)
        top, bottom = top + margin, bottom - margin
    box = (left, top, image.width - left, bottom)
    image = image.resize((shape.width, shape.height), Image.Resampling[crop.resampling.upper()], box)
    image = image.convert("L" if shape.channels == 1 else "RGB")
    return np.asarray(image).reshape(shape.height, shape.width, shape.channels)


def stamp_files(paths: Sequence[Path]) -> str:
    """Return a string of each file's absolute path, size and timestamps, for use as a fingerprint."""
    stamps = []
    for path in paths:
        stat = _stat_file_or_link(path)
        stamps.append((str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return repr(stamps)


def _stat_file_or_link(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError:  # A dangling symbolic link is reported later, among the unreadable images.
        return path.lstat()


def get_relative_name(root: Path, path: Path) -> str:
    """Return `path` relative to `root` with forward slashes, or in full if it lies outside `root`."""
    depth = len(root.parts)
    if depth and path.parts[:depth] == root.parts:
        return "/".join(path.parts[depth:])
    return path.as_posix()


@dataclass(frozen=True)
class StoredImages(Images):
    """Images on disk, which may have any bit depth."""

    explicit_range: PixelRange | None = field(default=None, kw_only=True)

    @abstractmethod
    def sample_high_bit_depth(self) -> Iterator[NDArray[Any]]:
        """Yield the samples of those images, in a fixed random selection, that are not 8-bit."""

    @cached_property
    def pixel_range(self) -> PixelRange | None:
        return self.explicit_range or infer_pixel_range(self.sample_high_bit_depth())

    def with_pixel_range(self, pixel_range: PixelRange | None) -> Self:
        return replace(self, explicit_range=self.explicit_range or pixel_range)


@dataclass(frozen=True)
class EncodedImages(StoredImages):
    """Images in a file format such as JPEG, PNG or TIFF."""

    band_options: BandOptions = field(default=BandOptions(), kw_only=True)

    @abstractmethod
    def get_content(self, index: int) -> Path | io.BytesIO:
        """Return the image's file, or its encoded bytes."""

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        options = self.band_options
        with self.open_stored(index) as stored:
            if isinstance(stored, Raster):
                pixel_range = None if stored.samples.dtype == np.uint8 else self.pixel_range
                return stored.render(pixel_range, options)
            if size_hint:
                # JPEG decodes faster at a reduced scale. Twice the requested size preserves the detail.
                stored.draft(None, (2 * size_hint.width, 2 * size_hint.height))
            orientation = get_orientation(stored)
            if options.bands:
                samples = np.asarray(stored if stored.mode in ("L", "LA", "RGB") else stored.convert("RGBA"))
                return Raster(np.atleast_3d(samples), orientation=orientation).render(None, options)
            return apply_orientation(flatten_image(stored, options.background), orientation)

    def read_stored_bytes(self, index: int) -> bytes:
        with self._open_file(index) as (file, _):
            return file.read()

    def sample_high_bit_depth(self) -> Iterator[NDArray[Any]]:
        for index in sample_indices(len(self), 4 * RANGE_SAMPLE_SIZE):
            with suppress(UnreadableImagesError), self.open_stored(index) as stored:
                if isinstance(stored, Raster) and stored.samples.dtype != np.uint8:
                    yield stored.select_colors(self.band_options.bands)

    @contextmanager
    def open_stored(self, index: int) -> Iterator[Image.Image | Raster]:
        """Yield an image as `open_image` does. A decoder's error becomes an `UnreadableImagesError`."""
        with self._open_file(index) as (file, suffix), open_image(file, suffix) as stored:
            yield stored

    @contextmanager
    def _open_file(self, index: int) -> Iterator[tuple[BinaryIO, str]]:
        content = self.get_content(index)
        path = content if isinstance(content, Path) else Path(self.get_name(index))
        try:
            with content.open("rb") if isinstance(content, Path) else content as file:
                yield file, path.suffix
        except MissingDecoderError:
            raise
        except DECODER_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            # Without the byte count, all truncated files share one cause.
            cause = re.sub(r" \(\d+ bytes not processed\)", "", cause)[:MAX_ITEM_LENGTH].strip()
            raise UnreadableImagesError([path], {path: cause}) from error


@dataclass(frozen=True)
class ImageFiles(EncodedImages):
    """Image files, named by their paths relative to `root`."""

    root: Path
    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def compute_fingerprint(self) -> str:
        return f"{stamp_files(self.paths)} {self.explicit_range} {self.band_options}"

    def get_name(self, index: int) -> str:
        return get_relative_name(self.root, self.paths[index])

    def get_content(self, index: int) -> Path:
        return self.paths[index]


@dataclass(frozen=True)
class ImageArray(Images):
    """8-bit images in memory."""

    pixels: Pixels
    """N×H×W for gray images, or N×H×W×3."""

    def __len__(self) -> int:
        return len(self.pixels)

    def compute_fingerprint(self) -> str:
        return f"{self.pixels.shape} {hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()}"

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def read(self, indices: Indices, shape: Shape, crop: Crop) -> Pixels:
        if (1, *self.pixels.shape[1:]) == shape and crop == Crop():
            return self.pixels[indices][..., None]
        return super().read(indices, shape, crop)


@dataclass(frozen=True)
class ImageSubset(Images):
    """The images of `parent` at `indices`, which keep their names."""

    parent: Images
    indices: NDArray[Any]

    def __len__(self) -> int:
        return len(self.indices)

    def compute_fingerprint(self) -> str:
        return f"{self.parent.compute_fingerprint()} {self.indices.tolist()}"

    def get_name(self, index: int) -> str:
        return self.parent.get_name(int(self.indices[index]))

    def read_stored_bytes(self, index: int) -> bytes:
        return self.parent.read_stored_bytes(int(self.indices[index]))

    @property
    def pixel_range(self) -> PixelRange | None:
        return self.parent.pixel_range

    def with_pixel_range(self, pixel_range: PixelRange | None) -> Self:
        return replace(self, parent=self.parent.with_pixel_range(pixel_range))

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        return self.parent.open(int(self.indices[index]), size_hint)

    def read(self, indices: Indices, shape: Shape, crop: Crop) -> Pixels:
        return self.parent.read(self.indices[indices], shape, crop)
