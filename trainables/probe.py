"""Base class for methods that fit a linear head to a frozen backbone's features in a single step."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batching.batches import Batch
from trainables.method import Losses, Method, Settings
from trainables.networks import geometry
from trainables.task import Task

LOGIT_SCALE = 11.0
"""Multiplies the one-hot targets of a ridge classifier, so that its outputs can serve as logits."""


def solve_ridge(features: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Solve a weighted ridge regression with an unpenalized intercept, on the device of `features`.

    Args:
        features: Shape (N, D).
        targets: Shape (N, K).
        weights: Sample weights, of shape (N,).
        penalty: The coefficient of the L2 penalty.

    Returns:
        A linear layer's weight, of shape (K, D), and its bias, of shape (K,).
    """
    feature_mean = weights @ features / weights.sum()
    target_mean = weights @ targets / weights.sum()
    weighted_features = (features - feature_mean).T * weights
    gram = weighted_features @ (features - feature_mean)
    gram.diagonal().add_(penalty)
    coefficients = torch.linalg.solve(gram, weighted_features @ (targets - target_mean))
    return coefficients.T, target_mean - feature_mean @ coefficients


class Probe(Method):
    """A linear head on frozen features. A subclass implements only `fit`.

    Seeds differ by a Bayesian bootstrap: each draws random weights for the source samples.

    Attributes:
        head: The `torch.nn.Linear` layer that `fit` sets.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    fixed_settings: ClassVar[dict[str, Any]] = Settings(steps=1, evaluations=1).model_dump()
    source_center: Tensor
    target_center: Tensor

    def __init__(self, settings: Any, task: Task, parents: Mapping[str, Any]) -> None:
        super().__init__(settings, task, parents)
        feature_count = task.feature_count or 1
        self.head = nn.Linear(feature_count, len(task.classes) or 1).requires_grad_(False)
        self.register_buffer("source_center", torch.zeros(feature_count))
        self.register_buffer("target_center", torch.zeros(feature_count))

    def why_unsuited(self) -> str | None:
        return None if self.task.frozen else "it needs a frozen backbone's features"

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        """Set the head, with `fit_ridge` or `set_head`.

        Args:
            source: L2-normalized source features, of shape (N, D).
            labels: Their class indices or regression targets, of shape (N,).
            weights: Their sample weights, of shape (N,). The mean is 1, and every class has the same total.
            target: L2-normalized target features, of shape (M, D).
        """
        raise NotImplementedError

    def update(self, batch: Batch) -> Losses:
        source, labels = batch.whole_source(self.normalize_features)
        weights = torch.empty(len(source), device=source.device).exponential_()
        if self.task.classes:
            weights /= labels.bincount(weights).float()[labels]
        self.fit(source, labels, weights / weights.mean(), batch.whole_target(self.normalize_features))
        return {}

    def normalize_features(self, features: Tensor) -> Tensor:
        """L2-normalize the backbone's `features`, of shape (N, D)."""
        return geometry.normalize_features(features, self.task)

    def center_domains(self, source: Tensor, target: Tensor, centering: float) -> tuple[Tensor, Tensor]:
        """Center and renormalize the features of both domains, and store the centers for prediction.

        Args:
            source: Source features, of shape (N, D).
            target: Target features, of shape (M, D).
            centering: The fraction of the difference between the domains' means to remove. A value below 1
                allows for label shift, which also moves the target's mean.

        Returns:
            The transformed `source` and `target`.
        """
        self.source_center.copy_(source.mean(dim=0))
        self.target_center.copy_(self.source_center.lerp(target.mean(dim=0), centering))
        return F.normalize(source - self.source_center), F.normalize(target - self.target_center)

    def fit_ridge(self, features: Tensor, labels: Tensor, weights: Tensor, penalty: float) -> None:
        """Set the head by ridge regression from `features` to `labels`; see `solve_ridge`."""
        self.set_head(*solve_ridge(features, self.encode_targets(labels), weights, penalty))

    def encode_targets(self, labels: Tensor) -> Tensor:
        """Convert `labels` to ridge targets of shape (N, K). The label -1 (no class) becomes all zeros."""
        if not self.task.classes:
            return labels[:, None]
        return LOGIT_SCALE * F.one_hot(labels + 1, len(self.task.classes) + 1)[:, 1:]

    def set_head(self, weight: Tensor, bias: Tensor) -> None:
        """Copy `weight`, of shape (K, D), and `bias`, of shape (K,), into the head."""
        self.head.weight.copy_(weight)
        self.head.bias.copy_(bias)

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.normalize_features(images), self.predict(images)

    def predict(self, images: Tensor) -> Tensor:
        return self._predict_centered(images, self.target_center)

    def predict_source(self, images: Tensor) -> Tensor:
        return self._predict_centered(images, self.source_center)

    def _predict_centered(self, features: Tensor, center: Tensor) -> Tensor:
        outputs = self.head(F.normalize(self.normalize_features(features) - center))
        return outputs if self.task.classes else outputs[:, 0]
