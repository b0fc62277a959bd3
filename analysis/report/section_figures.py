"""The figures of a report's sections: this module collects their data from a run, and `figures` plots it."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.evaluation.loader import VALIDATION_PREFIX, TaskEvaluator
from analysis.hypothesis_testing.loader import HypothesisTest
from analysis.model_selection.loader import SearchObjective, load_search_objective
from analysis.model_selection.objectives import WORST_SCORE
from analysis.model_selection.recommendation import Recommendation
from analysis.report import figures
from analysis.results import Results
from analysis.run_store.job_records import Curve
from analysis.run_store.run_directory import RunDirectory
from analysis.tables.jobs import count_earlier_steps, count_total_steps
from analysis.tables.methods import SOURCE_ONLY
from analysis.tables.searches import get_finished_searches
from search_spaces.array_types import Array
from search_spaces.metric_specs import METRIC_SPECS

PLOTTED_LOSSES = ("loss/source", "loss/discriminator", "loss/generator")
MAX_REGRESSION_POINTS = 1000
MAX_CONFUSION_MATRIX_CLASSES = 200
TRAINING_FRAME_COUNT = 4


class CaptionedFigure(NamedTuple):
    caption: str
    png: bytes


def draw_arm_curves(test: HypothesisTest) -> Iterator[CaptionedFigure]:
    """Yield the training curves of a hypothesis's arms, in one figure per metric and loss."""
    curves = {key: test.evaluator.load_curve(key) for arm in test.arms for key in test.list_job_keys(arm)}
    step_offsets = {key: count_earlier_steps(test.run.plan, key) for key in curves}
    for series in _list_plotted_series(test):
        points = {key: _extract_points(curve, series, step_offsets[key]) for key, curve in curves.items()}
        arms = {}
        for arm in test.arms:
            seeds = [average_curves([points[key] for key in keys]) for keys in test.get_scored_seeds(arm)]
            if any(len(seed) for seed in seeds):
                arms[arm] = figures.ArmCurves(seeds, average_curves(seeds))
        if arms:
            title = series.replace("target-", "target validation ").replace("loss/", "loss: ")
            yield CaptionedFigure(f"{title} of each arm", figures.plot_curves(title, arms))


def average_curves(curves: Sequence[Array]) -> Array:
    """Return the mean of N×2 arrays of (step, value), at the steps that all of them have.

    Most jobs compute the expensive metrics at their last step only. At other steps, a mean over the remaining
    jobs would describe a different set of jobs than the tables do.
    """
    steps = reduce(np.intersect1d, (curve[:, 0] for curve in curves))
    values = [curve[np.isin(curve[:, 0], steps), 1] for curve in curves]
    return np.column_stack([steps, np.mean(values, axis=0)])


def draw_arm_frames(test: HypothesisTest) -> Iterator[CaptionedFigure]:
    """Yield the final example frames of the first seed of each arm that translates images."""
    for arm, seeds in test.arms.items():
        if not seeds:
            continue
        key = seeds[0][0]
        frames = _load_frames(test.run, key)
        if frames is not None:
            steps = count_total_steps(test.run.plan, key)
            yield CaptionedFigure(f"{arm}, step {steps:,}", figures.encode_png(frames[-1]))


def draw_training_frames(run: RunDirectory, task: str) -> Iterator[CaptionedFigure]:
    """Yield example frames at evenly spaced evaluations of each image translator's first seed."""
    for method, keys in run.plan.methods[task].items():
        key = keys[0]
        frames = _load_frames(run, key)
        if frames is None:
            continue
        for index in np.unique(np.linspace(0, len(frames) - 1, TRAINING_FRAME_COUNT).round().astype(int)):
            step = count_earlier_steps(run.plan, key) + run.records[key].curve[index]["step"]
            yield CaptionedFigure(f"{method}, step {step:,.0f}", figures.encode_png(frames[index]))


def draw_predictions(evaluator: TaskEvaluator, recommendation: Recommendation) -> Iterator[CaptionedFigure]:
    """Yield the confusion matrices, or the regression plot, of source-only and the recommended model."""
    classes = evaluator.info.classes
    if not len(evaluator.evaluation_set.labels) or len(classes) > MAX_CONFUSION_MATRIX_CLASSES:
        return
    predictions = _load_predictions_by_model(evaluator, recommendation)
    if classes:
        for model, seed_predictions in predictions.items():
            yield _draw_confusion_matrix(evaluator, model, seed_predictions)
    elif predictions:
        yield _draw_regression(evaluator, predictions)


def draw_searches(results: Results, task: str) -> Iterator[CaptionedFigure]:
    """Yield, for each searched method, its trials' score curves and its hyperparameter importances."""
    evaluator = results.evaluators[task]
    winners = results.winners.dropna(subset="importance")
    for method, searches in get_finished_searches(evaluator).items():
        objective = load_search_objective(evaluator, method)
        trials = [
            figures.TrialCurve(
                points=_load_score_points(objective, key),
                is_pruned=results.run.get_status(key) == "stopped",
                is_best=index == search.winner,
            )
            for search in searches
            for index, key in enumerate(search.trials)
        ]
        title = f"{method}: {objective.name} of each trial"
        yield CaptionedFigure(title, figures.plot_trial_curves(title, trials))

        rows = winners[winners["task"].eq(task) & winners["method"].eq(method)]
        if len(rows) > 1:
            title = f"{method}: hyperparameter importance"
            importances = dict(zip(rows["setting"], rows["importance"], strict=True))
            yield CaptionedFigure(title, figures.plot_importances(title, importances))


def _list_plotted_series(test: HypothesisTest) -> list[str]:
    """Return the names, as in `TaskEvaluator.load_curve`, of the hypothesis's metrics and of the losses."""
    names = [
        f"target-{metric}" if METRIC_SPECS[metric].formula else metric.replace(VALIDATION_PREFIX, "target-")
        for metric in test.hypothesis.margins
    ]
    if not len(test.evaluator.evaluation_set.indices):
        names.append("combined")
    return list(dict.fromkeys([*names, *PLOTTED_LOSSES]))


def _extract_points(curve: Curve, series: str, step_offset: int) -> Array:
    """Return the finite values of `series` as an N×2 array of (total step, value)."""
    rows = [(step_offset + evaluation["step"], evaluation.get(series, np.nan)) for evaluation in curve]
    points = np.reshape(rows, (-1, 2))
    return points[np.isfinite(points[:, 1])]


def _load_score_points(objective: SearchObjective, key: str) -> Array:
    """Return a trial's valid scores as an N×2 array of (total step, score)."""
    run = objective.evaluator.run
    if key not in run.records or not run.records[key].curve:
        return np.empty((0, 2))
    steps = np.array([evaluation["step"] for evaluation in run.records[key].curve])
    points = np.column_stack([steps + count_earlier_steps(run.plan, key), objective.load_scores(key)])
    return points[points[:, 1] > WORST_SCORE]


def _load_frames(run: RunDirectory, key: str) -> Array | None:
    return run.get_point_predictions(key).get("frames") if key in run.records else None


def _load_predictions_by_model(evaluator: TaskEvaluator, recommendation: Recommendation) -> dict[str, Array]:
    """Return predictions on the evaluation set (seeds × images), by display name. An ensemble has one row."""
    plan, ensemble = evaluator.run.plan, recommendation.ensemble
    methods = [SOURCE_ONLY] if ensemble else [SOURCE_ONLY, *recommendation.selected_methods]
    predictions = {}
    for method in methods:
        keys = evaluator.get_scored_keys(evaluator.method_keys[method])
        if keys:
            name = f"{method}, {count_total_steps(plan, keys[0]):,} steps"
            predictions[name] = np.array([evaluator.load_test_predictions(key) for key in keys])
    if ensemble:
        steps = sum(count_total_steps(plan, key) for key in ensemble.keys)
        predictions[f"recommended, {steps:,} steps"] = ensemble.test_predictions[None]
    return predictions


def _draw_confusion_matrix(evaluator: TaskEvaluator, model: str, seed_predictions: Array) -> CaptionedFigure:
    classes = evaluator.info.classes
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (evaluator.evaluation_set.labels.astype(int), seed_predictions.astype(int)), 1)
    fractions = pd.DataFrame(
        counts / counts.sum(axis=1, keepdims=True).clip(1), index=classes, columns=classes
    )
    png = figures.plot_heat_map(f"{model}: % of each class", fractions, x_label="predicted", y_label="true")
    return CaptionedFigure(f"confusion matrix of {model}", png)


def _draw_regression(evaluator: TaskEvaluator, predictions: dict[str, Array]) -> CaptionedFigure:
    labels = evaluator.evaluation_set.labels
    if evaluator.info.video:
        indices = np.arange(min(len(labels), MAX_REGRESSION_POINTS))
        x_label = "test frames in temporal order"
    else:
        indices = labels.argsort()[:: math.ceil(len(labels) / MAX_REGRESSION_POINTS)]
        x_label = "test images sorted by label"
    means = {model: seed_predictions.mean(axis=0)[indices] for model, seed_predictions in predictions.items()}
    title = (
        f"{evaluator.task}: predicted and true {evaluator.task_type.label_description}, averaged over seeds"
    )
    return CaptionedFigure(title, figures.plot_regression(title, x_label, labels[indices], means))
