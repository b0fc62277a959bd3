"""Loss functions, against independent NumPy and SciPy formulas."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from search_spaces.errors import BadInput
from trainables.losses import SOURCE, TARGET, coral_loss, domain_loss, reverse_gradient
from trainables.method import compute_schedule_factor
from trainables.methods.mcc import class_confusion_loss
from trainables.methods.shot import information_loss

LOGITS = np.random.default_rng(0).normal(0, 2, (40, 5))


@given(st.integers(2, 20), st.integers(2, 20), st.integers(1, 80), st.integers(0, 1000))
def test_coral_loss_is_scaled_distance_of_unbiased_covariances(source_count, target_count, dimension, seed):
    rng = np.random.default_rng(seed)
    source = rng.normal(3, 1, (source_count, dimension))
    target = rng.normal(-1, 2, (target_count, dimension))
    expected = np.sum((np.cov(source.T) - np.cov(target.T)) ** 2) / (4 * dimension**2)
    assert coral_loss(torch.tensor(source), torch.tensor(target)).item() == pytest.approx(expected, rel=1e-3)


def test_coral_loss_ignores_feature_offsets_but_not_sample_offsets():
    features = torch.randn(16, 6)
    assert coral_loss(features, features + torch.arange(6)) < 1e-9
    assert coral_loss(features, features + torch.arange(16)[:, None]) > 1


def test_coral_loss_rejects_single_sample():
    with pytest.raises(BadInput, match="at least two images"):
        coral_loss(torch.randn(1, 6), torch.randn(16, 6))


def test_coral_loss_uses_float32_under_autocast():
    source, target = torch.randn(2, 16, 6)
    with torch.autocast("cpu", torch.bfloat16):
        autocast_loss = coral_loss(source, target)
    assert torch.equal(autocast_loss, coral_loss(source, target))


@pytest.mark.parametrize("domain", [SOURCE, TARGET])
def test_domain_loss_is_cross_entropy(domain):
    expected = -special.log_softmax(LOGITS[:, :2], axis=1)[:, domain].mean()
    assert domain_loss(torch.tensor(LOGITS[:, :2]), domain).item() == pytest.approx(expected)


def test_gradient_reversal_keeps_values_and_scales_gradient():
    features = torch.randn(4, requires_grad=True)
    outputs = reverse_gradient(features, 0.3)
    outputs.square().sum().backward()
    assert torch.equal(outputs, features)
    assert torch.allclose(features.grad, -0.3 * 2 * features)


def test_class_confusion_loss_matches_paper():
    probabilities = special.softmax(LOGITS / 2.5, axis=1)
    weights = 1 + np.exp(-stats.entropy(probabilities, axis=1))
    confusion = probabilities.T @ np.diag(len(probabilities) * weights / weights.sum()) @ probabilities
    confusion /= confusion.sum(axis=1, keepdims=True)
    expected = (confusion.sum() - np.trace(confusion)) / 5
    assert class_confusion_loss(torch.tensor(LOGITS), 2.5).item() == pytest.approx(expected, rel=1e-5)


def test_information_loss_is_negative_mutual_information():
    probabilities = special.softmax(LOGITS, axis=1)
    information = stats.entropy(probabilities.mean(axis=0)) - stats.entropy(probabilities, axis=1).mean()
    assert information_loss(torch.tensor(LOGITS)).item() == pytest.approx(-information, rel=1e-5)


@pytest.mark.parametrize(
    ("schedule", "expected"), [("off", 0), ("constant", 1), ("rising", 0.25), ("falling", 0.75)]
)
def test_schedule_factor_after_a_quarter_of_training(schedule, expected):
    assert compute_schedule_factor(schedule, 0.25) == expected
