"""Unsupervised validation metrics. None reads a target label, and higher is better for all.

Logits have shape (N, K), features (N, D), and regression outputs (N,).
"""

import math
import warnings

import torch
from torch import Tensor
from torch.nn import functional as F

from search_spaces.metric_specs import correct_for_chance
from trainables.losses import entropy

SND_TEMPERATURE = 0.05
EPSILON = 1e-12


def compute_negative_entropy(target_logits: Tensor) -> float:
    """Compute the negative mean entropy of the predictions, divided by its maximum, log K."""
    mean_entropy = float(entropy(target_logits.double().softmax(dim=1)).mean())
    return -mean_entropy / math.log(target_logits.shape[1])


def compute_infomax(target_logits: Tensor) -> float:
    """Compute the entropy of the mean prediction minus the mean entropy: confidence with diversity."""
    probabilities = target_logits.double().softmax(dim=1)
    return float(entropy(probabilities.mean(dim=0)) - entropy(probabilities).mean())


def compute_bnm(target_logits: Tensor) -> float:
    """Compute the nuclear norm of the predicted probabilities, divided by its maximum (Cui et al. 2020)."""
    sample_count, class_count = target_logits.shape
    nuclear_norm = float(torch.linalg.svdvals(target_logits.softmax(dim=1)).sum())
    return nuclear_norm / math.sqrt(sample_count * min(sample_count, class_count))


def compute_snd(target_logits: Tensor) -> float:
    """Compute the soft neighborhood density (Saito et al. 2021), divided by log N.

    It is the mean entropy of the softmax over each prediction's cosine similarities to the others.
    """
    predictions = F.normalize(target_logits.softmax(dim=1))
    similarities = (predictions @ predictions.T / SND_TEMPERATURE).fill_diagonal_(-1e4)
    log_probabilities = similarities.log_softmax(dim=1)
    mean_entropy = -float((log_probabilities.exp() * log_probabilities).sum(dim=1).mean())
    return mean_entropy / math.log(len(predictions))


def compute_class_ami(target_features: Tensor, target_logits: Tensor) -> float:
    """Compute the adjusted mutual information between predicted classes and k-means feature clusters."""
    # scikit-learn is slow to import, and inference does not need it.
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_mutual_info_score

    sample_count, class_count = target_logits.shape
    cluster_count = min(class_count, max(1, sample_count // 2))
    kmeans = KMeans(cluster_count, n_init=1, max_iter=20, random_state=0)
    # A collapsed network has fewer distinct features than clusters, which KMeans warns about.
    with warnings.catch_warnings(action="ignore"):
        clusters = kmeans.fit_predict(F.normalize(target_features).cpu().numpy())
        return float(adjusted_mutual_info_score(target_logits.argmax(dim=1).cpu().numpy(), clusters))


def compute_logit_kappa(first_logits: Tensor, second_logits: Tensor) -> float:
    """Compute Cohen's kappa between the classes that two sets of logits predict."""
    first, second = first_logits.argmax(dim=1), second_logits.argmax(dim=1)
    class_count = first_logits.shape[1]
    first_prior = first.bincount(minlength=class_count).double() / len(first)
    second_prior = second.bincount(minlength=class_count).double() / len(second)
    return correct_for_chance(float((first == second).double().mean()), first_prior, second_prior)


def compute_r_squared(source_outputs: Tensor, source_labels: Tensor, constant: float = 0.0) -> float:
    """Compute 1 − MSE / MSE₀, where MSE₀ is the error of always predicting `constant`."""
    mse = (source_outputs - source_labels).square().mean()
    constant_mse = (constant - source_labels).square().mean()
    return float(1 - mse / constant_mse.clamp(min=EPSILON))


def compute_mirror_consistency(target_angles: Tensor, mirrored_angles: Tensor) -> float:
    """Score whether flipping a frame negates its predicted angle: 1 if always, and -1 for a constant."""
    mean_square = (target_angles.square() + mirrored_angles.square()).mean().clamp(min=EPSILON)
    return float(-2 * (target_angles * mirrored_angles).mean() / mean_square)


def compute_smoothness(target_angles: Tensor) -> float:
    """Compute the lag-1 autocorrelation of the angles predicted for consecutive frames."""
    return compute_correlation(target_angles[1:], target_angles[:-1])


def compute_correlation(first: Tensor, second: Tensor) -> float:
    """Compute Pearson's correlation, or 0 if either input is constant."""
    first = first.double() - first.double().mean()
    second = second.double() - second.double().mean()
    return float((first * second).sum() / (first.norm() * second.norm()).clamp(min=EPSILON))
