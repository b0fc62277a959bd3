"""The rules of dataset preparation that depend on the task type."""

import math
from typing import Any

from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.task_types import DatasetFamily
from trainables.datasets.class_names import get_class_indices, list_class_names
from trainables.datasets.domain import Domain
from trainables.datasets.settings import DataSettings
from trainables.task_types.base import Labels, TaskType


def get_family(task_type: TaskType, source: Domain, target: Domain) -> DatasetFamily:
    """Return the dataset family, which selects the default image size and networks.

    Small grayscale images are `digits`, because they gain nothing from a pretrained backbone.
    """
    if task_type.is_steering:
        return "steering"
    if any(domain.is_small and domain.is_gray for domain in (source, target)):
        return "digits"
    return "photos"


def check_settings(task_type: TaskType, settings: DataSettings) -> None:
    """Reject settings that would have no effect on this task type.

    Raises:
        BadInput: If a steering task has a backbone.
    """
    if task_type.is_steering and settings.backbone:
        raise BadInput(
            f"a steering task uses paper 1's networks, and cannot use the backbone {settings.backbone}; "
            "remove that setting, or put it under `families` in the study"
        )


def get_label_limit(task_type: TaskType, domain: Domain, settings: DataSettings) -> float | None:
    """Return the largest absolute label, in radians, that is trained on or scored; None for no limit."""
    max_degrees = settings.max_angle or domain.max_angle
    if task_type.is_steering and max_degrees:
        return math.radians(max_degrees) + 1e-9
    return None


def get_classes(task_type: TaskType, source: Domain) -> tuple[str, ...]:
    """Return the source domain's class names in index order, or () for regression targets."""
    if task_type.label_type != "classes":
        return ()
    assert source.labels is not None
    return list_class_names(source.labels)


def encode_labels(task_type: TaskType, labels: NDArray[Any], classes: tuple[str, ...]) -> Labels:
    """Convert a domain's labels to indices into `classes` or regression targets. NaN is unlabelled."""
    if task_type.label_type == "classes":
        return get_class_indices(labels, classes)
    return labels.astype(float)


def describe_labels(task_type: TaskType, labels: NDArray[Any]) -> str:
    """Summarize a domain's known labels: the class count, or the range, mean and standard deviation."""
    if task_type.label_type == "classes":
        return f"{len(list_class_names(labels))} classes"
    units = "radians, positive to the right" if task_type.is_steering else "in the file's own units"
    moments = f"mean {labels.mean():.4g}, sd {labels.std():.4g}"
    return f"{labels.min():.4g} to {labels.max():.4g}, {moments} ({units})"
