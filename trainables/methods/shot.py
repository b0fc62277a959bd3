"""Source hypothesis transfer."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batching.batches import Batch
from trainables.losses import entropy
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.networks.encoders import count_features
from trainables.predictor import FineTuning, FineTuningSettings, Predictor
from trainables.task import Task


class ShotSettings(FineTuningSettings):
    pseudo_label_weight: float = setting(0.3, "weight β of the pseudo-label loss", log_range(0.03, 1), ge=0)
    refresh_interval: int = setting(200, "number of steps between updates of the class centroids", ge=1)


def information_loss(logits: Tensor) -> Tensor:
    """Compute the negative mutual information between the inputs and the predictions of `logits`."""
    probabilities = logits.float().softmax(dim=1)
    return entropy(probabilities).mean() - entropy(probabilities.mean(dim=0))


def assign_to_centroids(features: Tensor, centroids: Tensor) -> Tensor:
    """Return the index of the centroid with the highest cosine similarity to each row of `features`."""
    return (features @ F.normalize(centroids).T).argmax(dim=1)


class Shot(FineTuning):
    """SHOT (Liang et al. 2020): source-free adaptation of the encoder, with the head frozen.

    It maximizes mutual information on the target. With H the entropy, and ŷ the nearest class centroid:

        L = mean H(p(x_t)) − H(mean p(x_t)) + β · CE(p(x_t), ŷ)

    The centroids are recomputed every `refresh_interval` steps, and ŷ at every batch. The model has one
    encoder, so its metrics on the source are those of the adapted encoder.

    References:
        Liang, Hu and Feng (2020). Do We Really Need to Access the Source Data? Source Hypothesis Transfer for
        Unsupervised Domain Adaptation. ICML.
    """

    settings_class = ShotSettings
    problems = ("classification",)
    centroids: Tensor

    def __init__(self, settings: ShotSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        self.head.requires_grad_(False)
        self.source_encoder = self.encoder
        self.register_buffer("centroids", torch.zeros(len(task.classes), count_features(self.encoder)))

    def update(self, batch: Batch) -> Losses:
        if batch.step % self.settings.refresh_interval == 0:
            self.update_centroids(batch)
        return self.update_encoder(batch)

    @replayable
    def update_encoder(self, batch: Batch) -> Losses:
        features, logits = self.embed(batch.target)
        pseudo_labels = assign_to_centroids(features.detach(), self.centroids)
        losses = {
            "information": information_loss(logits),
            "pseudo-labels": F.cross_entropy(logits, pseudo_labels),
        }
        descend(
            losses["information"] + self.settings.pseudo_label_weight * losses["pseudo-labels"],
            self.optimiser,
        )
        return losses

    @torch.no_grad()
    def update_centroids(self, batch: Batch) -> None:
        """Compute prediction-weighted centroids of the target, and refine them by one k-means step."""
        self.eval()
        features = batch.whole_target(lambda images: self.encode(images, "target"))
        self.train()
        normalized = F.normalize(features)
        soft_centroids = self.head(features).softmax(dim=1).T @ normalized
        assignments = F.one_hot(assign_to_centroids(normalized, soft_centroids), len(soft_centroids))
        self.centroids.copy_(assignments.T.to(normalized.dtype) @ normalized)
