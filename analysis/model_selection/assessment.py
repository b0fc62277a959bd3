"""The evidence on a model's quality, which `analysis.report.model_description` turns into sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis.evaluation.intervals import Interval
from analysis.evaluation.labels import EvaluationSet
from analysis.evaluation.sample_index import SampleIndex
from search_spaces.array_types import Array
from search_spaces.task_types import TaskTypeSpec

GALLERY_IMAGE_COUNT = 4
MAX_GALLERY_COUNT = 40


class ClassGallery(NamedTuple):
    """The target images that a model assigns to one class.

    Attributes:
        name: The class's name.
        predicted_fraction: The fraction of the target that the model assigns to it.
        source_fraction: The class's fraction of the source.
        most_confident: JPEG previews of the most confident predictions. Empty if the run stores no previews.
        least_confident: The same for the least confident of the other predictions.
    """

    name: str
    predicted_fraction: float
    source_fraction: float
    most_confident: list[bytes]
    least_confident: list[bytes]


@dataclass(frozen=True, kw_only=True)
class ModelAssessment:
    """What a run knows about one model.

    Attributes:
        classes: The class names. Empty for regression.
        evaluation_set: The images that it is evaluated on.
        seen_count: How many of them it saw, without their labels, in training or model selection.
        intervals: Its metrics on them by display name, the main one first. Empty without evaluation labels.
        galleries: One for each of the most frequently predicted classes.
        outlier_fraction: See `SampleIndex.outlier_fraction`. None if the run has no sample index.
        differences: Without evaluation labels, the result of `compare_predictions`.
        training_label_count: The number of target labels that the user supplied for training.
        is_semi_supervised: Whether it was trained on them.
        rejected_method: If it is recommended over the method that was trained on them, that method's name.
        rejection_reason: Why that method is not recommended, as a predicate to follow its name.
        is_fallback: Whether it is recommended only as the fallback baseline.
    """

    classes: Sequence[str]
    evaluation_set: EvaluationSet
    seen_count: int
    intervals: Mapping[str, Interval]
    galleries: list[ClassGallery]
    outlier_fraction: float | None
    differences: Mapping[str, float]
    training_label_count: int = 0
    is_semi_supervised: bool = False
    rejected_method: str | None = None
    rejection_reason: str = ""
    is_fallback: bool = False


def build_galleries(
    probabilities: Array, classes: Sequence[str], sample_index: SampleIndex
) -> list[ClassGallery]:
    """Return galleries of the most frequently predicted classes. `probabilities` covers the target."""
    predictions, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    ranked = sample_index.indices[np.argsort(-confidences[sample_index.indices], kind="stable")]
    fractions = np.bincount(predictions, minlength=len(classes)) / len(predictions)

    def get_previews(indices: Array) -> list[bytes]:
        return [sample_index.get_preview(index) for index in indices] if sample_index.has_previews else []

    galleries = []
    for class_index in np.argsort(-fractions, kind="stable")[:MAX_GALLERY_COUNT]:
        members = ranked[predictions[ranked] == class_index]
        gallery = ClassGallery(
            name=classes[class_index],
            predicted_fraction=fractions[class_index],
            source_fraction=sample_index.source_class_priors[class_index],
            most_confident=get_previews(members[:GALLERY_IMAGE_COUNT]),
            least_confident=get_previews(members[GALLERY_IMAGE_COUNT:][-GALLERY_IMAGE_COUNT:]),
        )
        galleries.append(gallery)
    return galleries


def compare_predictions(
    task_type: TaskTypeSpec, predictions: Array, others: Mapping[str, Array], fallback_method: str | None
) -> dict[str, float]:
    """Compare `predictions` with the fallback baseline's, and with the most different of `others`.

    Returns:
        By method, the fraction of images with another class, or the mean absolute difference for regression.
    """
    if not others:
        return {}
    farthest = max(others, key=lambda method: task_type.compute_losses(others[method], predictions).mean())
    differences = {}
    for method in (fallback_method, farthest):
        if method is not None and method in others:
            other = others[method]
            errors = other != predictions if task_type.is_classification else abs(other - predictions)
            differences[method] = float(np.mean(errors))
    return differences
