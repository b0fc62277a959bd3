"""Runs the `methods` study at its defaults on one task, in this process."""

import os
import shutil

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from analysis.evaluation.loader import create_evaluators
from analysis.model_selection.loader import load_recommendation, suggest_training_images
from analysis.run_store.filesystem import FileStore
from analysis.run_store.run_directory import RunDirectory
from benchmarks.accuracy.tasks import prepare_domains
from benchmarks.linear_probe_baseline import build_classifier
from sweep.config.options import RunOptions
from sweep.config.prepare import prepare_run
from sweep.config.study import load_study
from sweep.driver.session import open_driver
from sweep.engine.executor import InProcessExecutor
from trainables.execution.process import configure_process

BASELINE_FILE = "linear-probe-baseline.npy"
"""The linear-probe baseline's test and validation predictions, with a row per draw of labels."""
LABEL_FILE = "labels.csv"
LABEL_DRAW_COUNT = 3


def train_task(task, data_directory, output_directory, with_labels):
    """Run `task` without labels and, if `with_labels`, continue a copy with each label count."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    configure_process()
    source, target = prepare_domains(task, data_directory, output_directory)
    options = RunOptions(study="methods", source=source, target=target, data=data_directory)
    unlabelled_directory = output_directory / task.get_run_name()
    _run_study(options, unlabelled_directory, label_count=0)
    if not with_labels:
        return
    for label_count in task.label_counts:
        run_directory = output_directory / task.get_run_name(label_count)
        if not run_directory.exists():
            shutil.copytree(unlabelled_directory, run_directory, copy_function=os.link)
            _label_suggested_images(run_directory, label_count)
        _run_study(options, run_directory, label_count)


def _run_study(options, run_directory, label_count):
    labels = run_directory / LABEL_FILE if label_count else None
    with load_study(options.model_copy(update={"out": str(run_directory), "labels": labels})) as study:
        prepared = prepare_run(study)
        prepared.manifest.hypotheses.clear()  # Only verdicts need the step-matched baselines.
        with open_driver(FileStore(run_directory), prepared) as driver:
            InProcessExecutor().run(driver.dispatcher)
    (task,) = prepared.tasks.values()
    if task.pair.task.frozen and task.pair.task.classes:
        seeds = range(LABEL_DRAW_COUNT if label_count else 1)
        predictions = [_predict_with_baseline(task.pair, label_count, seed) for seed in seeds]
        (run_directory / BASELINE_FILE).unlink(missing_ok=True)  # It may be a hard link into another run.
        np.save(run_directory / BASELINE_FILE, predictions)


def _label_suggested_images(run_directory, label_count):
    """Write the data set's own labels of the suggested images, as a user would fill them in."""
    (evaluator,) = create_evaluators(RunDirectory.open(run_directory)).values()
    info, index = evaluator.info, evaluator.run.get_labels(evaluator.task)
    count = min(label_count, info.sizes["target_train"])
    indices = suggest_training_images(evaluator, load_recommendation(evaluator), count)
    values = index["values"][indices]
    labels = np.array(info.classes)[values.astype(int)] if info.classes else values
    pd.DataFrame({"path": index["names"][indices], "label": labels}).to_csv(
        run_directory / LABEL_FILE, index=False
    )


def _predict_with_baseline(pair, label_count, seed):
    """Fit the linear-probe baseline to the source and `label_count` random target labels."""

    def load_features(split):
        return np.load(pair.task.get_array_path(split))[:, 0, : pair.task.backbone.pooled_feature_count]

    target_features = load_features("target_train")
    target_labels = pair.image_index["values"][-pair.split_sizes["target_train"] :]
    drawn = np.random.default_rng(seed).permutation(len(target_features))[:label_count]
    classifier = build_classifier().fit(
        np.concatenate([load_features("source_train"), target_features[drawn]]),
        np.concatenate([np.load(pair.task.get_array_path("labels_train")), target_labels[drawn]]),
    )
    return classifier.predict(
        np.concatenate([load_features("target_test"), load_features("target_validate")])
    )
