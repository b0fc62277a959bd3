"""Trainers of the built-in methods with tiny networks and a few steps."""

import numpy as np

from trainables.datasets import cache
from trainables.method import load_method_class
from trainables.probe import Probe
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

SEED = 1
SMALL_SETTINGS = {
    "steps": 8,
    "evaluations": 2,
    "batch_size": 8,
    "width": 0.3,
    "discriminator_width": 16,
    "network": "convnet",
}

PIXEL_METHODS = [
    (task_type, name)
    for task_type, methods in METHODS.items()
    for name, path in methods.items()
    if not issubclass(load_method_class(path), Probe) and name != "fine-tuning"
]
"""The task type and name of each method that runs without a backbone."""
UNSUPERVISED_PIXEL_METHODS = [
    (task_type, name)
    for task_type, name in PIXEL_METHODS
    if not load_method_class(METHODS[task_type][name]).uses_labels and name != "follow-motion"
]
"""Those that also need neither target labels nor a video."""
METHOD_CASES = [
    *[(task_type, name, {}) for task_type, name in UNSUPERVISED_PIXEL_METHODS],
    ("steering", "translation", {"skip_connections": True, "middle_layers": 2, "threshold": "balanced"}),
    ("steering", "translation", {"autoencoder_init": True, "batching": "shuffled"}),
    ("steering", "cyclic-gan", {"target_regressor": True, "discriminators": "shared"}),
    ("classification", "mcc", {"statistics": "shared", "precision": "bfloat16"}),
]
"""Those methods with their default settings, and the settings that select other code paths."""

_parent_states = {}


def build_trainer(task, name, device="cpu", **settings):
    """Build a trainer of the built-in method `name`, with `settings` overriding `SMALL_SETTINGS`."""
    path = METHODS[task.kind][name]
    method_class = load_method_class(path)
    parents = {parent: get_trained_state(task, parent) for parent in method_class.starts_from}
    fields = method_class.settings_class.model_fields
    defaults = {key: value for key, value in SMALL_SETTINGS.items() if key in fields}
    return Trainer(path, defaults | method_class.fixed_settings | settings, task, SEED, parents, device)


def get_trained_state(task, name):
    """Return a checkpoint of the method `name` after all its steps. It is cached, so do not modify it."""
    key = task.digest, name
    if key not in _parent_states:
        _parent_states[key] = train_without_evaluation(build_trainer(task, name)).get_state()
    return _parent_states[key]


def train_without_evaluation(trainer):
    """Run all steps, and return `trainer` with its model in evaluation mode."""
    trainer.train(range(trainer.settings.steps))
    trainer.method.eval()
    return trainer


def train_to_completion(trainer):
    """Run the remaining intervals, and return `trainer` with the last one's `losses` and `evaluation` set."""
    while not trainer.is_finished:
        trainer.losses, trainer.evaluation = trainer.train_and_evaluate()
    return trainer


def override_setting(trainer, name, value):
    """Change a setting of the trainer's model without validation, for example to negate a loss weight."""
    trainer.method.settings = trainer.settings.model_copy(update={name: value})


def replace_arrays(task, digests):
    """Return `task` with the arrays `digests`. Those named `source_*` or `target_*` go to its first input."""
    splits = {name: digest for name, digest in digests.items() if name.startswith(("source_", "target_"))}
    shared = {name: digest for name, digest in digests.items() if name not in splits}
    task = task.with_input_fields(arrays=task.first_input.arrays | splits)
    return task.model_copy(update={"shared_arrays": task.shared_arrays | shared})


def truncate_task(task, image_count):
    """Return `task` with only the first `image_count` images of each split."""
    digests = {
        name: cache.store_array(np.load(task.get_array_path(name))[:image_count]) for name in task.arrays
    }
    return replace_arrays(task, digests)


def add_labels_and_motion(task):
    """Return `task` with placeholder target labels and optical flow, copied from the source's labels."""
    labels = np.load(task.get_array_path("labels_validate"))
    arrays = {
        "target_given": task.arrays["source_validate"],
        "labels_given": task.arrays["labels_validate"],
        "held_out_given": cache.store_array(np.eye(2, len(labels), dtype=bool)),
    }
    if task.kind == "steering":
        for split in ("train", "validate", "test"):
            frame_count = len(np.load(task.get_array_path(f"target_{split}")))
            arrays[f"motion_{split}"] = cache.store_array(np.resize(labels, frame_count))
    return replace_arrays(task, arrays)
