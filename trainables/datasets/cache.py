"""The on-disk cache of arrays, JSON records and backbone weights. A corrupt file counts as absent.

Arrays and records end in a checksum, which NumPy ignores. A safetensors file allows no trailing bytes, so
it is verified against the digest in its name.
"""

import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from trainables.datasets import cache_eviction

Value = TypeVar("Value")

DIGEST_LENGTH = 24
CHECKSUM_BYTES = 24
BLOCK_BYTES = 1 << 22


def get_cache_directory() -> Path:
    """Return `$XDG_CACHE_HOME/sweep`, by default `~/.cache/sweep`."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sweep"


def compute_key(*request: Any) -> str:
    """Return a digest of the `repr` of the arguments, for use as a file name."""
    return hashlib.sha256(repr(request).encode()).hexdigest()[:DIGEST_LENGTH]


@cache
def hash_decoding_code() -> str:
    """Return a digest of this package's source, so that an edited reader or decoder never gets stale results.

    Decoded arrays are named by their content, so this digest enters no job key.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def has_array(name: str) -> bool:
    """Return whether the array `name` is present and valid."""
    return _has_file(f"{name}.npy")


def load_array(name: str) -> NDArray[Any]:
    """Return the array `name` as a copy-on-write memory map."""
    return np.load(get_cache_directory() / f"{name}.npy", mmap_mode="c")


def store_chunks(
    chunks: Iterable[NDArray[Any]], shape: tuple[int, ...], dtype: np.dtype[Any], name: str = ""
) -> str:
    """Write an array without holding it in memory.

    Args:
        chunks: Consecutive slices along the first axis.
        shape: The shape of the whole array.
        dtype: The type of its elements.
        name: The array's name; by default the digest of its content.

    Returns:
        The name.
    """
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    digest = hashlib.sha256(repr(header).encode())
    with reserve_temporary_path() as temporary_path:
        with temporary_path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for chunk in chunks:
                buffer = np.ascontiguousarray(chunk).data
                digest.update(buffer)
                file.write(buffer)
        name = name or digest.hexdigest()[:DIGEST_LENGTH]
        _append_checksum(temporary_path)
        _publish_file(temporary_path, f"{name}.npy")
    return name


def store_array(array: NDArray[Any]) -> str:
    """Write `array`, and return the digest that names it."""
    return store_chunks([array], array.shape, array.dtype)


def get_or_compute(
    request: object, compute: Callable[[], Value], list_arrays: Callable[[Any], Iterable[str]]
) -> Value:
    """Return the record for `request`, computing it if it or an array that it refers to is absent.

    Args:
        request: The record's key, as for `write_record`.
        compute: Returns the record. The result passes through JSON, so tuples become lists.
        list_arrays: Returns the names of the arrays that a record refers to.
    """
    record = read_record(request)
    if record is None or not all(has_array(name) for name in list_arrays(record)):
        write_record(request, compute())
        record = read_record(request)
    return record


def read_record(request: object) -> Any:
    """Return the value that `write_record` stored for `request`, or None if it is absent or corrupt."""
    filename = f"{compute_key(request)}.json"
    if not _has_file(filename):
        return None
    return json.loads((get_cache_directory() / filename).read_bytes()[:-CHECKSUM_BYTES])


def write_record(request: object, value: object) -> None:
    """Store a JSON-serializable `value` under the `repr` of `request`."""
    with reserve_temporary_path() as temporary_path:
        temporary_path.write_text(json.dumps(value))
        _append_checksum(temporary_path)
        _publish_file(temporary_path, f"{compute_key(request)}.json")


def fetch_files(filenames: Iterable[str], download: Callable[[str], Iterable[bytes]]) -> None:
    """Add the missing files among `filenames`, whose content `download` yields in blocks.

    If several processes need a file, one downloads it and the others wait.
    """
    for filename in filenames:
        if _has_file(filename):
            continue
        with reserve_temporary_path() as temporary_path, FileLock(get_cache_directory() / f"{filename}.lock"):
            if not _has_file(filename):
                with temporary_path.open("wb") as file:
                    file.writelines(download(filename))
                _publish_file(temporary_path, filename)


def read_weights(filename: str) -> bytes | None:
    """Return the content of a safetensors file, or None if it is absent or corrupt."""
    return (get_cache_directory() / filename).read_bytes() if _has_file(filename) else None


@contextmanager
def reserve_temporary_path() -> Iterator[Path]:
    """Yield a unique path in the cache that eviction skips. Any file left there is deleted on exit."""
    directory = get_cache_directory()
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f"{uuid.uuid4().hex}.partial"
    cache_eviction.lease_file(temporary_path)
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


def _publish_file(temporary_path: Path, filename: str) -> None:
    directory = get_cache_directory()
    cache_eviction.lease_file(directory / filename)
    temporary_path.replace(directory / filename)
    cache_eviction.evict_files(directory)


def _has_file(filename: str) -> bool:
    path = get_cache_directory() / filename
    cache_eviction.lease_file(path)
    try:
        stat = path.stat()
        return _is_valid(path, stat.st_size, version=(stat.st_ino, stat.st_mtime_ns))
    except FileNotFoundError:
        return False


@cache
def _is_valid(path: Path, size: int, version: object) -> bool:
    """Verify a file's checksum. `version` is only a memoization key, so that each version is read once."""
    with path.open("rb") as file:
        if path.suffix == ".safetensors":
            return hashlib.file_digest(file, "sha256").hexdigest().startswith(path.stem)
        content_length = max(0, size - CHECKSUM_BYTES)
        file.seek(content_length)
        return file.read() == _compute_checksum(path, content_length)


def _append_checksum(path: Path) -> None:
    checksum = _compute_checksum(path, path.stat().st_size)
    with path.open("ab") as file:
        file.write(checksum)


def _compute_checksum(path: Path, length: int) -> bytes:
    """Return `length` and the CRC-32 of the file's first `length` bytes, in hexadecimal."""
    crc = 0
    with path.open("rb") as file:
        for start in range(0, length, BLOCK_BYTES):
            crc = zlib.crc32(file.read(min(BLOCK_BYTES, length - start)), crc)
    return f"{length:016x}{crc:08x}".encode()
