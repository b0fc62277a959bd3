"""Phase 2 of paper 1: unpaired image translation between the domains."""

from collections.abc import Mapping
from typing import Literal, cast

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batching.batches import Batch, JobData
from trainables.method import (
    MAX_STEPS,
    Losses,
    Method,
    Settings,
    build_adversarial_adam,
    descend,
    descend_if,
    log_range,
    replayable,
    setting,
)
from trainables.networks.gan.architectures import Activation, Generator
from trainables.networks.gan.cycle_gan import (
    OPPOSITE_SIDE,
    SIDES,
    Batching,
    CycleGan,
    CycleGanConfig,
    Objective,
)
from trainables.networks.gan.normalization import Normalization
from trainables.task import Task
from trainables.training.translation_quality import TranslationQuality, render_translations

AUTOENCODER_STAGE_END = 0.25
"""With `autoencoder_init`, the fraction of the steps that trains autoencoders."""
MIDDLE_LAYER_STAGE_END = 0.4
"""From `AUTOENCODER_STAGE_END` to this fraction, only the generators' middle layers train."""


class TranslationSettings(Settings):
    steps: int = setting(200, "number of training steps, of one batch each", ge=1, le=MAX_STEPS)
    width: float = setting(1.0, "multiplier of the channel counts", gt=0, le=16)
    normalisation: Normalization = setting(
        "standardised", "input scaling: raw pixel values, or standardized per domain", ["raw", "standardised"]
    )
    activation: Activation = setting(
        "leaky", "activation of the generators and discriminators", ["relu", "leaky"]
    )
    objective: Objective = setting(
        "flipped",
        "generator objective: maximize the discriminator's loss, or minimize it with flipped labels",
        ["maximise", "flipped"],
    )
    batching: Batching = setting(
        "separate", "whether real and generated images share a discriminator batch", ["shuffled", "separate"]
    )
    threshold: Literal["balanced"] | PositiveFloat = setting(
        0.8,
        "the generators or the discriminators keep training while their loss is at least this; "
        "`balanced` updates both at every step",
        ["balanced", 0.7, 0.8],
    )
    loop_cap: int = setting(
        10, "maximum number of consecutive steps in one loop of the threshold schedule", ge=1
    )
    cycle: bool = setting(True, "add the cycle-consistency loss", [False, True])
    cycle_weight: float = setting(1.0, "weight of the cycle-consistency loss", log_range(1, 20), ge=0)
    lr: float = setting(2e-4, "Adam learning rate of the generators", log_range(2e-4, 1e-2), gt=0)
    discriminator_lr: float = setting(
        2e-4, "Adam learning rate of the discriminators", log_range(5e-5, 2e-3), gt=0
    )
    skip_connections: bool = setting(False, "add a skip connection from a generator's block 2 to its block 4")
    middle_layers: int = setting(
        0, "number of 3×3 convolutions between a generator's encoder and decoder", ge=0, le=32
    )
    autoencoder_init: bool = setting(
        False, "pretrain the generators as autoencoders for the first 25% of the steps"
    )


class Translation(Method):
    """Phase 2 of paper 1: a cycle-consistent GAN that translates frames in both directions.

    G translates from source to target, and F from target to source. Each discriminator D classifies an image
    as source or target, and the true label of a generated image is its domain of origin:

        L_D     = mean of CE(D(x), true label) over x in {x_s, x_t, G(x_s), F(x_t)}
        L_adv   = CE(D(G(x_s)), target) + CE(D(F(x_t)), source)
        L_cycle = mean |F(G(x_s)) − x_s| + mean |G(F(x_t)) − x_t|

    The generators minimize L_adv + cycle_weight · L_cycle. The threshold schedule trains the discriminators
    while L_D is at least `threshold`, and then the generators while L_adv / 2 is. The model predicts no angles.

    References:
        "Cross Domain Adaptation using Adversarial networks with Cyclic loss"; see docs/concepts/papers.md.
    """

    settings_class = TranslationSettings
    problems = ("steering",)
    score = "faithfulness"
    predicts = False

    def __init__(self, settings: TranslationSettings, task: Task, parents: Mapping[str, Method]) -> None:
        super().__init__(settings, task, parents)
        min_middle_layers = 1 if settings.autoencoder_init else 0
        config = CycleGanConfig(
            width=settings.width,
            normalization=settings.normalisation,
            activation=settings.activation,
            batching=settings.batching,
            objective=settings.objective,
            skip_connections=settings.skip_connections,
            middle_layers=max(settings.middle_layers, min_middle_layers),
        )
        self.gan = CycleGan(task, config)
        self.generator_optimizer = build_adversarial_adam(self.gan.generators.parameters(), settings.lr)
        self.discriminator_optimizer = build_adversarial_adam(
            self.gan.discriminators.parameters(), settings.discriminator_lr
        )
        self.loops = ThresholdLoops(settings.loop_cap)
        self.quality = TranslationQuality(settings.batch_size)

    @property
    def generators(self) -> dict[str, Generator]:
        return {side: cast(Generator, generator) for side, generator in self.gan.generators.items()}

    def update(self, batch: Batch) -> Losses:
        progress = float(batch.progress) if self.settings.autoencoder_init else 1
        if progress < AUTOENCODER_STAGE_END:
            return self.train_autoencoders(batch)
        trains_all_layers = progress >= MIDDLE_LAYER_STAGE_END
        if self.settings.threshold == "balanced":
            return self.train_generators(batch, trains_all_layers)

        if self.loops.is_generator_loop:
            losses = self.train_generators(batch, trains_all_layers)
            loop_loss = losses["generator"]
        else:
            losses = self.train_discriminators(batch)
            loop_loss = losses["discriminator"]
        # The schedule branches on a loss, so unlike other updates this one synchronizes with the GPU.
        self.loops.record_step(is_loss_high=loop_loss.item() >= self.settings.threshold)
        return losses

    @replayable
    def train_autoencoders(self, batch: Batch) -> Losses:
        """Reconstruct each domain with its outgoing generator's encoder and its incoming one's decoder."""
        errors = []
        for side, pixels in zip(SIDES, (batch.source, batch.target), strict=True):
            images = self.gan.normalizer.normalize(pixels, side)
            maps, poolings = self.generators[OPPOSITE_SIDE[side]].encode(images)
            errors.append(F.l1_loss(self.generators[side].decode(maps, poolings), images))
        loss = torch.stack(errors).sum()
        descend(loss, self.generator_optimizer)
        return {"autoencoders": loss}

    @replayable
    def train_discriminators(self, batch: Batch) -> Losses:
        with torch.no_grad():
            images = self.gan.generate(batch.source, batch.target)
        loss = self.gan.discriminator_loss(self.gan.discriminate(images))
        descend(loss, self.discriminator_optimizer)
        return {"discriminator": loss}

    @replayable
    def train_generators(self, batch: Batch, trains_all_layers: bool) -> Losses:
        """Update the discriminators if their loss is at least the threshold, and then the generators."""
        if self.settings.autoencoder_init:
            for generator in self.generators.values():
                generator.trunk.requires_grad_(trains_all_layers)
                generator.up.requires_grad_(trains_all_layers)
        images = self.gan.generate(batch.source, batch.target)
        logits = self.gan.discriminate(images)
        generated_logits = logits.generated
        losses = {"discriminator": self.gan.discriminator_loss(logits)}
        threshold = 0.0 if self.settings.threshold == "balanced" else self.settings.threshold
        is_loss_high = losses["discriminator"] >= threshold
        if descend_if(is_loss_high, losses["discriminator"], self.discriminator_optimizer):
            generated_logits = self.gan.discriminate_generated(images)

        total_loss, losses["generator"] = self.gan.adversarial_loss(generated_logits)
        if self.settings.cycle:
            losses["cycle"] = self.gan.cycle_loss(images)
            total_loss = total_loss + self.settings.cycle_weight * losses["cycle"]
        descend(total_loss, self.generator_optimizer)
        return losses

    def measure(self, data: JobData) -> dict[str, float]:
        metrics = self.quality(self.gan, data)
        metrics["faithfulness"] = metrics["retention"] - metrics["distance"]
        metrics["capped-rounds"] = self.loops.capped_round_count / max(self.loops.round_count, 1)
        return metrics

    def measure_briefly(self, data: JobData) -> dict[str, float]:
        return self.quality(self.gan, data, brief=True)

    def render_examples(self, data: JobData) -> Tensor:
        return render_translations(self.gan, data)


class ThresholdLoops(nn.Module):
    """The state of the threshold schedule. A round is one discriminator loop and then one generator loop.

    It is a module so that checkpoints include it.

    Args:
        max_steps: A loop ends after this many steps even if its loss stays high. It has at least one step.
    """

    STATE_FIELDS = ("is_generator_loop", "step_count", "is_round_capped", "round_count", "capped_round_count")

    def __init__(self, max_steps: int) -> None:
        super().__init__()
        self.max_steps = max_steps
        self.is_generator_loop = False
        self.step_count = 0
        self.is_round_capped = False
        self.round_count = 0
        self.capped_round_count = 0

    def record_step(self, is_loss_high: bool) -> None:
        """Count one step, and switch loops unless `is_loss_high` and the loop is below `max_steps`."""
        self.step_count += 1
        if is_loss_high and self.step_count < self.max_steps:
            return
        self.is_round_capped |= is_loss_high
        if self.is_generator_loop:
            self.round_count += 1
            self.capped_round_count += self.is_round_capped
            self.is_round_capped = False
        self.is_generator_loop = not self.is_generator_loop
        self.step_count = 0

    def get_extra_state(self) -> Tensor:
        return torch.tensor([int(getattr(self, name)) for name in self.STATE_FIELDS])

    def set_extra_state(self, state: Tensor) -> None:
        for name, value in zip(self.STATE_FIELDS, state.tolist(), strict=True):
            setattr(self, name, value)
