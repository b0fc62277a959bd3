"""Progress reporting for library code, which has no access to the terminal.

By default progress is logged as an occasional line. The CLI installs a live display instead.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 30.0
LOOP_LOG_DELAY_SECONDS = 15.0
"""A loop that finishes sooner logs nothing."""


class ProgressCallback(Protocol):
    """Receives the state of one operation: `completed` of `total` units are done."""

    def __call__(self, description: str, completed: int, total: int) -> None: ...


class ProgressDisplay(Protocol):
    """Opens a row for one operation, with an estimate of its remaining time if `show_eta` is set."""

    def __call__(self, *, show_eta: bool) -> AbstractContextManager[ProgressCallback]: ...


_display: ProgressDisplay | None = None


def set_progress_display(display: ProgressDisplay | None) -> None:
    """Send all progress to `display`, or to the log if it is None."""
    global _display
    _display = display


def report_progress(
    *, show_eta: bool = False, log_delay: float = 0.0
) -> AbstractContextManager[ProgressCallback]:
    """Return a context for one operation. It yields the callback that receives the operation's progress.

    Args:
        show_eta: Whether a display extrapolates the remaining time, which assumes units of equal cost.
        log_delay: Seconds before the first line, if progress is logged.
    """
    if _display is not None:
        return _display(show_eta=show_eta)
    next_log_time = time.monotonic() + log_delay

    def log_progress(description: str, completed: int, total: int) -> None:
        nonlocal next_log_time
        if time.monotonic() >= next_log_time:
            logger.info(description)
            next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS

    return nullcontext(log_progress)


def track_progress(count: int, title: str) -> Iterator[int]:
    """Yield `range(count)`, and report the completed fraction under `title`."""
    with report_progress(show_eta=True, log_delay=LOOP_LOG_DELAY_SECONDS) as update_progress:
        for index in range(count):
            update_progress(f"{title}: {index / count:.0%}", index, count)
            yield index
