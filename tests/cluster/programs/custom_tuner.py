"""Trains named Trainables in plain Tuners, and the same jobs without Tune."""

import os

import torch
from ray import tune

from sweep.cluster.local import start_local_ray
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.execution.process import configure_process
from trainables.training import checkpoint
from trainables.training.trainer import Trainer
from trainables.tune import AddaTrainable, SourceOnlyTrainable

SETTINGS = {"steps": 4, "evaluations": 2}
LEARNING_RATES = [0.001, 0.002]
SEED = 3


def train_directly(trainable_class, task, settings, parent_states):
    """Return the trainer after its last step, and its final infomax score."""
    trainer = Trainer(trainable_class.method, settings, task, SEED, parent_states)
    while not trainer.is_finished:
        _, evaluation = trainer.train_and_evaluate()
    return trainer, evaluation.metrics["infomax"]


def train_in_tuner(trainable_class, config, directory):
    """Return one result per learning rate, from a single reused actor."""
    tuner = tune.Tuner(
        trainable_class,
        param_space=config | {"lr": tune.grid_search(LEARNING_RATES)},
        tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=str(directory), verbose=0),
    )
    return tuner.fit()


def compute_scores(directory):
    """Return the final scores of source-only and then ADDA at each learning rate, with and without Tune."""
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    torch.set_num_threads(1)
    configure_process()
    data_settings = DataSettings(image_size=16, max_images=100)
    task = prepare(open_domain("source.npz"), open_domain("target.npz"), data_settings).task
    scores = {"tune": [], "direct": []}
    parent_directories, parent_states = {}, {}

    with start_local_ray(directory):
        for trainable_class in (SourceOnlyTrainable, AddaTrainable):
            config = SETTINGS | {"task": task, "seed": SEED, "parents": parent_directories}
            for result in train_in_tuner(trainable_class, config, directory):
                settings = SETTINGS | {"lr": result.config["lr"]}
                trainer, score = train_directly(trainable_class, task, settings, parent_states)
                scores["direct"].append(score)
                scores["tune"].append(result.metrics["infomax"])
                assert checkpoint.read(f"{result.checkpoint.path}/state.pt")["evaluations"] == 2
            parent_directories = {"source-only": result.checkpoint.path}
            parent_states = {"source-only": trainer.get_state()}
    return scores
