"""Markers for runs whose data is being prepared, so that `status` knows of a run before it has a directory.

Markers are stored in the cache, so invalid input, a dry run or a killed driver leaves nothing at the run's
location. A marker is valid while its driver holds its lock file.
"""

import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.run_store.filesystem import FileStore
from trainables.datasets.cache import get_cache_directory


@dataclass(frozen=True)
class Preparation:
    """The content of a marker: which run a driver is preparing."""

    study: str
    budget: str
    location_pattern: str
    """A glob pattern for the run's `absolute_location`, since a default name depends on the data."""
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    start_time: float = field(default_factory=time.time)


@contextmanager
def announce_preparation(preparation: Preparation) -> Iterator[None]:
    """Make `find_preparation` return `preparation` until this context exits or the process ends."""
    marker = _get_marker_directory() / f"{uuid.uuid4().hex}.json"
    with ExitStack() as stack:
        # The marker is optional, and the cache may be read-only.
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(marker.with_suffix(".lock")))
            stack.callback(_delete_marker, marker)
            marker.write_text(json.dumps(asdict(preparation)))
        yield


def find_preparation(store: FileStore) -> Preparation | None:
    """Return the preparation in progress for the run at `store`, or None. Deletes stale markers."""
    for marker in _get_marker_directory().glob("*.json"):
        # Its driver may be writing or deleting it.
        with suppress(OSError, json.JSONDecodeError):
            if not _is_locked(marker):
                _delete_marker(marker)
                continue
            preparation = Preparation(**json.loads(marker.read_bytes()))
            if fnmatchcase(store.absolute_location, preparation.location_pattern):
                return preparation
    return None


def _get_marker_directory() -> Path:
    return get_cache_directory() / "preparations"


def _is_locked(marker: Path) -> bool:
    try:
        with FileLock(marker.with_suffix(".lock"), blocking=False):
            return False
    except Timeout:
        return True


def _delete_marker(marker: Path) -> None:
    marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)
