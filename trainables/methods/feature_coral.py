"""Deep CORAL on the features, for regression."""

from trainables.batching.batches import Batch
from trainables.losses import coral_loss
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.predictor import FineTuning, FineTuningSettings


class FeatureCoralSettings(FineTuningSettings):
    coral_weight: float = setting(10.0, "weight λ of the CORAL loss", log_range(1, 300), ge=0)


class FeatureCoral(FineTuning):
    """Deep CORAL (Sun and Saenko 2016) on the encoder's features, since a scalar output has only a variance.

    With C the unbiased covariance of a batch of D features:

        L = L_sup + λ · ‖C_s − C_t‖²_F / (4D²)

    References:
        Sun and Saenko (2016). Deep CORAL: Correlation Alignment for Deep Domain Adaptation. ECCV Workshops.
    """

    settings_class = FeatureCoralSettings
    problems = ("regression", "steering")

    @replayable
    def update(self, batch: Batch) -> Losses:
        source_features, target_features = self.encode_both(batch)
        losses = {
            "source": self.supervised_loss(self.head(source_features), batch.labels),
            "coral": coral_loss(source_features, target_features),
        }
        descend(losses["source"] + self.settings.coral_weight * losses["coral"], self.optimiser)
        return losses
