"""Base classes for methods that consist of an encoder and a head."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from trainables.batching.batches import Batch
from trainables.method import Method, Settings, log_range, setting
from trainables.task import Side, Task
from trainables.task_types import TASK_TYPES

PRETRAINED_LR_FACTOR = 0.02
"""Multiplies the learning rate of a pretrained backbone, since `lr` is tuned for small networks."""


def copy_sharing_parameters(network: nn.Module) -> nn.Module:
    """Return a copy of `network` with the same parameter tensors and its own batch-norm statistics."""
    return deepcopy(network, {id(parameter): parameter for parameter in network.parameters()})


class Predictor(Method):
    """A method that predicts `head(encoder(images))`. A subclass builds both, and implements `update`."""

    encoder: nn.Module
    """Maps images to features of shape (N, D)."""
    head: nn.Module
    """Maps features to logits of shape (N, K), or to regression outputs of shape (N,)."""

    def __init__(self, settings: Any, task: Task, parents: Mapping[str, Any]) -> None:
        super().__init__(settings, task, parents)
        self.normalizer = TASK_TYPES[task.kind].build_normalizer(task)

    def normalize_inputs(self, images: Tensor, side: Side) -> Tensor:
        """Standardize `images` with the pixel statistics of `side`, unless the encoder does so itself."""
        return self.normalizer.normalize(images, side) if self.normalizer else images

    def encode(self, images: Tensor, side: Side) -> Tensor:
        """Return the features, of shape (N, D), of `images` from the domain `side`: "source" or "target"."""
        return self.encoder(self.normalize_inputs(images, side))

    def supervised_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy or, for regression, the MSE divided by the constant predictor's MSE."""
        return TASK_TYPES[self.task.kind].compute_loss(self.task, outputs, labels)

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encode(images, "target")
        return features, self.head(features)

    def predict(self, images: Tensor) -> Tensor:
        return self.head(self.encode(images, "target"))

    def predict_source(self, images: Tensor) -> Tensor:
        return self.head(self.encode(images, "source"))


class FineTuningSettings(Settings):
    """The hyperparameters of `FineTuning`."""

    lr: float = setting(
        1e-3, "Adam learning rate; a pretrained backbone uses 2% of it", log_range(3e-4, 5e-3), gt=0
    )
    lr_decay: bool = setting(True, "cosine decay to zero of each learning rate that has no scheduler")
    statistics: Literal["per-domain", "shared"] = setting(
        "per-domain", "whether batch norm keeps statistics per domain or shares them between the domains"
    )


class FineTuning(Predictor):
    """Continues to train a parent's encoder and head with Adam. A subclass implements only `update`.

    Attributes:
        optimiser: The Adam optimizer of the encoder and the head, to pass to `descend`.
        source_encoder: Shares the parameters of `encoder`, and holds the source's batch-norm statistics.
    """

    settings_class: ClassVar[type[Settings]] = FineTuningSettings
    starts_from: ClassVar[tuple[str, ...]] = ("source-only",)

    def __init__(self, settings: Any, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        parent = parents["source-only" if "source-only" in parents else self.starts_from[0]]
        self.encoder = parent.encoder
        self.head = parent.head
        self.source_encoder = copy_sharing_parameters(self.encoder)
        encoder_lr = settings.lr
        if task.backbone and task.backbone.pretrained and not task.frozen:
            encoder_lr *= PRETRAINED_LR_FACTOR
        groups = [{"params": self.encoder.parameters(), "lr": encoder_lr}, {"params": self.head.parameters()}]
        self.optimiser = torch.optim.Adam(groups, settings.lr, fused=True)

    def encode(self, images: Tensor, side: Side) -> Tensor:
        images = self.normalize_inputs(images, side)
        if side == "source" and self.settings.statistics == "per-domain":
            return self.source_encoder(images)
        return self.encoder(images)

    def encode_both(self, batch: Batch, target: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Encode the images of both domains, with the batch-norm statistics that `statistics` selects.

        Args:
            batch: The current batch.
            target: Images to encode instead of `batch.target`, such as a strongly augmented view.

        Returns:
            The source features and the target features, each of shape (N, D).
        """
        if target is None:
            target = batch.target
        if self.settings.statistics == "per-domain":
            return self.encode(batch.source, "source"), self.encode(target, "target")
        images = [self.normalize_inputs(batch.source, "source"), self.normalize_inputs(target, "target")]
        return self.encoder(torch.cat(images)).split([len(batch.source), len(target)])
