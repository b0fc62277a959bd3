"""Open NPZ and HDF5 files, and expose their arrays as images."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from search_spaces.errors import BadInput
from trainables.datasets.image_formats.raster import flatten_image
from trainables.datasets.images import StoredImages, stamp_files
from trainables.datasets.pixel_range import RANGE_SAMPLE_SIZE, sample_indices, scale_to_uint8
from trainables.task import Shape

MAX_NPZ_BYTES = 8 << 30
"""An NPZ file is read into memory. An HDF5 file is read image by image, and has no limit."""
MODES_BY_CHANNEL_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
MAX_CHANNELS = 4
MIN_FLATTENED_PIXELS = 64


@dataclass(frozen=True)
class StoredArrays(StoredImages):
    """Concatenated arrays of images.

    Attributes:
        files: The files that contain the arrays.
        arrays: NumPy arrays or HDF5 datasets of the shape N×H×W, N×H×W×C, N×C×H×W or N×(side²).
        keys: The arrays' names, which distinguish different selections from the same files.
    """

    files: list[Path]
    arrays: list[Any]
    keys: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def compute_fingerprint(self) -> str:
        return f"{stamp_files(self.files)} {self.keys} {self.explicit_range}"

    def sample_high_bit_depth(self) -> Iterator[NDArray[Any]]:
        indices = sample_indices(len(self), RANGE_SAMPLE_SIZE)
        is_uint8 = all(array.dtype == np.uint8 for array in self.arrays)
        # Binary images are often stored as bytes of 0 and 1, and need a pixel range too.
        if not is_uint8 or all(self._read_values(index).max() <= 1 for index in indices):
            yield from map(self._read_values, indices)

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        pixels = scale_to_uint8(self._read_values(index), self.pixel_range)
        if pixels.ndim == 1:
            image = Image.fromarray(pixels.reshape(math.isqrt(pixels.size), -1))
        elif pixels.ndim == 3 and pixels.shape[2] > MAX_CHANNELS:  # Channels first.
            channels = [Image.fromarray(channel) for channel in pixels]
            image = Image.merge(MODES_BY_CHANNEL_COUNT[len(channels)], channels)
        elif pixels.ndim == 3 and pixels.shape[2] == 1:
            image = Image.fromarray(pixels[..., 0])
        else:
            image = Image.fromarray(pixels)
        return flatten_image(image)

    def read_stored_bytes(self, index: int) -> bytes:
        return np.ascontiguousarray(self._read_values(index)).tobytes()

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return np.cumsum([0] + [len(array) for array in self.arrays])

    def _read_values(self, index: int) -> NDArray[Any]:
        array_index = int(self._offsets.searchsorted(index, side="right")) - 1
        return self.arrays[array_index][index - self._offsets[array_index]]


def is_image_array(array: Any) -> bool:
    """Return whether `array` is numeric and has one of the shapes that `StoredArrays` supports."""
    shape = array.shape
    if not shape or not all(shape) or array.dtype.kind not in "biuf":
        return False
    if len(shape) == 2:
        return shape[1] >= MIN_FLATTENED_PIXELS and math.isqrt(shape[1]) ** 2 == shape[1]
    return len(shape) == 3 or (len(shape) == 4 and min(shape[1], shape[3]) <= MAX_CHANNELS)


def open_arrays(path: Path) -> Mapping[str, Any]:
    """Return the arrays of an NPZ file, or the datasets of an HDF5 file, by name. Pickles are not loaded.

    Raises:
        BadInput: If the file is corrupt, or exceeds `MAX_NPZ_BYTES`.
    """
    try:
        return _load_npz(path) if path.suffix.lower() == ".npz" else _open_hdf5(path)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {error}") from error


def _load_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_NPZ_BYTES:
            raise BadInput(f"its uncompressed size exceeds {MAX_NPZ_BYTES >> 30} GB; save it as HDF5")
    return dict(np.load(path))


def _open_hdf5(path: Path) -> dict[str, Any]:
    file = h5py.File(path)
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
