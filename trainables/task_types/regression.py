"""Scalar regression."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.task_types import TaskTypeName
from trainables import validators
from trainables.task import Task
from trainables.task_types import augmentations
from trainables.task_types.base import Labels, TaskType, ValidationOutputs

COLLAPSE_STD_RATIO = 0.05
"""Outputs count as constant if their standard deviation is below this fraction of the source labels'."""


class RegressionHead(nn.Linear):
    """A linear layer from shape (N, D) to (N,), whose unit-scale output is mapped to the labels' units."""

    def __init__(self, feature_count: int, task: Task, dropout: float = 0.0) -> None:
        super().__init__(feature_count, 1)
        self.dropout = nn.Dropout(dropout)
        self.center = task.label_center
        self.scale = task.label_scale

    def forward(self, input: Tensor) -> Tensor:
        return self.center + self.scale * super().forward(self.dropout(input)).squeeze(1).float()


class Regression(TaskType):
    """Each image has one real-valued label."""

    name: ClassVar[TaskTypeName] = "regression"
    label_type = "numbers"
    label_dtype = np.float32
    combined_scores: ClassVar[tuple[str, ...]] = ("consistency", "source-fit")
    feature_grid_size = 2  # The label may depend on a position, which global pooling would discard.

    def fit_constant(self, labels: Labels) -> float:
        return float(labels.mean())

    def evaluate_constant(self, constant: float, labels: Labels) -> dict[str, float]:
        return {"source-mse": float(np.mean((labels - constant) ** 2))}

    def compute_label_scaling(self, labels: Labels) -> tuple[float, float]:
        center = self.fit_constant(labels)
        return center, float(np.sqrt(np.mean((labels - center).astype(np.float32) ** 2)))

    def build_head(self, feature_count: int, task: Task) -> nn.Module:
        return RegressionHead(feature_count, task)

    def estimate_head_curvature(self, feature_count: int) -> float:
        return feature_count**0.5

    def compute_loss(self, task: Task, outputs: Tensor, labels: Tensor) -> Tensor:
        """Compute the MSE divided by the constant baseline's MSE."""
        return F.mse_loss(outputs, labels) / task.label_scale**2

    def augment(self, task: Task, images: Tensor, labels: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        """Apply only photometric jitter, because the label may be a size, an angle or a position."""
        return augmentations.jitter_gain_and_gamma(images, strength), labels

    def compute_scores(self, task: Task, outputs: ValidationOutputs) -> dict[str, float]:
        return {
            "source-mse": float((outputs.source - outputs.source_labels).square().mean()),
            "source-fit": validators.compute_r_squared(
                outputs.source, outputs.source_labels, task.label_center
            ),
        }

    def compute_agreement(self, first: Tensor, second: Tensor) -> float:
        return validators.compute_correlation(first, second)

    def is_constant(self, outputs: Tensor, source_labels: Tensor) -> bool:
        return bool(outputs.std() < COLLAPSE_STD_RATIO * source_labels.std())

    def average_outputs(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=0)

    def serialize_outputs(self, outputs: Tensor) -> NDArray[Any]:
        return outputs.float().cpu().numpy()

    def decode_outputs(self, task: Task, outputs: Tensor) -> NDArray[Any]:
        return self.serialize_outputs(outputs)

    def format_label(self, task: Task, label: float) -> str:
        return f"{label:.3g}"
