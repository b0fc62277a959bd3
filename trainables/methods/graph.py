"""Self-training on frozen features, with label spreading over the target's nearest-neighbor graph."""

from typing import ClassVar

import torch
from torch import Tensor

from trainables.method import Settings, setting
from trainables.methods.aligned_probe import AlignedProbe, AlignedProbeSettings
from trainables.networks.geometry import NeighborGraph

KEEP_FRACTIONS = (0.4, 0.6, 0.8)
"""For each self-training round, the fraction of each class's pseudo-labels to train on."""


class AlignedGraphSettings(AlignedProbeSettings):
    neighbours: int = setting(7, "number of nearest neighbors in the label-spreading graph", ge=1, le=1000)
    target_weight: float = setting(
        0.5, "total weight of the pseudo-labels, relative to the source labels", ge=0
    )


class GraphSettings(AlignedGraphSettings):
    centring: float = setting(
        0.5, "fraction of the difference between the domain means to remove", ge=0, le=1
    )
    coral: bool = setting(False, "transform the source features to the target's covariance")


class GraphTraining(AlignedProbe):
    """Self-training of a ridge probe, with label spreading (Zhou et al. 2004) on the target's k-NN graph.

    Each of three rounds spreads the probe's predictions over the graph, and keeps the most confident 40%, 60%
    and then 80% of each class as pseudo-labels. With SE(·) the mean squared error of the head, it refits:

        L ∝ SE(source labels) + target_weight · SE(pseudo-labels) + L2 penalty

    It assumes that neighbors in the target share a class.

    References:
        Zhou, Bousquet, Lal, Weston and Schölkopf (2004). Learning with Local and Global Consistency. NeurIPS.
    """

    settings_class: ClassVar[type[Settings]] = GraphSettings
    problems = ("classification",)

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        graph = NeighborGraph(target, self.settings.neighbours)
        source, target = self.align_domains(source, target)
        self.fit_ridge(source, labels, weights, self.settings.penalty)
        for keep_fraction in KEEP_FRACTIONS:
            confidences, pseudo_labels = graph.spread_labels(self.head(target).softmax(dim=1)).max(dim=1)
            selected = select_confident_indices(confidences, pseudo_labels, keep_fraction)
            pseudo_label_weight = self.settings.target_weight * len(source) / len(selected)
            self.fit_ridge(
                features=torch.cat([source, target[selected]]),
                labels=torch.cat([labels, pseudo_labels[selected]]),
                weights=torch.cat([weights, weights.new_full(selected.shape, pseudo_label_weight)]),
                penalty=self.settings.penalty,
            )


class AlignedGraphTraining(GraphTraining):
    """`graph` on the features of `aligned-probe`: stronger centering, and CORAL (Sun et al. 2016).

    The loss is that of `graph`. It assumes that neighbors in the target share a class, and that the target's
    class prior is roughly the source's.
    """

    settings_class = AlignedGraphSettings


def select_confident_indices(confidences: Tensor, pseudo_labels: Tensor, keep_fraction: float) -> Tensor:
    """Select the most confident samples of each predicted class.

    Args:
        confidences: Shape (N,).
        pseudo_labels: Class indices, of shape (N,).
        keep_fraction: The fraction of each class's samples to select; at least one is.

    Returns:
        Sample indices. A class that is never predicted gets none, so it may be absent from the target.
    """
    order = confidences.argsort(descending=True, stable=True)
    selected = []
    for label in pseudo_labels.unique():
        class_indices = order[pseudo_labels[order] == label]
        keep_count = max(1, round(keep_fraction * len(class_indices)))
        selected.append(class_indices[:keep_count])
    return torch.cat(selected)
