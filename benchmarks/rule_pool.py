"""Train the pools of steering models for rules.py: every method, with random settings and no pruning.

    python -m benchmarks.rule_pool DATA OUT [TEXT]

DATA holds udacity-{lake,jungle,ch2}. Only validation labels are read. With TEXT, only the pairs whose names
contain it are trained. Jobs that OUT already holds are reused, so empty it after a change to the training
code.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import optuna
import torch

from analysis.run_store.run_directory import to_point_predictions
from search_spaces.distributions import build_distributions, move_into_space
from search_spaces.metric_specs import compute_mse, compute_pearson
from sweep.config.options import RunOptions
from sweep.config.prepare import prepare_run
from sweep.config.study import load_study
from trainables.execution.process import configure_process
from trainables.training.trainer import Trainer

TRIAL_COUNT = 4
MAX_STEPS = 400
SETTINGS = {"image_size": [12, 24]}
DOMAIN_PAIRS = [
    ("udacity-lake", "udacity-ch2"),
    ("udacity-jungle", "udacity-ch2"),
    ("udacity-ch2", "udacity-lake"),
    ("udacity-lake", "udacity-jungle"),
    ("roads-game", "roads-dashcam"),
    ("roads-dashcam", "roads-game"),
]


def sample_trial_settings(method, seed):
    """Yield the initial settings of `method`, then random ones if it predicts."""
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    for trial in range(TRIAL_COUNT if method.predicts else 1):
        sampled = study.ask(build_distributions(method.space)).params if trial else {}
        settings = move_into_space(method.space, method.settings | sampled)
        yield settings | {"steps": min(settings["steps"], MAX_STEPS)}


def train_to_completion(trainer):
    """Return the job's curve and its last evaluation."""
    curve = []
    while not trainer.is_finished:
        _, evaluation = trainer.train_and_evaluate()
        curve.append(evaluation.metrics | {"rejected": evaluation.collapsed or evaluation.diverged})
    return curve, evaluation


def evaluate_predictions(evaluation, labels, constant_prediction):
    predictions = np.nan_to_num(to_point_predictions(evaluation.outputs["target_validate"])).astype(float)
    return {
        "predictions": predictions.tolist(),
        "pearson": float(compute_pearson(predictions, labels)),
        "relative_mse": float(compute_mse(predictions, labels) / compute_mse(constant_prediction, labels)),
    }


def train_pool(source, target, data_directory, output_directory):
    path = output_directory / f"{source} to {target}.json"
    stored_jobs = json.loads(path.read_text())["jobs"] if path.exists() else []
    torch.set_num_threads(1)
    configure_process()
    options = RunOptions(study="methods", source=source, target=target, data=data_directory, set=SETTINGS)
    with load_study(options) as study:
        (task,) = prepare_run(study).tasks.values()
    pair, methods = task.pair, task.info.methods
    labels = pair.image_index["values"][task.info.validation_slice]
    parent_methods = {parent for method in methods.values() for parent in method.parents}

    jobs, first_trial_states = [], {}
    for method_index, (name, method) in enumerate(methods.items()):
        for trial, settings in enumerate(sample_trial_settings(method, seed=method_index)):
            matching_jobs = [
                job for job in stored_jobs if (job["method"], job["settings"]) == (name, settings)
            ]
            is_parent = trial == 0 and name in parent_methods
            if matching_jobs and not is_parent:  # A parent is retrained, because its weights are not stored.
                jobs += matching_jobs
                continue
            trainer = Trainer(method.import_path, settings, pair.task, seed=trial, parents=first_trial_states)
            curve, evaluation = train_to_completion(trainer)
            first_trial_states.setdefault(name, trainer.get_state())
            if method.predicts:
                metrics = evaluate_predictions(evaluation, labels, pair.constant_prediction)
                jobs.append({"method": name, "settings": settings, "curve": curve, **metrics})
    path.write_text(json.dumps({"task_type": task.info.task_type, "jobs": jobs}))
    print(path.stem, flush=True)


def main(data_directory, output_directory, name_filter=""):
    data_directory, output_directory = Path(data_directory), Path(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as executor:
        futures = [
            executor.submit(train_pool, source, target, data_directory, output_directory)
            for source, target in DOMAIN_PAIRS
            if name_filter in f"{source} {target}"
        ]
        for future in futures:
            future.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
