"""Conditional domain-adversarial network."""

from collections.abc import Mapping

import torch
from torch import Tensor

from trainables.methods.dann import Dann, DannSettings
from trainables.networks.encoders import count_features
from trainables.predictor import Predictor
from trainables.task import Task

MAX_OUTER_PRODUCT_SIZE = 4096
PROJECTION_SIZE = 1024


class Cdan(Dann):
    """CDAN (Long et al. 2018): DANN whose discriminator is conditioned on the predicted class.

    The loss is that of `dann`. The discriminator's input is the outer product of features and predictions:

        z = p(x) ⊗ f(x)

    If z has more than 4,096 entries, the paper's randomized multilinear map of size 1,024 replaces it. The
    entropy weights of CDAN+E are not used.

    References:
        Long, Cao, Wang and Jordan (2018). Conditional Adversarial Domain Adaptation. NeurIPS.
    """

    problems = ("classification",)
    feature_map: Tensor
    class_map: Tensor

    def __init__(self, settings: DannSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        if self.uses_projection:
            self.register_buffer("feature_map", torch.randn(count_features(self.encoder), PROJECTION_SIZE))
            self.register_buffer("class_map", torch.randn(len(task.classes), PROJECTION_SIZE))

    @property
    def outer_product_size(self) -> int:
        return count_features(self.encoder) * len(self.task.classes)

    @property
    def uses_projection(self) -> bool:
        return self.outer_product_size > MAX_OUTER_PRODUCT_SIZE

    @property
    def discriminator_input_size(self) -> int:
        return PROJECTION_SIZE if self.uses_projection else self.outer_product_size

    def build_discriminator_input(self, features: Tensor, outputs: Tensor) -> Tensor:
        probabilities = outputs.detach().softmax(dim=1)
        if self.uses_projection:
            return (features @ self.feature_map) * (probabilities @ self.class_map) / PROJECTION_SIZE**0.5
        return (probabilities[:, :, None] * features[:, None]).flatten(1)
