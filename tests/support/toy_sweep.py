"""A complete client of the engine, without images or torch: gradient descent on f(x) = (x − 3)².

Run as a module, it trains one sweep and prints the packages that were imported.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ray import tune

from analysis.run_store.filesystem import FileStore
from analysis.run_store.job_store import JobStore
from sweep.engine.dispatcher import Dispatcher
from sweep.engine.executor import InProcessExecutor
from sweep.engine.interfaces import JobTemplate, Launcher
from sweep.engine.planner import Planner, SearchConfig
from trainables.execution.messages import CorruptCheckpointError, Launch

MINIMUM = 3.0
STEP_COUNT = 8
WORST_SCORE = -1e9
LR_RANGE = {"low": 0.01, "high": 0.9}


class Descent(tune.Trainable):
    """Takes one step per evaluation, from its parent's position or from its seed. `fault` injects a failure."""

    def setup(self, config):
        self.step_count = 0
        self.position = float(config["seed"] % 7 + 10)
        for directory in config["parents"].values():
            self.position = read_state(directory)["position"]

    def step(self):
        fault = self.config.get("fault")
        if fault == "raise":
            raise RuntimeError("injected failure")
        if fault == "memory":
            raise MemoryError
        self.position -= self.config["lr"] * 2 * (self.position - MINIMUM)
        self.step_count += 1
        return {
            "step": self.step_count,
            "error": {"absolute": abs(self.position - MINIMUM)},
            "outputs": {"position": np.array([self.position])},
            "diverged": fault == "diverge",
            "done": self.step_count == self.config["steps"],
        }

    def save_checkpoint(self, checkpoint_dir):
        state = {"position": self.position, "step_count": self.step_count}
        Path(checkpoint_dir, "state.json").write_text(json.dumps(state))

    def load_checkpoint(self, checkpoint_dir):
        vars(self).update(read_state(checkpoint_dir))


def read_state(directory):
    try:
        return json.loads(Path(directory, "state.json").read_text())
    except (OSError, ValueError) as error:
        raise CorruptCheckpointError(directory) from error


@dataclass
class MinimizeError:
    jobs: JobStore
    required_metric: str = "error/absolute"
    digest: str = "error"

    def compute_scores(self, curve, series):
        return [WORST_SCORE if row["rejected"] else -row[self.required_metric] for row in curve]

    def load_scores(self, key):
        return self.compute_scores(self.jobs.records[key].curve, {})

    def select_best_index(self, keys):
        scores = [
            self.load_scores(key)[-1] if self.jobs.get_status(key) == "complete" else WORST_SCORE
            for key in keys
        ]
        return int(np.argmax(scores))


@dataclass
class DescentLauncher(Launcher):
    """If `scale` is set, it derives the metric `scaled`, the position times `scale`."""

    scale: float | None = None
    launched: list = field(default_factory=list)
    series_names = ("position",)

    def build_launch(self, job):
        self.launched.append(job)
        return Launch("tests.support.toy_sweep:Descent", job.settings)

    def get_derived_metric_digests(self, job):
        return {"scaled": str(self.scale)} if self.scale else {}

    def derive_metrics(self, job, outputs):
        return {"scaled": float(self.scale * outputs["position"][0])} if self.scale and outputs else {}


@dataclass
class Seeds:
    """An experiment that requests one template for several seeds."""

    template: JobTemplate
    seed_count: int
    keep_checkpoint: bool

    def request_jobs(self, planner):
        for seed_number in range(1, self.seed_count + 1):
            planner.request_job(self.template, seed_number, keep_checkpoint=self.keep_checkpoint)


def create_dispatcher(
    directory,
    *,
    seed_count=1,
    trial_count=0,
    parallel_trials=1,
    parent_settings=None,
    keep_checkpoint=False,
    scale=None,
    required_metric="error/absolute",
    child_fields=None,
):
    """Return a dispatcher for two phases, `parent` and `child`, on the records in `directory`."""
    jobs = JobStore(FileStore(directory))
    settings = {"steps": STEP_COUNT, "evaluations": STEP_COUNT, "lr": 0.05}
    shared = {
        "task": "parabola",
        "space": {"lr": LR_RANGE},
        "objective": MinimizeError(jobs, required_metric),
    }
    parent = JobTemplate(
        method="parent", settings=settings | (parent_settings or {}), code_digest="1", **shared
    )
    fields = {"method": "child", "settings": settings, "parents": [parent], "code_digest": "2"}
    child = JobTemplate(**shared | fields | (child_fields or {}))
    config = SearchConfig(trial_count=trial_count, parallel_trials=parallel_trials)
    planner = Planner(jobs, [Seeds(child, seed_count, keep_checkpoint)], config)
    return Dispatcher(planner, DescentLauncher(scale))


def run_sweep(directory, **options):
    """Train what `create_dispatcher` plans, and return the dispatcher."""
    dispatcher = create_dispatcher(directory, **options)
    InProcessExecutor().run(dispatcher)
    return dispatcher


if __name__ == "__main__":
    records = run_sweep(sys.argv[1], trial_count=3).jobs.records
    print(json.dumps({"job_count": len(records), "modules": sorted(sys.modules)}))
