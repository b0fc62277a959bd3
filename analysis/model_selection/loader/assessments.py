"""Collects a run's evidence on the quality of one model."""

from collections.abc import Sequence

from analysis.evaluation.loader import BALANCED_ACCURACY, TaskEvaluator
from analysis.model_selection.assessment import ModelAssessment, build_galleries, compare_predictions
from analysis.model_selection.ensemble import EnsembleModel
from analysis.model_selection.loader.ensembles import load_ensemble
from analysis.model_selection.recommendation import (
    Candidate,
    Recommendation,
    find_fallback,
)

CLASSIFICATION_METRICS = {"accuracy": "accuracy", "balanced accuracy": BALANCED_ACCURACY}
REGRESSION_METRICS = {"mean absolute error": "mae", "correlation": "pearson"}
"""The metrics of an assessment, by display name."""


def load_assessment(
    evaluator: TaskEvaluator, recommendation: Recommendation, model: EnsembleModel
) -> ModelAssessment:
    """Collect the evidence on `model`, which need not be the one that `recommendation` selects."""
    info, indices, sample_index = evaluator.info, evaluator.evaluation_set.indices, evaluator.sample_index
    intervals, differences, galleries = {}, {}, []
    if len(indices):
        metrics = CLASSIFICATION_METRICS if info.classes else REGRESSION_METRICS
        for name, metric in metrics.items():
            intervals[name] = evaluator.compute_test_interval(metric, model.test_predictions)
    else:
        differences = _compare_with_candidates(evaluator, recommendation.candidates, model)
    if sample_index and info.classes:
        galleries = build_galleries(model.target_outputs, info.classes, sample_index)
    is_recommended = model.name == recommendation.model_name
    is_label_free_choice = is_recommended and not model.is_semi_supervised
    return ModelAssessment(
        classes=info.classes,
        evaluation_set=evaluator.evaluation_set,
        seen_count=evaluator.seen_image_count,
        intervals=intervals,
        galleries=galleries,
        outlier_fraction=sample_index.outlier_fraction if sample_index else None,
        differences=differences,
        training_label_count=len(evaluator.training_labels.indices),
        is_semi_supervised=model.is_semi_supervised,
        rejected_method=info.semi_supervised_method if is_label_free_choice else None,
        rejection_reason=recommendation.rejection_reason,
        is_fallback=is_recommended and recommendation.is_fallback,
    )


def _compare_with_candidates(
    evaluator: TaskEvaluator, candidates: Sequence[Candidate], model: EnsembleModel
) -> dict[str, float]:
    others = {
        candidate.name: load_ensemble(evaluator, [candidate.name]).target_predictions
        for candidate in candidates
        if [candidate.name] != model.methods
    }
    fallback = find_fallback(candidates, evaluator.task_type.fallback_methods)
    fallback_method = fallback.name if fallback else None
    return compare_predictions(evaluator.task_type, model.target_predictions, others, fallback_method)
