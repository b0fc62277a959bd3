"""A custom method, entropy minimization, and a custom backbone."""

from torch import nn

from trainables.losses import entropy
from trainables.method import descend, log_range, setting
from trainables.predictor import FineTuning, FineTuningSettings


class Settings(FineTuningSettings):
    entropy_weight: float = setting(0.1, "the weight of the target's entropy", log_range(0.01, 1))


class MinimumEntropy(FineTuning):
    settings_class = Settings

    def update(self, batch):
        source, target = map(self.head, self.encode_both(batch))
        supervised = self.supervised_loss(source, batch.labels)
        target_entropy = entropy(target.softmax(dim=1)).mean()
        descend(supervised + self.settings.entropy_weight * target_entropy, self.optimiser)
        return {"source": supervised, "entropy": target_entropy}


class Backbone(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(4), nn.Flatten())
