"""Phase 1 of paper 1, and the source-only baseline for steering."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch.nn import functional as F

from trainables.batching.batches import Batch
from trainables.method import Losses, Method, Settings, descend, log_range, replayable, setting
from trainables.networks.gan.architectures import Trunk, initialize_xavier
from trainables.predictor import Predictor
from trainables.task import Task
from trainables.task_types.regression import RegressionHead


class RegressorSettings(Settings):
    width: float = setting(1.0, "multiplier of the channel counts", gt=0, le=16)
    blocks: Literal[2, 3] = setting(3, "number of convolutional blocks", [2, 3])
    dropout: float = setting(0.0, "dropout probability before the output layer", ge=0, lt=1)
    lr: float = setting(1e-4, "Adam learning rate", log_range(1e-4, 1e-2), gt=0)


class Regressor(Predictor):
    """Phase 1 of paper 1, and the source-only baseline for steering: a small CNN R, trained with Adam.

    It does not use the target's images:

        L = MSE(R(x_s), y_s)

    References:
        "Cross Domain Adaptation using Adversarial networks with Cyclic loss"; see docs/concepts/papers.md.
    """

    settings_class = RegressorSettings
    problems = ("steering",)
    score = "source-fit"

    def __init__(self, settings: RegressorSettings, task: Task, parents: Mapping[str, Method]) -> None:
        super().__init__(settings, task, parents)
        trunk = Trunk(task.shape, settings.width, "relu", settings.blocks)
        self.encoder = trunk
        self.head = RegressionHead(trunk.features, task, settings.dropout)
        initialize_xavier(self)
        self.optimiser = torch.optim.Adam(self.parameters(), settings.lr, fused=True)

    @replayable
    def update(self, batch: Batch) -> Losses:
        loss = F.mse_loss(self.predict_source(batch.source), batch.labels)
        descend(loss, self.optimiser)
        return {"source": loss}
