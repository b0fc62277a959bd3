"""ADDA from a Deep CORAL model, anchored to it by a CORAL loss."""

from torch import Tensor

from trainables.batching.batches import Batch
from trainables.losses import coral_loss
from trainables.method import Schedule, compute_schedule_factor, log_range, setting
from trainables.methods.adda import Adda, AddaSettings


class AddaCoralSettings(AddaSettings):
    anchor_weight: float = setting(1.0, "peak weight λ of the CORAL anchor loss", log_range(0.01, 10), ge=0)
    anchor_schedule: Schedule = setting(
        "falling", "schedule of λ over training", ["off", "constant", "falling"]
    )


class AddaCoral(Adda):
    """ADDA initialized from a `coral` model, with a CORAL loss that anchors the target encoder to that model.

    The discriminator trains as in `adda`. With f_s the frozen `coral` encoder, f_t the target encoder, and λ
    following `anchor_schedule`, the encoder minimizes:

        L_f = −mean log D(f_t(x_t)) + λ · CORAL(h(f_s(x_t)), h(f_t(x_t)))

    References:
        "Combining ADDA with Deep CORAL" (paper 2); see docs/concepts/papers.md.
    """

    settings_class = AddaCoralSettings
    problems = ("classification",)
    starts_from = ("coral",)

    def encoder_loss(self, target_features: Tensor, batch: Batch) -> Tensor:
        adversarial_loss = super().encoder_loss(target_features, batch)
        schedule = self.settings.anchor_schedule
        if schedule == "off":
            return adversarial_loss
        weight = self.settings.anchor_weight * compute_schedule_factor(schedule, batch.progress)
        anchor_logits = self.head(batch.frozen("target", self.encode_target_frozen))
        return adversarial_loss + weight * coral_loss(anchor_logits, self.head(target_features))

    def encode_target_frozen(self, images: Tensor) -> Tensor:
        return self.source_encoder(self.normalize_inputs(images, "target"))
