"""Two generators and two discriminators, with the losses that phases 2 and 3 share."""

from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.losses import SOURCE, TARGET, domain_loss
from trainables.networks.gan.architectures import (
    Activation,
    Discriminator,
    Generator,
    freeze_running_statistics,
)
from trainables.networks.gan.fusion import run_pair
from trainables.networks.gan.normalization import Normalization, PixelNormalizer
from trainables.task import Side, Task

Batching = Literal["shuffled", "separate"]
Objective = Literal["maximise", "flipped"]

SIDES: tuple[Side, Side] = ("source", "target")
OPPOSITE_SIDE: dict[Side, Side] = {"source": "target", "target": "source"}
DOMAIN_LABELS: dict[Side, int] = {"source": SOURCE, "target": TARGET}

TensorsByStyle = dict[Side, Tensor]
"""Normalized images or their discriminator logits, by the domain whose style the images have."""


class CycleGanConfig(NamedTuple):
    """The architecture and objective of a `CycleGan`. `TranslationSettings` describes the fields."""

    width: float
    normalization: Normalization
    activation: Activation
    batching: Batching
    objective: Objective
    skip_connections: bool
    middle_layers: int


class RealAndGenerated(NamedTuple):
    real: TensorsByStyle
    generated: TensorsByStyle


class CycleGan(nn.Module):
    """Unpaired image translation between the source and the target domain.

    Both discriminators classify an image as source or target, and the true label of a generated image is the
    domain that it was translated from. One network can therefore serve as both discriminators.

    Attributes:
        generators: By the domain whose style each produces.
        discriminators: By the domain whose style each receives.
    """

    def __init__(self, task: Task, config: CycleGanConfig) -> None:
        super().__init__()
        self.config = config
        self.normalizer = PixelNormalizer(task, config.normalization)
        self.generators = nn.ModuleDict()
        for side in SIDES:
            self.generators[side] = Generator(
                task.shape,
                config.width,
                config.activation,
                skip_connection=config.skip_connections,
                middle_layer_count=config.middle_layers,
            )
        self.discriminators = nn.ModuleDict(
            {side: Discriminator(task.shape, config.width, config.activation) for side in SIDES}
        )

    def generate(self, source: Tensor, target: Tensor) -> RealAndGenerated:
        """Normalize a batch of pixels from each domain, and translate each to the other's style."""
        real: TensorsByStyle = {
            "source": self.normalizer.normalize(source, "source"),
            "target": self.normalizer.normalize(target, "target"),
        }
        return RealAndGenerated(real, self._swap_styles(real))

    def translate(self, pixels: Tensor, to: Side) -> Tensor:
        """Translate `pixels` of the other domain to the style of the domain `to`, without clipping."""
        images = self.normalizer.normalize(pixels, OPPOSITE_SIDE[to])
        return self.normalizer.denormalize(self.generators[to](images), to)

    def discriminate(self, images: RealAndGenerated) -> RealAndGenerated:
        """Return the discriminators' logits for the real and the generated images."""
        if self.config.batching == "separate":
            return RealAndGenerated(
                self._run_discriminators(images.real), self._run_discriminators(images.generated)
            )
        # Samples interact only through batch norm, which ignores order, so no shuffle is needed.
        mixed = {side: torch.cat([images.real[side], images.generated[side]]) for side in SIDES}
        logits = self._run_discriminators(mixed)
        return RealAndGenerated(
            real={side: logits[side][: len(images.real[side])] for side in SIDES},
            generated={side: logits[side][len(images.real[side]) :] for side in SIDES},
        )

    def discriminate_generated(self, images: RealAndGenerated) -> TensorsByStyle:
        """Return `discriminate(images).generated`, skipping the real images where `batching` allows it."""
        if self.config.batching == "separate":
            return self._run_discriminators(images.generated)
        return self.discriminate(images).generated

    def discriminator_loss(self, logits: RealAndGenerated) -> Tensor:
        """Compute the mean cross-entropy over real and generated images of both styles; ln 2 at chance."""
        losses = []
        for style, origin in OPPOSITE_SIDE.items():
            losses.append(domain_loss(logits.real[style], DOMAIN_LABELS[style]))
            losses.append(domain_loss(logits.generated[style], DOMAIN_LABELS[origin]))
        return torch.stack(losses).mean()

    def adversarial_loss(self, logits: TensorsByStyle) -> tuple[Tensor, Tensor]:
        """Compute the generators' adversarial loss from the `logits` of the generated images.

        Returns:
            The objective to minimize, summed over both generators; and their mean cross-entropy with flipped
            labels, which is comparable between objectives.
        """
        flipped_losses = torch.stack([domain_loss(logits[style], DOMAIN_LABELS[style]) for style in SIDES])
        if self.config.objective == "flipped":
            return flipped_losses.sum(), flipped_losses.mean()
        discriminator_losses = torch.stack(
            [domain_loss(logits[style], DOMAIN_LABELS[origin]) for style, origin in OPPOSITE_SIDE.items()]
        )
        return -discriminator_losses.sum(), flipped_losses.mean()

    def cycle_loss(self, images: RealAndGenerated) -> Tensor:
        """Compute the L1 error of translating the generated images back, summed over both directions."""
        # At inference a generator receives real images, so generated ones must not affect its statistics.
        with freeze_running_statistics(self.generators):
            reconstructed = self._swap_styles(images.generated)
        return torch.stack([F.l1_loss(reconstructed[side], images.real[side]) for side in SIDES]).sum()

    def _swap_styles(self, images: TensorsByStyle) -> TensorsByStyle:
        generators = self.generators["source"], self.generators["target"]
        source_style, target_style = run_pair(generators, (images["target"], images["source"]))
        return {"source": source_style, "target": target_style}

    def _run_discriminators(self, images: TensorsByStyle) -> TensorsByStyle:
        source = cast(Discriminator, self.discriminators["source"])
        target = cast(Discriminator, self.discriminators["target"])
        source_maps, target_maps = run_pair(
            (source.blocks, target.blocks), (images["source"], images["target"])
        )
        return {"source": source.classify(source_maps), "target": target.classify(target_maps)}
