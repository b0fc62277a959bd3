"""Loads the scores of a task's methods, and applies a selection rule to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analysis.evaluation.loader import TaskEvaluator
from analysis.evaluation.predictions import (
    TARGET_SPLITS,
    concatenate_predictions,
)
from analysis.model_selection import semi_supervised
from analysis.model_selection.ensemble import EnsembleModel
from analysis.model_selection.loader.ensembles import load_ensemble
from analysis.model_selection.loader.objectives import SearchObjective
from analysis.model_selection.objectives import WORST_SCORE
from analysis.model_selection.recommendation import (
    COMBINED,
    Candidate,
    Recommendation,
    compute_combined_score,
    compute_consensus_score,
    find_fallback,
    has_dominant_class,
    select_by_consensus,
)
from analysis.run_store.job_records import RETRYABLE_STATUSES
from search_spaces.array_types import Array
from search_spaces.task_types import CONSENSUS

UNFINISHED_REASON = "the run has not finished"


def load_recommendation(evaluator: TaskEvaluator) -> Recommendation:
    """Recommend a model by the task's own rule and, if it has any, by its training labels."""
    label_free = load_label_free_recommendation(evaluator, evaluator.info.recommend_by)
    method = evaluator.info.semi_supervised_method
    if not method:
        return label_free
    model, rejection_reason = _load_semi_supervised_model(evaluator, method)
    selected = semi_supervised.select_with_labels(
        evaluator.task_type, evaluator.training_labels, label_free=label_free.ensemble, semi_supervised=model
    )
    if model and selected is not model:
        rejection_reason = "did worse on them in cross-validation"
    return replace(
        label_free,
        rule_name=semi_supervised.GIVEN_LABELS,
        selected_methods=selected.methods if selected else [],
        ensemble=selected,
        is_fallback=False,
        failure_reason="" if selected else _explain_failure_with_labels(label_free, method, rejection_reason),
        without_labels=label_free,
        semi_supervised_ensemble=model,
        rejection_reason=rejection_reason,
    )


def load_label_free_recommendation(evaluator: TaskEvaluator, rule_name: str) -> Recommendation:
    """Recommend among the methods that train on no target label.

    The consensus rule may select several of them. Every other rule selects the one with the highest score.
    """
    scores = _load_method_scores(evaluator, rule_name) if _have_all_jobs_ended(evaluator) else {}
    candidates = [
        Candidate(method, scores[method], evaluator.info.methods[method].uses_features)
        for method in sorted(scores, key=scores.__getitem__, reverse=True)
        if evaluator.has_learned(evaluator.method_keys[method])
    ]
    selected, is_fallback = [candidate.name for candidate in candidates[:1]], False
    if rule_name == CONSENSUS and len(candidates) > 1:
        fallback = find_fallback(candidates, evaluator.task_type.fallback_methods)
        if fallback:
            predictions = load_ensemble(evaluator, [fallback.name]).target_predictions
            is_dominant = has_dominant_class(predictions[evaluator.info.validation_slice.start :])
            candidates[candidates.index(fallback)] = replace(fallback, has_dominant_class=is_dominant)
        selected = select_by_consensus(candidates, evaluator.task_type.fallback_methods)
        is_fallback = fallback is not None and selected == [fallback.name]
    has_ensemble = selected and evaluator.run.manifest.has_probabilities
    return Recommendation(
        rule_name=rule_name,
        method_scores=scores,
        candidates=candidates,
        selected_methods=selected,
        ensemble=load_ensemble(evaluator, selected) if has_ensemble else None,
        is_fallback=is_fallback,
        failure_reason="" if selected else _explain_failure(evaluator),
    )


def _list_method_jobs(evaluator: TaskEvaluator) -> list[str]:
    return [key for keys in evaluator.method_keys.values() for key in keys]


def _have_all_jobs_ended(evaluator: TaskEvaluator) -> bool:
    return all(map(evaluator.run.has_ended, _list_method_jobs(evaluator)))


def _load_method_scores(evaluator: TaskEvaluator, rule_name: str) -> dict[str, float]:
    """Return the score of each label-free method whose seeds all have a valid final score."""
    objective, task_type = SearchObjective(evaluator, rule_name), evaluator.task_type
    pool = None
    if rule_name == COMBINED:
        pool = _stack_validation_predictions(evaluator, _list_pool_jobs(evaluator))
    scores = {}
    for method, keys in evaluator.method_keys.items():
        if method not in evaluator.info.label_free_methods:
            continue
        seed_scores = [objective.load_final_score(key) for key in keys]
        if WORST_SCORE in seed_scores:
            continue
        score = float(np.mean(seed_scores))
        if rule_name == CONSENSUS:
            stored = map(evaluator.run.get_point_predictions, keys)
            outside_test_split = (concatenate_predictions(arrays, TARGET_SPLITS[1:]) for arrays in stored)
            score = compute_consensus_score(task_type, score, outside_test_split)
        elif pool is not None:
            score = compute_combined_score(
                task_type, score, _stack_validation_predictions(evaluator, keys), pool
            )
        scores[method] = score
    return scores


def _list_pool_jobs(evaluator: TaskEvaluator) -> list[str]:
    """Return the label-free trials and seeds, without the arms, so that hypotheses do not change it."""
    run = evaluator.run
    trials = [
        key
        for search in run.plan.searches
        if search.task == evaluator.task and search.seed <= run.manifest.seed_count
        for key in search.trials
    ]
    keys = dict.fromkeys([*trials, *_list_method_jobs(evaluator)])
    return [key for key in keys if run.plan.jobs[key].method != evaluator.info.semi_supervised_method]


def _stack_validation_predictions(evaluator: TaskEvaluator, keys: Sequence[str]) -> Array:
    """Return the last validation predictions of those of `keys` that have any and were not rejected."""
    run = evaluator.run
    histories = (
        evaluator.load_validation_predictions(key)
        for key in keys
        if run.get_status(key) in ("complete", "stopped") and not run.records[key].curve[-1]["rejected"]
    )
    return np.array([history[-1] for history in histories if history is not None])


def _load_semi_supervised_model(evaluator: TaskEvaluator, method: str) -> tuple[EnsembleModel | None, str]:
    """Return the ensemble of `method` if it is usable, and otherwise None with the reason."""
    keys = evaluator.method_keys[method]
    statuses = sorted({evaluator.run.get_status(key) for key in keys} - {"complete"})
    if statuses:
        return None, f"has a seed with the status {' or '.join(statuses)}"
    model = load_ensemble(evaluator, [method])
    # The target's labels may contradict the source's, so beating the constant on either suffices.
    if evaluator.has_learned(keys) or semi_supervised.beats_constant_out_of_fold(
        evaluator.task_type, model.cross_validation
    ):
        return model, ""
    return None, "did not clearly beat the constant predictor, on the source or on those labels"


def _explain_failure(evaluator: TaskEvaluator) -> str:
    if not _have_all_jobs_ended(evaluator):
        return UNFINISHED_REASON
    statuses = {evaluator.run.get_status(key) for key in _list_method_jobs(evaluator)}
    if statuses.isdisjoint(RETRYABLE_STATUSES) and not evaluator.has_any_method_learned():
        return (
            "on held-out source images, no method did clearly better than the constant predictor. Check the "
            "source's labels with `sweep inspect`, or train for more steps"
        )
    return "each eligible method has a seed that failed, diverged or collapsed"


def _explain_failure_with_labels(label_free: Recommendation, method: str, rejection_reason: str) -> str:
    if label_free.failure_reason == UNFINISHED_REASON:
        return UNFINISHED_REASON
    label_free_reason = label_free.failure_reason or (
        f"on those labels {label_free.model_name} is worse than the constant predictor"
    )
    return f"{method}, which had the target's labels, {rejection_reason}; and {label_free_reason}"
