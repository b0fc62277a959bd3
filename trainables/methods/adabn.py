"""Adaptive batch normalization."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from trainables.batching.batches import Batch
from trainables.method import MAX_STEPS, Losses, Settings, setting
from trainables.predictor import Predictor, copy_sharing_parameters
from trainables.task import Task


class AdaBnSettings(Settings):
    steps: int = setting(100, "number of target batches to estimate the statistics from", ge=1, le=MAX_STEPS)


class AdaBn(Predictor):
    """AdaBN (Li et al. 2016): re-estimates the batch-norm statistics on the target domain.

    There is no loss, and no parameter changes. Source images keep the source's statistics. A run skips this
    method if the network has no batch norm, as is the case for LeNet.

    References:
        Li, Wang, Shi, Liu and Hou (2016). Revisiting Batch Normalization for Practical Domain Adaptation.
    """

    settings_class = AdaBnSettings
    problems = ("classification", "regression", "steering")
    starts_from = ("source-only",)
    training_only_modules = ("source_encoder",)

    def __init__(self, settings: AdaBnSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        self.encoder = parents["source-only"].encoder
        self.head = parents["source-only"].head
        self.source_encoder = copy_sharing_parameters(self.encoder)
        self.norm_layers = [
            layer
            for layer in self.encoder.modules()
            if isinstance(layer, _BatchNorm) and layer.track_running_stats
        ]
        for layer in self.norm_layers:
            layer.reset_running_stats()
            layer.momentum = None  # A cumulative average instead of an exponential one.

    def why_unsuited(self) -> str | None:
        return None if self.norm_layers else "the network has no batch norm"

    @torch.no_grad()
    def update(self, batch: Batch) -> Losses:
        self.encode(batch.target, "target")
        return {}

    def predict_source(self, images: Tensor) -> Tensor:
        return self.head(self.source_encoder(self.normalize_inputs(images, "source")))
