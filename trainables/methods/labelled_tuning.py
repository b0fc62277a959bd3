"""Semi-supervised variants of the fine-tuning methods, for user-supplied target labels."""

import torch
from torch import Tensor

from trainables.batching.batches import Batch
from trainables.method import Losses, descend, replayable, setting
from trainables.methods.follow_motion import FollowMotion, FollowMotionSettings
from trainables.methods.mean_teacher import MeanTeacher, MeanTeacherSettings
from trainables.methods.self_training import SelfTraining, SelfTrainingSettings
from trainables.predictor import FineTuning, FineTuningSettings


class TargetLabelSettings(FineTuningSettings):
    label_weight: float = setting(0.3, "weight of the loss on the user-supplied target labels", ge=0)


class TargetLabelMixin(FineTuning):
    """Adds a supervised step on the target labels after each update. List it before the method's class."""

    uses_labels = True

    @replayable
    def update(self, batch: Batch) -> Losses:
        losses = super().update(batch)
        images, labels = batch.view_labelled_target(self.settings.augmentation)
        # The few labelled images would bias the batch-norm statistics, so unlabelled ones share their batch.
        outputs = self.predict_for_loss(torch.cat([images, batch.target]))[: len(images)]
        if self.task.classes:
            labels = _encode_soft_labels(labels, len(self.task.classes))
        losses["given"] = self.supervised_loss(outputs, labels)
        descend(self.settings.label_weight * losses["given"], self.optimiser)
        return losses

    def predict_for_loss(self, images: Tensor) -> Tensor:
        """Return the outputs, on target `images`, of the network that `optimiser` updates."""
        return self.predict(images)


def _encode_soft_labels(labels: Tensor, class_count: int) -> Tensor:
    """One-hot encode `labels`. A negative label (no class) becomes the uniform distribution."""
    classes = torch.arange(class_count, device=labels.device)
    support = ((labels[:, None] == classes) | (labels[:, None] < 0)).float()
    return support / support.sum(dim=1, keepdim=True)


class LabelledSelfTrainingSettings(SelfTrainingSettings, TargetLabelSettings):
    pass


class LabelledSelfTraining(TargetLabelMixin, SelfTraining):
    """FixMatch (Sohn et al. 2020), with a further step on the labelled target batch (x_l, y_l).

    An image that is labelled as belonging to no class gets a uniform y_l. The further step minimizes:

        L = label_weight · L_sup(h(f(x_l)), y_l)
    """

    settings_class = LabelledSelfTrainingSettings


class LabelledMeanTeacherSettings(MeanTeacherSettings, TargetLabelSettings):
    pass


class LabelledMeanTeacher(TargetLabelMixin, MeanTeacher):
    """Mean teacher (Tarvainen and Valpola 2017), with a further step on the labelled target batch (x_l, y_l).

    In that step the student minimizes:

        L = label_weight · L_sup(student(x_l), y_l)
    """

    settings_class = LabelledMeanTeacherSettings

    def predict_for_loss(self, images: Tensor) -> Tensor:
        return self.student.predict(images)


class LabelledFollowMotionSettings(FollowMotionSettings, TargetLabelSettings):
    pass


class LabelledFollowMotion(TargetLabelMixin, FollowMotion):
    """`follow-motion`, with a further step on the labelled target batch (x_l, y_l).

    The further step minimizes:

        L = label_weight · L_sup(h(f(x_l)), y_l)
    """

    settings_class = LabelledFollowMotionSettings
