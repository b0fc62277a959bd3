"""Trains, saves, restores and evaluates each pixel method on the fake device; prints its step cost as JSON.

Usage: python -m tests.support.fake_device_jobs CHECKPOINT_PATH TASK_JSON...
"""

import json
import sys

import torch

from tests.support.fake_device import DEVICE, use_fake_device
from tests.support.trainers import PIXEL_METHODS, build_trainer, get_trained_state
from trainables.method import load_method_class
from trainables.registry import METHODS
from trainables.task import Task
from trainables.training import checkpoint
from trainables.training.evaluator import evaluate_method

MEASURED_STEPS = 4
"""One full cycle of ADDA, which updates its encoder at every fourth step."""


def measure_step_cost(task, name, checkpoint_path):
    """Return the mean numbers of kernel launches and host synchronizations per step."""
    for parent in load_method_class(METHODS[task.kind][name]).starts_from:
        get_trained_state(task, parent)  # Fills the cache on the CPU, where training is faster.
    with use_fake_device() as device:
        trainer = build_trainer(task, name, DEVICE, steps=1 + MEASURED_STEPS, evaluations=1, augmentation=1.0)
        trainer.train(range(1))
        checkpoint.write(checkpoint_path, trainer.get_state())
        trainer.load_state(checkpoint.read(checkpoint_path))
        trainer.batches.clear_prefetched_views()
        device.kernel_count = device.sync_count = 0
        for step in range(1, 1 + MEASURED_STEPS):
            trainer.method.update(trainer.batches[step])
        cost = {"kernels": device.kernel_count / MEASURED_STEPS, "syncs": device.sync_count / MEASURED_STEPS}
        assert not evaluate_method(trainer.method, trainer.data, is_final=True).diverged
    return cost


def main():
    torch.set_num_threads(1)
    checkpoint_path, *task_jsons = sys.argv[1:]
    costs = {}
    for task_json in task_jsons:
        task = Task.model_validate_json(task_json)
        for task_type, name in PIXEL_METHODS:
            if task_type == task.kind:
                costs[f"{task_type} {name}"] = measure_step_cost(task, name, checkpoint_path)
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
