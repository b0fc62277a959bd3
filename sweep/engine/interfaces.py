"""What a client gives the engine: which jobs it needs, how to rank them, and how to launch them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from analysis.run_store.arrays import Arrays
from analysis.run_store.job_records import Curve, Job, Settings, Stage
from trainables.execution.messages import Launch

Series = Mapping[str, Sequence[Any]]
"""By name, an output of a running job at each evaluation that reported it."""


class Objective(Protocol):
    """What a search maximizes. Scores are finite, and lowest for a job that diverged or collapsed."""

    @property
    def digest(self) -> str:
        """Identifies the objective. A search is repeated when it changes."""

    @property
    def required_metric(self) -> str | None:
        """A metric that every evaluation of a trial must report, if there is one."""

    def compute_scores(self, curve: Curve, series: Series) -> list[float]:
        """Return the score of a running job at each of its evaluations."""

    def load_scores(self, key: str) -> list[float]:
        """Return the score of a recorded job at each of its evaluations."""

    def select_best_index(self, keys: Sequence[str]) -> int:
        """Return the index of the best of these jobs, which have all ended."""


@dataclass(frozen=True, kw_only=True, eq=False)
class JobTemplate:
    """One Trainable on one task: all that its jobs have in common.

    Attributes:
        task: The task's name. Names appear in messages and tables, and never in a key.
        method: The Trainable's name, which is unique within the task.
        settings: The settings before any search. The engine reads two: `steps`, to estimate a job's duration,
            and `evaluations`, the number of reports, to place ASHA's rungs.
        space: For each searched setting, a list of choices or a `{low, high, log}` range.
        objective: What its searches maximize.
        parents: The templates of the jobs whose checkpoints it starts from.
        code_digest: Identifies the code that its jobs run.
        input_digest: Identifies the inputs that its jobs read.
    """

    task: str
    method: str
    settings: Settings
    space: dict[str, Any] = field(default_factory=dict)
    objective: Objective
    parents: Sequence["JobTemplate"] = ()
    code_digest: str
    input_digest: str = ""

    def get_key_suffix(self, stage: Stage, seed: int) -> Any:
        """Return any further JSON value that affects what a job of this stage and random seed reports."""
        return None


class Launcher(ABC):
    """Translates a planned job into a Trainable and its config, and may derive metrics from its outputs."""

    series_names: Sequence[str] = ()
    """The outputs that are stored for every evaluation. Of the others, only the last value is."""

    @abstractmethod
    def build_launch(self, job: Job) -> Launch:
        """Return what a worker needs to construct the job's Trainable."""

    def get_derived_metric_digests(self, job: Job) -> dict[str, str]:
        """Return a digest of the code of each metric of `derive_metrics`. No job key covers these."""
        return {}

    def derive_metrics(self, job: Job, outputs: Arrays) -> dict[str, float]:
        """Compute further metrics on the driver, from the outputs of one evaluation."""
        return {}


class JobCallback(Protocol):
    """An observer of running jobs, such as a logger."""

    def on_evaluation(self, job: Job, metrics: Mapping[str, float], outputs: Arrays) -> None:
        """Handle one report of a job."""

    def on_attempt_end(self, job: Job) -> None:
        """Handle the end of an attempt, whatever its outcome."""
