"""Supervised fine-tuning of the whole backbone."""

from collections.abc import Mapping
from typing import Any

import torch

from trainables.batching.batches import Batch
from trainables.method import Losses, Method, Settings, descend, log_range, setting
from trainables.networks.encoders import build_encoder, count_features
from trainables.predictor import Predictor
from trainables.task import PIXELS, Task
from trainables.task_types import TASK_TYPES


class BackboneTuningSettings(Settings):
    lr: float = setting(5e-6, "AdamW learning rate of the backbone", log_range(1e-6, 3e-5), gt=0)
    head_lr: float = setting(1e-3, "AdamW learning rate of the head", gt=0)


class BackboneTuning(Predictor):
    """Fine-tunes the whole backbone on the source with AdamW, even where the other methods keep it frozen.

    It does not use the target's images:

        L = L_sup(h(f(x_s)), y_s)
    """

    settings_class = BackboneTuningSettings
    problems = ("classification", "regression")
    inputs = (PIXELS,)

    def __init__(self, settings: BackboneTuningSettings, task: Task, parents: Mapping[str, Method]) -> None:
        super().__init__(settings, task, parents)
        self.encoder = build_encoder(task, "convnet", 1.0)
        self.head = TASK_TYPES[task.kind].build_head(count_features(self.encoder), task)
        groups: list[dict[str, Any]] = [
            {"params": self.encoder.parameters()},
            {"params": self.head.parameters(), "lr": settings.head_lr},
        ]
        self.optimiser = torch.optim.AdamW(groups, settings.lr, fused=True)

    def why_unsuited(self) -> str | None:
        return None if self.task.backbone else "it needs a backbone"

    def update(self, batch: Batch) -> Losses:
        loss = self.supervised_loss(self.predict_source(batch.source), batch.labels)
        descend(loss, self.optimiser)
        return {"source": loss}
