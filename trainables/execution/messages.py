"""The messages between the driver and a worker."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from trainables.user_code.pinning import ModuleSources

StepStatus = Literal[
    "running",
    "complete",
    "collapsed",
    "diverged",
    "failed",
    "out-of-memory",
    "unreadable",  # A checkpoint could not be loaded.
    "unwritable",  # A checkpoint could not be saved.
    "unusable",  # The worker's GPU does not work.
]


@dataclass(frozen=True)
class Launch:
    """How to construct a job's Trainable.

    Attributes:
        trainable: The import path of a subclass of `ray.tune.Trainable`. See `Attempt` for what it reports.
        config: Its config. The worker adds `seed`, `parents`, `device` and `file_server`.
        modules: The source of modules as the job's key saw them, whatever has been edited since.
    """

    trainable: str
    config: dict[str, Any]
    modules: ModuleSources = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """The driver's request for one attempt at a job. Its URIs may contain credentials.

    Attributes:
        name: The job's name, for logs and the dashboard.
        launch: The Trainable to run.
        seed: The random seed.
        step_count: The number of training steps, for display.
        parent_uris: The final checkpoint of each parent job, by method.
        resume_uri: The checkpoint of an interrupted attempt, if there is one.
        evaluation_count: The number of evaluations before that checkpoint.
        checkpoint_uri_template: Where to save checkpoints; `{evaluation}` stands for their number.
        checkpoint_interval: The minimum number of seconds between two checkpoints.
        keep_final_checkpoint: Whether to save a checkpoint after the last evaluation.
    """

    name: str
    launch: Launch
    seed: int
    step_count: int
    parent_uris: dict[str, str] = field(repr=False)
    resume_uri: str | None = field(repr=False)
    evaluation_count: int
    checkpoint_uri_template: str = field(repr=False)
    checkpoint_interval: float
    keep_final_checkpoint: bool


@dataclass
class StepResult:
    """A worker's report of one evaluation, or of a failure. It contains no credentials.

    Attributes:
        status: The state of the attempt.
        metrics: The Trainable's metrics, with `step`, `seconds` since the last report, and `rejected`.
        outputs: The Trainable's arrays, such as predictions.
        has_checkpoint: Whether a checkpoint was saved at this evaluation.
        reason: What went wrong, in one line. For `unreadable`, it is the checkpoint's URI. For `unusable`, it is
            empty once the GPU works again.
        traceback: The traceback of a failure.
        captured_output: What the Trainable printed since the last report.
        device: `cpu`, or the name of the GPU.
        dependencies: By path, a fingerprint of each file that the user's code has read.
    """

    status: StepStatus
    metrics: dict[str, float] = field(default_factory=dict)
    outputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    has_checkpoint: bool = False
    reason: str = ""
    traceback: str = ""
    captured_output: str = ""
    device: str = ""
    dependencies: dict[str, str] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The status and the metrics, in one line."""
        hidden_names = ("rejected", "evaluation-seconds")
        metrics = [f"{name} {value:.4g}" for name, value in self.metrics.items() if name not in hidden_names]
        return ", ".join([self.reason or self.status, *metrics])


class CorruptCheckpointError(Exception):
    """Raised by a Trainable that cannot load a checkpoint. The engine retrains the job that saved it."""

    def __init__(self, directory: str) -> None:
        super().__init__(f"the checkpoint in {directory} is corrupt or missing")
        self.directory = directory


class WorkerError(Exception):
    """Raised by a Trainable when its worker is at fault, and not its job. The job is retried on a new worker."""
