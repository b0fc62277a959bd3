"""The heartbeat that a driver writes periodically, and its formatting as a progress line."""

from typing import Literal

from analysis.run_store.job_records import Record

HEARTBEAT_TIMEOUT_SECONDS = 20.0
"""A driver whose last heartbeat is older than this is considered dead."""


class Heartbeat(Record):
    """The content of driver.json: the process that holds the run directory, and its progress."""

    host: str
    pid: int
    time: float = 0.0
    """When it was written, in seconds since the epoch."""
    state: Literal["running", "finished", "incomplete", "interrupted"] = "running"
    done: int = 0
    """The number of planned jobs that have ended."""
    total: int = 0
    """The number of planned jobs."""
    seconds_left: float | None = None
    training: list[str] = []
    """A line of text for each running job."""
    verdicts: list[str] = []
    """A line of text for each verdict so far."""
    failures: list[str] = []
    """A line of text for each failed job."""
    dashboard: str = ""
    """A line of text with the URL of the Ray dashboard."""


def format_duration(seconds: float) -> str:
    """Return a duration such as "45 s", "12 min" or "2 h 5 min"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    if minutes < 90:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min"


def format_progress(heartbeat: Heartbeat) -> str:
    """Return the job counts and, while the driver is running, its estimate of the remaining time."""
    progress = f"{heartbeat.done} of {heartbeat.total} jobs done"
    if heartbeat.state == "running" and heartbeat.seconds_left is not None:
        return f"{progress}, about {format_duration(heartbeat.seconds_left)} left"
    return progress
