"""Tracks the files that user code reads at run time: data, and modules that it imports by a computed name.

A job's key cannot cover these, since they are known only after it has run. Its record lists them instead, and
the job is retrained when one of them has changed.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from trainables.user_code.libraries import is_installed, is_user_file
from trainables.user_code.pinning import is_pinned
from trainables.user_code.syntax import compute_digest

MAX_FILES = 10_000
MAX_HASHED_BYTES = 64 << 20
"""A larger file is identified by its size and its modification time."""
SYSTEM_DIRECTORIES = ("/dev/", "/etc/", "/proc/", "/sys/")


def fingerprint_file(path: str) -> str | None:
    """Return a fingerprint of the content at `path`, or None if it is not a readable file."""
    try:
        stat = Path(path).stat()
        if not Path(path).is_file():
            return None
        if stat.st_size > MAX_HASHED_BYTES:
            return f"{stat.st_size} {stat.st_mtime_ns}"
        return compute_digest(Path(path).read_bytes())
    except OSError:
        return None


class _FileTracker:
    """Records opened paths across jobs, since a module reads a file on import only once per process."""

    def __init__(self) -> None:
        self.is_active = False
        self.read_paths: set[str] = set()
        self.written_paths: set[str] = set()
        sys.addaudithook(self._record_open_event)

    def _record_open_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self.is_active or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 - it must not touch the disk
        if path.startswith(SYSTEM_DIRECTORIES) or path.endswith((".py", ".pyc")) or is_installed(path):
            return
        if _is_called_by_user_code(sys._getframe(1)):
            flags = arguments[2]
            paths = self.written_paths if flags & (os.O_WRONLY | os.O_RDWR) else self.read_paths
            paths.add(path)


def _is_called_by_user_code(frame: FrameType | None) -> bool:
    """Return whether the innermost caller outside the installed libraries is user code."""
    while frame:
        file = frame.f_code.co_filename
        if file.endswith(".py") and not is_installed(file):
            return is_user_file(file)
        frame = frame.f_back
    return False


_get_tracker = cache(_FileTracker)


@contextmanager
def track_dependencies(fingerprints: dict[str, str]) -> Iterator[None]:
    """Add to `fingerprints`, by path, each file that user code has read and not written."""
    tracker = _get_tracker()
    modules_before = set(sys.modules)
    tracker.is_active = True
    try:
        yield
    finally:
        tracker.is_active = False
    for name in sys.modules.keys() - modules_before:
        file = getattr(sys.modules[name], "__file__", None)
        if isinstance(file, str) and is_user_file(file) and not is_pinned(name):
            tracker.read_paths.add(file)
    for path in sorted(tracker.read_paths - tracker.written_paths - fingerprints.keys()):
        if len(fingerprints) < MAX_FILES and (fingerprint := fingerprint_file(path)):
            fingerprints[path] = fingerprint
