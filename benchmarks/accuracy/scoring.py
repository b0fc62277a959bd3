"""Each task's result under the default rule, and under the best thresholds of the other data sets."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from analysis.evaluation.loader import create_evaluators
from analysis.evaluation.predictions import TARGET_LABELS
from analysis.model_selection.loader import load_ensemble, load_label_free_recommendation, load_recommendation
from analysis.model_selection.recommendation import (
    DEFAULT_THRESHOLDS,
    ConsensusThresholds,
    select_by_consensus,
)
from analysis.run_store.run_directory import RunDirectory
from benchmarks.accuracy.tasks import EXTREMELY_IMBALANCED, PHOTO_DOMAINS
from benchmarks.accuracy.training import BASELINE_FILE
from search_spaces.metric_specs import compute_accuracy, compute_pearson
from search_spaces.task_types import CONSENSUS

THRESHOLD_GRID = [
    ConsensusThresholds(*values)
    for values in product((1, 1.25, 1.5, 2, 100), (1, 0.9, 0.75), (0, 0.6, 0.7, 0.8))
]
BASELINE_COLUMN = "linear-probe baseline"
SCORE_COLUMNS = [BASELINE_COLUMN, "source-only", "recommended", "rule held out", "with labels"]


class FinishedRun:
    """One task's run. Scores are accuracy or correlation in hundredths, on "test" or "validate"."""

    def __init__(self, task, output_directory, label_count=0):
        self.task = task
        self.directory = output_directory / task.get_run_name(label_count)
        (self.evaluator,) = create_evaluators(RunDirectory.open(self.directory)).values()
        self.recommendation = load_recommendation(self.evaluator)
        validation = self.evaluator.info.validation_slice
        indices = np.flatnonzero(np.isnan(self.evaluator.training_labels.values[: validation.stop]))
        is_test = indices < validation.start
        self.split_indices = {"test": indices[is_test], "validate": indices[~is_test]}
        self._predict = cache(lambda methods: load_ensemble(self.evaluator, methods).target_predictions)

    def score_predictions(self, predictions, split):
        formula = compute_accuracy if self.evaluator.info.classes else compute_pearson
        indices = self.split_indices[split]
        return 100 * float(formula(predictions[indices], self.evaluator.target_labels[indices]))

    def score_methods(self, methods, split):
        """Score the ensemble of all seeds of `methods`."""
        return self.score_predictions(self._predict(tuple(methods)), split)

    def score_baseline(self, split):
        """Score the linear-probe baseline, or return NaN for a task without one."""
        path = self.directory / BASELINE_FILE
        if not path.exists():
            return np.nan
        return np.mean([self.score_predictions(predictions, split) for predictions in np.load(path)])

    def score_thresholds(self, thresholds, split):
        """Score the model that is recommended with `thresholds`, which only the consensus rule has."""
        methods = self.recommendation.selected_methods
        if self.recommendation.rule_name == CONSENSUS:
            fallback_methods = self.evaluator.task_type.fallback_methods
            methods = select_by_consensus(self.recommendation.candidates, fallback_methods, thresholds)
        return self.score_methods(methods, split)


def build_accuracy_table(tasks, output_directory, split):
    """Return a row per task. The held-out thresholds are selected on validation labels only."""
    runs = [FinishedRun(task, output_directory) for task in tasks]
    validation_scores = pd.DataFrame(
        [[run.score_thresholds(thresholds, "validate") for thresholds in THRESHOLD_GRID] for run in runs],
        index=[task.dataset for task in tasks],
    )
    rows = []
    for run in runs:
        other_scores = validation_scores[validation_scores.index != run.task.dataset]
        thresholds = THRESHOLD_GRID[other_scores.mean().argmax()] if len(other_scores) else DEFAULT_THRESHOLDS
        selected_methods = run.recommendation.selected_methods
        oracle_methods = load_label_free_recommendation(run.evaluator, TARGET_LABELS).selected_methods
        row = {
            "data set": run.task.dataset,
            "shift": run.task.shift,
            "task": run.task.name,
            "images": len(run.split_indices[split]),
            BASELINE_COLUMN: run.score_baseline(split),
            "source-only": run.score_methods(["source-only"], split),
            "recommended": run.score_methods(selected_methods, split),
            "rule held out": run.score_thresholds(thresholds, split),
            "with labels": run.score_methods(oracle_methods, split),
            "chosen": " + ".join(selected_methods),
        }
        rows.append(row)
    return pd.DataFrame(rows)


def summarize_photo_tasks(table):
    """Return the means by data set and shift, then the mean and the worst gain without extreme imbalance."""
    photos = table[table["data set"].isin(PHOTO_DOMAINS)]
    means = photos.groupby(["data set", "shift"], sort=False)[SCORE_COLUMNS].mean()
    scores = photos.loc[photos["shift"] != EXTREMELY_IMBALANCED, SCORE_COLUMNS]
    means.loc[("photos", "half skewed"), :] = scores.mean()
    means.loc[("photos", "worst gain over the baseline"), :] = scores.sub(
        scores[BASELINE_COLUMN], axis=0
    ).min()
    return means
