"""Least-recently-used eviction from the cache. A file that a running process has leased is never evicted."""

import os
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from search_spaces.errors import BadInput

LIMIT_VARIABLE = "SWEEP_CACHE_GB"
DEFAULT_LIMIT_GB = "20"
LEASE_DIRECTORY = "leases"


class Lease:
    """The names of the cached files that one process uses. It is valid while that process holds its lock."""

    def __init__(self, cache_directory: Path) -> None:
        self.path = cache_directory / LEASE_DIRECTORY / f"{uuid.uuid4().hex}.names"
        self.filenames: set[str] = set()
        self.lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)

    def add(self, filename: str) -> None:
        """Record `filename` where other processes can read it."""
        if filename not in self.filenames:
            self.lock.acquire()
            with self.path.open("a") as file:
                file.write(f"{filename}\n")
            self.filenames.add(filename)


def lease_file(path: Path) -> None:
    """Protect `path`, which need not exist yet, from eviction until this process exits; mark it as used."""
    with suppress(OSError):  # Nothing can be evicted from a read-only cache either.
        with _lock_leases(path.parent):
            _get_lease(path.parent, os.getpid()).add(path.name)
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


def evict_files(directory: Path) -> None:
    """Delete unleased files, least recently used first, until `directory` is within the size limit."""
    with _lock_leases(directory):
        leased_names = _collect_leased_names(directory)
        stats = _stat_cached_files(directory)
        excess_bytes = sum(stat.st_size for stat in stats.values()) - get_size_limit()
        last_used = {name: max(stat.st_atime, stat.st_mtime) for name, stat in stats.items()}
        for name in sorted(stats.keys() - leased_names, key=lambda name: last_used[name]):
            if excess_bytes <= 0:
                break
            with suppress(OSError):
                (directory / name).unlink()
                excess_bytes -= stats[name].st_size


def get_size_limit() -> float:
    """Return the cache's size limit in bytes.

    Raises:
        BadInput: If SWEEP_CACHE_GB is not a non-negative number.
    """
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise BadInput(f"{LIMIT_VARIABLE} takes a number of gigabytes, not {text}")


def _lock_leases(directory: Path) -> FileLock:
    """Return the lock that prevents a new lease between `evict_files` reading the leases and deleting."""
    (directory / LEASE_DIRECTORY).mkdir(parents=True, exist_ok=True)
    return FileLock(directory / LEASE_DIRECTORY / "eviction.lock")


def _stat_cached_files(directory: Path) -> dict[str, os.stat_result]:
    stats = {}
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):  # Another process may rename its temporary file.
            if entry.is_file() and not entry.name.endswith((".lock", "-journal")):
                stats[entry.name] = entry.stat()
    return stats


@cache
def _get_lease(directory: Path, process_id: int) -> Lease:
    """`process_id` is only a memoization key, so that a forked child takes a separate lease."""
    return Lease(directory)


def _collect_leased_names(directory: Path) -> set[str]:
    """Return the file names in all valid leases, and delete the leases of processes that have exited."""
    names = set(_get_lease(directory, os.getpid()).filenames)
    for lease_path in (directory / LEASE_DIRECTORY).glob("*.names"):
        lock_path = lease_path.with_suffix(".lock")
        with suppress(OSError):
            try:
                with FileLock(lock_path, blocking=False):
                    lease_path.unlink()
                lock_path.unlink()
            except Timeout:
                names.update(lease_path.read_text().split())
    return names
