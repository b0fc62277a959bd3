"""The gain from a few target labels, the calibration of `confidence`, and the interval's coverage."""

import numpy as np
import pandas as pd

from analysis.evaluation.intervals import compute_binomial_interval
from analysis.model_selection.calibration import apply_temperature, estimate_temperature
from benchmarks.accuracy.scoring import BASELINE_COLUMN, FinishedRun
from benchmarks.accuracy.tasks import EXTREMELY_IMBALANCED, PHOTO_DOMAINS

DRAW_COUNT = 200
EVALUATION_LABEL_COUNT = 30
BIN_COUNT = 10
PER_IMAGE_COLUMNS = ["is_correct", "confidence"]


def build_label_table(tasks, output_directory, split):
    """Return a row per task and label count."""
    rows = []
    for task in tasks:
        for label_count in (0, *task.label_counts):
            run = FinishedRun(task, output_directory, label_count)
            model, indices = run.recommendation.ensemble, run.split_indices[split]
            if not len(indices):  # Every image of a small validation split has a training label.
                continue
            row = {
                "data set": task.dataset,
                "shift": task.shift,
                "task": task.name,
                "labels": label_count,
                BASELINE_COLUMN: run.score_baseline(split),
                "recommended": run.score_predictions(model.target_predictions, split),
            }
            if run.evaluator.info.classes:
                row |= _measure_confidence(run.evaluator, model, indices)
            rows.append(row)
    return pd.DataFrame(rows)


def summarize_photo_tasks(table):
    """Return a row per data set and label count, with the extremely imbalanced tasks separate."""
    photos = table[table["data set"].isin(PHOTO_DOMAINS)]
    suffixes = np.where(photos["shift"] == EXTREMELY_IMBALANCED, f", {EXTREMELY_IMBALANCED}", "")
    unlabelled_scores = photos.groupby("task")["recommended"].transform("first")
    groups = photos.assign(change=photos["recommended"] - unlabelled_scores).groupby(
        [photos["data set"] + suffixes, "labels"]
    )

    def compute_pooled_error(rows):
        return _compute_calibration_error(*(np.concatenate(list(rows[name])) for name in PER_IMAGE_COLUMNS))

    summary = groups[[BASELINE_COLUMN, "recommended", "calibration error", "covered"]].mean()
    summary["worst change"] = groups["change"].min()
    summary["pooled calibration error"] = 100 * groups.apply(compute_pooled_error)
    return summary


def _measure_confidence(evaluator, model, indices):
    is_correct = (model.target_predictions == evaluator.target_labels)[indices]
    temperature = estimate_temperature(model, evaluator.sample_index)
    confidences = apply_temperature(model.target_outputs, temperature).max(axis=1)[indices]
    return {
        "is_correct": is_correct,
        "confidence": confidences,
        "calibration error": 100 * _compute_calibration_error(is_correct, confidences),
        "covered": 100 * _measure_coverage(is_correct),
    }


def _compute_calibration_error(is_correct, confidences):
    """Return the expected calibration error over `BIN_COUNT` equally wide bins."""
    bins = np.minimum(confidences * BIN_COUNT, BIN_COUNT - 1).astype(int)
    return abs(np.bincount(bins, is_correct - confidences)).sum() / len(is_correct)


def _measure_coverage(is_correct):
    """Return how often the interval from a random sample of labels contains the accuracy on all images."""
    samples = np.random.default_rng(0).choice(is_correct, (DRAW_COUNT, EVALUATION_LABEL_COUNT))
    intervals = [
        compute_binomial_interval(accuracy, EVALUATION_LABEL_COUNT) for accuracy in samples.mean(axis=1)
    ]
    return np.mean([interval.low <= is_correct.mean() <= interval.high for interval in intervals])
