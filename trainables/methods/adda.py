"""Adversarial discriminative domain adaptation."""

from collections.abc import Mapping
from copy import deepcopy
from typing import ClassVar, Self

import torch
from torch import Tensor

from search_spaces.task_types import TaskTypeName
from trainables.batching.batches import Batch
from trainables.losses import SOURCE, TARGET, domain_loss
from trainables.method import (
    Losses,
    Settings,
    build_adversarial_adam,
    descend,
    log_range,
    replayable,
    setting,
)
from trainables.networks.encoders import build_feature_discriminator, count_features
from trainables.predictor import Predictor
from trainables.task import Task


class AddaSettings(Settings):
    lr: float = setting(2e-4, "Adam learning rate of the target encoder", log_range(2e-5, 1e-3), gt=0)
    discriminator_lr: float = setting(
        2e-4, "Adam learning rate of the discriminator", log_range(5e-5, 2e-3), gt=0
    )
    discriminator_width: int = setting(1024, "units per hidden layer of the discriminator", ge=1, le=16_384)
    encoder_interval: int = setting(4, "number of discriminator updates per encoder update", [1, 4], ge=1)


class Adda(Predictor):
    """ADDA (Tzeng et al. 2017): trains a separate target encoder against a domain discriminator.

    The source encoder f_s and the head are frozen, including their batch-norm statistics. The target encoder
    f_t starts as a copy of f_s. With D(z) the discriminator's probability that z is a source feature:

        L_D = −(mean log D(f_s(x_s)) + mean log(1 − D(f_t(x_t)))) / 2
        L_f = −mean log D(f_t(x_t))

    The trained model has only f_t, so its metrics on the source are those of the adapted encoder.

    References:
        Tzeng, Hoffman, Saenko and Darrell (2017). Adversarial Discriminative Domain Adaptation. CVPR.
    """

    settings_class: ClassVar[type[Settings]] = AddaSettings
    problems: ClassVar[tuple[TaskTypeName, ...]] = ("classification", "regression", "steering")
    starts_from: ClassVar[tuple[str, ...]] = ("source-only",)
    training_only_modules = ("discriminator", "source_encoder")

    def __init__(self, settings: AddaSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        (parent,) = parents.values()
        self.encoder = deepcopy(parent.encoder)
        self.source_encoder = parent.encoder.requires_grad_(False)
        self.head = parent.head.requires_grad_(False)
        self.discriminator = build_feature_discriminator(
            count_features(self.encoder), settings.discriminator_width
        )
        self.encoder_optimizer = build_adversarial_adam(self.encoder.parameters(), settings.lr)
        self.discriminator_optimizer = build_adversarial_adam(
            self.discriminator.parameters(), settings.discriminator_lr
        )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.source_encoder.eval()  # Keeps its batch-norm statistics frozen.
        return self

    def update(self, batch: Batch) -> Losses:
        updates_encoder = (batch.step + 1) % self.settings.encoder_interval == 0
        return self.update_networks(batch, updates_encoder)

    @replayable
    def update_networks(self, batch: Batch, updates_encoder: bool) -> Losses:
        source_features = batch.frozen("source", self.encode_source_frozen)
        with torch.set_grad_enabled(updates_encoder):
            target_features = self.encode(batch.target, "target")

        logits = self.discriminator(torch.cat([source_features, target_features.detach()]))
        source_logits, target_logits = logits.chunk(2)
        losses = {
            "discriminator": (domain_loss(source_logits, SOURCE) + domain_loss(target_logits, TARGET)) / 2
        }
        descend(losses["discriminator"], self.discriminator_optimizer)

        if updates_encoder:
            losses["encoder"] = self.encoder_loss(target_features, batch)
            descend(losses["encoder"], self.encoder_optimizer)
        return losses

    def encoder_loss(self, target_features: Tensor, batch: Batch) -> Tensor:
        """Compute L_f, the discriminator's loss with inverted labels."""
        return domain_loss(self.discriminator(target_features), SOURCE)

    def encode_source_frozen(self, images: Tensor) -> Tensor:
        return self.source_encoder(self.normalize_inputs(images, "source"))
