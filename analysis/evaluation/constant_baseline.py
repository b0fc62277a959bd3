"""Whether models beat the constant predictor, which verdicts and recommendations require."""

import numpy as np
from scipy import stats

from search_spaces.array_types import Array
from search_spaces.metric_specs import compute_pearson
from search_spaces.task_types import TaskTypeSpec

PERMUTATION_COUNT = 2000
MAX_P_VALUE = 0.002
CLEAR_LOSS_RATIO = 0.25
"""A loss within this fraction of the constant's skips the permutation test, which needs many examples."""
MIN_CORRELATION = 0.3
MIN_CORRELATION_Z_SCORE = 4


def fit_constant(task_type: TaskTypeSpec, labels: Array) -> float:
    """Return the constant prediction with the lowest loss on `labels`: their mode or their mean."""
    return float(stats.mode(labels).mode if task_type.is_classification else labels.mean())


def shows_learning(task_type: TaskTypeSpec, predictions: Array, labels: Array, constant: float) -> bool:
    """Return whether `predictions` (models × examples) beat `constant`, allowing for a wrong scale."""
    if not len(predictions):
        return False
    if beats_constant(task_type, predictions, labels, constant):
        return True
    return not task_type.is_classification and correlates_with_labels(predictions, labels)


def beats_constant(task_type: TaskTypeSpec, predictions: Array, labels: Array, constant: float) -> bool:
    """Test whether the models' mean loss is below the constant predictor's, and not by chance.

    The permutation test shuffles the labels for all models at once, because their errors are correlated.

    Args:
        task_type: Defines the loss.
        predictions: Models × examples.
        labels: One per example.
        constant: The constant predictor's prediction.
    """
    distinct_labels, label_indices = np.unique(labels, return_inverse=True)
    # Examples × distinct labels: the mean loss over models, if the example had that label.
    total_losses = sum(task_type.compute_losses(row[:, None], distinct_labels) for row in predictions)
    losses = np.asarray(total_losses) / len(predictions)
    examples = np.arange(len(labels))
    loss = losses[examples, label_indices].mean()
    constant_loss = task_type.compute_losses(constant, labels).mean()
    if loss >= constant_loss:
        return False
    if loss <= CLEAR_LOSS_RATIO * constant_loss:
        return True
    permutations = np.random.default_rng(0).permuted(np.tile(label_indices, (PERMUTATION_COUNT, 1)), axis=1)
    p_value = np.mean(losses[examples, permutations].mean(axis=1) <= loss + 1e-12)
    return bool(p_value <= MAX_P_VALUE)


def correlates_with_labels(predictions: Array, labels: Array) -> bool:
    """Return whether regression `predictions` (models × examples) correlate significantly with `labels`.

    This accepts models whose scale is wrong, as strong augmentation makes that of steering angles.
    """
    threshold = max(MIN_CORRELATION, MIN_CORRELATION_Z_SCORE / len(labels) ** 0.5)
    return bool(compute_pearson(predictions, labels).mean() >= threshold)
