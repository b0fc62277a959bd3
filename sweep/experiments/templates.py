"""Describes a run's methods to the engine's planner."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.evaluation.loader import TaskEvaluator
from analysis.evaluation.predictions import TARGET_LABELS
from analysis.model_selection.loader import load_search_objective
from analysis.run_store.job_records import Curve, Stage, compute_digest
from analysis.run_store.manifest import MethodInfo
from analysis.run_store.run_directory import to_point_predictions
from sweep.engine.interfaces import JobTemplate, Series
from sweep.engine.planner import REPLICATE_SEED_OFFSET
from trainables.registry import BRIEF_SCORES

Templates = dict[str, dict[str, JobTemplate]]
"""By task and method."""


def has_brief_evaluations(method: MethodInfo, stage: Stage, seed: int) -> bool:
    """Return whether a job skips the costly validators until its last evaluation.

    A trial does unless its objective is one of them. The first seed never does, since the report plots its curves.
    """
    if stage == "tune":
        return method.objective in (*BRIEF_SCORES, TARGET_LABELS)
    return seed % REPLICATE_SEED_OFFSET != 1


class ValidationObjective:
    """The `Objective` of a method's searches: a validator, or a metric on the labels of the validation split."""

    def __init__(self, evaluator: TaskEvaluator, method: str) -> None:
        self._evaluator = evaluator
        self._objective = load_search_objective(evaluator, method)
        self._name = self._objective.name

    @cached_property
    def digest(self) -> str:
        """It covers the labels that the objective reads, or the code of a custom validator."""
        info = self._evaluator.info
        if self._name == TARGET_LABELS:
            labels = self._evaluator.target_labels[info.validation_slice]
            return compute_digest(self._name, hashlib.sha256(labels.tobytes()).hexdigest())
        return compute_digest(self._name, info.custom_validators.get(self._name, ""))

    @property
    def required_metric(self) -> str | None:
        # A loss may be logged at some evaluations only.
        return None if self._name == TARGET_LABELS or self._name.startswith("loss/") else self._name

    def compute_scores(self, curve: Curve, series: Series) -> list[float]:
        predictions = [to_point_predictions(outputs) for outputs in series.get("target_validate", ())]
        return self._objective.compute_scores(curve, np.stack(predictions) if predictions else None)

    def load_scores(self, key: str) -> list[float]:
        return self._objective.load_scores(key)

    def select_best_index(self, keys: Sequence[str]) -> int:
        return self._objective.select_best_index(keys)


@dataclass(frozen=True, kw_only=True, eq=False)
class MethodTemplate(JobTemplate):
    info: MethodInfo

    def get_key_suffix(self, stage: Stage, seed: int) -> tuple[str, bool]:
        return self.info.import_path, has_brief_evaluations(self.info, stage, seed)


def build_templates(evaluator: TaskEvaluator) -> dict[str, JobTemplate]:
    """Return the template of each method of the evaluator's task."""
    task = evaluator.info
    templates: dict[str, JobTemplate] = {}
    for name, method in task.methods.items():  # Each method comes after its parents.
        templates[name] = MethodTemplate(
            task=evaluator.task,
            method=name,
            info=method,
            settings=method.settings,
            space=method.space,
            objective=ValidationObjective(evaluator, name),
            parents=[templates[parent] for parent in method.parents],
            code_digest=compute_digest(method.code_digests),
            input_digest=method.input_digest + method.label_digest,
        )
    return templates
