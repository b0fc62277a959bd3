"""The tables that check label-free model selection against the target's labels: `selection` and `scores`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from analysis.evaluation.loader import TaskEvaluator, TaskEvaluators
from analysis.evaluation.predictions import TARGET_LABELS
from analysis.model_selection.loader import SearchObjective, load_ensemble, load_label_free_recommendation
from analysis.model_selection.objectives import WORST_SCORE
from analysis.model_selection.recommendation import Recommendation
from analysis.run_store.job_records import Search
from analysis.tables.jobs import count_total_steps
from analysis.tables.searches import get_finished_searches, get_winning_key
from search_spaces.metric_specs import METRIC_SPECS

ALL_METHODS = "(among methods)"
"""The `method` of the row that compares the selections among methods, and not among one method's trials."""
SELECTION_COLUMNS = (
    *("task", "method", "metric", "label_free_pick", "label_free", "labelled_pick", "labelled"),
    *("gap", "label_free_steps", "labelled_steps"),
)
SCORES_COLUMNS = ("task", "score", "metric", "spearman", "jobs")


class _SelectedModel(NamedTuple):
    name: str
    value: float
    """The task's main metric on the evaluation set."""
    steps: int
    """Including earlier phases. For an ensemble, the sum over its members."""


def build_selection_table(
    evaluators: TaskEvaluators, recommendations: Mapping[str, Recommendation]
) -> pd.DataFrame:
    """Compare the label-free selection with an oracle that selects by the validation split's labels.

    Both selections are scored on images outside the validation split.
    """
    rows: list[dict[str, Any]] = []
    for task, evaluator in evaluators.items():
        oracle_evaluator = TaskEvaluator(evaluator.run, task, selects_by_labels=True)
        rows += _build_selection_rows(oracle_evaluator, recommendations[task].label_free)
    return pd.DataFrame(rows, columns=SELECTION_COLUMNS)


def build_scores_table(evaluators: TaskEvaluators) -> pd.DataFrame:
    """Return each label-free score's Spearman correlation with the main metric on the validation split."""
    rows = []
    for task, evaluator in evaluators.items():
        metric = _get_main_metric(evaluator)
        last_evaluations = pd.DataFrame(
            [evaluator.load_curve(key)[-1] for key in _list_fully_scored_jobs(evaluator)]
        )
        for score in evaluator.info.validators:
            if score not in last_evaluations:
                continue
            pairs = last_evaluations[[score, f"target-{metric}"]].dropna()
            if pairs.nunique().min() > 1:
                correlation = stats.spearmanr(pairs[score], pairs[f"target-{metric}"]).statistic
                rows.append((task, score, metric, METRIC_SPECS[metric].sign * correlation, len(pairs)))
    return pd.DataFrame(rows, columns=SCORES_COLUMNS)


def _get_main_metric(evaluator: TaskEvaluator) -> str:
    return evaluator.task_type.target_metrics[0]


def _list_fully_scored_jobs(evaluator: TaskEvaluator) -> list[str]:
    """Return the jobs whose last evaluation has every score, so that all scores rank the same jobs."""
    run, tasks = evaluator.run, evaluator.run.manifest.tasks
    # A shared job names the first task that requested it. That task's other inputs, and so its digest, may differ.
    requested_keys = _find_requested_jobs(evaluator)
    return [
        key
        for key, job in run.plan.jobs.items()
        if (key in requested_keys or tasks[job.task].digest == evaluator.info.digest)
        and tasks[job.task].methods[job.method].predicts
        and run.get_status(key) in ("complete", "stopped")
        and "combined" in run.records[key].curve[-1]
    ]


def _find_requested_jobs(evaluator: TaskEvaluator) -> set[str]:
    """Return the keys of the task's methods, trials and arms."""
    plan = evaluator.run.plan
    key_lists = list(evaluator.method_keys.values())
    key_lists += [search.trials for search in plan.searches if search.task == evaluator.task]
    for hypothesis, arms in zip(evaluator.run.manifest.hypotheses, plan.arms, strict=True):
        if hypothesis.task == evaluator.task:
            key_lists += [keys for seeds in arms.values() for keys in seeds]
    return {key for keys in key_lists for key in keys}


def _build_selection_rows(evaluator: TaskEvaluator, label_free: Recommendation) -> Iterator[dict[str, Any]]:
    oracle = SearchObjective(evaluator, TARGET_LABELS)
    for method, all_searches in get_finished_searches(evaluator).items():
        searches = [
            search
            for search in all_searches
            if oracle.load_final_score(get_winning_key(search)) > WORST_SCORE
        ]
        if searches and method in evaluator.info.label_free_methods:
            winner_indices = [search.winner or 0 for search in searches]
            oracle_indices = [oracle.select_best_index(search.trials) for search in searches]
            yield _build_row(
                evaluator,
                method,
                label_free=_evaluate_trials(evaluator, searches, winner_indices),
                labelled=_evaluate_trials(evaluator, searches, oracle_indices),
            )
    if not label_free.selected_methods:
        return
    labelled = load_label_free_recommendation(evaluator, TARGET_LABELS)
    if labelled.selected_methods:
        yield _build_row(
            evaluator,
            ALL_METHODS,
            label_free=_evaluate_recommendation(evaluator, label_free),
            labelled=_evaluate_recommendation(evaluator, labelled),
        )


def _build_row(
    evaluator: TaskEvaluator, method: str, label_free: _SelectedModel, labelled: _SelectedModel
) -> dict[str, Any]:
    metric = _get_main_metric(evaluator)
    return {
        "task": evaluator.task,
        "method": method,
        "metric": metric,
        "label_free_pick": label_free.name,
        "label_free": label_free.value,
        "labelled_pick": labelled.name,
        "labelled": labelled.value,
        "gap": METRIC_SPECS[metric].sign * (labelled.value - label_free.value),
        "label_free_steps": label_free.steps,
        "labelled_steps": labelled.steps,
    }


def _evaluate_jobs(evaluator: TaskEvaluator, name: str, keys: Sequence[str]) -> _SelectedModel:
    values = [evaluator.get_metric_value(key, _get_main_metric(evaluator)) for key in keys]
    return _SelectedModel(name, float(np.mean(values)), count_total_steps(evaluator.run.plan, keys[0]))


def _evaluate_trials(
    evaluator: TaskEvaluator, searches: Sequence[Search], trial_indices: Sequence[int]
) -> _SelectedModel:
    keys = [search.trials[index] for search, index in zip(searches, trial_indices, strict=True)]
    return _evaluate_jobs(evaluator, "trial " + " ".join(str(index) for index in trial_indices), keys)


def _evaluate_recommendation(evaluator: TaskEvaluator, recommendation: Recommendation) -> _SelectedModel:
    plan, methods = evaluator.run.plan, recommendation.selected_methods
    if not recommendation.ensemble:
        return _evaluate_jobs(evaluator, methods[0], evaluator.method_keys[methods[0]])
    # Reloaded, because the recommendation's ensemble may have been scored on the validation split too.
    ensemble = load_ensemble(evaluator, methods)
    steps = sum(count_total_steps(plan, key) for key in ensemble.keys)
    return _SelectedModel(ensemble.name, ensemble.get_metric_value(_get_main_metric(evaluator)), steps)
