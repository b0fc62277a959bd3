"""The records of jobs, searches and plans. They describe any Trainable, and know nothing of images."""

import hashlib
import json
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Settings = dict[str, Any]
Curve = list[dict[str, float]]
"""A job's metrics at each of its evaluations."""
ArmJobs = dict[str, list[list[str]]]
"""By arm and seed, the keys of the jobs to average. Only a factorial design has more than one."""
Stage = Literal["tune", "confirm"]
"""Whether a job is a trial of a search, or a confirmation run with fixed settings."""
Status = Literal["pending", "running", "complete", "collapsed", "diverged", "stopped", "failed", "skipped"]
"""A job that ASHA has pruned is `stopped`."""
SCORED_STATUSES: tuple[Status, ...] = ("complete", "collapsed", "diverged")
"""The statuses of the jobs that count in a table."""
RETRYABLE_STATUSES: tuple[Status, ...] = ("failed", "skipped")
"""The statuses of the jobs that have no result. The next `run` retries them."""


def compute_digest(*parts: Any) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of JSON-serializable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Record(BaseModel):
    """The base of the models that are stored as JSON. NaN and infinity are stored as strings."""

    model_config = ConfigDict(ser_json_inf_nan="strings")


class Job(Record):
    """One training run of a Trainable, identified by `key`.

    Jobs with equal keys run once, so several tasks or methods may share a job. `task`, `method` and `label` are
    those of the first request.
    """

    key: str
    task: str
    method: str
    settings: Settings
    seed: int
    parents: dict[str, str]
    """By method name, the keys of the jobs whose checkpoints it starts from."""
    stage: Stage
    label: str
    code: str = ""
    """The digest of the code that it runs."""
    search: str | None = None
    """The id of the search whose scheduler may prune it."""
    provisional: bool = False
    """Whether it is a placeholder for a job whose settings depend on an unfinished search."""

    @property
    def name(self) -> str:
        return f"{self.task} {self.method} {self.label}"

    @property
    def path(self) -> str:
        """The relative path of its log and of its TensorBoard events."""
        parts = (self.task, self.method, self.stage, f"{self.label} ({self.key[:6]})")
        return "/".join(re.sub(r"[^\w =()+.-]|^\.", "_", part[-80:]) for part in parts)


class Search(Record):
    """The hyperparameter search of one method for one seed."""

    id: str
    task: str
    method: str
    seed: int
    """The number of the seed whose settings it chooses, from 1; or 0 if all seeds share the search."""
    trials: list[str]
    """The job key of each trial."""
    winner: int | None
    """The index of the best trial, once all have ended."""


class Plan(Record):
    """The content of plan.json: the jobs that a study needs, each after those that it depends on."""

    jobs: dict[str, Job] = {}
    searches: list[Search] = []
    methods: dict[str, dict[str, list[str]]] = {}
    """By task and method, the key of each seed's job."""
    arms: list[ArmJobs] = []
    """The jobs of each hypothesis of the manifest."""


class JobRecord(Record):
    """The content of jobs/KEY.json: a job's status and metrics."""

    job: Job
    status: Status
    curve: Curve = []
    """At each evaluation: `step`, the cumulative `seconds`, and the reported metrics."""
    checkpoint: str | None = None
    """The path of its checkpoint, relative to the run directory."""
    derived_metric_digests: dict[str, str] = {}
    """The metrics in `curve` that the driver derived from the outputs, each with the digest of its code."""
    device: str = ""
    """`cpu`, or the name of the GPU that trained its last steps."""
    dependencies: dict[str, str] = {}
    """By path, a fingerprint of each file that the user's code read and that the key does not cover."""
    reason: str = ""
    """Why it failed or was skipped, in one line."""
    traceback: str = ""

    @property
    def steps(self) -> int:
        return int(self.curve[-1]["step"]) if self.curve else 0

    @property
    def seconds(self) -> float:
        return self.curve[-1]["seconds"] if self.curve else 0.0
