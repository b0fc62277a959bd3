"""Loads a task's labels and predictions from a run, and caches the metrics that are computed from them."""

from analysis.evaluation.loader.evaluator import (
    BALANCED_ACCURACY,
    DOMAIN_VARIANT_PREFIX,
    SOURCE_PREFIX,
    VALIDATION_PREFIX,
    TaskEvaluator,
    TaskEvaluators,
    create_evaluators,
)

__all__ = [
    "BALANCED_ACCURACY",
    "DOMAIN_VARIANT_PREFIX",
    "SOURCE_PREFIX",
    "VALIDATION_PREFIX",
    "TaskEvaluator",
    "TaskEvaluators",
    "create_evaluators",
]
