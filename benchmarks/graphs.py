"""The speedup of a training step from CUDA graphs and from bfloat16. It needs a GPU."""

from typing import NamedTuple

import numpy as np

from benchmarks.isolated_process import IsolatedProcess
from benchmarks.timing import print_values, summarize_ratios, time_interleaved
from benchmarks.trainer_runner import EagerTrainerRunner, TrainerRunner, train_checkpoint
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.method import load_method_class
from trainables.registry import METHODS, TASKS


class Workload(NamedTuple):
    task_name: str
    method: str
    image_size: int | tuple[int, int]
    steps_per_round: int
    settings: dict
    parent_settings: dict


WORKLOADS = {
    "adda": Workload("digits", "adda", image_size=28, steps_per_round=200, settings={}, parent_settings={}),
    "self-training": Workload(
        "digits",
        "self-training",
        image_size=28,
        steps_per_round=100,
        settings={"augmentation": 1.0},
        parent_settings={"network": "convnet"},
    ),
    "phase 3 at 12×24": Workload(
        "roads",
        "cyclic-gan",
        image_size=(12, 24),
        steps_per_round=40,
        settings={"batch_size": 16},
        parent_settings={"width": 0.34},
    ),
    "phase 3 at 80×160": Workload(
        "roads", "cyclic-gan", image_size=(80, 160), steps_per_round=20, settings={}, parent_settings={}
    ),
}
CONTENDERS = {
    "graphs": (TrainerRunner, "float32"),
    "eager": (EagerTrainerRunner, "float32"),
    "bfloat16": (TrainerRunner, "bfloat16"),
}
ROUNDS = 3


def measure(options):
    processes = {name: IsolatedProcess() for name in CONTENDERS}
    for title, workload in WORKLOADS.items():
        source, target = TASKS[workload.task_name]
        data_settings = DataSettings(image_size=workload.image_size, max_images=256)
        task = prepare(open_domain(source), open_domain(target), data_settings).task
        parents = {
            name: train_checkpoint(task, name, workload.parent_settings | {"batch_size": 2}, steps=1)
            for name in load_method_class(METHODS[task.kind][workload.method]).starts_from
        }
        steps = workload.steps_per_round
        for name, (runner_class, precision) in CONTENDERS.items():
            settings = workload.settings | {"steps": (ROUNDS + 1) * steps, "precision": precision}
            processes[name].create_contender(
                runner_class, task, workload.method, settings, parents, steps, "cuda"
            )

        times = time_interleaved({name: process.train for name, process in processes.items()}, ROUNDS)
        print_values("steps per second", {name: f"{steps / np.median(times[name]):.0f}" for name in times})
        yield summarize_ratios(
            f"step of {title}, replayed against plain", times["eager"] / times["graphs"], np.nan
        )
        yield summarize_ratios(
            f"step of {title}, bfloat16 against float32", times["graphs"] / times["bfloat16"], np.nan
        )
