"""Mutual exclusion of drivers on a run directory: a file lock on one host, and a heartbeat between hosts."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.heartbeat import HEARTBEAT_TIMEOUT_SECONDS, Heartbeat
from analysis.run_store.run_directory import HEARTBEAT_FILE
from search_spaces.errors import BadInput

LOCK_FILE = "driver.lock"
HEARTBEAT_INTERVAL_SECONDS = 2.0
POLL_INTERVAL_SECONDS = 0.5


@contextmanager
def lock_run_directory(store: FileStore) -> Iterator[None]:
    """Hold the run's lock, without writing a heartbeat. A local run directory is created if it is absent.

    Raises:
        BadInput: Another driver is using the run, or the directory cannot be written to.
    """
    with ExitStack() as stack:
        if store.is_local:
            try:
                Path(store.root).mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(Path(store.root, LOCK_FILE), timeout=0))
            except Timeout as error:
                raise BadInput(f"another driver is using {store.location}") from error
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                raise BadInput(
                    f"cannot write to the run directory {store.location}: {error.strerror}"
                ) from error
        _wait_for_heartbeat_timeout(store)
        yield


@contextmanager
def lock_with_heartbeat(store: FileStore) -> Iterator[Heartbeat]:
    """Hold the run's lock, and yield a heartbeat that a thread writes every `HEARTBEAT_INTERVAL_SECONDS`.

    If the heartbeat's state is still `running` on exit, it is written as `interrupted`.

    Raises:
        BadInput: As `lock_run_directory`.
    """
    with lock_run_directory(store):
        heartbeat = Heartbeat(host=socket.gethostname(), pid=os.getpid())
        stop_event = threading.Event()

        def write_heartbeat() -> None:
            heartbeat.time = time.time()
            with suppress(OSError):  # A full disk is reported by the first job record that cannot be written.
                store.write(HEARTBEAT_FILE, heartbeat)

        def write_periodically() -> None:
            while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
                write_heartbeat()

        write_heartbeat()
        thread = threading.Thread(target=write_periodically, daemon=True)
        thread.start()
        try:
            yield heartbeat
        finally:
            stop_event.set()
            thread.join()
            if heartbeat.state == "running":
                heartbeat.state = "interrupted"
            heartbeat.training = []
            heartbeat.dashboard = ""
            write_heartbeat()


def _wait_for_heartbeat_timeout(store: FileStore) -> None:
    """Wait for another host's heartbeat to expire, and raise BadInput if it is renewed."""
    try:
        heartbeat = store.read(HEARTBEAT_FILE, Heartbeat.model_validate_json)
    except (FileNotFoundError, CorruptFileError):
        return
    is_covered_by_file_lock = store.is_local and heartbeat.host == socket.gethostname()
    if heartbeat.state != "running" or is_covered_by_file_lock:
        return
    # Clocks may be skewed, so the wait covers at least two heartbeats and at most one timeout.
    seconds_to_expiry = heartbeat.time + HEARTBEAT_TIMEOUT_SECONDS - time.time()
    wait_seconds = min(max(seconds_to_expiry, 2.5 * HEARTBEAT_INTERVAL_SECONDS), HEARTBEAT_TIMEOUT_SECONDS)
    deadline = time.monotonic() + wait_seconds
    while time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
        if store.read(HEARTBEAT_FILE, Heartbeat.model_validate_json).time != heartbeat.time:
            raise BadInput(
                f"another driver (process {heartbeat.pid} on {heartbeat.host}) is using {store.location}"
            )
