"""Phase 3 of paper 1: joint training of the regressor, the generators and the discriminators."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batching.batches import Batch, JobData
from trainables.batching.splits import Network
from trainables.method import (
    MAX_STEPS,
    Losses,
    Method,
    Settings,
    build_adversarial_adam,
    descend,
    log_range,
    replayable,
    setting,
)
from trainables.task import Task
from trainables.training.translation_quality import TranslationQuality, render_translations
from trainables.validators import compute_r_squared


class CyclicGanSettings(Settings):
    steps: int = setting(430, "number of training steps, of one batch each", ge=1, le=MAX_STEPS)
    discriminators: Literal["separate", "shared"] = setting(
        "separate", "one discriminator per direction, or one for both", ["separate", "shared"]
    )
    lr: float = setting(2e-4, "Adam learning rate of the generators", log_range(1e-4, 3e-3), gt=0)
    discriminator_lr: float = setting(
        2e-4, "Adam learning rate of the discriminators", log_range(5e-5, 2e-3), gt=0
    )
    regressor_lr: float = setting(2e-4, "Adam learning rate of the regressor", log_range(1e-4, 3e-3), gt=0)
    cycle_weight: float = setting(1.0, "weight of the cycle-consistency loss", log_range(1, 20), ge=0)
    steering_weight: float = setting(1.0, "weight of the two MSE terms", log_range(1, 100), ge=0)
    target_regressor: bool = setting(False, "train a separate regressor for frames in the target's style")


class CyclicGan(Method):
    """Phase 3 of paper 1: trains the phase 1 regressor R jointly with the phase 2 GAN.

    Each step updates the discriminators as in `translation`. With G the source-to-target generator, R and
    both generators then minimize:

        L = L_adv + cycle_weight · L_cycle + steering_weight · (MSE(R(x_s), y_s) + MSE(R(G(x_s)), y_s))

    The model predicts R(x_t). The variant `via-source` first translates x_t to the source's style.

    References:
        "Cross Domain Adaptation using Adversarial networks with Cyclic loss"; see docs/concepts/papers.md.
    """

    settings_class = CyclicGanSettings
    problems = ("steering",)
    starts_from = ("source-only", "translation")
    score = "translated-fit"

    def __init__(self, settings: CyclicGanSettings, task: Task, parents: Mapping[str, Any]) -> None:
        super().__init__(settings, task, parents)
        source_model = parents["source-only"]
        self.regressor = nn.Sequential(source_model.encoder, source_model.head)
        self.target_regressor = deepcopy(self.regressor) if settings.target_regressor else self.regressor
        self.normalizer = source_model.normalizer
        self.gan = parents["translation"].gan
        if settings.discriminators == "shared":
            self.gan.discriminators["source"] = self.gan.discriminators["target"]
        regressors = nn.ModuleList([self.regressor, self.target_regressor])
        self.regressor_optimizer = build_adversarial_adam(regressors.parameters(), settings.regressor_lr)
        self.generator_optimizer = build_adversarial_adam(self.gan.generators.parameters(), settings.lr)
        self.discriminator_optimizer = build_adversarial_adam(
            self.gan.discriminators.parameters(), settings.discriminator_lr
        )
        self.quality = TranslationQuality(settings.batch_size)

    @replayable
    def update(self, batch: Batch) -> Losses:
        gan = self.gan
        images = gan.generate(batch.source, batch.target)
        losses = {"discriminator": gan.discriminator_loss(gan.discriminate(images))}
        descend(losses["discriminator"], self.discriminator_optimizer)

        adversarial_loss, losses["generator"] = gan.adversarial_loss(gan.discriminate_generated(images))
        losses["cycle"] = gan.cycle_loss(images)
        translated = gan.normalizer.denormalize(images.generated["target"], "target")
        source_angles, translated_angles = self.predict_angles(batch.source, translated)
        losses["source"] = F.mse_loss(source_angles, batch.labels)
        losses["translated"] = F.mse_loss(translated_angles, batch.labels)

        total_loss = (
            adversarial_loss
            + self.settings.cycle_weight * losses["cycle"]
            + self.settings.steering_weight * (losses["source"] + losses["translated"])
        )
        descend(total_loss, self.generator_optimizer, self.regressor_optimizer)
        return losses

    def predict_angles(self, source: Tensor, translated: Tensor) -> tuple[Tensor, ...]:
        """Return the training-time predictions for `source` frames and for their `translated` versions."""
        source = self.normalizer.normalize(source, "source")
        translated = self.normalizer.normalize(translated, "target")
        if self.settings.target_regressor:
            return self.regressor(source), self.target_regressor(translated)
        # One batch for both styles, so that the batch statistics match the running statistics of inference.
        return self.regressor(torch.cat([source, translated])).chunk(2)

    def predict(self, images: Tensor) -> Tensor:
        return self.target_regressor(self.normalizer.normalize(images, "target"))

    def predict_source(self, images: Tensor) -> Tensor:
        return self.regressor(self.normalizer.normalize(images, "source"))

    def get_variants(self) -> dict[str, Network]:
        return {"via-source": lambda images: self.predict_source(self.gan.translate(images, "source"))}

    def measure(self, data: JobData) -> dict[str, float]:
        angles = data.source_validate.map(lambda images: self.predict(self.gan.translate(images, "target")))
        return self.quality(self.gan, data) | {
            "translated-fit": compute_r_squared(angles, data.labels_validate)
        }

    def measure_briefly(self, data: JobData) -> dict[str, float]:
        return self.quality(self.gan, data, brief=True)

    def render_examples(self, data: JobData) -> Tensor:
        return render_translations(self.gan, data)
