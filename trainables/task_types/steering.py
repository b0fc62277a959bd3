"""Steering-angle regression on driving frames."""

from torch import Tensor

from search_spaces.metric_specs import ESTIMATED_PEARSON
from trainables import validators
from trainables.networks.gan.normalization import PixelNormalizer
from trainables.task import Task
from trainables.task_types import augmentations
from trainables.task_types.base import Labels, ValidationOutputs
from trainables.task_types.regression import Regression


class Steering(Regression):
    """Regression of an angle in radians, positive to the right. A horizontal flip negates the label."""

    name = "steering"
    combined_scores = ("mirror", "smoothness")
    is_steering = True

    def fit_constant(self, labels: Labels) -> float:
        """Return 0: the constant baseline drives straight."""
        return 0.0

    def build_normalizer(self, task: Task) -> PixelNormalizer:
        return PixelNormalizer(task, "standardised")

    def augment(self, task: Task, images: Tensor, labels: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        images, labels = augmentations.random_flip(images, labels)
        images, labels = augmentations.random_shear(images, labels, strength)
        return _jitter_photometry(images, strength), labels

    def augment_preserving_labels(self, task: Task, images: Tensor) -> Tensor:
        return _jitter_photometry(images, 1.0)

    def compute_brief_scores(
        self, task: Task, target_outputs: Tensor, optical_flow: Tensor | None
    ) -> dict[str, float]:
        scores = {}
        if optical_flow is not None:
            scores["motion"] = validators.compute_correlation(target_outputs, optical_flow)
        scores["smoothness"] = validators.compute_smoothness(target_outputs) if task.is_video else 0.0
        return scores

    def compute_scores(self, task: Task, outputs: ValidationOutputs) -> dict[str, float]:
        scores = super().compute_scores(task, outputs)
        scores["mirror"] = validators.compute_mirror_consistency(
            outputs.target, outputs.predict_flipped_target()
        )
        return scores

    def estimate_test_metrics(self, test_outputs: Tensor, optical_flow: Tensor | None) -> dict[str, float]:
        """Compute `motion` on the test frames, which model selection has not seen."""
        if optical_flow is None:
            return {}
        return {ESTIMATED_PEARSON: validators.compute_correlation(test_outputs, optical_flow)}


def _jitter_photometry(images: Tensor, strength: float) -> Tensor:
    return augmentations.jitter_gain_and_gamma(augmentations.jitter_color(images, strength), strength)
