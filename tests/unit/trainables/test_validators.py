"""Unsupervised validation metrics, against independent formulas and planted structure."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.metrics import cohen_kappa_score

from trainables import validators

SAMPLE_COUNT, CLASS_COUNT = 40, 5
LOGITS = torch.tensor(np.random.default_rng(0).normal(0, 2, (SAMPLE_COUNT, CLASS_COUNT)))
PROBABILITIES = special.softmax(LOGITS.numpy(), axis=1)
MEAN_ENTROPY = stats.entropy(PROBABILITIES, axis=1).mean()
ANGLES = torch.linspace(0, 6, 200).sin()
CONSTANT_ANGLES = torch.full((200,), 0.3)


def test_negative_entropy_is_normalized():
    assert validators.compute_negative_entropy(LOGITS) == pytest.approx(-MEAN_ENTROPY / np.log(CLASS_COUNT))


def test_infomax_is_mutual_information():
    expected = stats.entropy(PROBABILITIES.mean(axis=0)) - MEAN_ENTROPY
    assert validators.compute_infomax(LOGITS) == pytest.approx(expected)


def test_bnm_is_normalized_nuclear_norm():
    expected = np.linalg.norm(PROBABILITIES, "nuc") / np.sqrt(SAMPLE_COUNT * CLASS_COUNT)
    assert validators.compute_bnm(LOGITS) == pytest.approx(expected)


def test_snd_is_entropy_of_similarities_to_other_samples():
    normalized = PROBABILITIES / np.linalg.norm(PROBABILITIES, axis=1, keepdims=True)
    is_other = ~np.eye(SAMPLE_COUNT, dtype=bool)
    similarities = (normalized @ normalized.T)[is_other].reshape(SAMPLE_COUNT, -1)
    expected = stats.entropy(special.softmax(similarities / 0.05, axis=1), axis=1, base=SAMPLE_COUNT).mean()
    assert validators.compute_snd(LOGITS) == pytest.approx(expected)


def test_logit_kappa_matches_scikit_learn():
    perturbed = LOGITS + torch.tensor(np.random.default_rng(1).normal(0, 1, LOGITS.shape))
    expected = cohen_kappa_score(LOGITS.argmax(dim=1), perturbed.argmax(dim=1))
    assert validators.compute_logit_kappa(LOGITS, perturbed) == pytest.approx(expected)


def test_class_ami_detects_planted_clusters():
    torch.manual_seed(0)
    one_hot = torch.eye(4).repeat(25, 1)
    features = one_hot + 0.01 * torch.randn(100, 4)
    assert validators.compute_class_ami(features, one_hot) == pytest.approx(1)
    assert abs(validators.compute_class_ami(features, torch.randn(100, 4))) < 0.1


def test_mirror_consistency_rewards_negation_and_penalizes_constant():
    assert validators.compute_mirror_consistency(ANGLES, -ANGLES) == pytest.approx(1)
    assert validators.compute_mirror_consistency(CONSTANT_ANGLES, CONSTANT_ANGLES) == pytest.approx(-1)


def test_smoothness_is_lag_1_autocorrelation():
    assert validators.compute_smoothness(ANGLES) == pytest.approx(stats.pearsonr(ANGLES[1:], ANGLES[:-1])[0])


def test_constant_has_zero_smoothness_and_correlation():
    assert validators.compute_smoothness(CONSTANT_ANGLES) == 0
    assert validators.compute_correlation(CONSTANT_ANGLES, CONSTANT_ANGLES) == 0
