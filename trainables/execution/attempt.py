"""Runs one attempt at a job: it constructs the Trainable, steps it, and saves its checkpoints."""

import io
import pkgutil
import time
import traceback
from bdb import BdbQuit
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any, Self

from ray.tune import Trainable
from ray.tune.utils import flatten_dict

from search_spaces.redaction import remove_credentials
from trainables.execution.checkpoint_transfer import download_checkpoint, upload_checkpoint
from trainables.execution.messages import CorruptCheckpointError, JobSpec, StepResult, WorkerError
from trainables.execution.output_capture import capture_output
from trainables.execution.process import is_out_of_memory
from trainables.user_code.dependencies import track_dependencies
from trainables.user_code.errors import describe_error
from trainables.user_code.libraries import is_builtin_module
from trainables.user_code.pinning import pin_modules


class Attempt:
    """Hosts a job's Trainable in this process, and converts its results and exceptions to `StepResult`s.

    The Trainable's config has `seed`, `device`, `file_server`, and `parents`: the checkpoint directory of each
    parent job, by method. Its `step()` trains up to the next evaluation, and returns numeric metrics, among them
    `step`. Four keys are not metrics: the flags `done`, `diverged` and `collapsed`, and `outputs`, a dict of arrays.

    Args:
        spec: The job.
        device: The torch device to train on.
        file_server: The name of the Ray actor that serves the input files, if the worker cannot read the driver's.
        capture_output: Whether to return what the Trainable prints, in place of printing it.
    """

    def __init__(
        self, spec: JobSpec, *, device: str, file_server: str | None = None, capture_output: bool = True
    ) -> None:
        self.spec = spec
        self.device = device
        self.file_server = file_server
        self.capture_output = capture_output
        self.completed_steps = 0
        self._trainable: Trainable | None = None
        self._evaluation_count = spec.evaluation_count
        self._last_checkpoint_time = time.perf_counter()
        self._checkpoint_uris: dict[str, str] = {}
        self._dependencies: dict[str, str] = {}
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Call the Trainable's `cleanup`, and delete the downloaded checkpoints."""
        self._trainable = None
        self._resources.close()

    def step(self) -> StepResult:
        """Train up to the next evaluation. A failure of the job is returned as a status.

        Raises:
            WorkerError: If the Trainable raises it.
        """
        has_user_code = not all(is_builtin_module(name) for name in self.spec.launch.modules)
        with (
            track_dependencies(self._dependencies) if has_user_code else nullcontext(),
            capture_output() if self.capture_output else nullcontext(io.StringIO()) as output,
        ):
            try:
                result = self._train()
            except WorkerError:
                raise
            except BdbQuit:
                raise KeyboardInterrupt from None  # The user has quit the debugger.
            except (Exception, SystemExit) as error:
                result = self._convert_error(error)
        # These texts reach Ray's logs and the run's records, and may quote a URI with credentials.
        return replace(
            result,
            reason=remove_credentials(result.reason).encode(errors="backslashreplace").decode(),
            traceback=remove_credentials(result.traceback),
            captured_output=remove_credentials(output.getvalue()),
            device=self._get_device_name(),
            dependencies=dict(self._dependencies),
        )

    def _train(self) -> StepResult:
        if self._trainable is None:
            pin_modules(self.spec.launch.modules)
        trainable_class = pkgutil.resolve_name(self.spec.launch.trainable)
        start_time = time.perf_counter()  # A worker's first import of torch does not count as the job's time.
        if self._trainable is None:
            self._trainable = self._create_trainable(trainable_class)

        report = dict(self._trainable.step())
        self._evaluation_count += 1
        is_done, has_diverged, has_collapsed = (
            report.pop(flag, False) for flag in ("done", "diverged", "collapsed")
        )
        outputs = report.pop("outputs", {})
        self.completed_steps = report.pop("step")
        now = time.perf_counter()
        metrics = {
            "step": self.completed_steps,
            "seconds": now - start_time,
            **flatten_dict(report),
            "rejected": float(has_diverged or has_collapsed),
        }

        result = StepResult("running", metrics, outputs)
        if has_diverged:
            result.status = "diverged"
        elif is_done:
            result.status = "collapsed" if has_collapsed else "complete"
            result.has_checkpoint = self.spec.keep_final_checkpoint
        else:
            result.has_checkpoint = now - self._last_checkpoint_time >= self.spec.checkpoint_interval

        if result.has_checkpoint:
            uri = self.spec.checkpoint_uri_template.replace("{evaluation}", str(self._evaluation_count))
            try:
                with upload_checkpoint(uri) as directory:
                    self._trainable.save_checkpoint(directory)
            except OSError as error:
                return StepResult("unwritable", reason=f"cannot write {uri}: {error}")
            self._last_checkpoint_time = time.perf_counter()
        return result

    def _create_trainable(self, trainable_class: type[Trainable]) -> Trainable:
        spec = self.spec
        config: dict[str, Any] = spec.launch.config | {
            "seed": spec.seed,
            "parents": {name: self._open_checkpoint(uri) for name, uri in spec.parent_uris.items()},
            "device": self.device,
            "file_server": self.file_server,
        }
        # Trainable.__init__ is skipped: it would create a log directory, and open a socket to find the node's IP.
        trainable = trainable_class.__new__(trainable_class)
        trainable.config = config
        trainable.setup(config)
        self._resources.callback(trainable.cleanup)
        if spec.resume_uri:
            trainable.load_checkpoint(self._open_checkpoint(spec.resume_uri))  # type: ignore[arg-type]
        return trainable

    def _open_checkpoint(self, uri: str) -> str:
        directory = self._resources.enter_context(download_checkpoint(uri))
        self._checkpoint_uris[directory] = uri
        return directory

    def _convert_error(self, error: BaseException) -> StepResult:
        if isinstance(error, CorruptCheckpointError) and error.directory in self._checkpoint_uris:
            return StepResult("unreadable", reason=self._checkpoint_uris[error.directory])
        if is_out_of_memory(error):
            return StepResult("out-of-memory", reason=f"out of memory: {describe_error(error)}")
        return StepResult("failed", reason=describe_error(error), traceback=traceback.format_exc())

    def _get_device_name(self) -> str:
        if self.device == "cpu":
            return self.device
        from trainables.execution.gpu import get_device_name

        return get_device_name(self.device)
