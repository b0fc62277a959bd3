"""Minimum class confusion."""

from torch import Tensor

from trainables.batching.batches import Batch
from trainables.losses import entropy
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.predictor import FineTuning, FineTuningSettings


class MccSettings(FineTuningSettings):
    confusion_weight: float = setting(1.0, "weight of the class confusion loss", log_range(0.3, 3), ge=0)
    temperature: float = setting(
        2.5, "softmax temperature of the target's logits", {"low": 1.5, "high": 3.5}, gt=0
    )


def class_confusion_loss(logits: Tensor, temperature: float) -> Tensor:
    """Compute the mean off-diagonal mass of the row-normalized class confusion of (N, K) `logits`."""
    probabilities = (logits.float() / temperature).softmax(dim=1)
    sample_weights = 1 + (-entropy(probabilities.detach())).exp()
    confusion = (probabilities * sample_weights[:, None]).T @ probabilities
    return 1 - (confusion.diagonal() / confusion.sum(dim=1).clamp(min=1e-12)).mean()


class Mcc(FineTuning):
    """MCC (Jin et al. 2020): penalizes target predictions that split their probability between classes.

    Let P be the target batch's predictions at `temperature`, and W the diagonal matrix of the weights
    1 + exp(−entropy). With C the matrix PᵀWP, normalized so that each of its K rows sums to 1:

        L = L_sup + confusion_weight · (1 − trace(C) / K)

    References:
        Jin, Wang, Long and Wang (2020). Minimum Class Confusion for Versatile Domain Adaptation. ECCV.
    """

    settings_class = MccSettings
    problems = ("classification",)

    @replayable
    def update(self, batch: Batch) -> Losses:
        source_logits, target_logits = map(self.head, self.encode_both(batch))
        losses = {
            "source": self.supervised_loss(source_logits, batch.labels),
            "confusion": class_confusion_loss(target_logits, self.settings.temperature),
        }
        descend(losses["source"] + self.settings.confusion_weight * losses["confusion"], self.optimiser)
        return losses
