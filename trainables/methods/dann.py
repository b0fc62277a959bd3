"""Domain-adversarial neural network."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from search_spaces.task_types import TaskTypeName
from trainables.batching.batches import Batch
from trainables.losses import SOURCE, TARGET, domain_loss, reverse_gradient
from trainables.method import Losses, Settings, descend, log_range, replayable, setting
from trainables.networks.encoders import build_feature_discriminator, count_features
from trainables.predictor import FineTuning, FineTuningSettings, Predictor
from trainables.task import Task


class DannSettings(FineTuningSettings):
    domain_weight: float = setting(
        0.5, "peak weight λ of the gradient reversal layer", log_range(0.05, 2), ge=0
    )
    discriminator_width: int = setting(1024, "units per hidden layer of the discriminator", ge=1, le=16_384)


class Dann(FineTuning):
    """DANN (Ganin et al. 2016): trains one encoder against a domain discriminator, by gradient reversal.

    With D(z) the discriminator's probability that z is a source feature, one step minimizes:

        L = L_sup − (mean log D(f(x_s)) + mean log(1 − D(f(x_t)))) / 2

    The second term's gradient reaches f multiplied by −λ, where λ = domain_weight · tanh(5 · progress).

    References:
        Ganin et al. (2016). Domain-Adversarial Training of Neural Networks. JMLR.
    """

    settings_class: ClassVar[type[Settings]] = DannSettings
    problems: ClassVar[tuple[TaskTypeName, ...]] = ("classification", "regression", "steering")
    training_only_modules = ("discriminator",)

    def __init__(self, settings: DannSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        self.discriminator = build_feature_discriminator(
            self.discriminator_input_size, settings.discriminator_width
        )
        self.optimiser.add_param_group({"params": self.discriminator.parameters()})

    @property
    def discriminator_input_size(self) -> int:
        return count_features(self.encoder)

    def build_discriminator_input(self, features: Tensor, outputs: Tensor) -> Tensor:
        return features

    @replayable
    def update(self, batch: Batch) -> Losses:
        features = torch.cat(self.encode_both(batch))
        outputs = self.head(features)
        reversal_weight = self.settings.domain_weight * torch.as_tensor(5 * batch.progress).tanh()
        discriminator_input = reverse_gradient(
            self.build_discriminator_input(features, outputs), reversal_weight
        )
        source_logits, target_logits = self.discriminator(discriminator_input).chunk(2)
        source_outputs, _ = outputs.chunk(2)
        losses = {
            "source": self.supervised_loss(source_outputs, batch.labels),
            "discriminator": (domain_loss(source_logits, SOURCE) + domain_loss(target_logits, TARGET)) / 2,
        }
        descend(losses["source"] + losses["discriminator"], self.optimiser)
        return losses
