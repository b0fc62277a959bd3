"""Scores a run's jobs by a search objective."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.evaluation.loader import TaskEvaluator
from analysis.evaluation.predictions import (
    TARGET_LABELS,
)
from analysis.model_selection.objectives import WORST_SCORE, Curve, sanitize_scores, score_curve
from search_spaces.array_types import Array
from search_spaces.metric_specs import METRIC_SPECS


@dataclass(frozen=True)
class SearchObjective:
    """Scores the jobs of the task of `evaluator` by the objective `name`. Higher is better."""

    evaluator: TaskEvaluator
    name: str

    def compute_scores(self, curve: Curve, validation_predictions: Array | None) -> list[float]:
        """Return the score at each evaluation of `curve`, with `WORST_SCORE` where there is no valid one.

        Only `target-labels` reads `validation_predictions` (evaluations × images of the target's validation
        split).
        """
        if self.name != TARGET_LABELS:
            return score_curve(self.name, curve)
        if validation_predictions is None:
            return [WORST_SCORE] * len(curve)
        metric = self.evaluator.task_type.target_metrics[0]
        values = self.evaluator.compute_validation_metric(validation_predictions, metric)
        return sanitize_scores(METRIC_SPECS[metric].sign * values, curve)

    def load_scores(self, key: str) -> list[float]:
        """Return `compute_scores` for a job that has a record."""
        predictions = self.evaluator.load_validation_predictions(key) if self.name == TARGET_LABELS else None
        return self.compute_scores(self.evaluator.run.records[key].curve, predictions)

    def load_latest_score(self, key: str) -> float:
        """Return a job's last score, or NaN if it has no valid one."""
        scores = self.load_scores(key) if key in self.evaluator.run.records else []
        return scores[-1] if scores and scores[-1] > WORST_SCORE else math.nan

    def load_final_score(self, key: str) -> float:
        """Return a complete job's last score, and `WORST_SCORE` for any other job."""
        return self.load_scores(key)[-1] if self.evaluator.run.get_status(key) == "complete" else WORST_SCORE

    def select_best_index(self, keys: Sequence[str]) -> int:
        """Return the index in `keys` of the first job with the highest final score."""
        return int(np.argmax([self.load_final_score(key) for key in keys]))


def load_search_objective(evaluator: TaskEvaluator, method: str) -> SearchObjective:
    """Return the objective that the searches of `method` maximize."""
    return SearchObjective(evaluator, evaluator.info.methods[method].objective)
