"""Semi-supervised correction of the aligned probe with user-supplied target labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batching.batches import Batch
from trainables.method import Losses, setting
from trainables.methods.aligned_probe import AlignedProbe, AlignedProbeSettings
from trainables.methods.graph import KEEP_FRACTIONS, select_confident_indices
from trainables.networks.geometry import NeighborGraph
from trainables.probe import solve_ridge

LABEL_SPREADING_WEIGHT = 5.0
"""The weight of a user-supplied label in label spreading, relative to a prediction."""
FULL_WEIGHT_LABELS_PER_CLASS = 3
"""Fewer labels per class are down-weighted, or the labelled classes would absorb the unlabelled ones."""


class LabelledProbeSettings(AlignedProbeSettings):
    label_weight: float = setting(10.0, "weight of a user-supplied label, relative to a pseudo-label", gt=0)
    neighbours: int = setting(7, "number of nearest neighbors in the label-spreading graph", ge=1, le=1000)


class LabelledProbe(AlignedProbe):
    """Corrects `aligned-probe` with a ridge regression on its residuals at the user-supplied target labels.

    With h₀ the aligned probe, the model predicts h₀(x) + W x + b, where W and b minimize:

        Σ_i w_i ‖h₀(x_i) + W x_i + b − Y_i‖² + penalty · ‖W‖²

    The first fit uses the labelled images, with w = `label_weight`. For classification, three self-training
    rounds follow, as in `graph`: they spread the labels and predictions over the target's k-NN graph (Zhou et
    al. 2004), and add confident pseudo-labels with w = 1. With fewer than three labels per class, the labels
    have proportionally less influence.
    """

    settings_class = LabelledProbeSettings
    uses_labels = True

    def update(self, batch: Batch) -> Losses:
        super().update(batch)
        labelled_features, labels = batch.whole_labelled_target(self.normalize_features)
        # The labelled images come first, so that index i of `labels` is index i of `features`.
        target = torch.cat([labelled_features, batch.whole_target(self.normalize_features)])
        features = F.normalize(target - self.target_center)
        base_outputs = self.head(features)
        base_weight, base_bias = self.head.weight.clone(), self.head.bias.clone()

        def fit_residuals(indices: Tensor, labels: Tensor, weights: Tensor, step_size: float = 1) -> None:
            residuals = step_size * (self.encode_targets(labels) - base_outputs[indices])
            weight, bias = solve_ridge(features[indices], residuals, weights, self.settings.penalty)
            self.set_head(base_weight + weight, base_bias + bias)

        label_count, class_count = len(labels), len(self.task.classes)
        coverage = min(1, label_count / (FULL_WEIGHT_LABELS_PER_CLASS * class_count)) if class_count else 1
        labelled_indices = torch.arange(label_count, device=features.device)
        label_weights = features.new_full((label_count,), self.settings.label_weight)
        fit_residuals(labelled_indices, labels, label_weights, step_size=coverage)
        if not class_count:
            return {}

        graph = NeighborGraph(target, self.settings.neighbours)
        spreading_weight = 1 + coverage * (LABEL_SPREADING_WEIGHT - 1)
        label_weight = 1 + coverage * (self.settings.label_weight - 1)
        for keep_fraction in KEEP_FRACTIONS:
            # Column 0 stands for the label -1 (no class), which only user-supplied labels can have.
            scores = F.pad(self.head(features).softmax(dim=1), (1, 0))
            scores[:label_count] = spreading_weight * F.one_hot(labels + 1, class_count + 1)
            confidences, columns = F.normalize(graph.spread_labels(scores), p=1)[label_count:].max(dim=1)
            pseudo_labels = columns - 1
            selected = select_confident_indices(confidences, pseudo_labels, keep_fraction)
            indices = torch.cat([labelled_indices, label_count + selected])
            weights = torch.where(indices < label_count, label_weight, 1.0)
            fit_residuals(indices, torch.cat([labels, pseudo_labels[selected]]), weights)
        return {}
