"""An SQLite table of feature vectors in the cache. A corrupt row or file counts as absent."""

import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from trainables.datasets import cache, cache_eviction

ENVIRONMENT_ERRORS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
}
"""The primary result codes that indicate a problem with the system, not a corrupt file."""


class VectorTable:
    """Maps keys to vectors, both as bytes. Each row has a checksum, since SQLite keeps none."""

    def __init__(self, name: str) -> None:
        self.path = cache.get_cache_directory() / f"{name}.sqlite"
        cache_eviction.lease_file(self.path)

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the vectors of those `keys` that have a valid row."""
        placeholders = ",".join("?" * len(keys))
        rows = self._execute(
            f"SELECT image, vector, checksum FROM features WHERE image IN ({placeholders})", [keys]
        )
        return {
            key: vector
            for key, vector, checksum in rows
            if isinstance(key, bytes) and isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum
        }

    def write(self, vectors: Mapping[bytes, bytes]) -> None:
        """Insert or replace the rows of `vectors`."""
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
        self._execute("REPLACE INTO features VALUES (?, ?, ?)", rows)

    def _execute(self, statement: str, parameter_rows: Sequence[Sequence[Any]]) -> list[Any]:
        """Run `statement` for each of `parameter_rows` in one transaction. A corrupt file is deleted."""
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute(
                    "CREATE TABLE IF NOT EXISTS features "
                    "(image BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
                )
                return [row for values in parameter_rows for row in connection.execute(statement, values)]
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if primary_code in ENVIRONMENT_ERRORS:
                raise OSError(f"cannot use the feature store {self.path}: {error}") from error
            self.path.unlink(missing_ok=True)
            return []
