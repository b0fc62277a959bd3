"""Serialization of named arrays as NPZ bytes: without pickles, and with a CRC for each array."""

import io

import numpy as np

Arrays = dict[str, np.ndarray]


def pack_arrays(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(content: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(content)))
