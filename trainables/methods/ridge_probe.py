"""Ridge regression on frozen features."""

from torch import Tensor

from trainables.method import Settings, setting
from trainables.probe import Probe


class RidgeProbeSettings(Settings):
    penalty: float = setting(0.1, "L2 penalty of the ridge regression", gt=0)


class RidgeProbe(Probe):
    """Ridge regression on a frozen backbone's pooled and spatial features.

    It does not use the target's images. With sample weights w:

        L = Σ_i w_i (W x_i + b − y_i)² + penalty · ‖W‖²
    """

    settings_class = RidgeProbeSettings
    problems = ("regression",)

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        self.fit_ridge(source, labels, weights, self.settings.penalty)
