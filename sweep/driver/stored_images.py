"""Removes the images that a run stored before it was given `--no-images`."""

import io
import logging
import tempfile
import zipfile
import zlib
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from analysis.report.files import remove_report_pages
from analysis.run_store.filesystem import FileStore
from analysis.run_store.run_directory import RunDirectory
from sweep.driver.lock import lock_run_directory
from sweep.driver.tensorboard import EVENTS_DIRECTORY, FRAMES_TAG

logger = logging.getLogger(__name__)

FRAMES_MEMBER = "frames.npy"


def disable_images(location: str) -> None:
    """Apply `--no-images` to the stored run at `location`, for this and all later commands.

    Raises:
        BadInput: If `location` is not a run directory, or a driver is using it.
    """
    run = RunDirectory.open(location)
    with lock_run_directory(run.store):
        run.disable_image_storage()
        remove_stored_images(run)


def remove_stored_images(run: RunDirectory) -> None:
    """Remove the images from a run's outputs, sample indexes and event files, and delete its report.

    This includes jobs that are no longer in the plan. It is idempotent: a file without images is not
    rewritten. The caller must hold the run's lock.
    """
    store = run.store
    for name in store.list_files("outputs"):
        _remove_frames_from_outputs(store, name)
    run.get_point_predictions.cache_clear()
    run.remove_previews()
    for name in store.list_files(EVENTS_DIRECTORY):
        if "tfevents" in name:
            _remove_frames_from_events(store, name)
    for name in remove_report_pages(run):
        path = store.format_path(name)
        logger.warning("%s was edited or not written by sweep, so it was kept, and may hold images.", path)


def _remove_frames_from_outputs(store: FileStore, name: str) -> None:
    content = store.read(name, bytes)
    if FRAMES_MEMBER.encode() not in content:
        return
    stripped = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(stripped, "w") as copy:
            for member in archive.infolist():
                if member.filename != FRAMES_MEMBER:
                    copy.writestr(member, archive.read(member))
    except (zipfile.BadZipFile, zlib.error):
        store.delete(name)  # A corrupt file counts as missing anyway, and its job is trained again.
        return
    store.write(name, stripped.getvalue())


def _remove_frames_from_events(store: FileStore, name: str) -> None:
    content = store.read(name, bytes)
    if FRAMES_TAG.encode() not in content:
        return
    stripped = io.BytesIO()
    writer = RecordWriter(stripped)
    with tempfile.TemporaryDirectory(prefix="sweep-events-") as directory:
        local_copy = Path(directory, "events")
        local_copy.write_bytes(content)
        for record in RawEventFileLoader(str(local_copy)).Load():
            if not any(value.HasField("image") for value in Event.FromString(record).summary.value):
                writer.write(record)
    store.write(name, stripped.getvalue())
