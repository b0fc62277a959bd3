"""Logistic regression on frozen features."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.method import Settings, setting
from trainables.networks.geometry import concatenate_unit_vectors
from trainables.probe import Probe

ABSENT_CLASS_LOGIT = -1e4
"""The logit of a class that has no training image."""


class LinearProbeSettings(Settings):
    inverse_penalty: float = setting(30.0, "inverse L2 regularization strength, scikit-learn's C", gt=0)


class LinearProbe(Probe):
    """Class-balanced logistic regression on a frozen backbone's pooled features.

    It does not use the target's images. With sample weights w and C = `inverse_penalty`:

        L = C · Σ_i w_i · CE(W x_i + b, y_i) + ‖W‖² / 2
    """

    settings_class = LinearProbeSettings

    def normalize_features(self, features: Tensor) -> Tensor:
        """L2-normalize the pooled features, and replace the spatial ones with zeros."""
        blocks = []
        for name, columns in self.task.feature_slices.items():
            backbone = self.task.backbones[name]
            pooled = features[:, columns][:, : backbone.pooled_feature_count]
            blocks.append(F.pad(F.normalize(pooled), (0, backbone.map_feature_count)))
        return concatenate_unit_vectors(blocks)

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        # scikit-learn is slow to import, and inference does not need it.
        from sklearn.linear_model import LogisticRegression

        is_used = source.any(dim=0)
        classifier = LogisticRegression(C=self.settings.inverse_penalty, max_iter=1000)
        classifier.fit(source[:, is_used].cpu().numpy(), labels.cpu().numpy(), weights.cpu().numpy())

        present_classes = labels.unique()
        # With two classes, scikit-learn has coefficients only for the second.
        fitted_classes = present_classes[-len(classifier.coef_) :]
        weight = torch.zeros_like(self.head.weight)
        weight[fitted_classes[:, None], is_used] = source.new_tensor(classifier.coef_)
        bias = torch.full_like(self.head.bias, ABSENT_CLASS_LOGIT)
        bias[present_classes] = 0
        bias[fitted_classes] = source.new_tensor(classifier.intercept_)
        self.set_head(weight, bias)
