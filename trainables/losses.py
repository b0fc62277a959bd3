"""Loss functions that several methods share."""

import torch
from torch import Tensor
from torch.nn import functional as F

from search_spaces.errors import BadInput

SOURCE = 0
"""The index of the source domain in a discriminator's logits."""
TARGET = 1
"""The index of the target domain in a discriminator's logits."""


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """Compute the CORAL loss ‖C_s − C_t‖²_F / (4D²) of Sun and Saenko (2016), always in float32.

    C_s and C_t are the unbiased covariance matrices of the two batches.

    Args:
        source: Source features, of shape (N, D).
        target: Target features, of shape (M, D).

    Returns:
        A scalar.

    Raises:
        BadInput: If N or M is less than 2.
    """
    if min(len(source), len(target)) < 2:
        raise BadInput(f"coral_loss needs at least two images per batch, got {len(source)} and {len(target)}")
    with torch.autocast(source.device.type, enabled=False):
        source = source.float() - source.float().mean(dim=0)
        target = target.float() - target.float().mean(dim=0)
        source_dof, target_dof = len(source) - 1, len(target) - 1
        dimension = source.shape[1]
        if dimension <= source_dof + target_dof:
            return (source.T @ source / source_dof - target.T @ target / target_dof).square().mean() / 4
        # With more features than samples, the Gram matrices give the same norm and are smaller.
        source_term = (source @ source.T / source_dof).square().sum()
        target_term = (target @ target.T / target_dof).square().sum()
        cross_term = 2 * (source @ target.T).square().sum() / (source_dof * target_dof)
        return (source_term + target_term - cross_term) / (4 * dimension**2)


def domain_loss(logits: Tensor, domain: int) -> Tensor:
    """Compute a discriminator's cross-entropy for a batch from a single domain.

    Args:
        logits: Shape (N, 2).
        domain: The label of every sample: `SOURCE` or `TARGET`.

    Returns:
        A scalar.
    """
    return -F.log_softmax(logits, dim=1)[:, domain].mean()


def entropy(probabilities: Tensor) -> Tensor:
    """Compute the Shannon entropy in nats over the last axis, from shape (..., K) to shape (...)."""
    return -(probabilities * probabilities.clamp(min=1e-30).log()).sum(dim=-1)


def reverse_gradient(features: Tensor, weight: float | Tensor) -> Tensor:
    """Apply a gradient reversal layer: the identity, whose gradient is multiplied by `-weight`."""
    return features.detach() - weight * (features - features.detach())
