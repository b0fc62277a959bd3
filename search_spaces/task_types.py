"""The task types, and how each is evaluated. `trainables.task_types` defines how each is trained."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from search_spaces.array_types import Array
from search_spaces.metric_specs import compute_kappa, compute_pearson

TaskTypeName = Literal["classification", "regression", "steering"]
DatasetFamily = Literal["digits", "photos", "steering"]
"""A group of data sets that share default settings."""

CONSENSUS = "consensus"
"""The name of the default selection rule."""


@dataclass(frozen=True, kw_only=True)
class TaskTypeSpec:
    """The metrics, loss and model selection defaults of a task type.

    Outputs are class probabilities (N × K) or regression values (N). Predictions are class indices or
    regression values (N).

    Attributes:
        compatible_types: Its own name, then the other task types whose hypotheses apply to it.
        is_classification: Whether the labels are class indices.
        target_metrics: The metrics of target labels. The first selects models if labels may do so.
        default_metrics: The metrics of a hypothesis that names none.
        source_metric: The first target metric, computed on the source's validation split.
        label_description: What a figure calls the labels.
        fallback_methods: Methods that assume nothing about the target. The first usable one is the fallback
            baseline.
        default_rules: Selection rules in order of preference. The first that a task supports recommends its
            model.
        agreement_weight: The weight of agreement with the run's other models in the `combined` rule.
    """

    compatible_types: tuple[TaskTypeName, ...]
    is_classification: bool
    target_metrics: tuple[str, ...]
    default_metrics: tuple[str, ...]
    source_metric: str
    label_description: str
    fallback_methods: tuple[str, ...]
    default_rules: tuple[str, ...] = (CONSENSUS,)
    agreement_weight: float

    def to_predictions(self, outputs: Array) -> Array:
        """Return the most probable class of each row of `outputs`, or regression values unchanged."""
        return outputs.argmax(axis=-1) if self.is_classification else outputs

    def compute_losses(self, predictions: Array | float, labels: Array) -> Array:
        """Return the elementwise zero-one loss for classification, and the squared error otherwise."""
        if self.is_classification:
            return np.not_equal(predictions, labels).astype(float)
        return np.square(predictions - labels)

    def compute_agreement(self, first: Array, second: Array) -> float:
        """Return Cohen's kappa of two prediction vectors, or Pearson's correlation for regression."""
        if self.is_classification:
            return compute_kappa(first, second)
        return float(compute_pearson(first, second))


_REGRESSION = TaskTypeSpec(
    compatible_types=("regression",),
    is_classification=False,
    target_metrics=("mse", "mae", "aare", "pearson"),
    default_metrics=("mse", "pearson"),
    source_metric="source-mse",
    label_description="values",
    fallback_methods=("source-only", "linear-probe"),
    agreement_weight=0.1,
)
TASK_TYPE_SPECS: dict[str, TaskTypeSpec] = {
    "classification": TaskTypeSpec(
        compatible_types=("classification",),
        is_classification=True,
        target_metrics=("accuracy",),
        default_metrics=("accuracy",),
        source_metric="source-accuracy",
        label_description="classes",
        fallback_methods=("linear-probe", "source-only"),
        agreement_weight=0.25,
    ),
    "regression": _REGRESSION,
    "steering": replace(
        _REGRESSION,
        compatible_types=("steering", "regression"),
        label_description="steering, in radians",
        default_rules=("motion", "combined"),
    ),
}
