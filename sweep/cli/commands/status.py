"""`sweep status`: a run's progress. It reads no job records, so it is fast for a run of any size."""

import logging
import time

from analysis.run_store.filesystem import FileStore
from analysis.run_store.heartbeat import (
    HEARTBEAT_TIMEOUT_SECONDS,
    Heartbeat,
    format_duration,
    format_progress,
)
from analysis.run_store.run_directory import HEARTBEAT_FILE, MANIFEST_FILE, REPORT_FILE, read_manifest
from search_spaces.errors import BadInput
from sweep.driver.preparation import Preparation, find_preparation

logger = logging.getLogger(__name__)


def print_status(location: str) -> None:
    logger.info("\n".join(describe_status(location)))


def describe_status(location: str) -> list[str]:
    """Return the lines that describe the state of the run at `location`, a path or URI.

    Raises:
        BadInput: If `location` is not a run directory, and no run is being prepared for it.
    """
    store = FileStore(location)
    preparation = find_preparation(store)
    if preparation and not store.exists(MANIFEST_FILE):
        return _describe_preparation(preparation)
    manifest = read_manifest(store)
    heartbeat = _read_heartbeat(store)
    # The wildcard pattern of a default location also matches the runs of the same study on other data.
    if preparation and heartbeat.state != "running" and not preparation.location_pattern.endswith("*"):
        return _describe_preparation(preparation)

    lines = [f"{manifest.study} at budget {manifest.budget}: {heartbeat.state}, {format_progress(heartbeat)}"]
    if heartbeat.state == "running":
        lines.append(f"Driver: process {heartbeat.pid} on {heartbeat.host}. {heartbeat.dashboard}")
    sections = {"Training": heartbeat.training, "Verdicts": heartbeat.verdicts, "Failed": heartbeat.failures}
    for title, entries in sections.items():
        if entries:
            lines.append(f"{title}:")
            lines += [f"  {entry}" for entry in entries]
    if heartbeat.state == "finished":
        lines.append(f"Report: {store.format_path(REPORT_FILE)}")
    elif heartbeat.state != "running":
        lines.append(f"To resume: {manifest.command}")
    return lines


def _read_heartbeat(store: FileStore) -> Heartbeat:
    """Read the heartbeat. One that says `running` and has timed out is returned as `interrupted`."""
    try:
        heartbeat = store.read(HEARTBEAT_FILE, Heartbeat.model_validate_json)
    except FileNotFoundError as error:
        raise BadInput(f"{store.location} has no {HEARTBEAT_FILE}, so its progress is unknown") from error
    if heartbeat.state == "running" and time.time() - heartbeat.time > HEARTBEAT_TIMEOUT_SECONDS:
        return heartbeat.model_copy(update={"state": "interrupted", "training": [], "dashboard": ""})
    return heartbeat


def _describe_preparation(preparation: Preparation) -> list[str]:
    elapsed = format_duration(time.time() - preparation.start_time)
    return [
        f"{preparation.study} at budget {preparation.budget}: preparing for {elapsed} "
        "(reading images and computing features); no job has started",
        f"Driver: process {preparation.pid} on {preparation.host}.",
    ]
