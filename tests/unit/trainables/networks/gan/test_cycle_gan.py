"""The GAN's losses and translation metrics, against independent NumPy formulas."""

import numpy as np
import pytest
import torch
from scipy import special, stats

from trainables.networks.gan.cycle_gan import CycleGan, CycleGanConfig
from trainables.training.translation_quality import compute_probe_correlation, compute_squared_mmd


@pytest.mark.parametrize("objective", ["flipped", "maximise"])
@torch.no_grad()
def test_losses_match_their_definitions(tasks, objective):
    config = CycleGanConfig(
        width=0.2,
        normalization="standardised",
        activation="leaky",
        batching="separate",
        objective=objective,
        skip_connections=False,
        middle_layers=0,
    )
    gan = CycleGan(tasks["steering"], config)
    images = gan.generate(*torch.rand(2, 6, 3, 16, 32))

    def compute_cross_entropy(images_by_style, style, label):
        logits = gan.discriminators[style](images_by_style[style]).numpy()
        return -special.log_softmax(logits, axis=1)[:, ["source", "target"].index(label)].mean()

    real_losses = [compute_cross_entropy(images.real, style, label=style) for style in ("source", "target")]
    flipped_losses = [
        compute_cross_entropy(images.generated, style, label=style) for style in ("source", "target")
    ]
    generated_losses = [
        compute_cross_entropy(images.generated, "source", label="target"),
        compute_cross_entropy(images.generated, "target", label="source"),
    ]
    discriminator_loss = gan.discriminator_loss(gan.discriminate(images))
    assert discriminator_loss.item() == pytest.approx(np.mean(real_losses + generated_losses), rel=1e-4)

    adversarial_loss, _ = gan.adversarial_loss(gan.discriminate_generated(images))
    expected = sum(flipped_losses) if objective == "flipped" else -sum(generated_losses)
    assert adversarial_loss.item() == pytest.approx(expected, rel=1e-4)

    to_source, to_target = gan.generators["source"], gan.generators["target"]
    source, target = images.real["source"], images.real["target"]
    source_error = np.abs((to_source(to_target(source)) - source).numpy()).mean()
    target_error = np.abs((to_target(to_source(target)) - target).numpy()).mean()
    assert gan.cycle_loss(images).item() == pytest.approx(source_error + target_error, rel=1e-4)


def test_squared_mmd_detects_mean_shift():
    torch.manual_seed(0)
    real, generated = torch.randn(2, 200, 8)
    assert abs(compute_squared_mmd(real, generated)) < 0.01
    assert compute_squared_mmd(real, generated + 2) > 0.3


def test_probe_correlation_matches_closed_form_ridge():
    torch.manual_seed(0)
    train, test = torch.randn(2, 200, 8)
    centered = (train - train.mean(dim=0)).numpy()
    penalty = train.numpy().var(axis=0).sum()
    coefficients = np.linalg.solve(centered.T @ centered + penalty * np.eye(8), centered.T @ centered[:, 0])
    test_angles = test[:, 0] + test[:, 1]
    expected = stats.pearsonr(test.numpy() @ coefficients, test_angles)[0]
    assert compute_probe_correlation(train, train[:, 0], test, test_angles) == pytest.approx(
        expected, rel=1e-5
    )


def test_probe_correlation_is_high_only_if_features_encode_angle():
    torch.manual_seed(0)
    train, test = torch.randn(2, 200, 8)
    assert compute_probe_correlation(train, train[:, 0], test, test[:, 0]) > 0.95
    assert abs(compute_probe_correlation(train, train[:, 0], test, train[:, 0])) < 0.2
