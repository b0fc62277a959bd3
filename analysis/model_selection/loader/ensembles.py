"""Builds an ensemble from the stored outputs of its jobs."""

from collections.abc import Iterator, Sequence

from analysis.evaluation.loader import TaskEvaluator
from analysis.evaluation.predictions import (
    TARGET_SPLITS,
    concatenate_outputs,
)
from analysis.model_selection.ensemble import EnsembleModel, MemberOutputs, average_members
from search_spaces.metric_specs import ESTIMATED_PEARSON, compute_pearson


def load_ensemble(
    evaluator: TaskEvaluator, methods: Sequence[str], keys: Sequence[str] = ()
) -> EnsembleModel:
    """Average the complete jobs `keys` of `methods`, which default to all of their seeds.

    Raises:
        BadInput: The run stores no probabilities.
    """
    task_type, index = evaluator.task_type, evaluator.run.get_labels(evaluator.task)
    keys = list(keys) or [key for method in methods for key in evaluator.method_keys[method]]
    outputs = average_members(
        _load_members(evaluator, keys),
        evaluator.training_labels,
        is_classification=task_type.is_classification,
    )
    target_predictions = task_type.to_predictions(outputs.target)
    source_predictions = task_type.to_predictions(outputs.source)
    test_predictions = target_predictions[evaluator.evaluation_set.indices].astype(float)
    metrics = {
        metric: evaluator.compute_test_metric(test_predictions, metric) for metric in task_type.target_metrics
    }
    if source_sample := evaluator.get_sample(task_type.source_metric):
        metrics[task_type.source_metric] = float(
            source_sample.formula(source_predictions, source_sample.labels)
        )
    if "motion" in index:
        motion = index["motion"]
        metrics[ESTIMATED_PEARSON] = float(compute_pearson(target_predictions[: len(motion)], motion))
    return EnsembleModel(
        methods=list(methods),
        keys=keys,
        is_semi_supervised=evaluator.info.semi_supervised_method in methods,
        target_outputs=outputs.target,
        target_predictions=target_predictions,
        test_predictions=test_predictions,
        source_predictions=source_predictions,
        cross_validation=outputs.cross_validation,
        metrics=metrics,
    )


def _load_members(evaluator: TaskEvaluator, keys: Sequence[str]) -> Iterator[MemberOutputs]:
    run, class_count = evaluator.run, len(evaluator.info.classes)
    for key in keys:
        stored, job = run.read_outputs(key), run.plan.jobs[key]
        yield MemberOutputs(
            target=concatenate_outputs(stored, TARGET_SPLITS, class_count),
            source=concatenate_outputs(stored, ["source_validate"], class_count),
            seed=job.seed,
            is_semi_supervised=job.method == evaluator.info.semi_supervised_method,
        )
