"""Temperature scaling (Guo et al. 2017) of an ensemble's confidence."""

import numpy as np
from scipy import optimize, special

from analysis.evaluation.sample_index import SampleIndex
from analysis.model_selection.ensemble import EnsembleModel
from search_spaces.array_types import Array

LOG_TEMPERATURE_PRIOR_SD = 0.3
"""Of a normal prior with mean 0. It keeps a few labels from giving an extreme temperature."""
MIN_ERROR_WEIGHT = 0.25


def apply_temperature(probabilities: Array, temperature: float) -> Array:
    """Return softmax(log(`probabilities`) / `temperature`) over the last axis."""
    return special.softmax(np.log(probabilities.clip(1e-30)) / temperature, axis=-1)


def fit_temperature(probabilities: Array, labels: Array, error_weight: float = 1.0) -> float:
    """Return the maximum a posteriori temperature at which confidence is the probability of being correct.

    Args:
        probabilities: N × K.
        labels: N class indices.
        error_weight: The weight of a misclassified example in the likelihood. A correct one has weight 1.
    """
    is_correct = probabilities.argmax(axis=1) == labels
    weights = np.where(is_correct, 1, error_weight)

    def compute_negative_log_posterior(log_temperature: float) -> float:
        confidences = apply_temperature(probabilities, np.exp(log_temperature)).max(axis=1)
        likelihoods = np.where(is_correct, confidences, 1 - confidences).clip(1e-6)
        return (log_temperature / LOG_TEMPERATURE_PRIOR_SD) ** 2 / 2 - np.log(likelihoods) @ weights

    return float(np.exp(optimize.minimize_scalar(compute_negative_log_posterior, bounds=(-3, 3)).x))


def estimate_temperature(model: EnsembleModel, sample_index: SampleIndex | None) -> float:
    """Fit a classifier's temperature to its out-of-fold outputs. It is 1 without training labels."""
    indices, probabilities, labels = model.cross_validation
    if not len(indices):
        return 1.0
    error_weight = 1.0
    if model.is_semi_supervised and sample_index:
        # A held-out suggested image has no labelled neighbor, so it is harder than a typical image.
        error_weight = max(MIN_ERROR_WEIGHT, sample_index.estimate_randomness(indices))
    return fit_temperature(probabilities, labels, error_weight)
