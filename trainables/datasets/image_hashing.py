"""Identify images by their content, independently of their names and positions."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainables.datasets import cache
from trainables.datasets.decoding import map_chunks
from trainables.datasets.domain import Domain
from trainables.datasets.images import Images, Indices, map_readable
from trainables.task import Shape

DIGEST_BYTES = 12
THUMBNAIL_SIDE = 16
THUMBNAIL_BYTES = 3 * THUMBNAIL_SIDE**2
RECORD_BYTES = 2 * DIGEST_BYTES + THUMBNAIL_BYTES
"""The cached record of an image holds its id, its file digest and its thumbnail."""
HASHED_SHAPE = Shape(3, 256, 256)
"""A JPEG of over four times this size is hashed at a reduced scale, which decodes much faster."""
CHUNK_SIZE = 64


@dataclass(frozen=True)
class ImageScan:
    """The hashes and thumbnails of the images at `indices` of a domain. All fields have the same length."""

    indices: Indices
    ids: NDArray[np.str_]
    """A hash of the decoded pixels, which survives a lossless conversion or a metadata edit."""
    file_digests: NDArray[np.str_]
    """A hash of the stored bytes, which survives a change of decoder or pixel range."""
    thumbnails: NDArray[np.uint8]
    """N×THUMBNAIL_BYTES, in RGB."""

    def with_known_ids(self, ids_by_file: Mapping[str, str]) -> Self:
        """Return the scan in which each file whose digest is in `ids_by_file` keeps its earlier id."""
        pairs = zip(self.file_digests.tolist(), self.ids.tolist(), strict=True)
        ids = [ids_by_file.get(file_digest, image_id) for file_digest, image_id in pairs]
        return replace(self, ids=np.array(ids, str))

    def select(self, selection: NDArray[np.bool_] | Indices) -> "ImageScan":
        """Return the entries at a mask or at positions in this scan."""
        return ImageScan(
            indices=self.indices[selection],
            ids=self.ids[selection],
            file_digests=self.file_digests[selection],
            thumbnails=self.thumbnails[selection],
        )


def hash_bytes(content: bytes) -> bytes:
    """Return the first DIGEST_BYTES of the SHA-256 of `content`."""
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def scan_images(domain: Domain, indices: Indices) -> ImageScan:
    """Hash the images of `domain` at `indices`, unless the cache has the result.

    Raises:
        UnreadableImagesError: Naming every image that cannot be decoded.
    """
    if domain.is_rendered and not domain.parts:
        return _scan_rendered_images(domain, indices)
    key = cache.compute_key(
        "scan", cache.hash_decoding_code(), domain.images.compute_fingerprint(), indices.tolist()
    )
    if not cache.has_array(key):
        title = f"Identifying the images of {domain.name}"
        chunks = map_chunks(partial(_scan_chunk, domain.images), indices, CHUNK_SIZE, title)
        with domain.spec.suggest_options():
            cache.store_chunks(chunks, (len(indices), RECORD_BYTES), np.dtype(np.uint8), key)
    records = np.asarray(cache.load_array(key))
    ids, file_digests, thumbnails = np.split(records, [DIGEST_BYTES, 2 * DIGEST_BYTES], axis=1)
    return ImageScan(indices, _to_hex(ids), _to_hex(file_digests), thumbnails)


def _scan_rendered_images(domain: Domain, indices: Indices) -> ImageScan:
    """A rendered frame is a function of its style and number, so these identify it without rendering it."""
    style = domain.name.partition("+")[0]
    ids = np.array([hash_bytes(f"{style} {name}".encode()).hex() for name in domain.get_names(indices)], str)
    return ImageScan(
        indices, ids, file_digests=ids, thumbnails=np.zeros((len(indices), THUMBNAIL_BYTES), np.uint8)
    )


def _scan_chunk(images: Images, indices: Indices) -> NDArray[np.uint8]:
    records = b"".join(map_readable(partial(_build_record, images), indices.tolist()))
    return np.frombuffer(records, np.uint8).reshape(len(indices), RECORD_BYTES)


def _build_record(images: Images, index: int) -> bytes:
    image = images.open(index, HASHED_SHAPE).convert("RGB")
    image_id = hash_bytes(repr(image.size).encode() + image.tobytes())
    stored_bytes = images.read_stored_bytes(index)
    file_digest = hash_bytes(stored_bytes) if stored_bytes else image_id
    thumbnail = image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return image_id + file_digest + thumbnail.tobytes()


def _to_hex(digests: NDArray[np.uint8]) -> NDArray[np.str_]:
    return np.array([digest.tobytes().hex() for digest in digests], f"U{2 * DIGEST_BYTES}")
