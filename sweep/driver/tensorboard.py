"""Writes each job's metrics, example frames and settings as TensorBoard events."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter

from analysis.report.redaction import RunRedactor
from analysis.run_store.arrays import Arrays
from analysis.run_store.filesystem import FileStore
from analysis.run_store.job_records import Job
from analysis.run_store.run_directory import RunDirectory
from analysis.tables.jobs import count_earlier_steps

EVENTS_DIRECTORY = "tensorboard"
FRAMES_TAG = "frame_translation_reconstruction"


class TensorBoardCallback:
    """A `JobCallback` that writes one event file for each attempt."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self._redactor = RunRedactor(run.manifest)
        self._writers: dict[str, _EventWriter] = {}

    def on_evaluation(self, job: Job, metrics: Mapping[str, float], outputs: Arrays) -> None:
        if job.key not in self._writers:
            # Users share event files, so these must hold no secret from the settings.
            redacted_job = self._redactor.redact_record(job)
            first_step = count_earlier_steps(self.run.plan, job.key) if job.key in self.run.plan.jobs else 0
            self._writers[job.key] = _EventWriter(self.run.store, redacted_job, first_step)
        self._writers[job.key].write(metrics, outputs)

    def on_attempt_end(self, job: Job) -> None:
        if writer := self._writers.pop(job.key, None):
            writer.close()


class _EventWriter:
    """Writes in place on a disk. An object store cannot be appended to, so it gets the file on `close`."""

    def __init__(self, store: FileStore, job: Job, first_step: int) -> None:
        """`first_step` is the total steps of the job's ancestors, at which its curves start."""
        self.store = store
        self.first_step = first_step
        self.name = f"{EVENTS_DIRECTORY}/{job.path}"
        self._staging = None if store.is_local else tempfile.TemporaryDirectory(prefix="sweep-events-")
        with store.annotate_write_errors(self.name):
            self._writer = SummaryWriter(self._staging.name if self._staging else f"{store.root}/{self.name}")
            self._write_hyperparameters(job)

    def write(self, metrics: Mapping[str, float], outputs: Arrays) -> None:
        step = self.first_step + int(metrics["step"])
        with self.store.annotate_write_errors(self.name):
            for name in metrics.keys() - {"step"}:
                self._writer.add_scalar(name, metrics[name], step)
            if "frames" in outputs:
                self._writer.add_image(FRAMES_TAG, outputs["frames"], step, dataformats="HWC")
            self._writer.flush()

    def close(self) -> None:
        with self.store.annotate_write_errors(self.name):
            self._writer.close()
        if self._staging:
            with self._staging as directory:
                files = Path(directory).iterdir()
                self.store.write_all({f"{self.name}/{file.name}": file.read_bytes() for file in files})

    def _write_hyperparameters(self, job: Job) -> None:
        values = job.settings | {"task": job.task, "method": job.method, "stage": job.stage, "seed": job.seed}
        scalars = {
            name: value if isinstance(value, int | float) else str(value) for name, value in values.items()
        }
        # Without a trial_id, TensorBoard averages all jobs with equal settings, whatever their parents.
        summary = hparams_pb(scalars, trial_id=f"{job.name} ({job.key[:6]})")
        # `add_hparams` would also describe the experiment, and TensorBoard would show only one method's columns.
        assert self._writer.file_writer
        self._writer.file_writer.add_summary(summary)
