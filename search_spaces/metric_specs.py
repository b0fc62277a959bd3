"""The built-in metrics, each with its direction, equivalence margin and formula.

A formula takes `predictions` and `labels` with the examples on the last axis, and reduces that axis with
`average`. Leading axes broadcast, so one call scores several models. The jackknife passes its own `average`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from search_spaces.array_types import Array

Formula = Callable[..., Array]
Average = Callable[[Array], Array]
"""Averages over the last axis. The jackknife's returns one mean per deleted unit, on a new last axis."""


def _average_last_axis(values: Array) -> Array:
    return values.mean(axis=-1)


def compute_accuracy(predictions: Array, labels: Array, average: Average = _average_last_axis) -> Array:
    """Return the fraction of predicted class indices that equal their label."""
    return average((predictions == labels).astype(float))


def compute_mse(predictions: Array, labels: Array, average: Average = _average_last_axis) -> Array:
    """Return the mean squared error."""
    return average((predictions - labels) ** 2)


def compute_mae(predictions: Array, labels: Array, average: Average = _average_last_axis) -> Array:
    """Return the mean absolute error."""
    return average(abs(predictions - labels))


def compute_aare(predictions: Array, labels: Array, average: Average = _average_last_axis) -> Array:
    """Return the average absolute relative error Σ|error| / Σ|label|, which is 1 for predicting zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return compute_mae(predictions, labels, average) / average(abs(labels))


def compute_pearson(predictions: Array, labels: Array, average: Average = _average_last_axis) -> Array:
    """Return Pearson's correlation, or 0 where the predictions or the labels are constant."""
    # Subtracting the first element makes the variance of a constant exactly 0.
    x, y = predictions - predictions[..., :1], labels - labels[..., :1]

    def compute_covariance(first: Array, second: Array) -> Array:
        return average(first * second) - average(first) * average(second)

    scale = np.sqrt(np.maximum(compute_covariance(x, x) * compute_covariance(y, y), 0))
    is_defined = scale > 0
    correlation = compute_covariance(x, y) / np.where(is_defined, scale, 1)
    return np.where(is_defined, correlation, 0.0).clip(-1, 1)


def compute_kappa(first: Array, second: Array) -> float:
    """Return Cohen's kappa of two vectors of class indices.

    It is 1 for full agreement, and 0 for chance agreement or if both vectors hold a single class.
    """
    class_count = max(first.max(), second.max()) + 1
    first_priors = np.bincount(first, minlength=class_count) / len(first)
    second_priors = np.bincount(second, minlength=class_count) / len(second)
    return correct_for_chance(float(compute_accuracy(first, second)), first_priors, second_priors)


def correct_for_chance(agreement: float, first_priors: Any, second_priors: Any) -> float:
    """Return Cohen's kappa from the observed agreement and two vectors of class priors, in NumPy or torch."""
    chance_agreement = float(first_priors @ second_priors)
    return (agreement - chance_agreement) / max(1 - chance_agreement, 1e-12)


LOSS_FORMULAS: tuple[Formula, ...] = (compute_mse, compute_mae, compute_aare)
FORMULA_RANGES: dict[Formula, tuple[float, float]] = {
    compute_accuracy: (0.0, 1.0),
    compute_pearson: (-1.0, 1.0),
    **dict.fromkeys(LOSS_FORMULAS, (0.0, np.inf)),
}


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """A metric that arms can be compared on.

    Attributes:
        sign: 1 if higher values are better, and −1 if lower values are.
        margin: The default equivalence margin. A smaller difference counts as no effect.
        formula: Computes the metric from predictions and the target's test labels. None for all other
            metrics.
        has_relative_margin: Whether `margin` is a fraction of the constant predictor's value.
        diverged_value: The value of a diverged job. None gives it the constant predictor's value.
        saturation_values: The bounds at which the metric can saturate.
        fraction_of_split: For a fraction of a split's examples, that split. The metric's resolution is one
            example.
    """

    sign: int
    margin: float
    formula: Formula | None = None
    has_relative_margin: bool = False
    diverged_value: float | None = None
    saturation_values: tuple[float, ...] = ()
    fraction_of_split: str = ""


def _build_accuracy_spec(split: str, formula: Formula | None = None) -> MetricSpec:
    return MetricSpec(sign=1, margin=0.01, formula=formula, saturation_values=(1,), fraction_of_split=split)


ESTIMATED_PEARSON = "estimated-pearson"
"""The label-free correlation of predicted steering angles with the video's horizontal optical flow."""

METRIC_SPECS = {
    "accuracy": _build_accuracy_spec("target_test", compute_accuracy),
    "unseen-accuracy": _build_accuracy_spec("target_test", compute_accuracy),
    "mse": MetricSpec(sign=-1, margin=0.05, formula=compute_mse, has_relative_margin=True),
    "mae": MetricSpec(sign=-1, margin=0.05, formula=compute_mae, has_relative_margin=True),
    "aare": MetricSpec(sign=-1, margin=0.05, formula=compute_aare),
    "pearson": MetricSpec(sign=1, margin=0.05, formula=compute_pearson),
    "validation-accuracy": _build_accuracy_spec("target_validate"),
    "validation-mse": MetricSpec(sign=-1, margin=0.05, has_relative_margin=True),
    "validation-aare": MetricSpec(sign=-1, margin=0.05),
    "source-accuracy": _build_accuracy_spec("source_validate"),
    "source-mse": MetricSpec(sign=-1, margin=0.02, has_relative_margin=True),
    ESTIMATED_PEARSON: MetricSpec(sign=1, margin=0.05, diverged_value=0.0),
    "stability": MetricSpec(sign=1, margin=0.1, diverged_value=0.0, saturation_values=(0, 1)),
    "distance": MetricSpec(sign=-1, margin=0.02, diverged_value=2.0),
    "retention": MetricSpec(sign=1, margin=0.05, diverged_value=0.0),
}
