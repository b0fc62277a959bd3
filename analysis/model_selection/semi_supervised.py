"""The choice between the label-free model and the model that was trained on user-supplied target labels."""

from scipy import stats

from analysis.evaluation.constant_baseline import beats_constant, fit_constant
from analysis.evaluation.labels import TrainingLabels
from analysis.model_selection.ensemble import CrossValidation, EnsembleModel
from search_spaces.array_types import Array
from search_spaces.task_types import TaskTypeSpec

GIVEN_LABELS = "given-labels"
"""The name of this rule."""
MIN_Z_SCORE = 2.0
"""The advantage that the label-free model needs, in standard errors. A suggested image is often the only
labelled one of its cluster, so cross-validation underestimates the semi-supervised ensemble."""


def select_with_labels(
    task_type: TaskTypeSpec,
    labels: TrainingLabels,
    *,
    label_free: EnsembleModel | None,
    semi_supervised: EnsembleModel | None,
) -> EnsembleModel | None:
    """Return the `semi_supervised` model, unless `label_free` is clearly better in cross-validation.

    Without a usable semi-supervised model, return `label_free` unless it is worse than a constant on
    `labels`.
    """
    if label_free is None:
        return semi_supervised
    predictions = label_free.target_predictions
    if semi_supervised is None:
        return None if is_worse_than_constant(task_type, predictions, labels) else label_free
    if beats_cross_validation(task_type, predictions, semi_supervised.cross_validation):
        return label_free
    return semi_supervised


def beats_constant_out_of_fold(task_type: TaskTypeSpec, cross_validation: CrossValidation) -> bool:
    """Return whether out-of-fold predictions significantly beat the best constant on the training labels."""
    labels = cross_validation.labels
    if not len(labels):
        return False
    predictions = task_type.to_predictions(cross_validation.outputs)
    return beats_constant(task_type, predictions[None], labels, fit_constant(task_type, labels))


def is_worse_than_constant(
    task_type: TaskTypeSpec, target_predictions: Array, labels: TrainingLabels
) -> bool:
    """Return whether `target_predictions` (one per image) have a higher loss than a constant."""
    indices = labels.indices[labels.get_usable_mask(task_type.is_classification)]
    if not len(indices):
        return False
    values = labels.values[indices]
    loss = task_type.compute_losses(target_predictions[indices], values).mean()
    return bool(loss > task_type.compute_losses(fit_constant(task_type, values), values).mean())


def beats_cross_validation(
    task_type: TaskTypeSpec, target_predictions: Array, cross_validation: CrossValidation
) -> bool:
    """Return whether `target_predictions` have a lower loss than `cross_validation`, by `MIN_Z_SCORE`."""
    indices, outputs, labels = cross_validation
    if len(indices) < 2:
        return False
    out_of_fold_losses = task_type.compute_losses(task_type.to_predictions(outputs), labels)
    advantages = out_of_fold_losses - task_type.compute_losses(target_predictions[indices], labels)
    return bool(advantages.mean() > MIN_Z_SCORE * stats.sem(advantages) + 1e-12)
