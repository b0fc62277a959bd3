"""The source-only baseline for classification and regression."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from search_spaces.task_types import TaskTypeName
from trainables.batching.batches import Batch
from trainables.method import Losses, Method, Settings, descend, log_range, replayable, setting
from trainables.networks.encoders import SmallNetwork, build_encoder, count_features
from trainables.predictor import Predictor
from trainables.task import Task
from trainables.task_types import TASK_TYPES


class SourceOnlySettings(Settings):
    network: SmallNetwork = setting("lenet", "encoder architecture, if the task has no backbone")
    width: float = setting(1.0, "multiplier of the channel and feature counts", gt=0, le=16)
    lr: float = setting(0.005, "SGD learning rate of the encoder", log_range(1e-3, 3e-2), gt=0)
    head_lr_factor: float = setting(10.0, "learning rate of the head, as a multiple of `lr`", gt=0)
    momentum: float = setting(0.9, "SGD momentum", gt=0, lt=1)
    weight_decay: float = setting(5e-4, "SGD weight decay", log_range(1e-5, 1e-2), ge=0)


class SourceOnly(Predictor):
    """The baseline without adaptation: supervised training on the source, by SGD with momentum.

    It does not use the target's images:

        L = L_sup(h(f(x_s)), y_s)
    """

    settings_class: ClassVar[type[Settings]] = SourceOnlySettings
    problems: ClassVar[tuple[TaskTypeName, ...]] = ("classification", "regression")

    def __init__(self, settings: SourceOnlySettings, task: Task, parents: Mapping[str, Method]) -> None:
        super().__init__(settings, task, parents)
        task_type = TASK_TYPES[task.kind]
        self.encoder = build_encoder(task, settings.network, settings.width)
        feature_count = count_features(self.encoder)
        self.head = task_type.build_head(feature_count, task)
        head_lr = settings.lr * settings.head_lr_factor / task_type.estimate_head_curvature(feature_count)
        groups: list[dict[str, Any]] = [
            {"params": self.encoder.parameters()},
            {"params": self.head.parameters(), "lr": head_lr},
        ]
        self.optimiser = torch.optim.SGD(
            groups, settings.lr, momentum=settings.momentum, weight_decay=settings.weight_decay, fused=True
        )

    @replayable
    def update(self, batch: Batch) -> Losses:
        loss = self.supervised_loss(self.predict_source(batch.source), batch.labels)
        descend(loss, self.optimiser)
        return {"source": loss}
