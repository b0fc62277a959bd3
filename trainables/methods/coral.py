"""Deep CORAL on the logits, for classification."""

import torch

from trainables.batching.batches import Batch
from trainables.losses import coral_loss
from trainables.method import (
    Losses,
    Schedule,
    compute_schedule_factor,
    descend,
    log_range,
    replayable,
    setting,
)
from trainables.methods.source_only import SourceOnly, SourceOnlySettings


class CoralSettings(SourceOnlySettings):
    coral_weight: float = setting(1.0, "peak weight λ of the CORAL loss", log_range(0.01, 3), ge=0)
    coral_schedule: Schedule = setting(
        "falling", "schedule of λ over training", ["constant", "rising", "falling"]
    )


class Coral(SourceOnly):
    """Deep CORAL (Sun and Saenko 2016): matches the covariances of the two domains' logits.

    It trains from scratch, with the networks and optimizer of `source-only`. With C the unbiased covariance
    of a batch of K logits, and λ following `coral_schedule`:

        L = L_sup + λ · ‖C_s − C_t‖²_F / (4K²)

    References:
        Sun and Saenko (2016). Deep CORAL: Correlation Alignment for Deep Domain Adaptation. ECCV Workshops.
    """

    settings_class = CoralSettings
    problems = ("classification",)
    task_dependent_settings = ("coral_schedule",)

    @replayable
    def update(self, batch: Batch) -> Losses:
        source_logits, target_logits = self.predict(torch.cat([batch.source, batch.target])).chunk(2)
        losses = {
            "source": self.supervised_loss(source_logits, batch.labels),
            "coral": coral_loss(source_logits, target_logits),
        }
        weight = self.settings.coral_weight * compute_schedule_factor(
            self.settings.coral_schedule, batch.progress
        )
        descend(losses["source"] + weight * losses["coral"], self.optimiser)
        return losses
