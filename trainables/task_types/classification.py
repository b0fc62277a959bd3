"""Single-label classification."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from trainables import validators
from trainables.task import Task
from trainables.task_types import augmentations
from trainables.task_types.base import Labels, TaskType, ValidationOutputs

COLLAPSE_THRESHOLD = 0.95
"""Outputs count as constant only if at least this fraction of them predict the same class."""
MAX_STORED_CLASSES = 32
"""Stored predictions keep only this many top classes per image."""
TOP_CLASSES_DTYPE = np.dtype([("class", np.uint16), ("log_probability", np.float16)])


class Classification(TaskType):
    """Each image belongs to one class, and models output logits."""

    name = "classification"
    label_type = "classes"
    label_dtype = np.int64
    combined_scores = ("class-ami", "snd", "source-accuracy")
    feature_grid_size = 1

    def fit_constant(self, labels: Labels) -> float:
        return float(np.bincount(labels.astype(int)).argmax())

    def evaluate_constant(self, constant: float, labels: Labels) -> dict[str, float]:
        return {"source-accuracy": float(np.mean(labels == constant))}

    def build_head(self, feature_count: int, task: Task) -> nn.Module:
        return nn.Linear(feature_count, len(task.classes))

    def compute_loss(self, task: Task, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels)

    def augment(self, task: Task, images: Tensor, labels: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        images = augmentations.random_affine(images, strength)
        if task.mirror_images:
            images, _ = augmentations.random_flip(images, labels)
        else:
            images = augmentations.random_blur(images, strength)
        if task.recolor_images:
            images = augmentations.remap_colors(images, strength)
        return augmentations.jitter_gain_and_gamma(images, strength), labels

    def compute_brief_scores(
        self, task: Task, target_outputs: Tensor, optical_flow: Tensor | None
    ) -> dict[str, float]:
        return {
            "infomax": validators.compute_infomax(target_outputs),
            "bnm": validators.compute_bnm(target_outputs),
            "entropy": validators.compute_negative_entropy(target_outputs),
            "snd": validators.compute_snd(target_outputs),
        }

    def compute_scores(self, task: Task, outputs: ValidationOutputs) -> dict[str, float]:
        is_correct = outputs.source.argmax(dim=1) == outputs.source_labels
        return {
            "source-accuracy": float(is_correct.double().mean()),
            "class-ami": validators.compute_class_ami(outputs.target_features, outputs.target),
        }

    def compute_agreement(self, first: Tensor, second: Tensor) -> float:
        return validators.compute_logit_kappa(first, second)

    def is_constant(self, outputs: Tensor, source_labels: Tensor) -> bool:
        majority_fraction = outputs.argmax(dim=1).bincount().max() / len(outputs)
        source_majority_fraction = float(source_labels.bincount().max() / len(source_labels))
        return bool(majority_fraction >= max(COLLAPSE_THRESHOLD, (1 + source_majority_fraction) / 2))

    def average_outputs(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(dim=2).logsumexp(dim=0)

    def serialize_outputs(self, outputs: Tensor) -> NDArray[Any]:
        # A stable sort before rounding to float16 makes the first class equal to argmax, even on ties.
        classes = outputs.argsort(dim=1, descending=True, stable=True)[:, :MAX_STORED_CLASSES]
        log_probabilities = outputs.float().log_softmax(dim=1).gather(1, classes)
        top_classes = np.empty(classes.shape, TOP_CLASSES_DTYPE)
        top_classes["class"] = classes.cpu().numpy()
        top_classes["log_probability"] = log_probabilities.half().cpu().numpy()
        return top_classes

    def decode_outputs(self, task: Task, outputs: Tensor) -> NDArray[Any]:
        return np.array(task.classes)[outputs.argmax(dim=1).cpu().numpy()]

    def format_label(self, task: Task, label: float) -> str:
        return task.classes[int(label)]
