"""Label-shift correction of the linear probe."""

from collections.abc import Mapping

from torch import Tensor

from trainables.method import Settings, setting
from trainables.methods.linear_probe import LinearProbe
from trainables.task import Task

EM_ITERATIONS = 50


class LabelShiftSettings(Settings):
    sharpening: float = setting(
        2.0, "multiplier of the probe's logits, which L2 regularization shrinks", gt=0
    )


def estimate_log_class_counts(logits: Tensor) -> Tensor:
    """Estimate log(1 + count) of each class by EM, from `logits` of shape (N, K) under a uniform prior."""
    log_counts = logits.new_zeros(logits.shape[1])
    for _ in range(EM_ITERATIONS):
        log_counts = (logits + log_counts).softmax(dim=1).sum(dim=0).log1p()
    return log_counts


class LabelShift(LinearProbe):
    """Corrects `linear-probe` for the target's class prior, estimated by EM (Saerens et al. 2002).

    With z(x) the probe's logits times `sharpening`, EM iterates the update below. The model then predicts
    z(x) + log π.

        π ← 1 + Σ_{x in target} softmax(z(x) + log π)

    It assumes that the domains differ only in their class priors.

    References:
        Saerens, Latinne and Decaestecker (2002). Adjusting the Outputs of a Classifier to New a Priori
        Probabilities: A Simple Procedure. Neural Computation.
    """

    settings_class = LabelShiftSettings  # type: ignore[assignment]
    starts_from = ("linear-probe",)

    def __init__(self, settings: LabelShiftSettings, task: Task, parents: Mapping[str, LinearProbe]) -> None:
        super().__init__(settings, task, parents)
        self.probe = parents["linear-probe"].head

    def fit(self, source: Tensor, labels: Tensor, weights: Tensor, target: Tensor) -> None:
        sharpening = self.settings.sharpening
        log_counts = estimate_log_class_counts(sharpening * self.probe(target))
        self.set_head(sharpening * self.probe.weight, sharpening * self.probe.bias + log_counts)
