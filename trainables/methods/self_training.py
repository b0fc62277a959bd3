"""FixMatch: self-training for classification."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batching.batches import Batch
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.predictor import FineTuning, FineTuningSettings, Predictor
from trainables.task import Task

PRIOR_UPDATE_RATE = 0.02
"""The update rate of the exponential moving averages that estimate the class priors."""


class SelfTrainingSettings(FineTuningSettings):
    confidence: float = setting(
        0.9, "confidence threshold τ of a pseudo-label", {"low": 0.7, "high": 0.95}, ge=0, le=1
    )
    target_weight: float = setting(1.0, "weight of the pseudo-label loss", log_range(0.5, 3), ge=0)
    weak_augmentation: float = setting(0.25, "augmentation strength of the weak view", ge=0, le=3)
    extra_augmentation: float = setting(
        0.75, "minimum amount by which the strong view's strength exceeds the weak view's", gt=0, le=3
    )
    balance: float = setting(
        0.3,
        "exponent of the distribution alignment to the source's class prior; 0 is off",
        {"low": 0.1, "high": 0.5},
        ge=0,
        le=1,
    )


class SelfTraining(FineTuning):
    """FixMatch (Sohn et al. 2020): confident predictions on a weak view are pseudo-labels for a strong view.

    With π_s and π_t the moving averages of the source labels and of the target predictions:

        q = normalize(p(weak(x_t)) · (π_s / π_t)^balance)
        L = L_sup + target_weight · mean([max q ≥ τ] · CE(p(strong(x_t)), argmax q))

    The distribution alignment in q keeps an over-predicted class from reinforcing itself. `balance` is below
    1 by default, because full alignment fails under label shift.

    References:
        Sohn et al. (2020). FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence.
        NeurIPS.
    """

    settings_class = SelfTrainingSettings
    problems = ("classification",)
    pseudo_label_prior: Tensor
    source_prior: Tensor

    def __init__(self, settings: SelfTrainingSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        class_count = len(task.classes)
        self.register_buffer("pseudo_label_prior", torch.full((class_count,), 1 / class_count))
        self.register_buffer("source_prior", torch.full((class_count,), 1 / class_count))

    @replayable
    def update(self, batch: Batch) -> Losses:
        settings = self.settings
        strength = max(settings.augmentation, settings.weak_augmentation + settings.extra_augmentation)
        strong_view, _ = batch.view_target(strength)
        source_logits, target_logits = map(self.head, self.encode_both(batch, strong_view))
        confidences, pseudo_labels = self.predict_weak_view(batch).max(dim=1)
        mask = (confidences >= settings.confidence).float()
        losses = {
            "source": self.supervised_loss(source_logits, batch.labels),
            "target": (F.cross_entropy(target_logits, pseudo_labels, reduction="none") * mask).mean(),
            "sure": mask.mean(),
        }
        descend(losses["source"] + settings.target_weight * losses["target"], self.optimiser)
        return losses

    @torch.no_grad()
    def predict_weak_view(self, batch: Batch) -> Tensor:
        """Return q, the aligned probabilities on a weak view of the target batch, and update both priors."""
        weak_view, _ = batch.view_target(self.settings.weak_augmentation)
        # A target-only batch has no shared statistics, so those must come from the running averages.
        self.train(self.settings.statistics == "per-domain")
        probabilities = self.predict(weak_view).float().softmax(dim=1)
        self.train()

        source_labels = F.one_hot(batch.labels, len(self.task.classes)).float()
        self.pseudo_label_prior.lerp_(probabilities.mean(dim=0), PRIOR_UPDATE_RATE)
        self.source_prior.lerp_(source_labels.mean(dim=0), PRIOR_UPDATE_RATE)
        alignment = (self.source_prior / self.pseudo_label_prior.clamp(min=1e-6)) ** self.settings.balance
        return F.normalize(probabilities * alignment, p=1)
