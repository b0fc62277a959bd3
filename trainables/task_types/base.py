"""The interface of a task type: its head, loss, augmentation, validation metrics and output format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from search_spaces.task_types import TaskTypeName
from trainables.networks.gan.normalization import PixelNormalizer
from trainables.task import Task

LabelType = Literal["classes", "numbers"]
Labels = NDArray[np.float64]
"""Class indices or regression targets. NaN marks an unlabelled image."""


class ValidationOutputs(NamedTuple):
    """A model's outputs on the two validation splits."""

    target: Tensor
    target_features: Tensor
    source: Tensor
    source_labels: Tensor
    predict_flipped_target: Callable[[], Tensor]
    """Computes `target` for horizontally flipped images, which costs another pass over the split."""


class TaskType(ABC):
    """Everything in training and inference that differs between classification, regression and steering.

    `outputs` are logits of shape (N, K) or regression outputs of shape (N,). `optical_flow` is the horizontal
    flow at each frame of the same split, or None unless the target is a video with usable motion.
    """

    name: ClassVar[TaskTypeName]
    label_type: ClassVar[LabelType]
    label_dtype: ClassVar[type[np.generic]]
    combined_scores: ClassVar[tuple[str, ...]]
    """The metrics that `combined` averages; see docs/concepts/model-selection.md."""
    feature_grid_size: ClassVar[int]
    """The side length to which a frozen backbone's feature map is pooled."""
    is_steering: ClassVar[bool] = False
    """Whether the label turns the camera, so that a video's optical flow correlates with it."""

    # The constant baseline

    @abstractmethod
    def fit_constant(self, labels: Labels) -> float:
        """Return the constant baseline's prediction, given the source's training `labels`."""

    @abstractmethod
    def evaluate_constant(self, constant: float, labels: Labels) -> dict[str, float]:
        """Compute the metrics of predicting `constant` for the source's validation `labels`."""

    def compute_label_scaling(self, labels: Labels) -> tuple[float, float]:
        """Compute the task's `label_center` and `label_scale` from the source's training `labels`."""
        return 0.0, 1.0

    # Training

    def build_normalizer(self, task: Task) -> PixelNormalizer | None:
        """Build the input normalizer, or return None if the encoders normalize their own inputs."""
        return None

    @abstractmethod
    def build_head(self, feature_count: int, task: Task) -> nn.Module:
        """Build the layer that maps features of shape (N, `feature_count`) to outputs."""

    def estimate_head_curvature(self, feature_count: int) -> float:
        """Return the divisor of the head's SGD learning rate that keeps it from diverging."""
        return 1.0

    @abstractmethod
    def compute_loss(self, task: Task, outputs: Tensor, labels: Tensor) -> Tensor:
        """Compute the supervised loss, as a scalar."""

    @abstractmethod
    def augment(self, task: Task, images: Tensor, labels: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        """Return randomly augmented `images`, and `labels` transformed to match."""

    def augment_preserving_labels(self, task: Task, images: Tensor) -> Tensor:
        """Return `images` augmented at strength 1, with only the transforms that keep their labels."""
        return self.augment(task, images, images.new_zeros(len(images)), 1.0)[0]

    # Evaluation

    def compute_brief_scores(
        self, task: Task, target_outputs: Tensor, optical_flow: Tensor | None
    ) -> dict[str, float]:
        """Compute the metrics that need only the outputs on the target's validation split."""
        return {}

    @abstractmethod
    def compute_scores(self, task: Task, outputs: ValidationOutputs) -> dict[str, float]:
        """Compute the remaining unsupervised metrics, and the supervised metrics on the source."""

    @abstractmethod
    def compute_agreement(self, first: Tensor, second: Tensor) -> float:
        """Compute the row-wise agreement of two sets of outputs: 0 at chance level, and 1 if perfect."""

    def estimate_test_metrics(self, test_outputs: Tensor, optical_flow: Tensor | None) -> dict[str, float]:
        """Estimate metrics on the target's test split without its labels."""
        return {}

    @abstractmethod
    def is_constant(self, outputs: Tensor, source_labels: Tensor) -> bool:
        """Return whether `outputs` are nearly constant, compared with the spread of `source_labels`."""

    # Inference

    @abstractmethod
    def average_outputs(self, outputs: Tensor) -> Tensor:
        """Combine the outputs of an ensemble's members, which are stacked along the first axis."""

    @abstractmethod
    def serialize_outputs(self, outputs: Tensor) -> NDArray[Any]:
        """Convert `outputs` to the stored format; see docs/reference/run-directory.md."""

    @abstractmethod
    def decode_outputs(self, task: Task, outputs: Tensor) -> NDArray[Any]:
        """Convert `outputs` to predictions: class names or regression values, of shape (N,)."""

    @abstractmethod
    def format_label(self, task: Task, label: float) -> str:
        """Format one class index or regression target for display."""
