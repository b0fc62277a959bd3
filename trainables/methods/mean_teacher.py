"""Mean teacher: self-training for regression."""

from collections.abc import Mapping
from copy import deepcopy

import torch

from trainables.batching.batches import Batch
from trainables.method import Losses, descend, log_range, replayable, setting
from trainables.predictor import FineTuning, FineTuningSettings, Predictor
from trainables.task import Task


class MeanTeacherSettings(FineTuningSettings):
    target_weight: float = setting(
        1.0, "weight of the consistency loss on the target", log_range(0.3, 5), ge=0
    )
    extra_augmentation: float = setting(
        1.0, "minimum augmentation strength of the student's view", gt=0, le=3
    )
    teacher_rate: float = setting(0.02, "update rate of the teacher's moving average: 1 − decay", gt=0, le=1)


class MeanTeacher(FineTuning):
    """Mean teacher (Tarvainen and Valpola 2017): a moving average of the weights pseudo-labels the target.

    The teacher predicts on an unaugmented target view, and the student trains on a strongly augmented one:

        L = L_sup(student(x_s), y_s) + target_weight · L_sup(student(strong(x_t)), teacher(x_t))
        teacher ← teacher + teacher_rate · (student − teacher)

    The teacher, which is `encoder` and `head`, is the model that predicts.

    References:
        Tarvainen and Valpola (2017). Mean Teachers Are Better Role Models. NeurIPS.
    """

    settings_class = MeanTeacherSettings
    problems = ("regression", "steering")
    training_only_modules = ("student",)

    def __init__(self, settings: MeanTeacherSettings, task: Task, parents: Mapping[str, Predictor]) -> None:
        super().__init__(settings, task, parents)
        self.student = FineTuning(settings, task, {"source-only": deepcopy(self)})
        self.optimiser = self.student.optimiser

    @replayable
    def update(self, batch: Batch) -> Losses:
        with torch.no_grad():
            clean_view, _ = batch.view_target(0)
            pseudo_labels = self.predict(clean_view)
        strength = max(self.settings.augmentation, self.settings.extra_augmentation)
        strong_view, pseudo_labels = batch.view_target(strength, pseudo_labels)
        source_outputs, target_outputs = map(self.student.head, self.student.encode_both(batch, strong_view))
        losses = {
            "source": self.supervised_loss(source_outputs, batch.labels),
            "target": self.supervised_loss(target_outputs, pseudo_labels),
        }
        descend(losses["source"] + self.settings.target_weight * losses["target"], self.optimiser)
        self._update_teacher()
        return losses

    @torch.no_grad()
    def _update_teacher(self) -> None:
        for teacher, student in ((self.encoder, self.student.encoder), (self.head, self.student.head)):
            for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
                average.lerp_(current, self.settings.teacher_rate)
        # The teacher receives only target images, so it copies the statistics that cover the source.
        name = "source_encoder" if self.settings.statistics == "per-domain" else "encoder"
        teacher, student = self.get_submodule(name), self.student.get_submodule(name)
        for teacher_buffer, student_buffer in zip(teacher.buffers(), student.buffers(), strict=True):
            teacher_buffer.copy_(student_buffer)
